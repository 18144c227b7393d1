/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* However an operation ends, it completes exactly once */

#include "ext_fixture.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static const ucp_request_param_t force = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
        .flags        = UCP_EP_CLOSE_FLAG_FORCE};

/* An empty message, and its outcome */
typedef struct {
    void *request;
    ext_outcome_t outcome;
} op_t;

static void post_send(op_t *op, ucp_ep_h ep, CUstream stream)
{
    op->request = ucp_ext_tag_send_nbx(ext, ep, NULL, 0, EXT_TAG, stream,
                                       ext_on_send(&op->outcome));
}

static void post_recv(op_t *op, CUstream stream)
{
    op->request = ucp_ext_tag_recv_nbx(ext, NULL, 0, EXT_TAG, EXT_FULL_TAG,
                                       stream, ext_on_tag_recv(&op->outcome));
}

static ucs_status_t finish(op_t *op)
{
    return ext_wait_once(op->request, &op->outcome);
}

static void expect_messages(unsigned count)
{
    for (unsigned i = 0; i < count; ++i) {
        UCS_CHECK(ext_wait(ucp_ext_tag_recv_nbx(ext, NULL, 0, EXT_TAG,
                                                EXT_FULL_TAG,
                                                UCP_EXT_STREAM_NONE, NULL)));
    }
    ck_assert(!ext_has_message());
}

static void cancelling_frees_those_behind(void)
{
    ext_slow_t slow = ext_slow_create();
    op_t ahead, behind;

    post_send(&ahead, ucp->ep, slow.stream);
    post_send(&behind, ucp->ep, UCP_EXT_STREAM_NONE);
    ck_assert(ext_is_held(behind.request));
    ucp_ext_request_cancel(ext, ahead.request);
    ck_assert_uint_eq(ahead.outcome.calls, 1);
    ucp_ext_request_cancel(ext, ahead.request);
    UCS_CHECK(finish(&behind));

    ext_slow_finish(&slow);
    expect_messages(1);
    UCS_EXPECT(finish(&ahead), UCS_ERR_CANCELED);
}

static void an_unmatched_receive_can_be_cancelled(void)
{
    ext_slow_t slow = ext_slow_create();
    op_t at_once, late;

    post_recv(&at_once, UCP_EXT_STREAM_NONE);
    post_recv(&late, slow.stream);
    ext_slow_finish(&slow);
    EXT_PROGRESS_UNTIL(ext_counters().waiting == 0);
    ucp_ext_request_cancel(ext, at_once.request);
    ucp_ext_request_cancel(ext, late.request);
    UCS_EXPECT(finish(&at_once), UCS_ERR_CANCELED);
    UCS_EXPECT(finish(&late), UCS_ERR_CANCELED);
}

static void a_freed_operation_goes_on_silently(void)
{
    ext_slow_t slow = ext_slow_create();
    op_t send;

    post_send(&send, ucp->ep, slow.stream);
    ucp_ext_request_free(send.request);
    ck_assert(!ext_has_message());
    ext_slow_finish(&slow);
    expect_messages(1);
    ck_assert_uint_eq(send.outcome.calls, 0);
}

static void a_flush_covers_earlier_operations_only(void)
{
    ucp_ep_h other   = test_ucp_connect_to_self(ucp);
    ext_slow_t first = ext_slow_create(), second = ext_slow_create();
    op_t earlier, later, ep_flush, worker_flush, cancelled;

    post_send(&earlier, ucp->ep, first.stream);
    ep_flush.request     = ucp_ext_ep_flush_nbx(ext, ucp->ep,
                                                ext_on_send(&ep_flush.outcome));
    worker_flush.request = ucp_ext_worker_flush_nbx(
            ext, ext_on_send(&worker_flush.outcome));
    cancelled.request = ucp_ext_ep_flush_nbx(ext, ucp->ep,
                                             ext_on_send(&cancelled.outcome));
    post_send(&later, ucp->ep, second.stream);

    UCS_CHECK(ext_wait(ucp_ext_ep_flush_nbx(ext, other, NULL)));
    ucp_ext_request_cancel(ext, cancelled.request);
    UCS_EXPECT(finish(&cancelled), UCS_ERR_CANCELED);
    ck_assert(ext_is_held(ep_flush.request));
    ck_assert(ext_is_held(worker_flush.request));

    ext_slow_finish(&first);
    UCS_CHECK(finish(&ep_flush));
    UCS_CHECK(finish(&worker_flush));
    ck_assert_uint_eq(earlier.outcome.calls, 1);
    UCS_CHECK(finish(&earlier));
    ck_assert(ext_is_held(later.request));

    ext_slow_finish(&second);
    UCS_CHECK(finish(&later));
    expect_messages(2);
    UCS_CHECK(ext_wait(ucp_ext_ep_close_nbx(ext, other, NULL)));
}

