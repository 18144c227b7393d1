/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* List transfers between two workers of one process */

#include "side.h"

#include <tools/perf/gpu/test_alloc.h>

#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define LENGTH 100000

static side_t a, b;

static void connect_both(void)
{
    side_connect(&a, &b);
    side_connect(&b, &a);
}

static void exchange_nothing(void)
{
    ucp_ext_list_request_h send = post_send(&a, NULL, 0, 0);

    request_succeeds(post_recv(&b, NULL, 0, 0));
    request_succeeds(send);
}

static void create_both(void)
{
    test_require_tcp();
    test_use_device(0);
    side_create(&a);
    side_create(&b);
}

static void setup(void)
{
    create_both();
    connect_both();
    test_log_capture();
}

static void teardown(void)
{
    side_close(&a);
    side_close(&b);
}

static ucs_status_t post_after(__typeof__(ucp_ext_list_send) *call,
                               const side_t *side,
                               const ucp_ext_list_array_t *array,
                               CUstream stream,
                               ucp_ext_list_request_h *request_p)
{
    const ucp_ext_list_params_t params = {
            .field_mask  = UCP_EXT_LIST_PARAM_FIELD_STREAMS,
            .streams     = &stream,
            .num_streams = 1};

    return call(side->peer, array, 1, &params, request_p);
}


START_TEST(any_mix_of_host_and_gpu_arrays_arrives)
{
    const size_t lengths[]        = {1, 5000, 3 << 20};
    ucp_ext_list_array_t sent[13] = {0}, received[13] = {0};
    ucp_ext_list_request_h send;

    /* The last array is empty */
    for (int i = 0; i < 12; ++i) {
        sent[i]     = array_create(i & 1, lengths[i / 4], i + 1);
        received[i] = array_create(i & 2, lengths[i / 4], 0);
    }

    send = post_send(&a, sent, 13, 0);
    request_succeeds(post_recv(&b, received, 13, 0));
    UCS_CHECK(ucp_ext_list_request_wait(send, NULL));
    ck_assert(request_attr(send).is_released);
    ck_assert(request_attr(send).transfer_time > 0);
    UCS_CHECK(ucp_ext_list_request_free(send, NULL, NULL));

    ck_assert_uint_ge(test_rc_counter("bytes"), lengths[2]);
    for (int i = 0; i < 12; ++i) {
        array_expect(&received[i], i + 1);
        array_free(&sent[i]);
        array_free(&received[i]);
    }
}
END_TEST

START_TEST(each_allocator_serves)
{
    const ucp_ext_list_array_t received = array_create(true, 3 << 20, 0);
    ucp_ext_list_array_t sent           = {.length = received.length,
                                           .memory = UCP_EXT_LIST_MEMORY_CUDA};
    ucp_ext_list_request_h send;
    test_allocator_t allocator;
    CUdeviceptr address;

    CU_CHECK(test_allocator_init(&allocator, _i, 0));
    CU_CHECK(test_alloc(&allocator, sent.length, &address));
    test_write_pattern(address, sent.length, 1);
    sent.buffer = (void *)address;

    send = post_send(&a, &sent, 1, 0);
    request_succeeds(post_recv(&b, &received, 1, 0));
    request_succeeds(send);
    array_expect(&received, 1);
}
END_TEST

START_TEST(a_send_meets_the_oldest_receive_of_its_tag)
{
    const uint64_t tags[] = {UINT64_MAX, 0, UINT64_MAX};
    const int order[]     = {1, 0, 2};
    int sent[] = {10, 11, 12}, received[3] = {0};
    ucp_ext_list_request_h sends[3];

    for (int i = 0; i < 3; ++i) {
        sends[i] = post_send(&a,
                             &(ucp_ext_list_array_t){.buffer = &sent[i],
                                                     .length = sizeof(int)},
                             1, tags[i]);
    }
    for (int i = 0; i < 3; ++i) {
        const int n = order[i];

        request_expect_pending(sends[n]);
        request_succeeds(
                post_recv(&b,
                          &(ucp_ext_list_array_t){.buffer = &received[n],
                                                  .length = sizeof(int)},
                          1, tags[n]));
        request_succeeds(sends[n]);
    }
    ck_assert_mem_eq(received, sent, sizeof(sent));
}
END_TEST

