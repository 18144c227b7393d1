/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* An owner is killed, and its successor gets the same pid. The test runs in a
 * PID namespace of its own, in which it may choose the next pid. */

#include "rc_fixture.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LENGTH   65536
#define OLD_SEED 10
#define NEW_SEED 20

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

static void restart_the_owner(void)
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

static void run_as_first_process(test_peer_t *test, void *unused)
{
    const bool is_allowed = access("/proc/sys/kernel/ns_last_pid", W_OK) == 0;

    test_peer_send(test, &is_allowed, sizeof(is_allowed));
    if (is_allowed) {
        restart_the_owner();
    }
}

START_TEST(a_successor_with_the_same_pid_is_another_process)
{
    test_peer_t container;
    bool is_allowed = false;

    if (test_container_start(&container, CLONE_NEWNS, run_as_first_process)) {
        test_peer_recv(&container, &is_allowed, sizeof(is_allowed));
        test_peer_join(&container);
    }
    if (!is_allowed) {
        test_skip("needs the right to create namespaces");
    }
}
END_TEST

int main(void)
{
    Suite *suite   = suite_create("restart");
    TCase *restart = test_add_case(suite, "restart", NULL, NULL);

    tcase_add_test(restart, a_successor_with_the_same_pid_is_another_process);
    return test_run_suite(suite);
}
