/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "ext_fixture.h"

#include <sched.h>
#include <stdlib.h>

test_ucp_t *ucp;
ucp_ext_worker_h ext;

const test_ucp_options_t ext_over_self = {.tls       = "self,cuda_copy",
                                          .no_wakeup = true};
const test_ucp_options_t ext_over_tcp  = {.tls             = "tcp,cuda_copy",
                                          .peer_error_mode = true};

static const ext_step_t *current_steps;

static void run_steps(test_ucp_t *side)
{
    ucp = side;
    CU_CHECK(test_kernels_load(&ext_kernels));
    for (const ext_step_t *step = current_steps; *step != NULL; ++step) {
        UCS_CHECK(ucp_ext_worker_create(ucp->worker, NULL, &ext));
        (*step)();
        if (ext != NULL) {
            /* A cancelled operation's wait ends when its stream gets there */
            EXT_PROGRESS_UNTIL(ext_counters().waiting == 0);
            ucp_ext_worker_destroy(ext);
        }
        test_ucp_barrier(ucp);
        test_log_expect_none();
    }
}

void ext_run_pair(const test_ucp_options_t *options, const ext_step_t *steps)
{
    current_steps = steps;
    test_ucp_run_pair(options, run_steps);
}

void ext_run_alone(const test_ucp_options_t *options, const ext_step_t *steps)
{
    current_steps = steps;
    setenv("UCX_RNDV_THRESH", "128k", 1);
    test_log_capture();
    test_ucp_run_alone(options, run_steps);

    /* UCP warns here of requests and descriptors that were never released */
    test_log_expect_none();
    ext_expect_no_cuda_objects();
}

void ext_progress(void)
{
    if (((ext != NULL) ? ucp_ext_worker_progress(ext) :
                         ucp_worker_progress(ucp->worker)) == 0) {
        sched_yield();
    }
}

void ext_linger(void)
{
    const double deadline = ext_deadline(EXT_GRACE_MS);

    for (int i = 0; (i < 20) || (test_time_seconds() < deadline); ++i) {
        ext_progress();
    }
}

bool ext_is_held(ucs_status_ptr_t request)
{
    ext_linger();
    return UCS_PTR_IS_PTR(request) &&
           (ucp_ext_request_check_status(request) == UCS_INPROGRESS);
}

ucs_status_t ext_wait(ucs_status_ptr_t request)
{
    const double deadline = ext_deadline(EXT_PATIENCE_MS);
    ucs_status_t status;

    if (!UCS_PTR_IS_PTR(request)) {
        return UCS_PTR_STATUS(request);
    }

    while (((status = ucp_ext_request_check_status(request)) ==
            UCS_INPROGRESS) &&
           (test_time_seconds() < deadline)) {
        ext_progress();
    }
    ucp_ext_request_free(request);
    return status;
}

ucs_status_t ext_wait_once(ucs_status_ptr_t request,
                           const ext_outcome_t *outcome)
{
    const ucs_status_t status = ext_wait(request);

    if (status != UCS_INPROGRESS) {
        ext_progress();
        ck_assert_msg(outcome->calls == 1, "%u callbacks for \"%s\"",
                      outcome->calls, ucs_status_string(status));
        ck_assert_ptr_eq(outcome->request, request);
        UCS_EXPECT(outcome->status, status);
    }
    return status;
}

static void on_send(void *request, ucs_status_t status, void *user_data)
{
    ext_outcome_t *outcome = user_data;

    ++outcome->calls;
    outcome->request = request;
    outcome->status  = status;
}

static void on_am_recv(void *request, ucs_status_t status, size_t length,
                       void *user_data)
{
    ((ext_outcome_t *)user_data)->length = length;
    on_send(request, status, user_data);
}

static void on_tag_recv(void *request, ucs_status_t status,
                        const ucp_tag_recv_info_t *info, void *user_data)
{
    ext_outcome_t *outcome = user_data;

    if (status == UCS_OK) {
        outcome->length     = info->length;
        outcome->sender_tag = info->sender_tag;
    }
    on_send(request, status, user_data);
}

ucp_request_param_t *ext_on_send(ext_outcome_t *outcome)
{
    *outcome = (ext_outcome_t){
            .param = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                      UCP_OP_ATTR_FIELD_USER_DATA,
                      .cb.send   = on_send,
                      .user_data = outcome}};
    return &outcome->param;
}

ucp_request_param_t *ext_on_tag_recv(ext_outcome_t *outcome)
{
    ext_on_send(outcome)->cb.recv = on_tag_recv;
    return &outcome->param;
}

ucp_request_param_t *ext_on_am_recv(ext_outcome_t *outcome)
{
    ext_on_send(outcome)->cb.recv_am = on_am_recv;
    return &outcome->param;
}

ucs_status_ptr_t ext_send(const ext_buffer_t *buffer, CUstream stream,
                          const ucp_request_param_t *param)
{
    return ucp_ext_tag_send_nbx(ext, ucp->ep, buffer->data, buffer->length,
                                EXT_TAG, stream, param);
}

ucs_status_ptr_t ext_recv(const ext_buffer_t *buffer, CUstream stream,
                          const ucp_request_param_t *param)
{
    return ucp_ext_tag_recv_nbx(ext, buffer->data, buffer->length, EXT_TAG,
                                EXT_FULL_TAG, stream, param);
}

ucs_status_ptr_t ext_plain_send(const ext_buffer_t *buffer)
{
    return ucp_tag_send_nbx(ucp->ep, buffer->data, buffer->length, EXT_TAG,
                            &test_ucp_no_param);
}

ucs_status_ptr_t ext_plain_recv(const ext_buffer_t *buffer)
{
    return ucp_tag_recv_nbx(ucp->worker, buffer->data, buffer->length, EXT_TAG,
                            EXT_FULL_TAG, &test_ucp_no_param);
}

bool ext_has_message(void)
{
    ucp_tag_recv_info_t info;

    ext_linger();
    return ucp_tag_probe_nb(ucp->worker, EXT_TAG, EXT_FULL_TAG, 0, &info) !=
           NULL;
}

ucp_am_handler_param_t ext_am_handler(unsigned id, ucp_am_recv_callback_t cb,
                                      void *arg)
{
    return (ucp_am_handler_param_t){
            .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                          UCP_AM_HANDLER_PARAM_FIELD_CB |
                          UCP_AM_HANDLER_PARAM_FIELD_ARG,
            .id  = id,
            .cb  = cb,
            .arg = arg};
}

ucp_ext_counters_t ext_counters(void)
{
    ucp_ext_counters_t counters = {
            .field_mask = UCS_MASK(5) /* Up to ..._FIELD_QUERIES */};

    UCS_CHECK(ucp_ext_worker_query(ext, &counters));
    return counters;
}

ucp_ext_request_attr_t ext_request_attr(void *request)
{
    ucp_ext_request_attr_t attr = {
            .field_mask = UCS_MASK(5) /* Up to ..._FIELD_SENDER_TAG */};

    UCS_CHECK(ucp_ext_request_query(request, &attr));
    return attr;
}

int ext_arm(void)
{
    int fd;

    ext_linger();
    UCS_CHECK(ucp_worker_get_efd(ucp->worker, &fd));
    EXT_PROGRESS_UNTIL(ucp_ext_worker_arm(ext) == UCS_OK);
    return fd;
}
