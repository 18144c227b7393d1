/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Flushes, fences, pending queues, and endpoints that end early */

#include "rc_fixture.h"

#include <pthread.h>
#include <stdlib.h>

#define QUEUE_LENGTH 8
#define BLOCK        65536

/* A copy that is posted from the pending queue if it has to be */
typedef struct {
    uct_pending_req_t pending;
    uct_ep_h ep;
    bool is_put;
    CUdeviceptr local;
    uint64_t remote;
    unsigned turn; /* When it was posted, from 1 */
} request_t;

static unsigned num_posted;

static ucs_status_t request_try(uct_pending_req_t *pending)
{
    request_t *request        = ucs_container_of(pending, request_t, pending);
    const ucs_status_t status = (request->is_put ? rc_put : rc_get)(
            request->ep, request->local, BLOCK, request->remote, &rc.rkey,
            NULL);

    if (status == UCS_ERR_NO_RESOURCE) {
        return status;
    }

    UCS_EXPECT(status, UCS_INPROGRESS);
    request->turn = ++num_posted;
    return UCS_OK;
}

static void request_post(request_t *request, uct_ep_h ep, bool is_put,
                         size_t local_block, size_t remote_block)
{
    *request = (request_t){.pending.func = request_try,
                           .ep           = ep,
                           .is_put       = is_put,
                           .local        = rc.local + (local_block * BLOCK),
                           .remote       = rc.remote.address +
                                     (remote_block * BLOCK)};
    if (request_try(&request->pending) != UCS_OK) {
        UCS_CHECK(uct_ep_pending_add(ep, &request->pending, 0));
    }
}

static void setup(void)
{
    setenv("UCX_CUDA_IPC_RC_MAX_OUTSTANDING", "8", 1);
    rc_setup();
}

START_TEST(an_endpoint_flush_waits_for_that_endpoint_alone)
{
    uct_ep_h other = rc_node_connect(&rc.node, &rc.owner.address);
    rc_completion_t held, free_running, all;
    test_gate_t gate;

    rc_hold(rc.ep, &gate);
    rc_completion_init(&held, 1);
    rc_completion_init(&free_running, 1);
    rc_completion_init(&all, 1);
    UCS_EXPECT(rc_put_at(rc.ep, 0, BLOCK, NULL), UCS_INPROGRESS);
    UCS_EXPECT(rc_put_at(other, BLOCK, BLOCK, NULL), UCS_INPROGRESS);
    UCS_EXPECT(uct_ep_flush(rc.ep, 0, &held.uct), UCS_INPROGRESS);
    UCS_EXPECT(uct_ep_flush(other, 0, &free_running.uct), UCS_INPROGRESS);
    UCS_EXPECT(uct_iface_flush(rc.node.iface, 0, &all.uct), UCS_INPROGRESS);

    UCS_CHECK(rc_node_wait(&rc.node, &free_running));
    rc_node_progress_a_while(&rc.node);
    ck_assert_uint_eq(held.num_calls + all.num_calls, 0);

    test_gate_cleanup(&gate);
    UCS_CHECK(rc_node_wait(&rc.node, &all));
    ck_assert_uint_eq(held.num_calls, 1);
    rc_owner_expect(&rc.owner, rc.remote.address, 2 * BLOCK, RC_LOCAL_SEED);
    uct_ep_destroy(other);
}
END_TEST

/* As UCP's rendezvous makes them */
START_TEST(puts_that_are_each_flushed_share_a_kernel)
{
    rc_completion_t flushes;
    test_gate_t gate;
    uint64_t launches;

    rc_hold(rc.ep, &gate);
    launches = test_rc_counter("kernel_launches");
    rc_completion_init(&flushes, 6);
    for (size_t i = 0; i < 6; ++i) {
        UCS_EXPECT(rc_put_at(rc.ep, i * BLOCK, BLOCK, NULL), UCS_INPROGRESS);
        UCS_EXPECT(uct_ep_flush(rc.ep, 0, &flushes.uct), UCS_INPROGRESS);
    }
    uct_worker_progress(rc.node.worker);
    ck_assert_uint_eq(test_rc_counter("kernel_launches") - launches, 2);

    test_gate_cleanup(&gate);
    rc_owner_expect(&rc.owner, rc.remote.address, 6 * BLOCK, RC_LOCAL_SEED);
    UCS_CHECK(rc_node_wait(&rc.node, &flushes));
}
END_TEST

