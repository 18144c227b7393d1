/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Bad arguments and capturing streams get a status and a log line */

#include "cases.h"
#include "ext_fixture.h"

#define EXPECT_REFUSAL(_status, _expected) \
    do { \
        UCS_EXPECT(_status, _expected); \
        test_log_expect("\n"); \
    } while (0)

#define EXPECT_INVALID(_status) EXPECT_REFUSAL(_status, UCS_ERR_INVALID_PARAM)

static char data[8];

static void bad_operations_are_refused(void)
{
    const ucp_request_param_t own_request = {
            .op_attr_mask = UCP_OP_ATTR_FIELD_REQUEST, .request = data};
    ext_slow_t slow = ext_slow_create();
    CUstream stream = slow.stream;
    ucp_ep_h ep     = ucp->ep;

    EXPECT_INVALID(
            ext_wait(ucp_ext_tag_send_nbx(NULL, ep, data, 8, 0, stream, NULL)));
    EXPECT_INVALID(ext_wait(
            ucp_ext_tag_send_nbx(ext, NULL, data, 8, 0, stream, NULL)));
    EXPECT_INVALID(
            ext_wait(ucp_ext_tag_send_nbx(ext, ep, NULL, 8, 0, stream, NULL)));
    EXPECT_INVALID(ext_wait(
            ucp_ext_tag_send_nbx(ext, ep, data, 8, 0, stream, &own_request)));
    EXPECT_INVALID(
            ext_wait(ucp_ext_tag_recv_nbx(NULL, data, 8, 0, 0, stream, NULL)));
    EXPECT_INVALID(
            ext_wait(ucp_ext_tag_recv_nbx(ext, NULL, 8, 0, 0, stream, NULL)));
    EXPECT_INVALID(ext_wait(
            ucp_ext_am_send_nbx(ext, NULL, 0, NULL, 0, data, 8, stream, NULL)));
    EXPECT_INVALID(ext_wait(
            ucp_ext_am_send_nbx(ext, ep, 0, NULL, 8, data, 8, stream, NULL)));
    EXPECT_INVALID(ext_wait(
            ucp_ext_am_recv_data_nbx(ext, NULL, data, 8, stream, NULL)));
    EXPECT_INVALID(
            ext_wait(ucp_ext_put_nbx(ext, ep, data, 8, 0, NULL, stream, NULL)));
    EXPECT_INVALID(
            ext_wait(ucp_ext_get_nbx(ext, ep, data, 8, 0, NULL, stream, NULL)));
    EXPECT_INVALID(ext_wait(ucp_ext_ep_flush_nbx(ext, NULL, NULL)));
    EXPECT_INVALID(ext_wait(ucp_ext_worker_flush_nbx(NULL, NULL)));
    EXPECT_INVALID(ext_wait(ucp_ext_ep_close_nbx(ext, NULL, NULL)));
    ck_assert_uint_eq(ext_counters().waits, 0);
    ext_slow_finish(&slow);
}

static void bad_worker_calls_are_refused(void)
{
    const ucp_ext_worker_params_t unknown_flag = {
            .field_mask = UCP_EXT_WORKER_PARAM_FIELD_FLAGS,
            .flags      = UCS_BIT(40)};
    const ucp_am_handler_param_t no_fields = {0};
    ucp_ext_request_attr_t attr            = {0};
    ucp_ext_worker_h other;

    EXPECT_INVALID(ucp_ext_worker_create(NULL, NULL, &other));
    EXPECT_INVALID(ucp_ext_worker_create(ucp->worker, NULL, NULL));
    EXPECT_INVALID(ucp_ext_worker_create(ucp->worker, &unknown_flag, &other));
    EXPECT_INVALID(ucp_ext_worker_query(ext, NULL));
    EXPECT_INVALID(ucp_ext_worker_set_am_recv_handler(ext, NULL));
    EXPECT_INVALID(ucp_ext_worker_set_am_recv_handler(ext, &no_fields));
    EXPECT_INVALID(ucp_ext_request_query(NULL, &attr));
}

static void a_default_stream_needs_a_context(void)
{
    CU_CHECK(cuCtxSetCurrent(NULL));
    ck_assert(UCS_PTR_IS_ERR(ucp_ext_tag_send_nbx(
            ext, ucp->ep, data, 8, EXT_TAG, CU_STREAM_PER_THREAD, NULL)));
    test_log_expect("\n");
    CU_CHECK(cuCtxSetCurrent(ucp->cuda));
    ck_assert(!ext_has_message());
}

/* In the global mode, a query of any event would invalidate the capture */
static void a_capture_is_refused_and_stays_valid(void)
{
    ext_slow_t slow = ext_slow_create();
    CUstream captured;
    size_t num_nodes;
    CUgraph graph;
    void *waiting;

    CU_CHECK(cuStreamCreate(&captured, CU_STREAM_DEFAULT));
    CU_CHECK(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CU_CHECK(test_kernels_spin(&ext_kernels, 0, 1, captured));
    EXPECT_REFUSAL(ext_wait(ucp_ext_tag_send_nbx(ext, ucp->ep, NULL, 0, EXT_TAG,
                                                 captured, NULL)),
                   UCS_ERR_UNSUPPORTED);

    /* The legacy stream would join the capture of a blocking stream */
    EXPECT_REFUSAL(
            ext_wait(ucp_ext_tag_recv_nbx(ext, NULL, 0, 0, 0, NULL, NULL)),
            UCS_ERR_UNSUPPORTED);

    waiting = ucp_ext_tag_recv_nbx(ext, NULL, 0, 0, 0, slow.stream, NULL);
    ck_assert(ext_is_held(waiting));
    ext_arm();
    test_gate_open(&slow.gate);
    EXT_PROGRESS_UNTIL(ext_counters().waiting == 0);
    ucp_ext_worker_destroy(ext);
    ext = NULL;

    CU_CHECK(cuStreamEndCapture(captured, &graph));
    CU_CHECK(cuGraphGetNodes(graph, NULL, &num_nodes));
    ck_assert_uint_eq(num_nodes, 1);
    CU_CHECK(cuGraphDestroy(graph));
    CU_CHECK(cuStreamDestroy(captured));
    UCS_EXPECT(ext_wait(waiting), UCS_ERR_CANCELED);
    ext_slow_finish(&slow);
}

START_TEST(misuse_gets_a_clear_error)
{
    static const ext_step_t steps[] = {
            bad_operations_are_refused, bad_worker_calls_are_refused,
            a_default_stream_needs_a_context,
            a_capture_is_refused_and_stays_valid, NULL};

    ext_run_alone(&ext_over_tcp, steps);
}
END_TEST

void add_refusals_case(Suite *suite)
{
    tcase_add_test(test_add_case(suite, "refusals", NULL, NULL),
                   misuse_gets_a_clear_error);
}
