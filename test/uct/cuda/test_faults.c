/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A context or a worker fails or ends, with copies in flight */

#include "rc_fixture.h"

#include <tools/perf/gpu/test_kernels.h>
#include <test_ucp.h>

#include <stdlib.h>

#define LENGTH  (1u << 20) /* For memcpy */
#define SMALL   4096
#define SEED    10
#define SPIN_NS 300000000
#define LONG_MS 10000

static rc_remote_t remotes[RC_NUM_KINDS];
static uct_rkey_bundle_t rkeys[RC_NUM_KINDS];
static rc_completion_t comps[RC_NUM_KINDS];

static void setup(void)
{
    setenv("UCX_CUDA_IPC_RC_KERNEL_MAX_SIZE", "64k", 1);
    rc_setup();
    rc_alloc_each_kind(remotes, LENGTH, SEED);
}

static void teardown(void)
{
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        rc_release(&rkeys[i]);
    }
    rc_teardown();
}

/* One copy is launched, one goes by memcpy, and one is batched */
static size_t length_of(size_t kind)
{
    return (kind == 1) ? LENGTH : SMALL;
}

/* In the current context, behind a kernel that spins and may then fault */
static void start_copies_and_arm(bool with_fault)
{
    test_kernels_t kernels;
    CUstream stream;

    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        rkeys[i] = rc_unpack(&remotes[i]);
    }
    CU_CHECK(test_kernels_load(&kernels));
    stream = rc_find_stream(rc.ep);
    CU_CHECK(test_kernels_spin(&kernels, SPIN_NS, 1, stream));
    if (with_fault) {
        CU_CHECK(test_kernels_fill(&kernels, 8, 1, 0, stream));
    }

    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        rc_completion_init(&comps[i], 1);
        UCS_EXPECT(rc_get(rc.ep, rc.local + (i * LENGTH), length_of(i),
                          remotes[i].address, &rkeys[i], &comps[i]),
                   UCS_INPROGRESS);
    }
    UCS_CHECK(rc_node_arm(&rc.node));
}

/* On a new endpoint, since a failed one refuses everything */
static ucs_status_t get_afresh(size_t kind)
{
    rc_completion_t comp;
    ucs_status_t status;

    uct_ep_destroy(rc.ep);
    rc.ep = rc_node_connect(&rc.node, &rc.owner.address);
    rc_completion_init(&comp, 1);
    status = rc_get(rc.ep, rc.local, length_of(kind), remotes[kind].address,
                    &rkeys[kind], &comp);
    return (status == UCS_INPROGRESS) ? rc_node_wait(&rc.node, &comp) : status;
}

static void expect_frees_to_be_seen(void)
{
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        rc_owner_free(&rc.owner, &remotes[i]);
    }
    rc_owner_free(&rc.owner, &rc.remote);
    rc_await_open_mappings(0);
}

START_TEST(a_sticky_error_fails_every_copy_and_spares_the_peer)
{
    start_copies_and_arm(true);
    ck_assert(rc_node_is_woken(&rc.node, LONG_MS));
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        UCS_EXPECT(rc_node_wait(&rc.node, &comps[i]), UCS_ERR_IO_ERROR);
    }
    ck_assert_uint_eq(rc.node.num_errors, 1);
    test_log_expect("CUDA_ERROR_ILLEGAL_ADDRESS");

    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        const rc_remote_t late = rc_owner_alloc(&rc.owner, rc_kinds[i], SMALL,
                                                RC_NO_PATTERN);
        uct_rkey_bundle_t rkey;

        ck_assert(UCS_STATUS_IS_ERR(get_afresh(i)));
        rc_owner_expect(&rc.owner, remotes[i].address, LENGTH, SEED + i);

        /* Not every way of mapping needs a sound context */
        if (uct_rkey_unpack(rc.node.component, late.key, &rkey) == UCS_OK) {
            rc_release(&rkey);
        }
        rc_owner_free(&rc.owner, &late);
    }

    expect_frees_to_be_seen();
    test_log_forget();
}
END_TEST

