/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Request parameters work as in UCP, also for an operation that has to wait */

#include "cases.h"
#include "ext_fixture.h"

#include <string.h>

static ext_buffer_t *host_buffer(size_t length)
{
    return ext_buffer_create(EXT_MEMORY_PINNED, length);
}

static void the_param_may_go_out_of_scope(void)
{
    ext_buffer_t *out = host_buffer(EXT_SMALL), *in = host_buffer(EXT_LARGE);
    ext_slow_t slow = ext_slow_create();
    ext_outcome_t sent, received;
    ucp_ext_request_attr_t attr;
    void *send, *recv;

    recv = ucp_ext_tag_recv_nbx(ext, in->data, in->length, 0, 0, slow.stream,
                                ext_on_tag_recv(&received));
    send = ext_send(out, slow.stream, ext_on_send(&sent));
    memset(&sent.param, 0xff, sizeof(sent.param));
    memset(&received.param, 0xff, sizeof(received.param));
    ck_assert(ext_is_held(send));
    ck_assert_uint_eq(ext_request_attr(recv).length, 0);

    ext_slow_finish(&slow);
    EXT_PROGRESS_UNTIL(received.calls > 0);
    attr = ext_request_attr(recv);
    UCS_CHECK(attr.status);
    ck_assert((attr.length == EXT_SMALL) && (attr.sender_tag == EXT_TAG));
    ck_assert((received.length == EXT_SMALL) &&
              (received.sender_tag == EXT_TAG));
    UCS_CHECK(ext_wait_once(send, &sent));
    UCS_CHECK(ext_wait_once(recv, &received));
}

static void datatypes_are_kept(void)
{
    const ucp_request_param_t as_iov = {
            .op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE,
            .datatype     = ucp_dt_make_iov()};
    const ucp_request_param_t as_words = {
            .op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE,
            .datatype     = ucp_dt_make_contig(4)};
    ext_buffer_t *out = host_buffer(100), *in = host_buffer(100);
    const ucp_dt_iov_t from[] = {{out->data, 9}, {(char *)out->data + 9, 91}};
    const ucp_dt_iov_t to[]   = {{in->data, 70}, {(char *)in->data + 70, 30}};

    for (uint32_t round = 0; round < 2; ++round) {
        ext_slow_t slow = ext_slow_create();
        void *send, *recv;

        ext_buffer_fill(out, round + 1, slow.stream);
        send = ucp_ext_tag_send_nbx(ext, ucp->ep, round ? out->data : from,
                                    round ? 25 : 2, EXT_TAG, slow.stream,
                                    round ? &as_words : &as_iov);
        recv = ucp_ext_tag_recv_nbx(ext, (void *)to, 2, EXT_TAG, EXT_FULL_TAG,
                                    slow.stream, &as_iov);
        ck_assert(ext_is_held(send));
        ext_slow_finish(&slow);
        UCS_CHECK(ext_wait(send));
        UCS_CHECK(ext_wait(recv));
        ck_assert(ext_buffer_holds(in, round + 1));
    }
}

static ucp_request_param_t with_memh(const ext_buffer_t *buffer)
{
    const ucp_mem_map_params_t map = {
            .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                          UCP_MEM_MAP_PARAM_FIELD_LENGTH,
            .address = buffer->data,
            .length  = buffer->length};
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_MEMH |
                                                 UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                                 .memory_type = UCS_MEMORY_TYPE_CUDA};

    UCS_CHECK(ucp_mem_map(ucp->context, &map, &param.memh));
    return param;
}

static void memory_handles_are_kept(void)
{
    ext_buffer_t *out = ext_buffer_create(EXT_MEMORY_DEVICE, EXT_LARGE);
    ext_buffer_t *in  = ext_buffer_create(EXT_MEMORY_DEVICE, EXT_LARGE);
    const ucp_request_param_t from = with_memh(out), to = with_memh(in);
    ext_slow_t slow = ext_slow_create();
    void *send, *recv;

    ext_buffer_fill(out, 1, slow.stream);
    send = ext_send(out, slow.stream, &from);
    recv = ext_recv(in, slow.stream, &to);
    ck_assert(ext_is_held(send));
    ext_slow_finish(&slow);
    UCS_CHECK(ext_wait(send));
    UCS_CHECK(ext_wait(recv));
    ck_assert(ext_buffer_holds(in, 1));
    UCS_CHECK(ucp_mem_unmap(ucp->context, from.memh));
    UCS_CHECK(ucp_mem_unmap(ucp->context, to.memh));
}

