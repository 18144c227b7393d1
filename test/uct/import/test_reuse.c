/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* An owner frees a buffer, and gets one of another size at its address */

#include "rc_fixture.h"

#include <test_ucp.h>

#include <stdlib.h>

#define ANCHOR       4096 /* It keeps the block, or the pool, alive */
#define SHORT        2689
#define LONG         152927
#define NUM_MESSAGES 60
#define TAG          7

typedef enum {
    CLOSES_ON,
    CLOSES_OFF,
    CLOSES_PAUSED
} closes_t;

static const struct {
    const char *tls;
    closes_t closes;
    test_alloc_kind_t kind;
} runs[] = {{"sm,cuda_copy,cuda_rc", CLOSES_ON, TEST_ALLOC_PLAIN},
            {"sm,cuda_copy,cuda_rc", CLOSES_OFF, TEST_ALLOC_PLAIN},
            {"sm,cuda_copy,cuda_rc", CLOSES_PAUSED, TEST_ALLOC_PLAIN},
            {"sm,cuda_copy,cuda_rc", CLOSES_OFF, TEST_ALLOC_POOL},
            {"sm,cuda_copy,cuda_rc", CLOSES_PAUSED, TEST_ALLOC_POOL},
            {NULL, CLOSES_ON, TEST_ALLOC_PLAIN}};

static int run;

static size_t draw_length(uint64_t *random, uint32_t number)
{
    return (number % 2) ? SHORT + test_random(random, SHORT) :
                          LONG - test_random(random, LONG / 2);
}

static void send_from_new_buffers(test_ucp_t *ucp)
{
    CUdeviceptr anchor, buffer, previous = 0;
    test_allocator_t allocator;
    unsigned num_reused = 0;
    uint64_t random     = 1;

    CU_CHECK(test_allocator_init(&allocator, runs[run].kind, 0));
    CU_CHECK(test_alloc(&allocator, ANCHOR, &anchor));
    for (uint32_t i = 0; i < NUM_MESSAGES; ++i) {
        const size_t length = draw_length(&random, i);

        CU_CHECK(test_alloc(&allocator, length, &buffer));
        test_write_pattern(buffer, length, 1 + i);
        UCS_CHECK(test_ucp_wait(ucp, ucp_tag_send_nbx(ucp->ep, (void *)buffer,
                                                      length, TAG,
                                                      &test_ucp_no_param)));
        CU_CHECK(test_free(&allocator, buffer, length));
        num_reused += (buffer == previous);
        previous = buffer;

        /* Now and then the receiver's reaper learns of the free first */
        test_sleep_ms((i % 20 == 19) ? 300 : 0);
    }

    ck_assert_uint_gt(num_reused, 0);
    test_ucp_barrier(ucp);
}

/* Gives the number of bytes */
static uint64_t receive(test_ucp_t *ucp, CUdeviceptr buffer, uint32_t number,
                        uint64_t *random)
{
    const size_t length = draw_length(random, number);

    UCS_CHECK(test_ucp_wait(ucp, ucp_tag_recv_nbx(ucp->worker, (void *)buffer,
                                                  length, TAG, UINT64_MAX,
                                                  &test_ucp_no_param)));
    test_expect_pattern(buffer, length, 1 + number);
    return length;
}

/* A close would wait for the parked stream, and so hang the test */
static void receive_beside_a_parked_stream(test_ucp_t *ucp)
{
    const CUdeviceptr buffer = test_alloc_pattern(LONG, 0);
    uint64_t random          = 1, bytes;
    test_gate_t gate;
    CUstream stream;

    if (runs[run].closes == CLOSES_PAUSED) {
        test_rc_pause_closes(true);
    }

    /* The first message loads the kernel, which stalls too */
    bytes = receive(ucp, buffer, 0, &random);
    test_gate_init(&gate);
    CU_CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    if (runs[run].closes != CLOSES_ON) {
        test_gate_park(&gate, stream);
    }

    for (uint32_t i = 1; i < NUM_MESSAGES; ++i) {
        bytes += receive(ucp, buffer, i, &random);
    }

    ck_assert_uint_eq(test_rc_counter("keys_unreachable"), 0);
    ck_assert_uint_eq(test_rc_counter("bytes"), bytes);
    test_gate_cleanup(&gate);
    if (runs[run].closes == CLOSES_PAUSED) {
        test_rc_pause_closes(false);
    }
    test_ucp_barrier(ucp);
}

static void exchange(test_ucp_t *ucp)
{
    test_log_capture();
    (ucp->is_first ? send_from_new_buffers :
                     receive_beside_a_parked_stream)(ucp);
    test_log_expect_none();
}

START_TEST(every_message_is_direct_and_none_stalls)
{
    run = _i;
    setenv("UCX_RNDV_THRESH", "1", 1);
    setenv("UCX_CUDA_IPC_RC_CLOSE_MAPPINGS",
           (runs[run].closes == CLOSES_OFF) ? "n" : "y", 1);
    test_ucp_run_pair(&(test_ucp_options_t){.tls = runs[run].tls}, exchange);
}
END_TEST