START_TEST(a_transfer_follows_the_stream_of_either_side)
{
    const ucp_ext_list_array_t sent     = array_create(true, LENGTH, 1);
    const ucp_ext_list_array_t received = array_create(true, LENGTH, 0);
    ext_slow_t slow                     = ext_slow_create();
    CUstream streams[]                  = {slow.stream, ext_stream_create()};
    ucp_ext_list_request_h send, receive;

    UCS_CHECK(post_after(ucp_ext_list_send, &a, &sent, streams[_i], &send));
    UCS_CHECK(post_after(ucp_ext_list_recv, &b, &received, streams[!_i],
                         &receive));
    request_expect_pending(receive);
    array_expect(&received, 0);

    ext_slow_finish(&slow);
    UCS_CHECK(ucp_ext_list_request_wait(receive, NULL));
    ck_assert(request_attr(receive).wait_time > 0);
    request_succeeds(receive);
    request_succeeds(send);
    array_expect(&received, 1);
}
END_TEST

static const int64_t wide[] = {2, 3}, tall[] = {3, 2}, deep[] = {2, 3, 1},
                     flat[] = {6};

static const struct {
    ucp_ext_list_array_t received; /* From 2 by 3 of float32 */
    const char *error;
} formats[] = {
        {{.length = 24, .ndim = 2, .shape = wide, .dtype = "float32"}, NULL},
        {{.length = 24, .ndim = 1, .shape = flat, .dtype = "uint8"}, NULL},
        {{.length = 24}, NULL},
        {{.length = 20}, "array 1 has 24 bytes in the send, and 20 in"},
        {{.length = 24, .dtype = "int32"},
         "dtype float32 in the send, and int32 in"},
        {{.length = 24, .ndim = 2, .shape = tall},
         "shape (2, 3) in the send, and (3, 2) in"},
        {{.length = 24, .ndim = 3, .shape = deep}, "and (2, 3, 1) in"}};

START_TEST(a_mismatch_fails_both_sides_and_writes_nothing)
{
    const char *error         = formats[_i].error;
    const ucs_status_t status = error ? UCS_ERR_INVALID_PARAM : UCS_OK;
    float from[2][6] = {{1}, {2}}, to[2][6] = {{0}};

    /* The first array has the same length, and must not lend its format */
    const ucp_ext_list_array_t sent[] = {{.buffer = from[0],
                                          .length = 24,
                                          .ndim   = 2,
                                          .shape  = tall,
                                          .dtype  = "float16"},
                                         {.buffer = from[1],
                                          .length = 24,
                                          .ndim   = 2,
                                          .shape  = wide,
                                          .dtype  = "float32"}};
    ucp_ext_list_array_t received[]   = {sent[0], formats[_i].received};
    ucp_ext_list_request_h send       = post_send(&a, sent, 2, 0);

    received[0].buffer = to[0];
    received[1].buffer = to[1];
    request_finish(post_recv(&b, received, 2, 0), status, error ? error : "");
    request_finish(send, status, error ? error : "");
    ck_assert_int_eq(to[0][0] + to[1][0], error ? 0 : 3);
    exchange_nothing();
}
END_TEST

