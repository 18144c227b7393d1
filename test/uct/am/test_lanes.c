/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* When UCP sends its messages by cuda_rc, and when it keeps its other lanes */

#include <test_ucp.h>

#include <arpa/inet.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#define TAG        7
#define AM_ID      1
#define MAX_LENGTH (16u << 20)
#define WINDOW     1000

static void turn_off_in_second(bool is_first)
{
    setenv("UCX_CUDA_IPC_RC_ACTIVE_MESSAGES", is_first ? "y" : "n", 1);
}

static void run_second_on_stock(bool is_first)
{
    setenv("CUDA_RC_MODE", is_first ? "" : "stock", 1);
}

static const struct {
    test_ucp_options_t options;
    bool is_ours;
} setups[] = {
        {{.peer_error_mode = true}, true},
        {{.tls = "cuda_copy,cuda_rc", .peer_error_mode = true}, true},
        {{.tls = "cuda_copy,cuda_rc"}, true},
        {{.peer_error_mode = false}, false},
        {{.peer_error_mode = true, .prepare = turn_off_in_second}, false},
        {{.peer_error_mode = true, .prepare = run_second_on_stock}, false}};

static bool is_ours;

static ucs_status_ptr_t start(test_ucp_t *ucp, void *buffer, size_t length)
{
    return ucp->is_first ? ucp_tag_recv_nbx(ucp->worker, buffer, length, TAG,
                                            UINT64_MAX, &test_ucp_no_param) :
                           ucp_tag_send_nbx(ucp->ep, buffer, length, TAG,
                                            &test_ucp_no_param);
}

static void exchange_host_messages(test_ucp_t *ucp)
{
    uint8_t *expected = malloc(MAX_LENGTH), *buffer = calloc(1, MAX_LENGTH);
    ucs_status_ptr_t requests[WINDOW];
    uint64_t random = 1;

    for (size_t i = 0; i < MAX_LENGTH; ++i) {
        expected[i] = test_random(&random, 256);
    }

    for (size_t length = 1; length <= MAX_LENGTH; length = (4 * length) + 1) {
        UCS_CHECK(test_ucp_wait_asleep(
                ucp, start(ucp, ucp->is_first ? buffer : expected, length)));
        ck_assert(!ucp->is_first || (memcmp(buffer, expected, length) == 0));
    }

    /* More than a queue holds, so that the sender sleeps for room */
    memset(buffer, 0, MAX_LENGTH);
    for (size_t i = 0; i < WINDOW; ++i) {
        requests[i] = start(
                ucp, (ucp->is_first ? buffer : expected) + (i << 10), 1 << 10);
    }
    for (size_t i = 0; i < WINDOW; ++i) {
        UCS_CHECK(test_ucp_wait_asleep(ucp, requests[i]));
    }

    if (ucp->is_first) {
        ck_assert_mem_eq(buffer, expected, WINDOW << 10);
        ck_assert_uint_eq(test_rc_counter("active_messages") > 0, is_ours);
        ck_assert(!is_ours || (test_rc_counter("active_messages") > WINDOW));
    }
    free(buffer);
    free(expected);
}

START_TEST(ucp_takes_the_lane_only_where_it_lacks_sm)
{
    is_ours = setups[_i].is_ours;
    if (!is_ours && setups[_i].options.peer_error_mode) {
        test_require_tcp();
    }
    test_ucp_run_pair(&setups[_i].options, exchange_host_messages);
}
END_TEST

static void send_few_gpu_bytes(test_ucp_t *ucp)
{
    const CUdeviceptr buffer = test_alloc_pattern(512, !ucp->is_first);

    UCS_CHECK(test_ucp_wait(ucp, start(ucp, (void *)buffer, 512)));
    test_expect_pattern(buffer, 512, 1);
    ck_assert(!ucp->is_first || (test_rc_counter("bytes") == 512));
    test_ucp_barrier(ucp);
    CU_CHECK(cuMemFree(buffer));
}

START_TEST(a_short_gpu_message_is_copied_directly_in_peer_error_mode)
{
    test_ucp_run_pair(&setups[0].options, send_few_gpu_bytes);
}
END_TEST

/* The receiver does not progress until the flush has ended */
static void flush_worker_alone(test_ucp_t *ucp)
{
    char byte = 1;

    test_peer_barrier(ucp->peer);
    if (ucp->is_first) {
        test_peer_barrier(ucp->peer);
    }

    UCS_CHECK(test_ucp_wait(ucp, start(ucp, &byte, 1)));
    if (!ucp->is_first) {
        UCS_CHECK(test_ucp_wait_asleep(
                ucp, ucp_worker_flush_nbx(ucp->worker, &test_ucp_no_param)));
        test_peer_barrier(ucp->peer);
    }
}

