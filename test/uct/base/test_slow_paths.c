/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Each slow path is avoided, or logs its true cause once */

#include "rc_fixture.h"

#include <tools/perf/gpu/test_kernels.h>

#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LENGTH 65536

static pid_t container_pid;

/* The module and the emulator ask this one */
pid_t getpid(void)
{
    return (container_pid != 0) ? container_pid : (pid_t)syscall(SYS_getpid);
}

static void connect_to_owner(void)
{
    test_log_capture();
    rc_node_open(&rc.node);
    rc.ep = rc_node_connect(&rc.node, &rc.owner.address);
}

static void start(const char *visible_to_owner)
{
    rc_owner_start(&rc.owner, visible_to_owner);
    connect_to_owner();
}

static void use_gpu(void)
{
    test_use_device(0);
    rc.local = test_alloc_pattern(LENGTH, 0);
}

static void stop(void)
{
    uct_ep_destroy(rc.ep);
    rc_node_close(&rc.node);
    rc_owner_stop(&rc.owner);
    test_log_expect_none();
}

static void expect_one_warning(const rc_remote_t *remote, const char *text)
{
    uct_rkey_bundle_t rkey;

    UCS_EXPECT(uct_rkey_unpack(rc.node.component, remote->key, &rkey),
               UCS_ERR_UNREACHABLE);
    test_log_expect(text);
    UCS_EXPECT(uct_rkey_unpack(rc.node.component, remote->key, &rkey),
               UCS_ERR_UNREACHABLE);
    test_log_expect_none();
}

START_TEST(a_key_from_before_the_first_context_is_direct_on_the_same_gpu)
{
    uct_rkey_bundle_t rkey;
    rc_remote_t remote;

    setenv("CUDA_VISIBLE_DEVICES", "0", 1);
    start(NULL);
    remote = rc_owner_alloc(&rc.owner, TEST_ALLOC_PLAIN, LENGTH, 3);
    rkey   = rc_unpack(&remote);
    if (test_is_emulator()) {
        ck_assert_uint_eq(test_emulator()->num_objects(EMU_OBJECT_CONTEXT), 0);

        /* compute-sanitizer reports each call that fails */
        ck_assert_uint_eq(test_emulator()->num_calls("cuCtxGetDevice"), 0);
    }

    use_gpu();
    UCS_EXPECT(rc_get(rc.ep, rc.local, LENGTH, remote.address, &rkey, NULL),
               UCS_INPROGRESS);
    rc_node_flush(&rc.node);
    test_expect_pattern(rc.local, LENGTH, 3);
    rc_release(&rkey);
    stop();
}
END_TEST

START_TEST(any_other_key_from_before_the_first_context_is_explained)
{
    const bool has_two_gpus = _i;
    rc_remote_t remote;

    if (has_two_gpus) {
        test_require_emulator();
        setenv(EMU_ENV_DEVICES, "2", 1);
    }

    start(NULL);
    remote = rc_owner_alloc(&rc.owner,
                            has_two_gpus ? TEST_ALLOC_PLAIN : TEST_ALLOC_VMM,
                            LENGTH, 3);
    expect_one_warning(&remote, "before this process had a CUDA context");
    use_gpu();
    rc_expect_remote(&remote, 3);
    stop();
}
END_TEST

static void import_from_an_owner_with_our_pid(void)
{
    rc_remote_t remotes[RC_NUM_KINDS];

    use_gpu();
    rc_alloc_each_kind(remotes, LENGTH, 3);
    for (uint32_t i = 0; i < RC_NUM_KINDS; ++i) {
        if (rc_kinds[i] == TEST_ALLOC_PLAIN) {
            expect_one_warning(&remotes[i], "have the same pid");
        } else {
            rc_expect_remote(&remotes[i], 3 + i);
        }
    }
}

START_TEST(an_owner_with_our_pid_is_explained_and_tried_once)
{
    const emu_control_t *emulator = test_require_emulator();

    container_pid = getpid();
    start(NULL);
    import_from_an_owner_with_our_pid();
    ck_assert_uint_eq(emulator->num_calls("cuIpcOpenMemHandle"), 1);
    stop();
}
END_TEST

static void import_from_another_container(test_peer_t *test, void *unused)
{
    ck_assert(test_container_start(&rc.owner.process, CLONE_NEWNS,
                                   rc_owner_serve));
    test_peer_recv(&rc.owner.process, &rc.owner.address,
                   sizeof(rc.owner.address));
    connect_to_owner();
    import_from_an_owner_with_our_pid();
    stop();
}

/* Real namespaces need more rights than a false pid, but work on a GPU too */
START_TEST(containers_with_the_same_pid_share_only_by_descriptor)
{
    test_peer_t container;

    if (!test_container_start(&container, CLONE_NEWNS,
                              import_from_another_container)) {
        test_skip("needs the right to create namespaces");
    }
    test_peer_join(&container);
}
END_TEST

START_TEST(chunks_on_an_invisible_gpu_are_not_blamed_on_peer_access)
{
    rc_remote_t remote;

    test_require_emulator();
    setenv(EMU_ENV_DEVICES, "2", 1);
    setenv("CUDA_VISIBLE_DEVICES", "0", 1);
    start("1");
    use_gpu();
    remote = rc_owner_alloc(&rc.owner, TEST_ALLOC_VMM, LENGTH, 3);
    expect_one_warning(&remote, "add that GPU to CUDA_VISIBLE_DEVICES");
    stop();
}
END_TEST

static void find_variable(rc_node_t *node, void *address_p)
{
    test_kernels_t kernels;
    size_t size;

    CU_CHECK(test_kernels_load(&kernels));
    CU_CHECK(cuModuleGetGlobal(address_p, &size, kernels.module,
                               "test_variable"));
}

START_TEST(a_device_variable_is_named)
{
    CUdeviceptr variable = 0;
    rc_remote_t remote;

    start(NULL);
    use_gpu();
    rc_owner_call(&rc.owner, find_variable, &variable, sizeof(variable));
    remote = rc_owner_pack(&rc.owner, variable, LENGTH);
    expect_one_warning(&remote, "__device__ variable");
    stop();
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("slow_paths");
    TCase *tcase = test_add_case(suite, "slow_paths", NULL, NULL);

    tcase_add_test(
            tcase,
            a_key_from_before_the_first_context_is_direct_on_the_same_gpu);
    tcase_add_loop_test(
            tcase, any_other_key_from_before_the_first_context_is_explained, 0,
            2);
    tcase_add_test(tcase, an_owner_with_our_pid_is_explained_and_tried_once);
    tcase_add_test(tcase,
                   containers_with_the_same_pid_share_only_by_descriptor);
    tcase_add_test(tcase,
                   chunks_on_an_invisible_gpu_are_not_blamed_on_peer_access);
    tcase_add_test(tcase, a_device_variable_is_named);
    return test_run_suite(suite);
}