/* A longer buffer where a short one has been, which stays mapped */
static rc_remote_t outgrow_a_mapping(void)
{
    rc_remote_t old, new;

    test_rc_pause_closes(true);
    rc_owner_alloc(&rc.owner, TEST_ALLOC_PLAIN, ANCHOR, RC_NO_PATTERN);
    old = rc_owner_alloc(&rc.owner, TEST_ALLOC_PLAIN, SHORT, 3);
    rc_expect_remote(&old, 3);
    rc_owner_free(&rc.owner, &old);

    new = rc_owner_alloc(&rc.owner, TEST_ALLOC_PLAIN, LONG, 4);
    ck_assert_uint_eq(new.address, old.address);
    return new;
}

static void copy_and_flush(__typeof__(rc_put) *copy, CUdeviceptr local,
                           const rc_remote_t *remote,
                           const uct_rkey_bundle_t *rkey)
{
    rc_completion_t comp;

    rc_completion_init(&comp, 1);
    UCS_EXPECT(copy(rc.ep, local, remote->length, remote->address, rkey, &comp),
               UCS_INPROGRESS);
    UCS_CHECK(rc_node_wait(&rc.node, &comp));
}

/* No memcpy reaches the remote buffer, and no kernel may touch the local one */
START_TEST(managed_memory_meets_an_outgrown_mapping)
{
    const rc_remote_t remote = outgrow_a_mapping();
    uct_rkey_bundle_t rkey   = rc_unpack(&remote);
    CUdeviceptr managed;

    CU_CHECK(cuMemAllocManaged(&managed, LONG, CU_MEM_ATTACH_GLOBAL));
    copy_and_flush(rc_get, managed, &remote, &rkey);
    test_expect_pattern(managed, LONG, 4);

    test_write_pattern(managed, LONG, 5);
    copy_and_flush(rc_put, managed, &remote, &rkey);
    rc_owner_expect(&rc.owner, remote.address, LONG, 5);

    rc_release(&rkey);
    CU_CHECK(cuMemFree(managed));
    test_rc_pause_closes(false);
}
END_TEST

START_TEST(a_pointer_suits_a_memcpy_once_closes_are_allowed)
{
    const rc_remote_t remote = outgrow_a_mapping();
    uct_rkey_bundle_t rkey   = rc_unpack(&remote);
    void *pointer;

    test_rc_pause_closes(false);
    UCS_CHECK(uct_rkey_ptr(rc.node.component, &rkey, remote.address, &pointer));
    test_expect_pattern((CUdeviceptr)pointer, LONG, 4);
    rc_release(&rkey);
}
END_TEST

START_TEST(a_buffer_of_the_same_size_needs_no_open)
{
    uint64_t num_created = 0;

    test_rc_pause_closes(true);
    rc_owner_alloc(&rc.owner, TEST_ALLOC_PLAIN, ANCHOR, RC_NO_PATTERN);
    for (uint32_t seed = 10; seed < 20; ++seed) {
        const rc_remote_t remote = rc_owner_alloc(&rc.owner, TEST_ALLOC_PLAIN,
                                                  SHORT, seed);

        rc_expect_remote(&remote, seed);
        rc_owner_free(&rc.owner, &remote);
        num_created = (seed == 10) ? test_rc_counter("mappings_created") :
                                     num_created;
    }

    ck_assert_uint_eq(test_rc_counter("mappings_created"), num_created);
    test_rc_pause_closes(false);
    rc_await_open_mappings(1);
}
END_TEST

START_TEST(pools_and_chunks_are_released_without_closes)
{
    rc_remote_t remotes[RC_NUM_KINDS];

    setenv("UCX_CUDA_IPC_RC_CLOSE_MAPPINGS", "n", 1);
    rc_setup();
    rc_alloc_each_kind(remotes, RC_BUFFER_SIZE, 10);
    for (uint32_t i = 0; i < RC_NUM_KINDS; ++i) {
        rc_expect_remote(&remotes[i], 10 + i);
        rc_owner_free(&rc.owner, &remotes[i]);
    }

    /* The fixture's and the other one from cuMemAlloc */
    rc_await_open_mappings(2);
    test_sleep_ms(300);
    ck_assert_uint_eq(test_rc_counter("mappings_open"), 2);
    rc_teardown();
}
END_TEST

int main(void)
{
    Suite *suite    = suite_create("reuse");
    TCase *settings = test_add_case(suite, "settings", NULL, NULL);
    TCase *blocks   = test_add_case(suite, "blocks", rc_setup, rc_teardown);

    tcase_add_loop_test(settings, every_message_is_direct_and_none_stalls, 0,
                        TEST_ARRAY_SIZE(runs));
    tcase_add_test(settings, pools_and_chunks_are_released_without_closes);
    tcase_add_test(blocks, managed_memory_meets_an_outgrown_mapping);
    tcase_add_test(blocks, a_pointer_suits_a_memcpy_once_closes_are_allowed);
    tcase_add_test(blocks, a_buffer_of_the_same_size_needs_no_open);
    return test_run_suite(suite);
}