START_TEST(a_flush_of_the_worker_needs_no_progress_of_its_peer)
{
    test_ucp_run_pair(&setups[0].options, flush_worker_alone);
}
END_TEST

/* The sender dies while its queue is full. A first message of this length moves
 * the place at which that happens. */
static size_t first_length;

static void receive_from_dead_sender(test_ucp_t *ucp)
{
    static char buffer[16 << 10];
    ucs_status_ptr_t request;

    test_peer_barrier(ucp->peer);
    if (!ucp->is_first) {
        for (request = start(ucp, buffer, first_length); request == NULL;) {
            request = start(ucp, buffer, sizeof(buffer));
        }
        (void)raise(SIGSTOP);
        return;
    }

    ck_assert_int_eq(waitpid(ucp->peer->pid, NULL, WUNTRACED), ucp->peer->pid);
    test_ucp_kill_peer(ucp);
    while (ucp->error == UCS_OK) {
        ucp_worker_progress(ucp->worker);
    }

    /* UCP neither ends nor cancels a receive that has some of its fragments */
    for (request = NULL; request == NULL;) {
        request = start(ucp, buffer, sizeof(buffer));
    }
    ucp_request_cancel(ucp->worker, request);
    UCS_EXPECT(ucp_request_check_status(request), UCS_ERR_CANCELED);
    ucp_request_free(request);
}

START_TEST(a_dead_sender_leaves_no_part_of_a_16_kib_message)
{
    first_length = _i ? (8 << 10) : 1;
    test_ucp_run_pair(&setups[0].options, receive_from_dead_sender);
}
END_TEST

/* Through a listener. The first process is the server. */

static ucp_ep_h joined;
static ucs_status_t joined_error;
static unsigned num_requests;

static void on_joined_error(void *arg, ucp_ep_h ep, ucs_status_t status)
{
    joined_error = status;
}

static void join(test_ucp_t *ucp, ucp_ep_params_t params)
{
    params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLER |
                         UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE;
    params.err_handler.cb = on_joined_error;
    params.err_mode       = UCP_ERR_HANDLING_MODE_PEER;
    UCS_CHECK(ucp_ep_create(ucp->worker, &params, &joined));
}

static void on_client(ucp_conn_request_h request, void *ucp)
{
    join(ucp, (ucp_ep_params_t){.field_mask   = UCP_EP_PARAM_FIELD_CONN_REQUEST,
                                .conn_request = request});
}

/* UCP drops a message with a reply endpoint once that has failed */
static ucs_status_t on_request(void *arg, const void *header,
                               size_t header_length, void *data, size_t length,
                               const ucp_am_recv_param_t *param)
{
    ck_assert_ptr_eq(param->reply_ep, joined);
    ck_assert_mem_eq(header, &num_requests, sizeof(num_requests));
    ++num_requests;
    return UCS_OK;
}

static void progress_or_sleep(test_ucp_t *ucp)
{
    if (ucp_worker_progress(ucp->worker) == 0) {
        UCS_CHECK(ucp_worker_wait(ucp->worker));
    }
}

static ucp_listener_h accept_client(test_ucp_t *ucp)
{
    const struct sockaddr_in any_port  = {.sin_family = AF_INET,
                                          .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const ucp_listener_params_t params = {
            .field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR |
                          UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
            .sockaddr     = {(const void *)&any_port, sizeof(any_port)},
            .conn_handler = {on_client, ucp}};
    const ucp_am_handler_param_t handler = {
            .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                          UCP_AM_HANDLER_PARAM_FIELD_CB,
            .id = AM_ID,
            .cb = on_request};
    ucp_listener_attr_t attr = {.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};
    ucp_listener_h listener;

    UCS_CHECK(ucp_worker_set_am_recv_handler(ucp->worker, &handler));
    UCS_CHECK(ucp_listener_create(ucp->worker, &params, &listener));
    UCS_CHECK(ucp_listener_query(listener, &attr));
    test_peer_send(ucp->peer, &attr.sockaddr, sizeof(any_port));
    while (joined == NULL) {
        progress_or_sleep(ucp);
    }
    return listener;
}

static void dial_server(test_ucp_t *ucp)
{
    struct sockaddr_in server;

    test_peer_recv(ucp->peer, &server, sizeof(server));
    join(ucp, (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_FLAGS |
                                              UCP_EP_PARAM_FIELD_SOCK_ADDR,
                                .flags    = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
                                .sockaddr = {(void *)&server, sizeof(server)}});
}

/* More than a queue holds, and the close does not wait for the sends */
static void send_requests_and_close(test_ucp_t *ucp)
{
    static const char payload[1 << 10];
    const ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags        = UCP_AM_SEND_FLAG_REPLY |
                                                UCP_AM_SEND_FLAG_EAGER |
                                                UCP_AM_SEND_FLAG_COPY_HEADER};
    ucs_status_ptr_t requests[WINDOW];

    for (unsigned i = 0; i < WINDOW; ++i) {
        requests[i] = ucp_am_send_nbx(joined, AM_ID, &i, sizeof(i), payload,
                                      sizeof(payload), &param);
    }

    UCS_CHECK(test_ucp_wait_asleep(
            ucp, ucp_ep_close_nbx(joined, &test_ucp_no_param)));
    for (unsigned i = 0; i < WINDOW; ++i) {
        UCS_CHECK(test_ucp_wait(ucp, requests[i]));
    }
}