static void a_close_lets_operations_start_first(void)
{
    ucp_ep_h ep     = test_ucp_connect_to_self(ucp);
    ext_slow_t slow = ext_slow_create();
    op_t send, too_late, closing;

    post_send(&send, ep, slow.stream);
    closing.request = ucp_ext_ep_close_nbx(ext, ep,
                                           ext_on_send(&closing.outcome));
    ucp_ext_request_cancel(ext, closing.request);
    ck_assert(ext_is_held(closing.request));

    post_send(&too_late, ep, UCP_EXT_STREAM_NONE);
    UCS_EXPECT(UCS_PTR_STATUS(too_late.request), UCS_ERR_NOT_CONNECTED);
    test_log_expect("being closed");

    ext_slow_finish(&slow);
    UCS_CHECK(finish(&closing));
    UCS_CHECK(finish(&send));
    expect_messages(1);
    ck_assert_uint_eq(too_late.outcome.calls, 0);
}

static void a_forced_close_cancels_its_endpoints_operations(void)
{
    ucp_ep_h ep     = test_ucp_connect_to_self(ucp);
    ext_slow_t slow = ext_slow_create();
    op_t send, behind, flush, unrelated;

    post_send(&send, ep, slow.stream);
    post_send(&behind, ep, UCP_EXT_STREAM_NONE);
    post_send(&unrelated, ucp->ep, slow.stream);
    flush.request = ucp_ext_ep_flush_nbx(ext, ep, ext_on_send(&flush.outcome));
    UCS_CHECK(ext_wait(ucp_ext_ep_close_nbx(ext, ep, &force)));
    ck_assert_uint_eq(send.outcome.calls, 1);

    ext_slow_finish(&slow);
    UCS_CHECK(finish(&unrelated));
    expect_messages(1);
    UCS_EXPECT(finish(&send), UCS_ERR_CANCELED);
    UCS_EXPECT(finish(&behind), UCS_ERR_CANCELED);
    UCS_EXPECT(finish(&flush), UCS_ERR_CANCELED);
}

/* What a callback does with the endpoint of its operation */
typedef struct {
    ucp_ep_h ep;
    CUstream stream;
    ucs_status_t repost;
    bool closes;
} reaction_t;

static void react(void *request, ucs_status_t status, void *user_data)
{
    reaction_t *reaction = user_data;

    reaction->repost = UCS_PTR_STATUS(ucp_ext_tag_send_nbx(
            ext, reaction->ep, NULL, 0, EXT_TAG, reaction->stream, NULL));
    if (reaction->closes) {
        ck_assert_ptr_null(ucp_ext_ep_close_nbx(ext, reaction->ep, &force));
    }
}

static ucp_request_param_t reacting(reaction_t *reaction)
{
    return (ucp_request_param_t){.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                                 UCP_OP_ATTR_FIELD_USER_DATA,
                                 .cb.send   = react,
                                 .user_data = reaction};
}

static void callbacks_of_a_forced_close_find_it_closing(void)
{
    ext_slow_t slow     = ext_slow_create();
    reaction_t reaction = {test_ucp_connect_to_self(ucp), slow.stream,
                           .closes = true};
    const ucp_request_param_t param = reacting(&reaction);
    void *send = ucp_ext_tag_send_nbx(ext, reaction.ep, NULL, 0, EXT_TAG,
                                      slow.stream, &param);

    UCS_CHECK(ext_wait(ucp_ext_ep_close_nbx(ext, reaction.ep, &force)));
    UCS_EXPECT(ext_wait(send), UCS_ERR_CANCELED);
    UCS_EXPECT(reaction.repost, UCS_ERR_NOT_CONNECTED);
    test_log_expect("being closed");
    ext_slow_finish(&slow);
}

static void a_forced_close_hurries_one_that_waits(void)
{
    ucp_ep_h ep     = test_ucp_connect_to_self(ucp);
    ext_slow_t slow = ext_slow_create();
    op_t send, closing;

    post_send(&send, ep, slow.stream);
    closing.request = ucp_ext_ep_close_nbx(ext, ep,
                                           ext_on_send(&closing.outcome));
    UCS_CHECK(ext_wait(ucp_ext_ep_close_nbx(ext, ep, &force)));
    UCS_EXPECT(finish(&send), UCS_ERR_CANCELED);
    UCS_CHECK(finish(&closing));
    ext_slow_finish(&slow);
}

