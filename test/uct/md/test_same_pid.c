/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Two processes have the same pid, one after the other or in two containers.
 * The tests make PID namespaces, in which they may choose the pids. */

#include "rc_fixture.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <unistd.h>

#define LENGTH   65536
#define OLD_SEED 10
#define NEW_SEED 20

typedef struct {
    test_peer_func_t first_process;
    test_peer_t *test;
} container_t;

static void run_as_first_process(test_peer_t *parent, void *container_p)
{
    const container_t *container = container_p;
    const bool is_allowed        = (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE,
                                          NULL) == 0) &&
                            (mount("proc", "/proc", "proc", 0, NULL) == 0) &&
                            (access("/proc/sys/kernel/ns_last_pid", W_OK) == 0);

    test_peer_send(container->test, &is_allowed, sizeof(is_allowed));
    if (is_allowed) {
        container->first_process(container->test, NULL);
    }
}

static void enter_namespace(test_peer_t *test, void *container_p)
{
    const bool is_allowed = (unshare(CLONE_NEWPID | CLONE_NEWNS) == 0);
    test_peer_t first_process;

    if (is_allowed) {
        ((container_t *)container_p)->test = test;
        test_peer_start(&first_process, run_as_first_process, container_p);
        test_peer_join(&first_process);
    } else {
        test_peer_send(test, &is_allowed, sizeof(is_allowed));
    }

    /* No thread can start once the namespace is empty, as a leak check's would
     */
    _exit(EXIT_SUCCESS);
}

/* Starts a function with pid 1. Returns whether that is allowed here. */
static bool start_container(test_peer_t *peer, test_peer_func_t first_process)
{
    container_t container = {.first_process = first_process};
    bool is_allowed;

    test_peer_start(peer, enter_namespace, &container);
    test_peer_recv(peer, &is_allowed, sizeof(is_allowed));
    return is_allowed;
}

static void run_in_container(test_peer_func_t first_process)
{
    test_peer_t peer;
    const bool is_allowed = start_container(&peer, first_process);

    test_peer_join(&peer);
    if (!is_allowed) {
        test_skip("needs the right to create namespaces");
    }
}

static void serve_the_test(test_peer_t *parent, void *test)
{
    rc_owner_serve(test, NULL);
}

/* Forked before the test uses CUDA, as no later child could */
static void start_successor(test_peer_t *test, void *unused)
{
    test_peer_t successor;
    FILE *last_pid;
    pid_t pid;

    test_peer_recv(test, &pid, sizeof(pid));
    last_pid = fopen("/proc/sys/kernel/ns_last_pid", "w");
    ck_assert_ptr_nonnull(last_pid);
    ck_assert_int_gt(fprintf(last_pid, "%d", pid - 1), 0);
    ck_assert_int_eq(fclose(last_pid), 0);

    test_peer_start(&successor, serve_the_test, test);
    ck_assert_int_eq(successor.pid, pid);
    test_peer_join(&successor);
}

static void restart_the_owner(test_peer_t *test, void *unused)
{
    rc_remote_t olds[RC_NUM_KINDS], news[RC_NUM_KINDS];
    uct_rkey_bundle_t old_keys[RC_NUM_KINDS];
    test_peer_t spare;
    uct_ep_h old_eps[RC_NUM_KINDS];

    test_peer_start(&spare, start_successor, NULL);
    rc_setup();
    rc_alloc_each_kind(olds, LENGTH, OLD_SEED);
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        old_eps[i]  = rc_node_connect(&rc.node, &rc.owner.address);
        old_keys[i] = rc_unpack(&olds[i]);
        rc_expect_remote(&olds[i], OLD_SEED + i);
    }

    test_peer_kill(&rc.owner.process);
    test_peer_send(&spare, &rc.owner.process.pid, sizeof(pid_t));
    rc.owner.process = spare;
    test_peer_recv(&spare, &rc.owner.address, sizeof(rc.owner.address));

    /* The same allocations in the same order, for the same buffer ids, and
     * addresses unless the driver draws those at random */
    rc_owner_alloc(&rc.owner, TEST_ALLOC_PLAIN, RC_BUFFER_SIZE, RC_NO_PATTERN);
    rc_alloc_each_kind(news, LENGTH, NEW_SEED);
    uct_ep_destroy(rc.ep);
    rc.ep = rc_node_connect(&rc.node, &rc.owner.address);
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        ck_assert(!test_is_emulator() || (news[i].address == olds[i].address));
        rc_expect_remote(&news[i], NEW_SEED + i);
    }

    /* No old key reaches the new memory, before or after the death is known */
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        ucs_status_t status;

        do {
            status = rc_put(old_eps[i], rc.local, LENGTH, olds[i].address,
                            &old_keys[i], NULL);
            rc_node_progress_a_while(&rc.node);
        } while (status == UCS_INPROGRESS);

        UCS_EXPECT(status, UCS_ERR_CONNECTION_RESET);
        uct_ep_destroy(old_eps[i]);
        rc_release(&old_keys[i]);
        rc_expect_remote(&news[i], NEW_SEED + i);
    }

    ck_assert_uint_eq(rc.node.num_errors, RC_NUM_KINDS);
    rc_teardown();
}

START_TEST(a_successor_with_the_same_pid_is_another_process)
{
    run_in_container(restart_the_owner);
}
END_TEST

static void import_from_another_container(test_peer_t *test, void *unused)
{
    rc_remote_t remotes[RC_NUM_KINDS];
    uct_rkey_bundle_t rkey;

    ck_assert(start_container(&rc.owner.process, rc_owner_serve));
    test_peer_recv(&rc.owner.process, &rc.owner.address,
                   sizeof(rc.owner.address));
    test_log_capture();
    test_use_device(0);
    rc_node_open(&rc.node);
    rc.ep    = rc_node_connect(&rc.node, &rc.owner.address);
    rc.local = test_alloc_pattern(LENGTH, 0);
    rc_alloc_each_kind(remotes, LENGTH, NEW_SEED);
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        if (rc_kinds[i] == TEST_ALLOC_PLAIN) {
            UCS_EXPECT(
                    uct_rkey_unpack(rc.node.component, remotes[i].key, &rkey),
                    UCS_ERR_UNREACHABLE);
            test_log_expect("have the same pid");
        } else {
            rc_expect_remote(&remotes[i], NEW_SEED + i);
        }
    }

    uct_ep_destroy(rc.ep);
    rc_node_close(&rc.node);
    rc_owner_stop(&rc.owner);
    test_log_expect_none();
}

/* Unlike the test in test_slow_paths.c, this one can meet a real driver */
START_TEST(containers_with_the_same_pid_share_only_by_descriptor)
{
    run_in_container(import_from_another_container);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("same_pid");
    TCase *tcase = test_add_case(suite, "same_pid", NULL, NULL);

    tcase_add_test(tcase, a_successor_with_the_same_pid_is_another_process);
    tcase_add_test(tcase,
                   containers_with_the_same_pid_share_only_by_descriptor);
    return test_run_suite(suite);
}