START_TEST(a_flush_does_not_wait_for_later_operations)
{
    const CUstream stream = rc_find_stream(rc.ep);
    rc_completion_t first, second;
    test_gate_t gate;

    test_gate_init(&gate);
    rc_completion_init(&first, 1);
    rc_completion_init(&second, 1);
    UCS_EXPECT(rc_put_at(rc.ep, 0, BLOCK, NULL), UCS_INPROGRESS);
    UCS_EXPECT(uct_ep_flush(rc.ep, 0, &first.uct), UCS_INPROGRESS);
    test_gate_park(&gate, stream);
    UCS_EXPECT(rc_put_at(rc.ep, BLOCK, BLOCK, NULL), UCS_INPROGRESS);
    UCS_EXPECT(uct_ep_flush(rc.ep, 0, &second.uct), UCS_INPROGRESS);

    UCS_CHECK(rc_node_wait(&rc.node, &first));
    ck_assert_uint_eq(second.num_calls, 0);
    test_gate_cleanup(&gate);
    UCS_CHECK(rc_node_wait(&rc.node, &second));
}
END_TEST

START_TEST(a_fence_splits_a_batch)
{
    uint64_t launches;
    test_gate_t gate;

    rc_hold(rc.ep, &gate);
    UCS_EXPECT(rc_put_at(rc.ep, BLOCK, 1, NULL), UCS_INPROGRESS);
    launches = test_rc_counter("kernel_launches");
    UCS_EXPECT(rc_put_at(rc.ep, 0, BLOCK, NULL), UCS_INPROGRESS);
    UCS_CHECK(uct_ep_fence(rc.ep, 0));
    UCS_EXPECT(rc_get(rc.ep, rc.local + (2 * BLOCK), BLOCK, rc.remote.address,
                      &rc.rkey, NULL),
               UCS_INPROGRESS);
    test_gate_cleanup(&gate);
    rc_node_flush(&rc.node);

    ck_assert_uint_eq(test_rc_counter("kernel_launches") - launches, 2);
    test_expect_pattern(rc.local + (2 * BLOCK), BLOCK, RC_LOCAL_SEED);
}
END_TEST

START_TEST(a_fence_holds_other_streams_back)
{
    uct_ep_h other = rc_node_connect(&rc.node, &rc.owner.address);
    request_t read_back;
    test_gate_t gate;

    rc_hold(rc.ep, &gate);
    UCS_EXPECT(rc_put_at(rc.ep, 0, BLOCK, NULL), UCS_INPROGRESS);
    UCS_CHECK(uct_iface_fence(rc.node.iface, 0));
    request_post(&read_back, other, false, 2, 0);
    rc_node_progress_a_while(&rc.node);

    test_gate_cleanup(&gate);
    rc_node_flush(&rc.node);
    test_expect_pattern(rc.local + (2 * BLOCK), BLOCK, RC_LOCAL_SEED);
    uct_ep_destroy(other);
}
END_TEST

/* Each hop reads what the one before it wrote, on any of three endpoints, and
 * most of them wait in a pending queue first */
