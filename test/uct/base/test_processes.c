/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A process forks, exits, is stopped, or runs out of descriptors */

#include "rc_fixture.h"

#include <tools/perf/gpu/test_kernels.h>

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define LENGTH  65536
#define SEED    10
#define LONG_MS 10000

#define SPARE_DESCRIPTORS 128

/* One buffer of each kind */
static void alloc_own(rc_remote_t own[RC_NUM_KINDS])
{
    test_allocator_t allocator;
    CUdeviceptr buffer;

    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        CU_CHECK(test_allocator_init(&allocator, rc_kinds[i], 0));
        CU_CHECK(test_alloc(&allocator, LENGTH, &buffer));
        test_write_pattern(buffer, LENGTH, SEED + i);
        own[i] = (rc_remote_t){.address = buffer, .length = LENGTH};
    }
}

static void pack_each_kind(rc_remote_t own[RC_NUM_KINDS])
{
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        rc_node_pack_key(&rc.node, own[i].address, LENGTH, own[i].key);
    }
}

static void expect_peer_to_fetch(const rc_remote_t own[RC_NUM_KINDS])
{
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        UCS_CHECK(rc_owner_fetch(&rc.owner, &own[i], SEED + i));
    }
}

static void expect_each_kind(const rc_remote_t remotes[RC_NUM_KINDS])
{
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        rc_expect_remote(&remotes[i], SEED + i);
    }
}

/* Not rc_teardown(), which takes the test's own memory for a leak */
static void close_node(void)
{
    uct_ep_destroy(rc.ep);
    rc_release(&rc.rkey);
    rc_node_close(&rc.node);
}

/* ASan's allocator stays locked in a child if another thread was in it, so let
 * the new threads start and the first watches go out */
static void await_quiet_threads(void)
{
    test_sleep_ms(500);
}

static void exit_at_once(test_peer_t *parent, void *unused)
{
}

/* As the destructors of a program's globals would. UCX's own thread is gone, so
 * its asynchronous context stays. */
static void clean_up_and_exit(test_peer_t *parent, void *unused)
{
    uct_ep_destroy(rc.ep);
    rc_release(&rc.rkey);
    rc_node_close_iface(&rc.node);
    uct_md_close(rc.node.md);
}

static void fork_a_sleeper(rc_node_t *node, void *pid_p)
{
    const pid_t pid = fork();

    if (pid == 0) {
        test_sleep_ms(UINT_MAX);
        _exit(EXIT_SUCCESS);
    }
    *(pid_t *)pid_p = pid;
}

/* UCX still has handlers for the parent's descriptors, by their numbers */
static void look_for_transports(test_peer_t *parent, void *node)
{
    uct_component_attr_t attr = {
            .field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT};

    ck_assert_int_ge(fcntl(((rc_node_t *)node)->event_fd, F_GETFD), 0);
    UCS_CHECK(uct_component_query(rc.node.component, &attr));
    ck_assert_uint_eq(attr.md_resource_count, 0);

    /* A leak checker would miss the parent's threads */
    _exit(EXIT_SUCCESS);
}

START_TEST(a_child_that_starts_ucx_anew_finds_no_cuda_rc)
{
    test_peer_t child;
    rc_node_t node;

    rc_node_open_am(&node);
    await_quiet_threads();
    test_peer_start(&child, look_for_transports, &node);
    test_peer_join(&child);
    rc_node_close(&node);
    rc_teardown();
}
END_TEST

START_TEST(a_child_neither_disturbs_its_parent_nor_hides_its_death)
{
    const test_peer_func_t children[] = {exit_at_once, clean_up_and_exit};
    rc_remote_t own[RC_NUM_KINDS], remotes[RC_NUM_KINDS];
    rc_completion_t comp;
    test_peer_t child;
    test_gate_t gate;
    pid_t sleeper;

    alloc_own(own);
    pack_each_kind(own);
    rc_alloc_each_kind(remotes, LENGTH, SEED);
    rc_hold(rc.ep, &gate);
    rc_completion_init(&comp, 1);
    UCS_EXPECT(rc_put_at(rc.ep, 0, LENGTH, &comp), UCS_INPROGRESS);
    UCS_CHECK(rc_node_arm(&rc.node));

    await_quiet_threads();
    for (size_t i = 0; i < TEST_ARRAY_SIZE(children); ++i) {
        test_peer_start(&child, children[i], NULL);
        test_peer_join(&child);
    }

    test_gate_cleanup(&gate);
    ck_assert(rc_node_is_woken(&rc.node, LONG_MS));
    UCS_CHECK(rc_node_wait(&rc.node, &comp));
    rc_owner_expect(&rc.owner, rc.remote.address, LENGTH, RC_LOCAL_SEED);
    expect_peer_to_fetch(own);
    expect_each_kind(remotes);

    rc_owner_call(&rc.owner, fork_a_sleeper, &sleeper, sizeof(sleeper));
    ck_assert_int_gt(sleeper, 0);
    test_peer_kill(&rc.owner.process);
    rc_await_open_mappings(0);
    UCS_EXPECT(rc_put_at(rc.ep, 0, 1, NULL), UCS_ERR_CONNECTION_RESET);
    ck_assert_int_eq(kill(sleeper, SIGKILL), 0);
    close_node();
    test_log_expect_none();
}
END_TEST

