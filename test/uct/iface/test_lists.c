/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The scatter-gather put and get */

#include "rc_fixture.h"

#include <uct/cuda_ipc_rc/abi/uct_private.h>

#include <dlfcn.h>
#include <stdlib.h>

#define COUNT 128
#define PAGE  4099

static uct_ep_sgl_zcopy_t *put_list;

static struct {
    void *buffers[COUNT + 1];
    size_t lengths[COUNT + 1];
    uint64_t addresses[COUNT + 1];
    uct_rkey_t rkeys[COUNT + 1];
} list;

/* The pages go in an order of their own, each to the same offset */
static void setup(void)
{
    put_list = dlsym(RTLD_DEFAULT, "uct_ep_put_sgl_zcopy");
    if (put_list == NULL) {
        test_skip("this UCX has no scatter-gather put");
    }

    setenv("UCX_CUDA_IPC_RC_MAX_OUTSTANDING", "200", 1);
    rc_setup();
    for (size_t i = 0; i < COUNT; ++i) {
        const size_t offset = ((i * 37) % COUNT) * PAGE;

        list.buffers[i]   = (void *)(rc.local + offset);
        list.lengths[i]   = PAGE;
        list.addresses[i] = rc.remote.address + offset;
        list.rkeys[i]     = rc.rkey.rkey;
    }
}

static ucs_status_t put(size_t count, rc_completion_t *comp)
{
    return put_list(rc.ep, list.buffers, list.lengths, NULL, list.addresses,
                    list.rkeys, NULL, NULL, count,
                    (comp != NULL) ? &comp->uct : NULL);
}

START_TEST(a_list_over_two_buffers_is_one_kernel)
{
    const rc_remote_t other = rc_owner_alloc(&rc.owner, TEST_ALLOC_VMM, PAGE,
                                             9);
    uct_rkey_bundle_t rkey  = rc_unpack(&other);
    rc_completion_t comp;

    list.addresses[0] = other.address;
    list.rkeys[0]     = rkey.rkey;
    rc_owner_write(&rc.owner, rc.remote.address, PAGE, RC_LOCAL_SEED);
    rc_completion_init(&comp, 1);
    UCS_EXPECT(put(COUNT, &comp), UCS_INPROGRESS);
    UCS_CHECK(rc_node_wait(&rc.node, &comp));

    ck_assert_uint_eq(comp.num_calls, 1);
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
    test_log_expect("up to 128 elements");

    list.addresses[5] = rc.remote.address + RC_BUFFER_SIZE;
    rc_completion_init(&comp, 1);
    UCS_EXPECT(put(COUNT, &comp), UCS_INPROGRESS);
    UCS_EXPECT(rc_node_wait(&rc.node, &comp), UCS_ERR_INVALID_ADDR);
    ck_assert_uint_eq(test_rc_counter("copies"), 5);
    test_log_expect("outside its key");
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("lists");
    TCase *tcase = test_add_case(suite, "lists", setup, rc_teardown);

    tcase_add_test(tcase, a_list_over_two_buffers_is_one_kernel);
    tcase_add_test(tcase, a_list_is_read_by_one_kernel);
    tcase_add_test(tcase, a_full_stream_refuses_a_list_whole);
    tcase_add_test(tcase, a_bad_element_ends_its_list);
    return test_run_suite(suite);
}
