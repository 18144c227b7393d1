/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "test_common.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

void test_peer_start(test_peer_t *peer, test_peer_func_t func, void *arg)
{
    test_peer_t parent = {.pid = getpid()};
    int sockets[2];

    ck_assert_int_eq(
            socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets), 0);
    (void)fflush(NULL);

    /* No peer is left behind: Check kills a test's whole process group */
    peer->pid = fork();
    if (peer->pid == 0) {
        close(sockets[0]);
        parent.socket = sockets[1];
        func(&parent, arg);
        exit(EXIT_SUCCESS);
    }

    ck_assert_int_gt(peer->pid, 0);
    close(sockets[1]);
    peer->socket = sockets[0];
}

/* Returns the bytes that a send or a receive moved */
static size_t check_transfer(const test_peer_t *peer, ssize_t result)
{
    if (result > 0) {
        return result;
    }
    if ((result == 0) || (errno != EINTR)) {
        ck_abort_msg("lost process %d: %s", peer->pid,
                     (result == 0) ? "it has ended" : strerror(errno));
    }
    return 0;
}

void test_peer_send(test_peer_t *peer, const void *data, size_t length)
{
    for (size_t done = 0; done < length;) {
        done += check_transfer(peer,
                               send(peer->socket, (const char *)data + done,
                                    length - done, MSG_NOSIGNAL));
    }
}

void test_peer_recv(test_peer_t *peer, void *data, size_t length)
{
    for (size_t done = 0; done < length;) {
        done += check_transfer(peer, recv(peer->socket, (char *)data + done,
                                          length - done, 0));
    }
}

void test_peer_barrier(test_peer_t *peer)
{
    char token = 0;

    test_peer_send(peer, &token, sizeof(token));
    test_peer_recv(peer, &token, sizeof(token));
}

static int reap(test_peer_t *peer)
{
    int status;

    while (waitpid(peer->pid, &status, 0) < 0) {
        ck_assert_int_eq(errno, EINTR);
    }
    close(peer->socket);
    return status;
}

void test_peer_join(test_peer_t *peer)
{
    int status = reap(peer);

    ck_assert_msg(!WIFSIGNALED(status), "the peer died of signal %d",
                  WTERMSIG(status));
    ck_assert_msg(WEXITSTATUS(status) == EXIT_SUCCESS,
                  "the peer exited with status %d", WEXITSTATUS(status));
}

void test_peer_kill(test_peer_t *peer)
{
    int status;

    ck_assert_int_eq(kill(peer->pid, SIGKILL), 0);
    status = reap(peer);
    ck_assert_msg(WIFSIGNALED(status) && (WTERMSIG(status) == SIGKILL),
                  "the peer had already ended, with status 0x%x", status);
}