/* In the other process, whose fixture is unused so far */
static void import_and_stay_busy(rc_node_t *node, void *arg)
{
    static uct_rkey_bundle_t rkeys[RC_NUM_KINDS];
    const rc_remote_t *remotes = arg;
    test_kernels_t kernels;

    rc.node   = *node;
    rc.ep     = rc_node_connect(node, &node->address);
    rc.local  = test_alloc_pattern(RC_BUFFER_SIZE, RC_LOCAL_SEED);
    rc.remote = remotes[RC_NUM_KINDS];
    rc.rkey   = rc_unpack(&rc.remote);
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        rkeys[i] = rc_unpack(&remotes[i]);
    }

    CU_CHECK(test_kernels_load(&kernels));
    CU_CHECK(test_kernels_spin(&kernels, 300000000, 1, rc_find_stream(rc.ep)));
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        UCS_EXPECT(rc_get(rc.ep, rc.local, LENGTH, remotes[i].address,
                          &rkeys[i], NULL),
                   UCS_INPROGRESS);
    }
    UCS_CHECK(rc_node_arm(node));
}

START_TEST(an_importer_exits_with_copies_in_flight)
{
    rc_remote_t own[RC_NUM_KINDS + 1] = {
            [RC_NUM_KINDS] = {.address = rc.local}};
    size_t descriptors;

    alloc_own(own);
    pack_each_kind(own);
    rc_node_pack_key(&rc.node, rc.local, RC_BUFFER_SIZE, own[RC_NUM_KINDS].key);
    descriptors = test_count_descriptors();

    rc_owner_call(&rc.owner, import_and_stay_busy, own, sizeof(own));
    rc_owner_exit(&rc.owner);
    rc_await_open_mappings(0);
    while (test_count_descriptors() >= descriptors) {
        test_sleep_ms(10);
    }

    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        test_expect_pattern(own[i].address, LENGTH, SEED + i);
    }
    close_node();
    test_log_expect_none();
}
END_TEST

static int hoard[4 * SPARE_DESCRIPTORS];
static size_t hoard_size;

/* The emulator would raise the soft limit */
static void use_up_descriptors(rc_node_t *node, void *unused)
{
    static struct rlimit limit;

    if (limit.rlim_max == 0) {
        limit.rlim_cur = limit.rlim_max = test_count_descriptors() +
                                          SPARE_DESCRIPTORS;
        ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &limit), 0);
    }

    /* The transport's threads hold one for a moment now and then */
    for (int pass = 0; pass < 3; ++pass) {
        test_sleep_ms(30);
        while ((hoard[hoard_size] = dup(STDERR_FILENO)) >= 0) {
            if (++hoard_size == TEST_ARRAY_SIZE(hoard)) {
                ck_abort_msg("descriptors do not run out");
            }
        }
        ck_assert_int_eq(errno, EMFILE);
    }
}

static void free_descriptors(rc_node_t *node, void *unused)
{
    while (hoard_size > 0) {
        close(hoard[--hoard_size]);
    }
}

static void expect_unreachable(const rc_remote_t *remote)
{
    uct_rkey_bundle_t rkey;

    UCS_EXPECT(uct_rkey_unpack(rc.node.component, remote->key, &rkey),
               UCS_ERR_UNREACHABLE);
}

/* Only chunks and pools are sure to need a descriptor */
static void expect_no_descriptor(const rc_remote_t remotes[RC_NUM_KINDS])
{
    uct_rkey_bundle_t rkey;

    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        if (rc_kinds[i] != TEST_ALLOC_PLAIN) {
            expect_unreachable(&remotes[i]);
        } else if (uct_rkey_unpack(rc.node.component, remotes[i].key, &rkey) ==
                   UCS_OK) {
            rc_release(&rkey);
        }
    }
}