static void leave_after_error(test_ucp_t *ucp, ucp_listener_h listener)
{
    const ucp_request_param_t force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags        = UCP_EP_CLOSE_FLAG_FORCE};

    while (joined_error == UCS_OK) {
        progress_or_sleep(ucp);
    }
    (void)test_ucp_wait(ucp, ucp_ep_close_nbx(joined, &force));
    ucp_listener_destroy(listener);
}

static void serve_until_close(test_ucp_t *ucp)
{
    const CUdeviceptr buffer = test_alloc_pattern(512, !ucp->is_first);
    ucp_listener_h listener;

    if (ucp->is_first) {
        listener = accept_client(ucp);
        UCS_CHECK(test_ucp_wait_asleep(ucp, start(ucp, (void *)buffer, 512)));
        leave_after_error(ucp, listener);
        ck_assert_uint_eq(num_requests, WINDOW);
        ck_assert_uint_gt(test_rc_counter("active_messages"), WINDOW);
        ck_assert_uint_eq(test_rc_counter("bytes"), 512);
    } else {
        dial_server(ucp);
        UCS_CHECK(test_ucp_wait_asleep(
                ucp, ucp_tag_send_nbx(joined, (void *)buffer, 512, TAG,
                                      &test_ucp_no_param)));
        send_requests_and_close(ucp);
    }

    test_expect_pattern(buffer, 512, 1);
    CU_CHECK(cuMemFree(buffer));
}

static void serve_until_death(test_ucp_t *ucp)
{
    static const char payload[1 << 10];
    ucs_status_ptr_t request;
    ucp_listener_h listener;

    if (!ucp->is_first) {
        dial_server(ucp);
        test_ucp_barrier(ucp);
        (void)raise(SIGSTOP);
        return;
    }

    listener = accept_client(ucp);
    UCS_CHECK(test_ucp_wait(ucp, ucp_ep_flush_nbx(joined, &test_ucp_no_param)));
    test_ucp_barrier(ucp);
    ck_assert_int_eq(waitpid(ucp->peer->pid, NULL, WUNTRACED), ucp->peer->pid);
    do {
        request = ucp_tag_send_nbx(joined, payload, sizeof(payload), TAG,
                                   &test_ucp_no_param);
    } while (request == NULL);

    ck_assert(UCS_PTR_IS_PTR(request));
    test_ucp_kill_peer(ucp);
    ck_assert(UCS_STATUS_IS_ERR(test_ucp_wait_asleep(ucp, request)));
    leave_after_error(ucp, listener);
}

START_TEST(a_listeners_client_loses_no_message_to_its_close)
{
    test_require_tcp();
    test_ucp_run_pair(&setups[0].options, serve_until_close);
}
END_TEST

START_TEST(a_listeners_dead_client_fails_the_sends_that_wait_for_room)
{
    test_require_tcp();
    test_ucp_run_pair(&setups[0].options, serve_until_death);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("lanes");
    TCase *lanes = test_add_case(suite, "lanes", NULL, NULL);

    tcase_add_loop_test(lanes, ucp_takes_the_lane_only_where_it_lacks_sm, 0,
                        TEST_ARRAY_SIZE(setups));
    tcase_add_test(lanes,
                   a_short_gpu_message_is_copied_directly_in_peer_error_mode);
    tcase_add_test(lanes, a_flush_of_the_worker_needs_no_progress_of_its_peer);
    tcase_add_loop_test(lanes, a_dead_sender_leaves_no_part_of_a_16_kib_message,
                        0, 2);
    tcase_add_test(lanes, a_listeners_client_loses_no_message_to_its_close);
    tcase_add_test(lanes,
                   a_listeners_dead_client_fails_the_sends_that_wait_for_room);
    return test_run_suite(suite);
}