START_TEST(the_lists_must_agree_in_count_and_overlap)
{
    char from[] = "abcdefgh", to[9] = "";
    const ucp_ext_list_array_t sent[]        = {{.buffer = from, .length = 4},
                                                {.buffer = from + 4, .length = 4}};
    const ucp_ext_list_array_t overlapping[] = {
            {.buffer = to, .length = 4}, {.buffer = to + 2, .length = 4}};
    const ucp_ext_list_array_t tied[] = {{.buffer = to, .length = 4},
                                         {.buffer = to, .length = 4}};

    for (int i = 0; i < 3; ++i) {
        ucp_ext_list_request_free(post_send(&a, sent, 2, 0), NULL, NULL);
    }
    request_finish(post_recv(&b, tied, 1, 0), UCS_ERR_INVALID_PARAM,
                   "the send has 2 arrays, and the receive has 1");
    request_finish(post_recv(&b, overlapping, 2, 0), UCS_ERR_INVALID_PARAM,
                   "arrays 0 and 1 overlap");
    request_succeeds(post_recv(&b, tied, 2, 0));
    ck_assert_str_eq(to, "efgh");
}
END_TEST

START_TEST(bad_arrays_are_named_and_not_logged)
{
    const ucp_ext_list_array_t gpu = array_create(true, 4096, 0);
    ucp_ext_list_request_h request = NULL;
    char host[8];
    const struct {
        ucp_ext_list_array_t array;
        const char *error;
    } cases[] = {
            {{.buffer = NULL, .length = 8}, "array 1 has no memory"},
            {{.buffer = host, .length = SIZE_MAX}, "array 1 has no memory"},
            {{.buffer = host, .length = 8, .ndim = 2}, "no shape"},
            {{.buffer = host, .length = 8, .ndim = 65}, "too many dimensions"},
            {{.buffer  = host,
              .length  = 8,
              .ndim    = 2,
              .shape   = wide,
              .strides = tall},
             "does not fit its length"},
            {{.buffer = host,
              .length = 8,
              .memory = UCP_EXT_LIST_MEMORY_CUDA + 1},
             "no kind of memory"},
            {{.buffer = host, .length = 8, .memory = UCP_EXT_LIST_MEMORY_CUDA},
             "live GPU allocation"},
            {{.buffer = gpu.buffer, .length = 1 << 30}, "live GPU allocation"}};

    for (size_t i = 0; i < TEST_ARRAY_SIZE(cases); ++i) {
        const ucp_ext_list_array_t arrays[] = {gpu, cases[i].array};

        UCS_EXPECT(ucp_ext_list_send(a.peer, arrays, 2, NULL, &request),
                   UCS_ERR_INVALID_PARAM);
        expect_error(cases[i].error);
    }
    UCS_EXPECT(ucp_ext_list_recv(a.peer, &gpu, UCP_EXT_LIST_MAX_ARRAYS + 1,
                                 NULL, &request),
               UCS_ERR_INVALID_PARAM);
    expect_error("a list takes up to");

    ck_assert_ptr_null(request);
    test_log_expect_none();
    exchange_nothing();
}
END_TEST

START_TEST(unknown_fields_and_bad_times_are_refused)
{
    const ucp_ext_list_params_t params    = {.field_mask = UCS_BIT(63)};
    const ucp_ext_list_wait_params_t wait = {
            .field_mask = UCP_EXT_LIST_WAIT_PARAM_FIELD_TIMEOUT,
            .timeout    = NAN};
    ucp_ext_list_request_h request = post_recv(&a, NULL, 0, 0);

    UCS_EXPECT(ucp_ext_list_send(a.peer, NULL, 0, &params, &request),
               UCS_ERR_INVALID_PARAM);
    test_log_expect("invalid argument");
    UCS_EXPECT(ucp_ext_list_request_wait(request, &wait),
               UCS_ERR_INVALID_PARAM);
    expect_error("timeout >= 0");
    UCS_EXPECT(ucp_ext_list_request_free(request, NULL, NULL), UCS_INPROGRESS);
}
END_TEST