START_TEST(descriptors_run_out_and_come_back)
{
    rc_remote_t own[RC_NUM_KINDS], remotes[RC_NUM_KINDS];
    rc_remote_t chunk;

    alloc_own(own);
    rc_alloc_each_kind(remotes, LENGTH, SEED);
    rc_expect_remote(&rc.remote, RC_REMOTE_SEED);

    /* Before this process has connected or listened */
    use_up_descriptors(NULL, NULL);
    expect_no_descriptor(remotes);
    test_log_expect("ulimit -n");
    pack_each_kind(own);
    for (size_t i = 0; i < RC_NUM_KINDS; ++i) {
        ck_assert((rc_owner_fetch(&rc.owner, &own[i], SEED + i) != UCS_OK) ||
                  (rc_kinds[i] == TEST_ALLOC_PLAIN));
    }
    rc_expect_remote(&rc.remote, RC_REMOTE_SEED);

    free_descriptors(NULL, NULL);
    test_sleep_ms(150); /* The exporter waits before it tries again */
    expect_each_kind(remotes);
    pack_each_kind(own);
    expect_peer_to_fetch(own);

    /* With the connection open: on this side, then on the owner's */
    chunk = rc_owner_alloc(&rc.owner, TEST_ALLOC_VMM, LENGTH, SEED);
    use_up_descriptors(NULL, NULL);
    expect_unreachable(&chunk);
    free_descriptors(NULL, NULL);
    rc_owner_call(&rc.owner, use_up_descriptors, NULL, 0);
    expect_unreachable(&chunk);
    expect_each_kind(remotes);
    rc_owner_call(&rc.owner, free_descriptors, NULL, 0);
    rc_expect_remote(&chunk, SEED);

    rc_owner_stop(&rc.owner);
    rc_await_open_mappings(0);
    close_node();
}
END_TEST

/* Then it has no table, and only cuMemAlloc memory needs none */
START_TEST(an_owner_survives_a_limit_on_file_size)
{
    rc_remote_t own[RC_NUM_KINDS];
    struct rlimit usual;

    alloc_own(own);
    ck_assert_int_eq(getrlimit(RLIMIT_FSIZE, &usual), 0);
    ck_assert_int_eq(
            setrlimit(RLIMIT_FSIZE, &(struct rlimit){16 << 20, usual.rlim_max}),
            0);
    pack_each_kind(own);
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &usual), 0);
    ck_assert_int_eq(rc_kinds[0], TEST_ALLOC_PLAIN);
    UCS_CHECK(rc_owner_fetch(&rc.owner, &own[0], SEED));

    rc_owner_stop(&rc.owner);
    rc_await_open_mappings(0);
    close_node();
}
END_TEST

/* The importer leaves a silent owner alone for 10 s, too long for a GPU */
static void setup_emulator(void)
{
    test_require_emulator();
    rc_setup();
}

START_TEST(a_silent_owner_is_unreachable_until_it_answers)
{
    const bool is_stopped = _i; /* Else it has no descriptor to accept with */
    const pid_t pid       = rc.owner.process.pid;
    rc_remote_t remotes[RC_NUM_KINDS];
    uct_rkey_bundle_t rkey;

    rc_alloc_each_kind(remotes, LENGTH, SEED);
    if (is_stopped) {
        ck_assert_int_eq(kill(pid, SIGSTOP), 0);
        ck_assert_int_eq(waitpid(pid, NULL, WUNTRACED), pid);
    } else {
        rc_owner_call(&rc.owner, use_up_descriptors, NULL, 0);
    }

    expect_no_descriptor(remotes);
    test_log_expect("unpack them again");
    rc_expect_remote(&rc.remote, RC_REMOTE_SEED);

    ck_assert_int_eq(kill(pid, SIGCONT), 0);
    rc_owner_call(&rc.owner, free_descriptors, NULL, 0);

    /* The late answer was about a chunk, and this asks about a pool */
    while (uct_rkey_unpack(rc.node.component, remotes[RC_NUM_KINDS - 1].key,
                           &rkey) != UCS_OK) {
        test_sleep_ms(100);
    }
    rc_release(&rkey);
    expect_each_kind(remotes);
}
END_TEST

int main(void)
{
    Suite *suite     = suite_create("processes");
    TCase *processes = test_add_case(suite, "processes", rc_setup, NULL);
    TCase *silence   = test_add_case(suite, "silence", setup_emulator,
                                     rc_teardown);

    tcase_add_test(processes,
                   a_child_neither_disturbs_its_parent_nor_hides_its_death);
    tcase_add_test(processes, a_child_that_starts_ucx_anew_finds_no_cuda_rc);
    tcase_add_test(processes, an_owner_survives_a_limit_on_file_size);
    tcase_add_test(processes, an_importer_exits_with_copies_in_flight);
    tcase_add_test(processes, descriptors_run_out_and_come_back);
    tcase_add_loop_test(silence, a_silent_owner_is_unreachable_until_it_answers,
                        0, 2);
    return test_run_suite(suite);
}
