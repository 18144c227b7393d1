/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Workers that know nothing of each other beforehand: listeners, probes, names
 * and strides */

#include "side.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

static char directory[32], path[64];
static ucp_ext_list_listener_h listener;
static side_t client, server;

static const int64_t shape[] = {2, 3}, by_columns[] = {2, 4};
static int16_t columns[] = {0, 3, 1, 4, 2, 5}, rows[] = {0, 1, 2, 3, 4, 5};

static ucs_status_t connect_client(double timeout)
{
    const ucp_ext_list_peer_params_t params = {
            .field_mask = UCP_EXT_LIST_PEER_PARAM_FIELD_PATH |
                          UCP_EXT_LIST_PEER_PARAM_FIELD_TIMEOUT,
            .path    = path,
            .timeout = timeout};

    return ucp_ext_list_peer_connect(client.worker, &params, &client.peer);
}

static void setup(void)
{
    test_require_tcp();
    test_use_device(0);
    snprintf(directory, sizeof(directory), "/tmp/list-test-XXXXXX");
    ck_assert_ptr_nonnull(mkdtemp(directory));
    snprintf(path, sizeof(path), "%s/server", directory);

    side_create(&client);
    side_create(&server);
    UCS_CHECK(ucp_ext_list_listener_create(server.worker, path, &listener));
    UCS_CHECK(connect_client(0));
    UCS_CHECK(ucp_ext_list_listener_accept(listener, INFINITY, &server.peer));
}

static void teardown(void)
{
    side_close(&client);
    side_close(&server);
    ucp_ext_list_listener_destroy(listener);
    ck_assert_int_eq(rmdir(directory), 0);
}

static ucp_ext_list_request_h
send_with(const char *header, const ucp_ext_list_array_t *arrays, size_t count)
{
    const ucp_ext_list_params_t params = {
            .field_mask    = UCP_EXT_LIST_PARAM_FIELD_HEADER,
            .header        = header,
            .header_length = strlen(header) + 1};
    ucp_ext_list_request_h request;

    UCS_CHECK(ucp_ext_list_send(client.peer, arrays, count, &params, &request));
    return request;
}

static ucp_ext_list_description_t description(ucp_ext_list_request_h probe)
{
    ucp_ext_list_request_attr_t attr = {
            .field_mask = UCP_EXT_LIST_REQUEST_ATTR_FIELD_SEND};

    UCS_CHECK(ucp_ext_list_request_query(probe, &attr));
    return attr.send;
}

static ucp_ext_list_request_h probe_for(const char *header)
{
    ucp_ext_list_request_h probe;

    UCS_CHECK(ucp_ext_list_probe(server.peer, NULL, &probe));
    UCS_CHECK(ucp_ext_list_request_wait(probe, NULL));
    ck_assert_str_eq(description(probe).header, header);
    return probe;
}

static ucs_status_t receive_probed(ucp_ext_list_request_h probe,
                                   const ucp_ext_list_array_t *arrays,
                                   size_t count, CUstream stream,
                                   ucp_ext_list_request_h *request_p)
{
    const ucp_ext_list_params_t params = {
            .field_mask = UCP_EXT_LIST_PARAM_FIELD_PROBE |
                          UCP_EXT_LIST_PARAM_FIELD_STREAMS,
            .streams     = &stream,
            .num_streams = (stream != NULL),
            .probe       = probe};

    return ucp_ext_list_recv(server.peer, arrays, count, &params, request_p);
}

START_TEST(a_listener_keeps_its_path_until_it_closes)
{
    ucp_ext_list_listener_h second;
    ucp_ext_list_peer_h peer;
    int fd;

    UCS_EXPECT(ucp_ext_list_listener_create(client.worker, path, &second),
               UCS_ERR_IO_ERROR);
    ck_assert_int_eq(errno, EADDRINUSE);
    UCS_CHECK(ucp_ext_list_listener_get_efd(listener, &fd));
    UCS_EXPECT(ucp_ext_list_listener_accept(listener, 0.01, &peer),
               UCS_ERR_TIMED_OUT);
    ck_assert(!ext_is_readable(fd, 0));

    UCS_CHECK(ucp_ext_list_listener_close(listener));
    ck_assert(ext_is_readable(fd, 0));
    UCS_EXPECT(ucp_ext_list_listener_accept(listener, INFINITY, &peer),
               UCS_ERR_CONNECTION_RESET);
    UCS_EXPECT(connect_client(0.01), UCS_ERR_TIMED_OUT);
    UCS_CHECK(ucp_ext_list_peer_check_status(server.peer));
}
END_TEST

