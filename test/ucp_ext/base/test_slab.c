/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The allocator of requests, waits and queues */

/* NOLINTNEXTLINE(bugprone-suspicious-include) */
#include <ucp_ext/base/slab.c>

#include <test_common.h>
#include <test_ucx.h>

#define NUM_OBJECTS (10 * UCP_EXT_SLAB_LENGTH)

typedef struct {
    unsigned uses;
    bool is_taken;
} object_t;

static ucp_ext_slabs_t slabs;
static object_t *taken[NUM_OBJECTS];
static uint64_t random_state = 1;
static unsigned num_taken, num_destroyed, uses_left;

static void take(void)
{
    const object_t *announced = ucp_ext_slabs_peek(&slabs);
    object_t *object          = ucp_ext_slabs_get(&slabs);

    ck_assert((announced == NULL) ? (object->uses == 0) :
                                    (object == announced));
    ck_assert(!object->is_taken);
    object->is_taken = true;
    ++object->uses;
    ++uses_left;
    taken[num_taken++] = object;
}

static void return_any(void)
{
    object_t **place = &taken[test_random(&random_state, num_taken)];

    (*place)->is_taken = false;
    ucp_ext_slabs_put(&slabs, *place);
    *place = taken[--num_taken];
}

static void destroy(void *object)
{
    uses_left -= ((object_t *)object)->uses;
    ++num_destroyed;
}

static void setup(void)
{
    ucp_ext_slabs_init(&slabs, sizeof(object_t));
}

static void teardown(void)
{
    ucp_ext_slabs_cleanup(&slabs, destroy);
    ck_assert_uint_eq(uses_left, 0);
    ck_assert_uint_le(num_destroyed, NUM_OBJECTS);
}

START_TEST(objects_are_reused_intact_and_never_shared)
{
    for (int round = 0; round < 200; ++round) {
        const unsigned goal = test_random(&random_state, NUM_OBJECTS + 1);

        while (num_taken < goal) {
            take();
        }
        while (num_taken > goal) {
            return_any();
        }
    }
}
END_TEST

START_TEST(any_order_of_returns_leaves_runs_of_neighbours)
{
    unsigned num_jumps = 0;

    while (num_taken < NUM_OBJECTS) {
        take();
    }
    while (num_taken > 0) {
        return_any();
    }
    while (num_taken < NUM_OBJECTS) {
        take();
    }

    for (unsigned i = 1; i < NUM_OBJECTS; ++i) {
        num_jumps += (UCS_PTR_BYTE_OFFSET(taken[i - 1], slabs.stride) !=
                      taken[i]);
    }
    ck_assert_uint_lt(num_jumps, NUM_OBJECTS / UCP_EXT_SLAB_LENGTH);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("slab");
    TCase *slab  = test_add_case(suite, "slab", setup, teardown);

    tcase_add_test(slab, objects_are_reused_intact_and_never_shared);
    tcase_add_test(slab, any_order_of_returns_leaves_runs_of_neighbours);
    return test_run_suite(suite);
}
