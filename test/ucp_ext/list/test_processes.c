/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* List transfers between two processes, which die, stop, fork and exit */

#include "side.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define LENGTH (1 << 20)

static side_t side;
static test_peer_t child;

static void join_parent(test_peer_t *parent)
{
    test_use_device(0);
    side_connect_process(&side, parent);
}

static void start(test_peer_func_t func, void *arg)
{
    test_peer_start(&child, func, arg);
    test_use_device(0);
    side_connect_process(&side, &child);
}

static void teardown(void)
{
    side_close(&side);
}

/* Returns once the other process has ended */
static void await_hangup(const test_peer_t *process)
{
    char byte;

    ck_assert_int_le(read(process->socket, &byte, 1), 0);
}

static void echo(test_peer_t *parent, void *has_context)
{
    ucp_ext_list_array_t arrays[2];

    if (has_context != NULL) {
        test_use_device(0);
    }
    side_connect_process(&side, parent);
    arrays[0] = array_create(has_context != NULL, LENGTH, 0);
    arrays[1] = array_create(false, LENGTH, 0);

    request_succeeds(post_recv(&side, arrays, 2, 0));
    request_succeeds(post_send(&side, arrays, 2, 0));
    array_free(&arrays[0]);
    array_free(&arrays[1]);
    side_close(&side);
}

static void expect_echo(void)
{
    const ucp_ext_list_array_t sent[]     = {array_create(true, LENGTH, 1),
                                             array_create(true, LENGTH, 2)};
    const ucp_ext_list_array_t received[] = {array_create(true, LENGTH, 0),
                                             array_create(true, LENGTH, 0)};

    request_succeeds(post_send(&side, sent, 2, 0));
    request_succeeds(post_recv(&side, received, 2, 0));
    array_expect(&received[0], 1);
    array_expect(&received[1], 2);
    test_peer_join(&child);
}

START_TEST(gpu_arrays_go_over_cuda_rc)
{
    start(echo, "");
    expect_echo();
    ck_assert_uint_ge(test_rc_counter("bytes"), LENGTH);
}
END_TEST

START_TEST(a_process_with_no_context_takes_part)
{
    start(echo, NULL);
    expect_echo();
}
END_TEST

START_TEST(tcp_alone_serves)
{
    setenv("UCX_TLS", "tcp,cuda_copy", 1);
    start(echo, "");
    expect_echo();
    ck_assert_uint_eq(test_rc_counter("bytes"), 0);
}
END_TEST

static void echo_without_a_gpu(test_peer_t *parent, void *unused)
{
    const emu_control_t *emulator = test_emulator();

    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    if (emulator != NULL) {
        emulator->fail_call("cuInit", CUDA_ERROR_NO_DEVICE, 0, EMU_FAIL_ALWAYS);
    }
    echo(parent, NULL);
}

START_TEST(host_arrays_need_no_gpu)
{
    ucp_ext_list_array_t arrays[2];

    test_peer_start(&child, echo_without_a_gpu, NULL);
    side_connect_process(&side, &child);
    arrays[0] = array_create(false, LENGTH, 1);
    arrays[1] = array_create(false, LENGTH, 2);
    request_succeeds(post_send(&side, arrays, 2, 0));
    request_succeeds(post_recv(
            &side, (ucp_ext_list_array_t[]){arrays[1], arrays[0]}, 2, 0));
    for (int i = 0; i < 2; ++i) {
        array_expect(&arrays[i], 2 - i);
        array_free(&arrays[i]);
    }
    test_peer_join(&child);
}
END_TEST

static void receive_once(test_peer_t *parent, void *then_waits)
{
    join_parent(parent);
    request_succeeds(post_recv(&side, NULL, 0, 0));
    test_peer_barrier(parent);
    if (then_waits != NULL) {
        await_hangup(parent);
    }
}

static void send_once(void)
{
    request_succeeds(post_send(&side, NULL, 0, 0));
    test_peer_barrier(&child);
}

START_TEST(an_exit_closes_the_worker)
{
    ucp_ext_list_request_h receive;

    start(receive_once, NULL);
    receive = post_recv(&side, NULL, 0, 0);
    send_once();
    request_finish(receive, UCS_ERR_CONNECTION_RESET,
                   "on the other side, the worker was closed");
    test_peer_join(&child);
}
END_TEST

START_TEST(a_stopped_peer_holds_the_arrays_until_it_answers_or_dies)
{
    const bool dies = _i;
    ucp_ext_list_request_h request;
    ucp_ext_list_array_t array;

    start(receive_once, "");
    send_once();
    ck_assert_int_eq(kill(child.pid, SIGSTOP), 0);
    ck_assert_int_eq(waitpid(child.pid, NULL, WUNTRACED), child.pid);

    array   = array_create(true, LENGTH, 1);
    request = post_send(&side, &array, 1, 0);
    UCS_CHECK(ucp_ext_list_request_cancel(request));
    request_expect_pending(request);
    UCS_CHECK(ucp_ext_list_peer_close(side.peer, NULL));
    UCS_EXPECT(ucp_ext_list_request_check_status(request),
               UCS_ERR_CONNECTION_RESET);
    if (dies) {
        UCS_EXPECT(ucp_ext_list_worker_close(side.worker), UCS_INPROGRESS);
    } else {
        test_sleep_ms(EXT_GRACE_MS);
    }
    ck_assert(!request_attr(request).is_released);

    ck_assert_int_eq(kill(child.pid, dies ? SIGKILL : SIGCONT), 0);
    request_release(request);
    UCS_CHECK(ucp_ext_list_worker_close(side.worker));
    test_peer_kill(&child);
}
END_TEST

