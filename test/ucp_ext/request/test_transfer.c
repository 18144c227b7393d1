/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Each operation behind a slow stream, with a peer that uses plain UCP */

#include "cases.h"
#include "ext_fixture.h"

#include <string.h>


static const test_ucp_options_t setups[] = {
        {.tls = "posix,cuda_copy,cuda_rc"},
        {.tls = "posix,cuda_copy,cuda_ipc"},
        {.tls = "tcp,cuda_copy", .peer_error_mode = true}};

/* What both sides know of one transfer */
typedef struct {
    ext_buffer_t *buffer;
    test_ucp_window_t window;
    uint32_t seed;
    bool has_arrived;
    ucs_status_ptr_t request;
    ext_outcome_t outcome;
    ext_slow_t slow;
} transfer_t;

/* Writes the buffer only once the gate is open */
static void start_producer(transfer_t *transfer)
{
    transfer->slow = ext_slow_create();
    ext_buffer_fill(transfer->buffer, transfer->seed, transfer->slow.stream);
}

/* Reads the buffer's old data only once the gate is open */
static void start_consumer(transfer_t *transfer)
{
    transfer->slow = ext_slow_create();
    ext_buffer_read(transfer->buffer, transfer->slow.stream);
}

static void finish_behind_gate(transfer_t *transfer)
{
    test_ucp_barrier(ucp);
    ck_assert(ext_is_held(transfer->request));
    test_gate_open(&transfer->slow.gate);
    UCS_CHECK(ext_wait_once(transfer->request, &transfer->outcome));
    ext_slow_finish(&transfer->slow);
    ck_assert_uint_eq(*transfer->buffer->mismatches, 0);
}

static void fill_now(transfer_t *transfer)
{
    ext_buffer_fill(transfer->buffer, transfer->seed, NULL);
    CU_CHECK(cuStreamSynchronize(NULL));
}

static void finish_plain(ucs_status_ptr_t request)
{
    test_ucp_barrier(ucp);
    UCS_CHECK(test_ucp_wait(ucp, request));
}

static void tag_send(transfer_t *transfer)
{
    if (!ucp->is_first) {
        finish_plain(ext_plain_recv(transfer->buffer));
        return;
    }

    start_producer(transfer);
    transfer->request = ext_send(transfer->buffer, transfer->slow.stream,
                                 ext_on_send(&transfer->outcome));
    finish_behind_gate(transfer);
}

static void tag_recv(transfer_t *transfer)
{
    if (!ucp->is_first) {
        fill_now(transfer);
        finish_plain(ext_plain_send(transfer->buffer));
        return;
    }

    start_consumer(transfer);
    transfer->request = ext_recv(transfer->buffer, transfer->slow.stream,
                                 ext_on_tag_recv(&transfer->outcome));
    finish_behind_gate(transfer);
    ck_assert_uint_eq(transfer->outcome.length, transfer->buffer->length);
}

static ucs_status_t on_plain_message(void *arg, const void *header,
                                     size_t header_length, void *data,
                                     size_t length,
                                     const ucp_am_recv_param_t *param)
{
    transfer_t *transfer = arg;

    ck_assert_uint_eq(header_length, sizeof(transfer->seed));
    ck_assert_mem_eq(header, &transfer->seed, header_length);
    transfer->has_arrived = true;
    if (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) {
        transfer->request = ucp_am_recv_data_nbx(ucp->worker, data,
                                                 transfer->buffer->data, length,
                                                 &test_ucp_no_param);
        return UCS_INPROGRESS;
    }

    CU_CHECK(cuMemcpyHtoD((CUdeviceptr)transfer->buffer->data, data, length));
    CU_CHECK(cuStreamSynchronize(NULL));
    return UCS_OK;
}

static void am_send(transfer_t *transfer)
{
    const ucp_am_handler_param_t handler = ext_am_handler(
            EXT_AM_ID, on_plain_message, transfer);

    if (!ucp->is_first) {
        UCS_CHECK(ucp_worker_set_am_recv_handler(ucp->worker, &handler));
        test_ucp_barrier(ucp);
        EXT_PROGRESS_UNTIL(transfer->has_arrived);
        UCS_CHECK(test_ucp_wait(ucp, transfer->request));
        return;
    }

    start_producer(transfer);
    transfer->request = ucp_ext_am_send_nbx(
            ext, ucp->ep, EXT_AM_ID, &transfer->seed, sizeof(transfer->seed),
            transfer->buffer->data, transfer->buffer->length,
            transfer->slow.stream, ext_on_send(&transfer->outcome));
    finish_behind_gate(transfer);
}

static ucs_status_t on_message(void *arg, const void *header,
                               size_t header_length, void *data, size_t length,
                               const ucp_am_recv_param_t *param)
{
    transfer_t *transfer = arg;

    transfer->has_arrived = true;
    transfer->request     = ucp_ext_am_recv_data_nbx(
                ext, data, transfer->buffer->data, length, transfer->slow.stream,
                ext_on_am_recv(&transfer->outcome));
    return UCS_OK;
}