static void immediate_completion_calls_no_callback(void)
{
    ext_buffer_t *buffer     = ext_buffer_create(EXT_MEMORY_PAGEABLE, 8);
    ucp_tag_recv_info_t info = {0};
    ext_outcome_t sent, received;

    ck_assert_ptr_null(
            ext_send(buffer, UCP_EXT_STREAM_NONE, ext_on_send(&sent)));
    ck_assert(ext_has_message());

    ext_on_tag_recv(&received)->op_attr_mask |= UCP_OP_ATTR_FIELD_RECV_INFO;
    received.param.recv_info.tag_info = &info;
    ck_assert_ptr_null(ext_recv(buffer, UCP_EXT_STREAM_NONE, &received.param));
    ck_assert((info.length == 8) && (info.sender_tag == EXT_TAG));
    ext_linger();
    ck_assert_uint_eq(sent.calls + received.calls, 0);
}

static void a_late_receive_leaves_recv_info_alone(void)
{
    ext_buffer_t *buffer     = host_buffer(EXT_SMALL);
    ext_slow_t slow          = ext_slow_create();
    ucp_tag_recv_info_t info = {0};
    ext_outcome_t received;
    void *recv;

    UCS_CHECK(test_ucp_wait(ucp, ext_plain_send(buffer)));
    ck_assert(ext_has_message());
    ext_on_tag_recv(&received)->op_attr_mask |= UCP_OP_ATTR_FIELD_RECV_INFO;
    received.param.recv_info.tag_info = &info;
    recv = ext_recv(buffer, slow.stream, &received.param);

    /* It may be on a stack frame that is gone by now */
    ext_slow_finish(&slow);
    UCS_CHECK(ext_wait_once(recv, &received));
    ck_assert_uint_eq(received.length, EXT_SMALL);
    ck_assert_uint_eq(info.length, 0);
}

static void immediate_completion_can_be_denied(void)
{
    ext_buffer_t *buffer = host_buffer(8);
    ext_outcome_t outcome;

    ext_on_send(&outcome)->op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    UCS_CHECK(ext_wait_once(
            ext_send(buffer, UCP_EXT_STREAM_NONE, &outcome.param), &outcome));
    ck_assert(ext_has_message());

    ext_on_tag_recv(&outcome)->op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    UCS_CHECK(ext_wait_once(
            ext_recv(buffer, UCP_EXT_STREAM_NONE, &outcome.param), &outcome));
    ck_assert_uint_eq(outcome.length, 8);
}

static void immediate_completion_can_be_demanded(void)
{
    const ucp_request_param_t force = {
            .op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};
    ext_buffer_t *buffer = ext_buffer_create(EXT_MEMORY_PAGEABLE, 8);
    ext_slow_t slow      = ext_slow_create();
    void *ahead;

    UCS_EXPECT(ext_wait(ext_send(buffer, slow.stream, &force)),
               UCS_ERR_NO_RESOURCE);
    UCS_EXPECT(ext_wait(ext_recv(buffer, slow.stream, &force)),
               UCS_ERR_NO_RESOURCE);

    ahead = ext_send(buffer, slow.stream, NULL);
    UCS_EXPECT(ext_wait(ext_send(buffer, UCP_EXT_STREAM_NONE, &force)),
               UCS_ERR_NO_RESOURCE);
    ext_slow_finish(&slow);
    UCS_CHECK(ext_wait(ahead));
    ck_assert(ext_has_message());
    ck_assert_ptr_null(ext_recv(buffer, UCP_EXT_STREAM_NONE, &force));
    ck_assert(!ext_has_message());
    UCS_EXPECT(ext_wait(ext_recv(buffer, UCP_EXT_STREAM_NONE, &force)),
               UCS_ERR_NO_RESOURCE);
}

static void truncation_is_reported(void)
{
    ext_buffer_t *out = host_buffer(EXT_SMALL), *in = host_buffer(8);
    ext_slow_t slow = ext_slow_create();
    ext_outcome_t received;
    void *recv = ext_recv(in, slow.stream, ext_on_tag_recv(&received));

    UCS_CHECK(test_ucp_wait(ucp, ext_plain_send(out)));
    ck_assert(ext_is_held(recv));
    ext_slow_finish(&slow);
    UCS_EXPECT(ext_wait_once(recv, &received), UCS_ERR_MESSAGE_TRUNCATED);
}

