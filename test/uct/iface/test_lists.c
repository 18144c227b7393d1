/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The scatter-gather put and get */

#include "rc_fixture.h"

#include <common/copy_kernel.h>
#include <uct/cuda_ipc_rc/abi/uct_private.h>

#include <dlfcn.h>
#include <stdlib.h>

#define COUNT 1024
#define PAGE  ((size_t)1027)

static uct_ep_sgl_zcopy_t *put_list;

static struct {
    void *buffers[COUNT + 1];
    size_t lengths[COUNT + 1];
    uint64_t addresses[COUNT + 1];
    uct_rkey_t rkeys[COUNT + 1];
} list;

static void set_element(size_t i, size_t offset, size_t length)
{
    list.buffers[i]   = (void *)(rc.local + offset);
    list.lengths[i]   = length;
    list.addresses[i] = rc.remote.address + offset;
    list.rkeys[i]     = rc.rkey.rkey;
}

/* The pages go in an order of their own, each to the same offset */
static void setup(void)
{
    put_list = dlsym(RTLD_DEFAULT, "uct_ep_put_sgl_zcopy");
    if (put_list == NULL) {
        test_skip("this UCX has no scatter-gather put");
    }

    setenv("UCX_CUDA_IPC_RC_MAX_OUTSTANDING", "2", 1);
    setenv("UCX_CUDA_IPC_RC_KERNEL_MAX_SIZE", "64k", 1);
    rc_setup();
    for (size_t i = 0; i < COUNT; ++i) {
        set_element(i, ((i * 37) % COUNT) * PAGE, PAGE);
    }
}

static ucs_status_t put(size_t count, rc_completion_t *comp)
{
    return put_list(rc.ep, list.buffers, list.lengths, NULL, list.addresses,
                    list.rkeys, NULL, NULL, count,
                    (comp != NULL) ? &comp->uct : NULL);
}

static void put_and_wait(size_t count)
{
    rc_completion_t comp;

    rc_completion_init(&comp, 1);
    UCS_EXPECT(put(count, &comp), UCS_INPROGRESS);
    UCS_CHECK(rc_node_wait(&rc.node, &comp));
    ck_assert_uint_eq(comp.num_calls, 1);
}

START_TEST(a_list_over_two_buffers_is_one_kernel)
{
    const rc_remote_t other = rc_owner_alloc(&rc.owner, TEST_ALLOC_VMM, PAGE,
                                             9);
    uct_rkey_bundle_t rkey  = rc_unpack(&other);

    list.addresses[0] = other.address;
    list.rkeys[0]     = rkey.rkey;
    rc_owner_write(&rc.owner, rc.remote.address, PAGE, RC_LOCAL_SEED);
    put_and_wait(COUNT);

    ck_assert_uint_eq(test_rc_counter("kernel_launches"), 1);
    rc_owner_expect(&rc.owner, rc.remote.address, COUNT * PAGE, RC_LOCAL_SEED);
    rc_owner_expect(&rc.owner, other.address, PAGE, RC_LOCAL_SEED);
    rc_release(&rkey);
}
END_TEST

/* UCX 1.22 has the table of 1.23, but no call of this slot */
static uct_ep_sgl_zcopy_t *find_get(void)
{
    const uct_base_iface_t *iface = (uct_base_iface_t *)rc.ep->iface;
    uct_ep_sgl_zcopy_t *get_list  = dlsym(RTLD_DEFAULT, "uct_ep_get_sgl_zcopy");
    ucs_status_t (*query)(uct_iface_h, void *) = dlsym(RTLD_DEFAULT,
                                                       "uct_iface_query_v2");
    uct_iface_attr_1_23_t attr                 = {
                            .field_mask = UCT_IFACE_ATTR_1_23_FIELD_MAX_GET_SGL_ZCOPY_COUNT |
                                          UCT_IFACE_ATTR_1_23_FIELD_CAP_FLAGS};

    if (get_list == NULL) {
        return (uct_ep_sgl_zcopy_t *)iface->internal_ops->slots[10];
    }

    UCS_CHECK(query(rc.ep->iface, &attr));
    ck_assert(attr.cap_flags & UCT_IFACE_1_23_FLAG_GET_SGL_ZCOPY);
    ck_assert_uint_eq(attr.max_get_sgl_zcopy_count, COUNT);
    return get_list;
}

START_TEST(a_list_is_read_by_one_kernel)
{
    uct_ep_sgl_zcopy_t *get_list = find_get();
    rc_completion_t comp;

    rc_completion_init(&comp, 1);
    UCS_EXPECT(get_list(rc.ep, list.buffers, list.lengths, NULL, list.addresses,
                        list.rkeys, NULL, NULL, COUNT, &comp.uct),
               UCS_INPROGRESS);
    UCS_CHECK(rc_node_wait(&rc.node, &comp));
    ck_assert_uint_eq(test_rc_counter("kernel_launches"), 1);
    test_expect_pattern(rc.local, COUNT * PAGE, RC_REMOTE_SEED);
}
END_TEST