static void a_callback_after_destroying_cannot_post(void)
{
    ext_buffer_t *out   = ext_buffer_create(EXT_MEMORY_PINNED, EXT_LARGE);
    ext_buffer_t *in    = ext_buffer_create(EXT_MEMORY_PINNED, EXT_LARGE);
    reaction_t reaction = {ucp->ep, CU_STREAM_PER_THREAD, UCS_INPROGRESS,
                           false};
    const ucp_request_param_t param = reacting(&reaction);
    void *send = ext_send(out, UCP_EXT_STREAM_NONE, &param);

    ucp_ext_worker_destroy(ext);
    UCS_CHECK(test_ucp_wait(ucp, ext_plain_recv(in)));
    while (reaction.repost == UCS_INPROGRESS) {
        ucp_worker_progress(ucp->worker);
    }
    ext = NULL;
    UCS_EXPECT(reaction.repost, UCS_ERR_CANCELED);
    UCS_CHECK(ext_wait(send));
}

static void destroying_cancels_what_has_not_started(void)
{
    ext_buffer_t *out = ext_buffer_create(EXT_MEMORY_PINNED, EXT_LARGE);
    ext_buffer_t *in  = ext_buffer_create(EXT_MEMORY_PINNED, EXT_LARGE);
    ucp_ep_h ep       = test_ucp_connect_to_self(ucp);
    ext_slow_t slow   = ext_slow_create();
    op_t started, closing, ops[5];

    started.request = ucp_ext_tag_send_nbx(ext, ucp->ep, out->data, EXT_LARGE,
                                           0, UCP_EXT_STREAM_NONE,
                                           ext_on_send(&started.outcome));
    post_recv(&ops[0], UCP_EXT_STREAM_NONE);
    post_recv(&ops[1], slow.stream);
    post_send(&ops[2], ep, slow.stream);
    post_send(&ops[3], ep, UCP_EXT_STREAM_NONE);
    ops[4].request  = ucp_ext_worker_flush_nbx(ext,
                                               ext_on_send(&ops[4].outcome));
    closing.request = ucp_ext_ep_close_nbx(ext, ep,
                                           ext_on_send(&closing.outcome));
    ext_arm();
    ucp_ext_worker_destroy(ext);
    ext = NULL;
    for (size_t i = 0; i < TEST_ARRAY_SIZE(ops); ++i) {
        ck_assert_msg(ops[i].outcome.calls == 1, "operation %zu", i);
    }

    ext_slow_finish(&slow);
    ck_assert(!ext_has_message());
    for (size_t i = 0; i < TEST_ARRAY_SIZE(ops); ++i) {
        UCS_EXPECT(finish(&ops[i]), UCS_ERR_CANCELED);
    }
    ck_assert_int_ne(finish(&closing), UCS_INPROGRESS);

    ck_assert(ext_is_held(started.request));
    UCS_CHECK(test_ucp_wait(ucp, ucp_tag_recv_nbx(ucp->worker, in->data,
                                                  EXT_LARGE, 0, EXT_FULL_TAG,
                                                  &test_ucp_no_param)));
    UCS_CHECK(finish(&started));
}

START_TEST(cancel_flush_close_and_destroy)
{
    static const ext_step_t steps[] = {
            cancelling_frees_those_behind,
            an_unmatched_receive_can_be_cancelled,
            a_freed_operation_goes_on_silently,
            a_flush_covers_earlier_operations_only,
            a_close_lets_operations_start_first,
            a_forced_close_cancels_its_endpoints_operations,
            callbacks_of_a_forced_close_find_it_closing,
            a_forced_close_hurries_one_that_waits,
            a_callback_after_destroying_cannot_post,
            destroying_cancels_what_has_not_started,
            NULL};

    ext_run_alone(&ext_over_tcp, steps);
}
END_TEST

static atomic_uint num_freed;

static void free_request(void *request, ucs_status_t status,
                         const ucp_tag_recv_info_t *info, void *user_data)
{
    ucp_ext_request_free(request);
    ++num_freed;
}

static void *send_and_progress(void *count)
{
    for (unsigned sent = 0; sent < *(unsigned *)count; ++sent) {
        UCS_CHECK(test_ucp_wait(ucp, ucp_tag_send_nbx(ucp->ep, NULL, 0, EXT_TAG,
                                                      &test_ucp_no_param)));
        while (num_freed <= sent) {
            ext_progress();
        }
    }
    return NULL;
}

/* The call that posted may still be returning. It takes a sanitizer to see it
 * touch the request. */