static void fork_and_wait(test_peer_t *parent, void *unused)
{
    join_parent(parent);
    request_succeeds(post_recv(&side, NULL, 0, 0));
    if (fork() == 0) {
        test_peer_barrier(parent);
        await_hangup(parent);
        _exit(EXIT_SUCCESS);
    }
    pause();
}

START_TEST(a_killed_peer_fails_each_request_even_if_its_child_lives)
{
    ucp_ext_list_request_h requests[2];
    ucp_ext_list_array_t array;
    int to_grandchild;

    start(_i ? fork_and_wait : receive_once, "");
    send_once();
    array       = array_create(true, LENGTH, 1);
    requests[0] = post_send(&side, &array, 1, 0);
    requests[1] = post_recv(&side, NULL, 0, 0);
    request_expect_pending(requests[0]);

    to_grandchild = dup(child.socket);
    test_peer_kill(&child);
    request_finish(requests[0], UCS_ERR_CONNECTION_RESET, "has died");
    request_finish(requests[1], UCS_ERR_CONNECTION_RESET, "has died");
    close(to_grandchild);
}
END_TEST

#define NUM_PIECES   3000
#define PIECE_LENGTH 20000

static ucp_ext_list_array_t pieces[NUM_PIECES];

static void create_pieces(void)
{
    uint8_t *bytes = calloc(NUM_PIECES, PIECE_LENGTH);

    ck_assert_ptr_nonnull(bytes);
    for (int i = 0; i < NUM_PIECES; ++i) {
        pieces[i] = (ucp_ext_list_array_t){.buffer = bytes + (i * PIECE_LENGTH),
                                           .length = PIECE_LENGTH,
                                           .memory = UCP_EXT_LIST_MEMORY_HOST};
    }
}

static atomic_int writes_to_live;

static void count_write(void)
{
    if ((writes_to_live > 0) && (--writes_to_live == 0)) {
        raise(SIGKILL);
    }
}

/* UCX's TCP comes to these two first, so that it can die at a chosen fragment
 */
ssize_t send(int fd, const void *buffer, size_t length, int flags)
{
    __typeof__(send) *next = dlsym(RTLD_NEXT, __func__);

    count_write();
    return next(fd, buffer, length, flags);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    __typeof__(sendmsg) *next = dlsym(RTLD_NEXT, __func__);

    count_write();
    return next(fd, message, flags);
}

static void send_pieces_and_die(test_peer_t *parent, void *num_writes)
{
    join_parent(parent);
    create_pieces();
    writes_to_live = *(int *)num_writes;
    request_succeeds(post_send(&side, pieces, NUM_PIECES, 0));
}

START_TEST(a_sender_that_dies_in_mid_list_leaves_no_request_unreleased)
{
    int num_writes = (NUM_PIECES / 3) + _i;

    setenv("UCX_CUDA_IPC_RC_ACTIVE_MESSAGES", "n", 1);
    start(send_pieces_and_die, &num_writes);
    create_pieces();
    request_finish(post_recv(&side, pieces, NUM_PIECES, 0),
                   UCS_ERR_CONNECTION_RESET, "");
    test_peer_kill(&child);
    UCS_CHECK(ucp_ext_list_worker_close(side.worker));
    free(pieces[0].buffer);
}
END_TEST

static void use_inherited(test_peer_t *parent, void *request)
{
    ucp_ext_list_request_h other;

    UCS_EXPECT(ucp_ext_list_send(side.peer, NULL, 0, NULL, &other),
               UCS_ERR_REJECTED);
    expect_error("after a fork");
    UCS_EXPECT(ucp_ext_list_request_wait(request, NULL), UCS_ERR_REJECTED);
    UCS_EXPECT(ucp_ext_list_request_check_status(request), UCS_INPROGRESS);
    UCS_EXPECT(ucp_ext_list_request_free(request, NULL, NULL), UCS_INPROGRESS);
    UCS_EXPECT(ucp_ext_list_worker_close(side.worker), UCS_ERR_REJECTED);
    side_close(&side);
    ucp_ext_list_shutdown();

    /* The driver's handlers of exit() are not for a forked child */
    _exit(EXIT_SUCCESS);
}

START_TEST(a_forked_child_is_refused_and_harms_nothing)
{
    ucp_ext_list_request_h request;
    test_peer_t forked;

    start(echo, "");
    request = post_recv(&side, NULL, 0, 1);
    request_expect_pending(request);
    test_peer_start(&forked, use_inherited, request);
    test_peer_join(&forked);

    expect_echo();
    request_finish(request, UCS_ERR_CONNECTION_RESET, "the worker was closed");
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("list processes");
    TCase *tcase = test_add_case(suite, "transfers", test_require_tcp,
                                 teardown);

    tcase_add_test(tcase, gpu_arrays_go_over_cuda_rc);
    tcase_add_test(tcase, a_process_with_no_context_takes_part);
    tcase_add_test(tcase, tcp_alone_serves);
    tcase_add_test(tcase, host_arrays_need_no_gpu);

    tcase = test_add_case(suite, "endings", test_require_tcp, teardown);
    tcase_add_test(tcase, an_exit_closes_the_worker);
    tcase_add_loop_test(
            tcase, a_stopped_peer_holds_the_arrays_until_it_answers_or_dies, 0,
            2);
    tcase_add_loop_test(
            tcase, a_killed_peer_fails_each_request_even_if_its_child_lives, 0,
            2);
    tcase_add_test(tcase, a_forked_child_is_refused_and_harms_nothing);

    tcase = test_add_case(suite, "pieces", test_require_tcp, teardown);
    tcase_add_loop_test(
            tcase, a_sender_that_dies_in_mid_list_leaves_no_request_unreleased,
            0, 3);
    return test_run_suite(suite);
}