/* Each of these lists is one operation */
START_TEST(a_full_stream_refuses_a_list_whole)
{
    UCS_EXPECT(put(COUNT - 1, NULL), UCS_INPROGRESS);
    UCS_EXPECT(put(COUNT, NULL), UCS_INPROGRESS);
    UCS_EXPECT(put(COUNT, NULL), UCS_ERR_NO_RESOURCE);
    rc_node_flush(&rc.node);
    ck_assert_uint_eq(test_rc_counter("copies"), (2 * COUNT) - 1);
    rc_owner_expect(&rc.owner, rc.remote.address, COUNT * PAGE, RC_LOCAL_SEED);
}
END_TEST

START_TEST(a_bad_element_ends_its_list)
{
    rc_completion_t comp;

    UCS_EXPECT(put(COUNT + 1, NULL), UCS_ERR_INVALID_PARAM);
    test_log_expect("up to 1024 elements");

    if (_i == 0) {
        list.addresses[5] = rc.remote.address + RC_BUFFER_SIZE - 1;
    } else {
        list.buffers[5] = (void *)(rc.local + RC_BUFFER_SIZE - 1);
    }
    rc_completion_init(&comp, 1);
    UCS_EXPECT(put(COUNT, &comp), UCS_INPROGRESS);
    UCS_EXPECT(rc_node_wait(&rc.node, &comp), UCS_ERR_INVALID_ADDR);
    ck_assert_uint_eq(test_rc_counter("copies"), 5);
    test_log_expect((_i == 0) ? "outside its key" : "runs past its allocation");
}
END_TEST

static unsigned num_blocks;

/* The module's calls come here first */
CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y,
                        unsigned grid_z, unsigned block_x, unsigned block_y,
                        unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **params, void **extra)
{
    __typeof__(cuLaunchKernel) *launch = dlsym(RTLD_NEXT, __func__);

    num_blocks = grid_x;
    return launch(function, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                  shared_bytes, stream, params, extra);
}

START_TEST(only_neighbours_on_both_sides_are_joined)
{
    for (size_t i = 0; i < COUNT; ++i) {
        set_element(i, i * PAGE, PAGE);
    }
    put_and_wait(COUNT);
    ck_assert_uint_eq(num_blocks, ucx_cuda_copy_num_tiles(COUNT * PAGE));
    rc_owner_expect(&rc.owner, rc.remote.address, COUNT * PAGE, RC_LOCAL_SEED);

    list.addresses[0] += 10 * PAGE;
    list.buffers[2] = list.buffers[20];
    put_and_wait(3);
    ck_assert_uint_eq(num_blocks, 3);
}
END_TEST

/* Empty, short and long elements, some of them by a second key, and some out of
 * their order */
START_TEST(any_mix_of_elements_arrives)
{
    static const size_t lengths[] = {0, 1, 15, 16, 700, 700, 700, 4099};
    const rc_remote_t part        = rc_owner_pack(&rc.owner, rc.remote.address,
                                                  RC_BUFFER_SIZE);
    uct_rkey_bundle_t rkey        = rc_unpack(&part);

    for (unsigned seed = 10; seed < 15; ++seed) {
        unsigned state = seed;
        size_t total   = 0;

        for (size_t i = 0; i < COUNT; ++i) {
            const size_t index = i ^ ((i / 8) % 2);
            const size_t length =
                    (i % 200 == 100) ?
                            70000 :
                            lengths[rand_r(&state) % TEST_ARRAY_SIZE(lengths)];

            set_element(index, total, length);
            if (rand_r(&state) % 16 == 0) {
                list.rkeys[index] = rkey.rkey;
            }
            total += length;
        }

        test_write_pattern(rc.local, total, seed);
        put_and_wait(COUNT);
        rc_owner_expect(&rc.owner, rc.remote.address, total, seed);
    }

    ck_assert_uint_eq(test_rc_counter("memcpy_launches"), 25);
    rc_release(&rkey);
}
END_TEST

static void setup_pascal(void)
{
    test_require_emulator();
    setenv(EMU_ENV_GENERATION, "6", 1);
    setup();
}

START_TEST(a_gpu_before_volta_takes_a_list_in_small_batches)
{
    put_and_wait(COUNT);
    ck_assert_uint_eq(test_rc_counter("kernel_launches"),
                      COUNT / UCX_CUDA_COPY_MAX_SEGS);
    rc_owner_expect(&rc.owner, rc.remote.address, COUNT * PAGE, RC_LOCAL_SEED);
}
END_TEST

int main(void)
{
    Suite *suite  = suite_create("lists");
    TCase *tcase  = test_add_case(suite, "lists", setup, rc_teardown);
    TCase *pascal = test_add_case(suite, "pascal", setup_pascal, rc_teardown);

    tcase_add_test(tcase, a_list_over_two_buffers_is_one_kernel);
    tcase_add_test(tcase, a_list_is_read_by_one_kernel);
    tcase_add_test(tcase, a_full_stream_refuses_a_list_whole);
    tcase_add_loop_test(tcase, a_bad_element_ends_its_list, 0, 2);
    tcase_add_test(tcase, only_neighbours_on_both_sides_are_joined);
    tcase_add_test(tcase, any_mix_of_elements_arrives);
    tcase_add_test(pascal, a_gpu_before_volta_takes_a_list_in_small_batches);
    return test_run_suite(suite);
}