START_TEST(copies_end_with_their_context_and_keys_outlive_it)
{
    const bool is_primary = _i;
    CUcontext context;
    CUdevice device;

    CU_CHECK(cuCtxGetDevice(&device));
    if (!is_primary) {
        CU_CHECK(TEST_CTX_CREATE(&context, device));
        rc.local = test_alloc_pattern(RC_BUFFER_SIZE, RC_LOCAL_SEED);
    }

    start_copies_and_arm(false);
    CU_CHECK(is_primary ? cuDevicePrimaryCtxReset(device) :
                          cuCtxDestroy(context));

    /* The driver may finish the copies or drop them */
    ck_assert(rc_node_is_woken(&rc.node, LONG_MS));
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        rc_node_wait(&rc.node, &comps[i]);
    }
    test_log_forget();

    test_use_device(0);
    rc.local = test_alloc_pattern(RC_BUFFER_SIZE, RC_LOCAL_SEED);
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        UCS_CHECK(get_afresh(i));
        test_expect_pattern(rc.local, length_of(i), SEED + i);
    }
    expect_frees_to_be_seen();
}
END_TEST

static void count_completion(void *request, ucs_status_t status, void *count)
{
    ++*(unsigned *)count;
    ucp_request_free(request);
}

static void destroy_a_busy_worker(test_ucp_t *ucp)
{
    const CUdeviceptr buffer = test_alloc_pattern(LENGTH, ucp->is_first);
    unsigned num_pending = 0, num_completed = 0;
    const ucp_request_param_t param = {
            .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                            UCP_OP_ATTR_FIELD_USER_DATA,
            .cb.send   = count_completion,
            .user_data = &num_completed};
    test_ucp_window_t window;

    test_ucp_window_open(ucp, buffer, LENGTH, &window);
    test_ucp_barrier(ucp);
    for (; ucp->is_first && (num_pending < 100); ++num_pending) {
        ck_assert(UCS_PTR_IS_PTR(ucp_put_nbx(ucp->ep, (void *)buffer, LENGTH,
                                             window.address, window.rkey,
                                             &param)));
    }

    ucp_rkey_destroy(window.rkey);
    if (ucp->is_first) {
        ucp_worker_destroy(ucp->worker);
        ck_assert_uint_eq(num_completed, num_pending);
        ck_assert_uint_eq(test_rc_counter("streams_open"), 0);

        /* Had a copy outlived the worker, the peer would get some of this */
        test_write_pattern(buffer, LENGTH, 2);
        ucp->ep = NULL;
        UCS_CHECK(ucp_worker_create(ucp->context, &(ucp_worker_params_t){0},
                                    &ucp->worker));
    }

    test_ucp_barrier(ucp);
    test_expect_pattern(buffer, LENGTH, ucp->is_first ? 2 : 1);
    UCS_CHECK(ucp_mem_unmap(ucp->context, window.memh));
}

START_TEST(destroying_a_worker_waits_for_its_copies)
{
    const test_ucp_options_t options = {.tls = "tcp,cuda_copy,cuda_rc",
                                        .peer_error_mode = true};

    test_ucp_run_pair(&options, destroy_a_busy_worker);
}
END_TEST

int main(void)
{
    Suite *suite    = suite_create("faults");
    TCase *contexts = test_add_case(suite, "contexts", setup, teardown);
    TCase *workers  = test_add_case(suite, "workers", NULL, NULL);

    tcase_add_test(contexts,
                   a_sticky_error_fails_every_copy_and_spares_the_peer);
    tcase_add_loop_test(
            contexts, copies_end_with_their_context_and_keys_outlive_it, 0, 2);
    tcase_add_test(workers, destroying_a_worker_waits_for_its_copies);
    return test_run_suite(suite);
}