static void am_recv(transfer_t *transfer)
{
    const ucp_am_handler_param_t handler = ext_am_handler(EXT_AM_ID, on_message,
                                                          transfer);

    if (!ucp->is_first) {
        fill_now(transfer);
        test_ucp_barrier(ucp);
        finish_plain(ucp_am_send_nbx(
                ucp->ep, EXT_AM_ID, NULL, 0, transfer->buffer->data,
                transfer->buffer->length, &test_ucp_no_param));
        return;
    }

    start_consumer(transfer);
    UCS_CHECK(ucp_ext_worker_set_am_recv_handler(ext, &handler));
    test_ucp_barrier(ucp);
    EXT_PROGRESS_UNTIL(transfer->has_arrived);
    finish_behind_gate(transfer);
    ck_assert_uint_eq(transfer->outcome.length, transfer->buffer->length);
}

/* The flush is posted while the put still waits, and has to cover it */
static void put(transfer_t *transfer)
{
    void *flush;

    if (!ucp->is_first) {
        test_ucp_barrier(ucp);
        return;
    }

    start_producer(transfer);
    transfer->request = ucp_ext_put_nbx(
            ext, ucp->ep, transfer->buffer->data, transfer->buffer->length,
            transfer->window.address, transfer->window.rkey,
            transfer->slow.stream, ext_on_send(&transfer->outcome));
    flush = ucp_ext_ep_flush_nbx(ext, ucp->ep, NULL);
    ck_assert(ext_is_held(flush));
    finish_behind_gate(transfer);
    UCS_CHECK(ext_wait(flush));
}

static void get(transfer_t *transfer)
{
    if (!ucp->is_first) {
        fill_now(transfer);
        test_ucp_barrier(ucp);
        return;
    }

    start_consumer(transfer);
    transfer->request = ucp_ext_get_nbx(
            ext, ucp->ep, transfer->buffer->data, transfer->buffer->length,
            transfer->window.address, transfer->window.rkey,
            transfer->slow.stream, ext_on_send(&transfer->outcome));
    finish_behind_gate(transfer);
}

/* The peer's buffer is always on the device */
static void run_each_operation(ext_memory_t memory, size_t length)
{
    static void (*const operations[])(transfer_t *) = {
            tag_send, tag_recv, am_send, am_recv, put, get};
    ext_buffer_t *buffer = ext_buffer_create(
            ucp->is_first ? memory : EXT_MEMORY_DEVICE, length);
    test_ucp_window_t window;

    test_ucp_window_open(ucp, (CUdeviceptr)buffer->data, length, &window);
    for (uint32_t i = 0; i < TEST_ARRAY_SIZE(operations); ++i) {
        transfer_t transfer = {
                .buffer = buffer, .window = window, .seed = i + 1};

        operations[i](&transfer);
        test_ucp_barrier(ucp);
        ck_assert_msg(ext_buffer_holds(buffer, transfer.seed),
                      "operation %u, memory %d, %zu bytes", i, memory, length);
        buffer->seed = transfer.seed;
        test_ucp_barrier(ucp);
    }
    test_ucp_window_close(ucp, &window);
}

static void operations_wait_for_their_stream(void)
{
    for (ext_memory_t memory = 0; memory < EXT_MEMORY_LAST; ++memory) {
        run_each_operation(memory, EXT_SMALL);
        run_each_operation(memory, EXT_LARGE);
    }

    if (ucp->is_first) {
        ck_assert_int_eq(test_rc_counter("bytes") > 0,
                         strstr(ucp->options->tls, "cuda_rc") != NULL);
    }
}

/* This is the process's first transfer, so the transport's set-up must not
 * wait for the other stream either */
static void a_message_passes_an_unrelated_stream(void)
{
    ext_buffer_t *buffer = ext_buffer_create(EXT_MEMORY_DEVICE, EXT_LARGE);
    ext_slow_t unrelated = ext_slow_create();
    CUstream stream      = ext_stream_create();

    CU_CHECK(test_kernels_spin(&ext_kernels, 5 * EXT_NS_PER_MS, 1, stream));
    if (ucp->is_first) {
        ext_buffer_fill(buffer, 1, stream);
        UCS_CHECK(ext_wait(ext_send(buffer, stream, NULL)));
    } else {
        UCS_CHECK(ext_wait(ext_recv(buffer, stream, NULL)));
    }

    ck_assert(ext_buffer_holds(buffer, 1));
    CU_EXPECT(cuStreamQuery(unrelated.stream), CUDA_ERROR_NOT_READY);
    ext_slow_finish(&unrelated);
    CU_CHECK(cuStreamDestroy(stream));
}

START_TEST(transfers_work_over_each_transport)
{
    static const ext_step_t steps[] = {a_message_passes_an_unrelated_stream,
                                       operations_wait_for_their_stream, NULL};

    ext_run_pair(&setups[_i], steps);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("transfer");

    tcase_add_loop_test(test_add_case(suite, "transfer", NULL, NULL),
                        transfers_work_over_each_transport, 0,
                        TEST_ARRAY_SIZE(setups));
    add_nvtx_case(suite);
    return test_run_suite(suite);
}
