/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "test_common.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <unistd.h>

typedef struct {
    int namespaces;
    test_peer_func_t func;
    test_peer_t *test;
} container_t;

static bool mount_proc(void)
{
    return (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0) &&
           (mount("proc", "/proc", "proc", 0, NULL) == 0);
}

static void run_as_first_process(test_peer_t *parent, void *container_p)
{
    const container_t *container = container_p;
    const bool is_allowed        = !(container->namespaces & CLONE_NEWNS) ||
                            mount_proc();

    test_peer_send(container->test, &is_allowed, sizeof(is_allowed));
    if (is_allowed) {
        container->func(container->test, NULL);
    }
}

static void enter_namespaces(test_peer_t *test, void *container_p)
{
    container_t *container = container_p;
    const bool is_allowed  = unshare(CLONE_NEWPID | container->namespaces) == 0;
    test_peer_t first_process;

    if (is_allowed) {
        container->test = test;
        test_peer_start(&first_process, run_as_first_process, container);
        test_peer_join(&first_process);
    } else {
        test_peer_send(test, &is_allowed, sizeof(is_allowed));
    }

    /* A leak check's thread could not start, as the namespace is empty */
    _exit(EXIT_SUCCESS);
}

bool test_container_start(test_peer_t *peer, int namespaces,
                          test_peer_func_t func)
{
    container_t container = {.namespaces = namespaces, .func = func};
    bool is_allowed;

    test_peer_start(peer, enter_namespaces, &container);
    test_peer_recv(peer, &is_allowed, sizeof(is_allowed));
    if (!is_allowed) {
        test_peer_join(peer);
    }
    return is_allowed;
}