/* Each time is bracketed by clock readings, so no speed is assumed */
static void waiting_and_transfer_are_timed_apart(void)
{
    const double slack   = 1e-3;
    ext_buffer_t *buffer = host_buffer(EXT_SMALL);
    ext_slow_t slow      = ext_slow_create();
    const double posted  = test_time_seconds();
    void *recv           = ext_recv(buffer, slow.stream, NULL);
    double opened, started, ended;
    ucp_ext_request_attr_t attr;

    test_sleep_ms(30);
    attr = ext_request_attr(recv);
    UCS_EXPECT(attr.status, UCS_INPROGRESS);
    ck_assert((attr.wait_time >= 0.030 - slack) && (attr.transfer_time == 0));

    opened = test_time_seconds();
    ext_slow_finish(&slow);
    EXT_PROGRESS_UNTIL(ext_counters().waiting == 0);
    started = test_time_seconds();
    test_sleep_ms(60);
    UCS_CHECK(test_ucp_wait(ucp, ext_plain_send(buffer)));
    EXT_PROGRESS_UNTIL(ucp_ext_request_check_status(recv) == UCS_OK);
    ended = test_time_seconds();
    test_sleep_ms(20);

    attr = ext_request_attr(recv);
    ck_assert_double_ge(attr.wait_time, 0.030 - slack);
    ck_assert_double_le(attr.wait_time, started - posted + slack);
    ck_assert_double_ge(attr.transfer_time, 0.060 - slack);
    ck_assert_double_le(attr.transfer_time, ended - opened + slack);
    ucp_ext_request_free(recv);
}

#define NUM_HOPS 20

typedef struct {
    ext_buffer_t *out, *in;
    CUstream stream;
    unsigned hops;
} relay_t;

static void start_hop(relay_t *relay);

static void on_hop(void *request, ucs_status_t status,
                   const ucp_tag_recv_info_t *info, void *arg)
{
    relay_t *relay = arg;

    UCS_CHECK(status);
    UCS_CHECK(ucp_ext_request_check_status(request));
    ucp_ext_request_free(request);
    ck_assert(ext_buffer_holds(relay->in, relay->hops));
    if (++relay->hops < NUM_HOPS) {
        start_hop(relay);
    }
}

static void free_if_request(ucs_status_ptr_t request)
{
    ck_assert(!UCS_PTR_IS_ERR(request));
    if (request != NULL) {
        ucp_ext_request_free(request);
    }
}

static void start_hop(relay_t *relay)
{
    const ucp_request_param_t param = {
            .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                            UCP_OP_ATTR_FIELD_USER_DATA,
            .cb.recv   = on_hop,
            .user_data = relay};
    void *unwanted;

    CU_CHECK(test_kernels_spin(&ext_kernels, EXT_NS_PER_MS, 1, relay->stream));
    ext_buffer_fill(relay->out, relay->hops, relay->stream);
    unwanted = ext_recv(relay->in, relay->stream, NULL);
    ucp_ext_request_cancel(ext, unwanted);
    UCS_EXPECT(ucp_ext_request_check_status(unwanted), UCS_ERR_CANCELED);
    ucp_ext_request_free(unwanted);

    ck_assert(UCS_PTR_IS_PTR(ext_recv(relay->in, relay->stream, &param)));
    free_if_request(ext_send(relay->out, relay->stream, NULL));
    free_if_request(ucp_ext_ep_flush_nbx(ext, ucp->ep, NULL));
}

static void callbacks_may_post_cancel_and_free(void)
{
    relay_t relay = {.out    = host_buffer(EXT_SMALL),
                     .in     = host_buffer(EXT_SMALL),
                     .stream = ext_stream_create()};

    start_hop(&relay);
    EXT_PROGRESS_UNTIL(relay.hops == NUM_HOPS);
    UCS_CHECK(ext_wait(ucp_ext_worker_flush_nbx(ext, NULL)));
    CU_CHECK(cuStreamDestroy(relay.stream));
}

START_TEST(parameters_work_as_in_ucp)
{
    static const ext_step_t steps[] = {the_param_may_go_out_of_scope,
                                       datatypes_are_kept,
                                       memory_handles_are_kept,
                                       immediate_completion_calls_no_callback,
                                       a_late_receive_leaves_recv_info_alone,
                                       immediate_completion_can_be_denied,
                                       immediate_completion_can_be_demanded,
                                       truncation_is_reported,
                                       waiting_and_transfer_are_timed_apart,
                                       callbacks_may_post_cancel_and_free,
                                       NULL};
    test_ucp_options_t options      = _i ? ext_over_tcp : ext_over_self;

    /* With locks in use, one that is held over a callback deadlocks */
    options.threads = true;
    ext_run_alone(&options, steps);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("calls");

    tcase_add_loop_test(test_add_case(suite, "parameters", NULL, NULL),
                        parameters_work_as_in_ucp, 0, 2);
    add_am_case(suite);
    add_streams_case(suite);
    add_refusals_case(suite);
    return test_run_suite(suite);
}