START_TEST(a_capturing_stream_is_refused_after_a_busy_one)
{
    const ucp_ext_list_array_t array   = array_create(true, LENGTH, 0);
    ext_slow_t slow                    = ext_slow_create();
    const CUstream streams[]           = {slow.stream, ext_stream_create()};
    const ucp_ext_list_params_t params = {
            .field_mask  = UCP_EXT_LIST_PARAM_FIELD_STREAMS,
            .streams     = streams,
            .num_streams = 2};
    ucp_ext_list_request_h request;
    CUgraph graph;

    CU_CHECK(cuStreamBeginCapture(streams[1], CU_STREAM_CAPTURE_MODE_GLOBAL));
    UCS_EXPECT(ucp_ext_list_send(a.peer, &array, 1, &params, &request),
               UCS_ERR_UNSUPPORTED);
    expect_error("captur");
    CU_CHECK(cuStreamEndCapture(streams[1], &graph));
    CU_CHECK(cuGraphDestroy(graph));

    test_log_expect_none();
    exchange_nothing();
    ext_slow_finish(&slow);
}
END_TEST

/* Stands for a call that UCX makes there, with no request on a GPU */
static void query_stream(void *stream_p)
{
    CUstream _Atomic *stream = stream_p;

    CU_CHECK(cuStreamQuery(*stream));
    *stream = NULL;
}