START_TEST(fences_order_pending_requests)
{
    uct_ep_h eps[] = {rc.ep, rc_node_connect(&rc.node, &rc.owner.address),
                      rc_node_connect(&rc.node, &rc.owner.address)};
    request_t hops[60];
    uint64_t random = _i;
    test_gate_t gate;

    rc_hold(rc.ep, &gate);
    for (int i = 0; i < QUEUE_LENGTH; ++i) {
        UCS_EXPECT(rc_put_at(rc.ep, 0, 1, NULL), UCS_INPROGRESS);
    }
    for (size_t i = 0; i < TEST_ARRAY_SIZE(hops); ++i) {
        request_post(&hops[i], eps[(i == 0) ? 0 : test_random(&random, 1 + _i)],
                     i % 2 == 0, (i + 1) / 2, 1 + (i / 2));
        UCS_CHECK(uct_iface_fence(rc.node.iface, 0));
    }

    test_gate_cleanup(&gate);
    rc_node_flush(&rc.node);
    test_expect_pattern(rc.local + (TEST_ARRAY_SIZE(hops) / 2 * BLOCK), BLOCK,
                        RC_LOCAL_SEED);
    ck_assert_uint_ge(test_rc_counter("kernel_launches") +
                              test_rc_counter("memcpy_launches"),
                      TEST_ARRAY_SIZE(hops));
    uct_ep_destroy(eps[1]);
    uct_ep_destroy(eps[2]);
}
END_TEST

START_TEST(a_full_stream_queues_in_order)
{
    request_t requests[5 * QUEUE_LENGTH], idle = {.pending.func = request_try};
    test_gate_t gate;

    rc_hold(rc.ep, &gate);
    UCS_EXPECT(uct_ep_pending_add(rc.ep, &idle.pending, 0), UCS_ERR_BUSY);
    for (size_t i = 0; i < TEST_ARRAY_SIZE(requests); ++i) {
        request_post(&requests[i], rc.ep, true, i, i);
    }
    rc_node_progress_a_while(&rc.node);
    ck_assert_uint_eq(num_posted, QUEUE_LENGTH);
    UCS_EXPECT(uct_ep_flush(rc.ep, 0, NULL), UCS_ERR_NO_RESOURCE);

    test_gate_cleanup(&gate);
    rc_node_flush(&rc.node);
    for (size_t i = 0; i < TEST_ARRAY_SIZE(requests); ++i) {
        ck_assert_uint_eq(requests[i].turn, i + 1);
    }
    rc_owner_expect(&rc.owner, rc.remote.address,
                    TEST_ARRAY_SIZE(requests) * BLOCK, RC_LOCAL_SEED);
}
END_TEST

START_TEST(a_post_never_blocks_on_the_launch_queue)
{
    unsigned accepted = 0;
    test_gate_t gate;

    setenv("UCX_CUDA_IPC_RC_KERNEL_MAX_SIZE", "0", 1);
    rc_setup();
    rc_hold(rc.ep, &gate);
    while (rc_put_at(rc.ep, 0, BLOCK, NULL) == UCS_INPROGRESS) {
        ++accepted;
    }
    ck_assert_uint_ge(accepted, 128);
    test_gate_cleanup(&gate);
    rc_node_flush(&rc.node);
    rc_teardown();
}
END_TEST

static void count_purged(uct_pending_req_t *pending, void *count)
{
    ++*(unsigned *)count;
}

START_TEST(a_purge_returns_every_request)
{
    request_t requests[QUEUE_LENGTH + 3];
    unsigned num_purged = 0;
    test_gate_t gate;

    rc_hold(rc.ep, &gate);
    for (size_t i = 0; i < TEST_ARRAY_SIZE(requests); ++i) {
        request_post(&requests[i], rc.ep, true, i, i);
    }
    uct_ep_pending_purge(rc.ep, count_purged, &num_purged);
    test_gate_cleanup(&gate);
    rc_node_flush(&rc.node);
    ck_assert_uint_eq(num_purged, 3);
    ck_assert_uint_eq(num_posted, QUEUE_LENGTH);
}
END_TEST

static void *open_later(void *gate)
{
    test_sleep_ms(50);
    test_gate_open(gate);
    return NULL;
}