static void another_threads_callback_may_free_the_request(void)
{
    const ucp_request_param_t param = {
            .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                            UCP_OP_ATTR_FLAG_NO_IMM_CMPL,
            .cb.recv = free_request};
    unsigned count = 200;
    pthread_t thread;

    ck_assert_int_eq(pthread_create(&thread, NULL, send_and_progress, &count),
                     0);
    for (unsigned i = 0; i < count; ++i) {
        ck_assert(UCS_PTR_IS_PTR(
                ucp_ext_tag_recv_nbx(ext, NULL, 0, EXT_TAG, EXT_FULL_TAG,
                                     UCP_EXT_STREAM_NONE, &param)));
        test_sleep_ms(i % 2);
    }
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
    ck_assert_uint_eq(num_freed, count);
}

START_TEST(requests_pass_between_threads)
{
    static const test_ucp_options_t options = {.tls = "tcp", .threads = true};
    static const ext_step_t steps[]         = {
                    another_threads_callback_may_free_the_request, NULL};

    ext_run_alone(&options, steps);
}
END_TEST

static void a_fault_fails_the_streams_operations(void)
{
    ext_slow_t slow = ext_slow_create();
    op_t send, recv, behind;
    int fd;

    ext_stream_fault(slow.stream);
    post_send(&send, ucp->ep, slow.stream);
    post_recv(&recv, slow.stream);
    post_send(&behind, ucp->ep, UCP_EXT_STREAM_NONE);
    fd = ext_arm();
    test_gate_open(&slow.gate);
    ck_assert(ext_is_readable(fd, EXT_PATIENCE_MS));

    ck_assert(UCS_STATUS_IS_ERR(finish(&send)));
    ck_assert(UCS_STATUS_IS_ERR(finish(&recv)));
    UCS_CHECK(finish(&behind));
    expect_messages(1);

    post_send(&send, ucp->ep, slow.stream);
    ck_assert(UCS_PTR_IS_ERR(send.request));
    (void)cuStreamDestroy(slow.stream);
    ucp_ext_worker_destroy(ext);
    ext = NULL;
    test_log_expect("\n");
}

START_TEST(a_failed_stream_sends_nothing)
{
    static const test_ucp_options_t options = {.tls = "tcp"};
    static const ext_step_t steps[] = {a_fault_fails_the_streams_operations,
                                       NULL};

    ext_run_alone(&options, steps);
}
END_TEST

/* Returns in the first process, with a send that waits and a failed endpoint */
static void lose_the_peer(op_t *send, ext_slow_t *slow)
{
    ext_buffer_t *buffer = ext_buffer_create(EXT_MEMORY_DEVICE, EXT_LARGE);
    op_t started;

    test_ucp_barrier(ucp);
    while (!ucp->is_first) {
        pause();
    }

    *slow           = ext_slow_create();
    started.request = ext_send(buffer, UCP_EXT_STREAM_NONE,
                               ext_on_send(&started.outcome));
    send->request = ext_send(buffer, slow->stream, ext_on_send(&send->outcome));
    test_ucp_kill_peer(ucp);
    ck_assert(UCS_STATUS_IS_ERR(finish(&started)));
    EXT_PROGRESS_UNTIL(ucp->error != UCS_OK);
}

static void the_send_fails_when_its_stream_gets_there(void)
{
    ext_slow_t slow;
    op_t send;

    lose_the_peer(&send, &slow);
    ext_slow_finish(&slow);
    ck_assert(UCS_STATUS_IS_ERR(finish(&send)));
}

static void *close_request;

static void close_by_force(void)
{
    close_request = ucp_ext_ep_close_nbx(ext, ucp->ep, &force);
    ucp->ep       = NULL;
}

static void the_error_handler_cancels_the_send(void)
{
    ext_slow_t slow;
    op_t send;

    ucp->on_error = close_by_force;
    lose_the_peer(&send, &slow);
    UCS_EXPECT(finish(&send), UCS_ERR_CANCELED);
    UCS_CHECK(ext_wait(close_request));
    ext_slow_finish(&slow);
}

START_TEST(a_dead_peer_leaves_nothing_hanging)
{
    static const test_ucp_options_t options = {.tls = "tcp,cuda_copy,cuda_rc",
                                               .peer_error_mode = true};
    static const ext_step_t steps[][2]      = {
                 {the_send_fails_when_its_stream_gets_there},
                 {the_error_handler_cancels_the_send}};

    ext_run_pair(&options, steps[_i]);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("lifetime");
    TCase *tcase = test_add_case(suite, "lifetime", NULL, NULL);

    tcase_add_test(tcase, cancel_flush_close_and_destroy);
    tcase_add_test(tcase, requests_pass_between_threads);
    tcase_add_test(tcase, a_failed_stream_sends_nothing);
    tcase_add_loop_test(tcase, a_dead_peer_leaves_nothing_hanging, 0, 2);
    return test_run_suite(suite);
}