START_TEST(the_workers_thread_leaves_a_capture_valid)
{
    CUstream _Atomic queried = ext_stream_create();
    CUstream captured        = ext_stream_create();
    CUgraph graph;

    UCS_EXPECT(ucp_ext_list_request_free(post_recv(&b, NULL, 0, 0),
                                         query_stream, &queried),
               UCS_INPROGRESS);
    CU_CHECK(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
    UCS_CHECK(ucp_ext_list_peer_close(b.peer, NULL));
    while (queried != NULL) {
        test_sleep_ms(1);
    }
    CU_CHECK(cuStreamEndCapture(captured, &graph));
    CU_CHECK(cuGraphDestroy(graph));
}
END_TEST

START_TEST(the_transport_counts_the_streams_that_a_worker_parks)
{
    void *module = dlopen("libuct_cudarc.so.0", RTLD_LAZY | RTLD_NOLOAD);
    const atomic_int *num_parked = dlsym(module, "ucx_cuda_num_parked");
    ext_slow_t slow              = ext_slow_create();
    ucp_ext_list_request_h send;

    ck_assert_ptr_nonnull(num_parked);
    UCS_CHECK(post_after(ucp_ext_list_send, &a, &(ucp_ext_list_array_t){0},
                         slow.stream, &send));
    while (*num_parked == 0) {
        test_sleep_ms(1);
    }

    UCS_CHECK(ucp_ext_list_request_cancel(send));
    ext_slow_finish(&slow);
    request_finish(send, UCS_ERR_CANCELED, "cancelled");
}
END_TEST

START_TEST(an_eventfd_and_a_callback_tell_without_a_wait)
{
    const ucp_ext_list_array_t sent     = array_create(true, LENGTH, 1);
    const ucp_ext_list_array_t received = array_create(true, LENGTH, 0);
    ucp_ext_list_request_h receive      = post_recv(&b, &received, 1, 1);
    const int fd                        = eventfd(0, EFD_CLOEXEC);
    static atomic_int num_releases;

    UCS_CHECK(ucp_ext_list_request_notify(receive, fd));
    UCS_EXPECT(ucp_ext_list_request_free(post_send(&a, NULL, 0, 2),
                                         count_release, &num_releases),
               UCS_INPROGRESS);
    ck_assert(!ext_is_readable(fd, EXT_GRACE_MS));

    ucp_ext_list_request_free(post_send(&a, &sent, 1, 1), NULL, NULL);
    ck_assert(ext_is_readable(fd, EXT_PATIENCE_MS));
    UCS_CHECK(ucp_ext_list_request_check_status(receive));
    ck_assert(request_attr(receive).is_released);
    request_release(receive);
    close(fd);
    array_expect(&received, 1);

    ck_assert_int_eq(num_releases, 0);
    request_succeeds(post_recv(&b, NULL, 0, 2));
    UCS_CHECK(ucp_ext_list_worker_close(a.worker));
    ck_assert_int_eq(num_releases, 1);
}
END_TEST

START_TEST(a_cancel_before_the_start_leaves_the_peer_open)
{
    ucp_ext_list_request_h request = _i ? post_send(&a, NULL, 0, 0) :
                                          post_recv(&b, NULL, 0, 0);

    request_expect_pending(request);
    UCS_CHECK(ucp_ext_list_request_cancel(request));
    UCS_EXPECT(ucp_ext_list_request_wait(request, NULL), UCS_ERR_CANCELED);
    expect_error("cancelled");
    UCS_CHECK(ucp_ext_list_request_cancel(request));
    request_release(request);
    exchange_nothing();
}
END_TEST

START_TEST(both_sides_agree_on_a_cancel_that_races_the_transfer)
{
    const ucp_ext_list_array_t sent = array_create(_i, 1 << 20, 1);

    for (int round = 0; round < 10; ++round) {
        const ucp_ext_list_array_t received = array_create(_i, sent.length, 0);
        ucp_ext_list_request_h send         = post_send(&a, &sent, 1, 0);
        ucp_ext_list_request_h receive      = post_recv(&b, &received, 1, 0);
        ucs_status_t statuses[2];

        usleep(round * round * 20);
        UCS_CHECK(ucp_ext_list_request_cancel(send));
        UCS_CHECK(ucp_ext_list_request_cancel(receive));
        statuses[0] = ucp_ext_list_request_wait(send, NULL);
        statuses[1] = ucp_ext_list_request_wait(receive, NULL);
        request_release(send);
        request_release(receive);

        if (statuses[1] != UCS_ERR_CONNECTION_RESET) {
            UCS_EXPECT(statuses[0], statuses[1]);
            array_expect(&received, statuses[1] == UCS_OK);
        }
        array_free(&received);
        connect_both();
    }
    array_free(&sent);
}
END_TEST

START_TEST(a_withdrawal_that_races_the_transfer_leaves_the_peer_open)
{
    const ucp_ext_list_array_t sent = array_create(false, 4 << 20, 1);

    for (int round = 0; round < 6; ++round) {
        const ucp_ext_list_array_t received = array_create(true, sent.length,
                                                           0);
        ucp_ext_list_request_h send         = post_send(&a, &sent, 1, 0);
        ucp_ext_list_request_h receive      = post_recv(&b, &received, 1, 0);
        ucs_status_t status;

        usleep(round * round * 50);
        UCS_CHECK(ucp_ext_list_request_withdraw(send));
        UCS_CHECK(ucp_ext_list_request_withdraw(receive));
        status = ucp_ext_list_request_wait(send, NULL);
        ck_assert((status == UCS_OK) || (status == UCS_ERR_CANCELED));
        request_release(send);
        request_finish(receive, status, "");
        array_expect(&received, status == UCS_OK);
        array_free(&received);
    }
    exchange_nothing();
    array_free(&sent);
}
END_TEST

START_TEST(a_close_fails_both_sides_and_they_can_connect_again)
{
    ucp_ext_list_request_h send    = post_send(&a, NULL, 0, 0);
    ucp_ext_list_request_h receive = post_recv(&b, NULL, 0, 1);
    ucp_ext_list_peer_h first      = a.peer;

    side_connect(&a, &b);
    ck_assert_ptr_eq(a.peer, first);
    UCS_CHECK(ucp_ext_list_peer_check_status(a.peer));

    UCS_CHECK(ucp_ext_list_peer_close(a.peer, "it is late"));
    request_finish(send, UCS_ERR_CONNECTION_RESET, "it is late");
    request_finish(receive, UCS_ERR_CONNECTION_RESET,
                   "on the other side, it is late");
    UCS_EXPECT(ucp_ext_list_peer_check_status(b.peer),
               UCS_ERR_CONNECTION_RESET);
    UCS_EXPECT(ucp_ext_list_send(a.peer, NULL, 0, NULL, &send),
               UCS_ERR_CONNECTION_RESET);
    expect_error("it is late");

    connect_both();
    ck_assert_ptr_ne(a.peer, first);
    exchange_nothing();
}
END_TEST

START_TEST(handles_outlive_their_worker)
{
    const address_t address     = side_address(&b);
    ucp_ext_list_request_h send = post_send(&a, NULL, 0, 0);

    if (_i) {
        ucp_ext_list_shutdown();
    }
    UCS_CHECK(ucp_ext_list_worker_close(a.worker));
    UCS_EXPECT(side_try_connect(&a, &address), UCS_ERR_CONNECTION_RESET);
    expect_error("the worker was closed");

    ucp_ext_list_worker_destroy(a.worker);
    a.worker = NULL;
    UCS_CHECK(ucp_ext_list_peer_close(a.peer, NULL));
    side_close(&a);
    UCS_CHECK(ucp_ext_list_request_cancel(send));
    request_finish(send, UCS_ERR_CONNECTION_RESET, "the worker was closed");
}
END_TEST

#define NUM_THREADS 4
#define NUM_ROUNDS  50

static void *ping_pong(void *arg)
{
    const uint64_t tag = (uintptr_t)arg;
    const side_t *from = (tag & 1) ? &a : &b, *to = (tag & 1) ? &b : &a;
    ucp_ext_list_array_t sent, received;

    test_use_device(0);
    sent     = array_create(tag & 2, LENGTH, tag + 1);
    received = array_create(true, LENGTH, 0);
    for (int i = 0; i < NUM_ROUNDS; ++i) {
        ucp_ext_list_request_h send = post_send(from, &sent, 1, tag);

        request_succeeds(post_recv(to, &received, 1, tag));
        request_release(send);
    }

    array_expect(&received, tag + 1);
    array_free(&sent);
    return NULL;
}

static void *create_and_destroy(void *unused)
{
    side_t side = {0};

    UCS_CHECK(ucp_ext_list_worker_create(NULL, &side.worker));
    side_connect(&side, &side);
    ucp_ext_list_request_free(post_send(&side, NULL, 0, 0), NULL, NULL);
    request_succeeds(post_recv(&side, NULL, 0, 0));
    side_close(&side);
    return NULL;
}

START_TEST(threads_share_workers_or_have_their_own)
{
    pthread_t threads[NUM_THREADS];

    for (uintptr_t i = 0; i < NUM_THREADS; ++i) {
        ck_assert_int_eq(pthread_create(&threads[i], NULL,
                                        _i ? create_and_destroy : ping_pong,
                                        (void *)i),
                         0);
    }
    for (int i = 0; i < NUM_THREADS; ++i) {
        pthread_join(threads[i], NULL);
    }
}
END_TEST


START_TEST(a_send_may_come_before_the_other_side_connects)
{
    ucp_ext_list_request_h send;

    side_connect(&a, &b);
    send = post_send(&a, NULL, 0, 0);
    request_expect_pending(send);
    side_connect(&b, &a);
    request_succeeds(post_recv(&b, NULL, 0, 0));
    request_succeeds(send);
}
END_TEST

START_TEST(a_bad_address_is_refused)
{
    /* It begins as version 2 did, and zlib has computed its CRC */
    const address_t old  = {29, "ucxrc\0\0\2iiiiiiiiiiiiiiiiu\x6f\x3b\x48\x53"};
    const address_t good = side_address(&b);
    address_t bad;

    for (size_t i = 0; i < good.length; ++i) {
        bad = good;
        bad.bytes[i] ^= 1 << (i % 8);
        UCS_EXPECT(side_try_connect(&a, &bad), UCS_ERR_INVALID_PARAM);
        bad        = good;
        bad.length = i;
        UCS_EXPECT(side_try_connect(&a, &bad), UCS_ERR_INVALID_PARAM);
    }
    expect_error("cut or damaged");

    UCS_EXPECT(side_try_connect(&a, &old), UCS_ERR_INVALID_PARAM);
    expect_error("incompatible release");
    ck_assert_ptr_null(a.peer);
}
END_TEST


/* An address has a part for each transport */
static size_t address_length_with(const char *transports)
{
    side_t side = {0};
    size_t length;

    setenv("UCX_TLS", transports, 1);
    UCS_CHECK(ucp_ext_list_worker_create(NULL, &side.worker));
    length = side_address(&side).length;
    side_close(&side);
    return length;
}

START_TEST(cuda_ipc_is_kept_only_if_cuda_rc_stays_out)
{
    const bool stays_out = _i;
    size_t lengths[2], length;
    side_t side = {0};

    if (stays_out) {
        setenv("CUDA_RC_MODE", "stock", 1);
    }
    unsetenv("UCX_TLS");
    test_use_device(0);
    UCS_CHECK(ucp_ext_list_worker_create(NULL, &side.worker));
    length = side_address(&side).length;
    side_close(&side);

    lengths[0] = address_length_with("^cuda_ipc");
    lengths[1] = address_length_with("all");
    ck_assert_uint_lt(lengths[0], lengths[1]);
    ck_assert_uint_eq(length, lengths[stays_out]);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("list workers");
    TCase *tcase = test_add_case(suite, "transfers", setup, teardown);

    tcase_add_test(tcase, any_mix_of_host_and_gpu_arrays_arrives);
    tcase_add_loop_test(tcase, each_allocator_serves, 0, TEST_ALLOC_LAST);
    tcase_add_test(tcase, a_send_meets_the_oldest_receive_of_its_tag);
    tcase_add_loop_test(tcase, a_transfer_follows_the_stream_of_either_side, 0,
                        2);
    tcase_add_test(tcase, an_eventfd_and_a_callback_tell_without_a_wait);

    tcase = test_add_case(suite, "refusals", setup, teardown);
    tcase_add_loop_test(tcase, a_mismatch_fails_both_sides_and_writes_nothing,
                        0, TEST_ARRAY_SIZE(formats));
    tcase_add_test(tcase, the_lists_must_agree_in_count_and_overlap);
    tcase_add_test(tcase, bad_arrays_are_named_and_not_logged);
    tcase_add_test(tcase, unknown_fields_and_bad_times_are_refused);
    tcase_add_test(tcase, a_capturing_stream_is_refused_after_a_busy_one);

    tcase = test_add_case(suite, "endings", setup, teardown);
    tcase_add_loop_test(tcase, a_cancel_before_the_start_leaves_the_peer_open,
                        0, 2);
    tcase_add_loop_test(
            tcase, both_sides_agree_on_a_cancel_that_races_the_transfer, 0, 2);
    tcase_add_test(tcase,
                   a_withdrawal_that_races_the_transfer_leaves_the_peer_open);
    tcase_add_test(tcase, a_close_fails_both_sides_and_they_can_connect_again);
    tcase_add_loop_test(tcase, handles_outlive_their_worker, 0, 2);

    tcase = test_add_case(suite, "threads", setup, teardown);
    tcase_add_loop_test(tcase, threads_share_workers_or_have_their_own, 0, 2);
    tcase_add_test(tcase, the_workers_thread_leaves_a_capture_valid);
    tcase_add_test(tcase, the_transport_counts_the_streams_that_a_worker_parks);

    tcase = test_add_case(suite, "connecting", create_both, teardown);
    tcase_add_test(tcase, a_send_may_come_before_the_other_side_connects);
    tcase_add_test(tcase, a_bad_address_is_refused);

    tcase = test_add_case(suite, "settings", NULL, NULL);
    tcase_add_loop_test(tcase, cuda_ipc_is_kept_only_if_cuda_rc_stays_out, 0,
                        2);
    return test_run_suite(suite);
}