START_TEST(destroying_an_endpoint_waits_for_its_copies)
{
    rc_completion_t puts, flush;
    test_gate_t gate;
    pthread_t opener;

    rc_hold(rc.ep, &gate);
    rc_completion_init(&puts, 3);
    rc_completion_init(&flush, 1);
    for (size_t i = 0; i < 3; ++i) {
        UCS_EXPECT(rc_put_at(rc.ep, i * BLOCK, BLOCK, &puts), UCS_INPROGRESS);
    }
    UCS_EXPECT(uct_ep_flush(rc.ep, 0, &flush.uct), UCS_INPROGRESS);

    ck_assert_int_eq(pthread_create(&opener, NULL, open_later, &gate), 0);
    uct_ep_destroy(rc.ep);
    rc.ep = NULL;
    rc_owner_expect(&rc.owner, rc.remote.address, 3 * BLOCK, RC_LOCAL_SEED);
    UCS_EXPECT(puts.uct.status, UCS_ERR_CANCELED);
    UCS_EXPECT(flush.uct.status, UCS_ERR_CANCELED);

    rc_node_progress_a_while(&rc.node);
    ck_assert_uint_eq(puts.num_calls, 1);
    ck_assert_uint_eq(flush.num_calls, 1);
    ck_assert_int_eq(pthread_join(opener, NULL), 0);
    test_gate_cleanup(&gate);
}
END_TEST

START_TEST(a_failed_launch_spares_the_copies_before_it)
{
    const emu_control_t *emulator = test_require_emulator();
    rc_completion_t before, failed;
    test_gate_t gate;

    rc_hold(rc.ep, &gate);
    rc_completion_init(&before, 1);
    rc_completion_init(&failed, 1);
    UCS_EXPECT(rc_put_at(rc.ep, 0, BLOCK, &before), UCS_INPROGRESS);
    UCS_EXPECT(rc_put_at(rc.ep, BLOCK, BLOCK, &failed), UCS_INPROGRESS);
    emulator->fail_call("cuLaunchKernel", CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, 0,
                        1);
    rc_node_progress_a_while(&rc.node);
    test_log_expect("cuLaunchKernel failed");
    ck_assert_uint_eq(before.num_calls + failed.num_calls, 0);

    test_gate_cleanup(&gate);
    UCS_CHECK(rc_node_wait(&rc.node, &before));
    UCS_EXPECT(rc_node_wait(&rc.node, &failed), UCS_ERR_IO_ERROR);
    ck_assert_uint_eq(rc.node.num_errors, 1);
    UCS_EXPECT(uct_ep_flush(rc.ep, 0, NULL), UCS_ERR_IO_ERROR);

    /* The stream itself is fine */
    uct_ep_destroy(rc.ep);
    rc.ep = rc_node_connect(&rc.node, &rc.owner.address);
    UCS_EXPECT(rc_put_at(rc.ep, BLOCK, BLOCK, NULL), UCS_INPROGRESS);
    rc_node_flush(&rc.node);
    rc_owner_expect(&rc.owner, rc.remote.address, 2 * BLOCK, RC_LOCAL_SEED);
}
END_TEST

int main(void)
{
    Suite *suite    = suite_create("order");
    TCase *order    = test_add_case(suite, "short queue", setup, rc_teardown);
    TCase *settings = test_add_case(suite, "settings", NULL, NULL);

    tcase_add_test(order, an_endpoint_flush_waits_for_that_endpoint_alone);
    tcase_add_test(order, puts_that_are_each_flushed_share_a_kernel);
    tcase_add_test(order, a_flush_does_not_wait_for_later_operations);
    tcase_add_test(order, a_fence_splits_a_batch);
    tcase_add_test(order, a_fence_holds_other_streams_back);
    tcase_add_loop_test(order, fences_order_pending_requests, 0, 3);
    tcase_add_test(order, a_full_stream_queues_in_order);
    tcase_add_test(order, a_purge_returns_every_request);
    tcase_add_test(order, destroying_an_endpoint_waits_for_its_copies);
    tcase_add_test(order, a_failed_launch_spares_the_copies_before_it);
    tcase_add_test(settings, a_post_never_blocks_on_the_launch_queue);
    return test_run_suite(suite);
}