START_TEST(a_probe_describes_arrays_that_can_receive_the_send)
{
    const ucp_ext_list_array_t sent[] = {
            array_create(true, 5000, 1),
            {columns, sizeof(columns), 0, 2, shape, "int16", by_columns, "m"}};
    ucp_ext_list_request_h send  = send_with("batch", sent, 2), receive;
    ucp_ext_list_request_h probe = probe_for("batch");
    const ucp_ext_list_description_t told = description(probe);
    ucp_ext_list_array_t received[]       = {told.arrays[0], told.arrays[1]};
    int16_t matrix[6];

    ck_assert_uint_eq(told.count, 2);
    ck_assert_int_eq(received[0].memory, UCP_EXT_LIST_MEMORY_CUDA);
    ck_assert_int_eq(received[1].memory, UCP_EXT_LIST_MEMORY_HOST);
    ck_assert_str_eq(received[1].name, "m");
    ck_assert_str_eq(received[1].dtype, "int16");
    request_expect_pending(send);

    received[0].buffer = array_create(true, received[0].length, 0).buffer;
    received[1].buffer = matrix;
    UCS_CHECK(receive_probed(probe, received, 2, NULL, &receive));
    request_succeeds(receive);
    request_succeeds(send);
    array_expect(&received[0], 1);
    ck_assert_mem_eq(matrix, columns, sizeof(columns));

    UCS_EXPECT(receive_probed(probe, received, 2, NULL, &receive),
               UCS_ERR_INVALID_PARAM);
    expect_error("holds no send");
    request_succeeds(probe);
}
END_TEST

START_TEST(cancelled_probes_give_their_sends_back_in_order)
{
    ucp_ext_list_request_h sends[]  = {send_with("1", NULL, 0), NULL};
    ucp_ext_list_request_h probes[] = {probe_for("1"), NULL}, receive;
    ext_slow_t slow                 = ext_slow_create();

    sends[1]  = send_with("2", NULL, 0);
    probes[1] = probe_for("2");
    UCS_CHECK(receive_probed(probes[0], NULL, 0, slow.stream, &receive));
    UCS_CHECK(ucp_ext_list_request_cancel(probes[1]));
    UCS_CHECK(ucp_ext_list_request_cancel(receive));
    ext_slow_finish(&slow);
    request_finish(receive, UCS_ERR_CANCELED, "cancelled");

    for (int i = 0; i < 2; ++i) {
        request_release(probes[i]);
        probes[i] = probe_for(i ? "2" : "1");
        UCS_CHECK(ucp_ext_list_reject(server.peer, probes[i], "too large"));
        request_release(probes[i]);
        request_finish(sends[i], UCS_ERR_INVALID_PARAM, "too large");
    }
}
END_TEST

START_TEST(a_claimed_send_outlasts_a_withdrawal_but_not_a_cancel)
{
    ucp_ext_list_request_h send  = send_with("1", NULL, 0), receive;
    ucp_ext_list_request_h probe = probe_for("1");

    UCS_CHECK(ucp_ext_list_request_withdraw(send));
    request_expect_pending(send);
    UCS_CHECK(ucp_ext_list_request_cancel(send));
    request_finish(send, UCS_ERR_CONNECTION_RESET, "after it had started");
    UCS_EXPECT(receive_probed(probe, NULL, 0, NULL, &receive),
               UCS_ERR_CONNECTION_RESET);
    ck_assert_str_eq(description(probe).header, "1");
    request_succeeds(probe);
}
END_TEST

/* A copy of the matrix, on the GPU or on the host */
static ucp_ext_list_array_t matrix_create(bool is_on_gpu, const int16_t *values,
                                          const int64_t *strides,
                                          const char *name)
{
    ucp_ext_list_array_t array = array_create(is_on_gpu, sizeof(rows), 0);

    CU_CHECK(cuMemcpy((CUdeviceptr)array.buffer, (CUdeviceptr)values,
                      array.length));
    CU_CHECK(cuCtxSynchronize());
    array.ndim    = 2;
    array.shape   = shape;
    array.strides = strides;
    array.name    = name;
    return array;
}

START_TEST(names_pair_arrays_whose_strides_differ)
{
    const int16_t zeros[6]            = {0};
    const ucp_ext_list_array_t sent[] = {
            matrix_create(_i & 1, rows, NULL, "rows"),
            matrix_create(_i & 1, columns, by_columns, "columns")};
    const ucp_ext_list_array_t received[] = {
            matrix_create(_i & 2, zeros, NULL, "columns"),
            matrix_create(_i & 2, zeros, by_columns, "rows")};
    ucp_ext_list_request_h send = post_send(&client, sent, 2, 0);
    int16_t values[6];

    request_succeeds(post_recv(&server, received, 2, 0));
    request_succeeds(send);
    for (int i = 0; i < 2; ++i) {
        CU_CHECK(cuMemcpy((CUdeviceptr)values, (CUdeviceptr)received[i].buffer,
                          sizeof(values)));
        ck_assert_mem_eq(values, i ? columns : rows, sizeof(values));
        array_free(&sent[i]);
        array_free(&received[i]);
    }
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("list probes");
    TCase *tcase = test_add_case(suite, "strangers", setup, teardown);

    tcase_add_test(tcase, a_listener_keeps_its_path_until_it_closes);
    tcase_add_test(tcase, a_probe_describes_arrays_that_can_receive_the_send);
    tcase_add_test(tcase, cancelled_probes_give_their_sends_back_in_order);
    tcase_add_test(tcase,
                   a_claimed_send_outlasts_a_withdrawal_but_not_a_cancel);
    tcase_add_loop_test(tcase, names_pair_arrays_whose_strides_differ, 0, 4);
    return test_run_suite(suite);
}
