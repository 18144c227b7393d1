/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A peer that cuda_rc cannot reach gets its data from UCP by another path */

#include "rc_fixture.h"

#include <test_ucp.h>
#include <uct/cuda_ipc_rc/iface/address.h>

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define LENGTH ((2u << 20) + 3)
#define TAG    7
#define NOBODY 65534

static void expect_another_path(test_ucp_t *ucp)
{
    test_allocator_t allocator;
    test_ucp_window_t window;
    CUdeviceptr buffer;

    test_log_capture();
    for (uint32_t i = 0; i < RC_NUM_KINDS; ++i) {
        CU_CHECK(test_allocator_init(&allocator, rc_kinds[i], 0));
        CU_CHECK(test_alloc(&allocator, LENGTH, &buffer));
        test_write_pattern(buffer, LENGTH, ucp->is_first ? 10 + i : 0);
        UCS_CHECK(test_ucp_wait(
                ucp,
                ucp->is_first ?
                        ucp_tag_send_nbx(ucp->ep, (void *)buffer, LENGTH, TAG,
                                         &test_ucp_no_param) :
                        ucp_tag_recv_nbx(ucp->worker, (void *)buffer, LENGTH,
                                         TAG, UINT64_MAX, &test_ucp_no_param)));
        test_expect_pattern(buffer, LENGTH, 10 + i);

        test_ucp_window_open(ucp, buffer, LENGTH, &window);
        if (ucp->is_first) {
            test_write_pattern(buffer, LENGTH, 20 + i);
            UCS_CHECK(test_ucp_wait(ucp,
                                    ucp_put_nbx(ucp->ep, (void *)buffer, LENGTH,
                                                window.address, window.rkey,
                                                &test_ucp_no_param)));
            UCS_CHECK(test_ucp_wait(
                    ucp, ucp_ep_flush_nbx(ucp->ep, &test_ucp_no_param)));
            test_write_pattern(buffer, LENGTH, 0);
            UCS_CHECK(test_ucp_wait(ucp,
                                    ucp_get_nbx(ucp->ep, (void *)buffer, LENGTH,
                                                window.address, window.rkey,
                                                &test_ucp_no_param)));
        }
        test_ucp_window_close(ucp, &window);
        test_expect_pattern(buffer, LENGTH, 20 + i);
    }

    ck_assert_uint_eq(test_rc_counter("bytes"), 0);
}

static void run_pair(test_ucp_options_t options)
{
    options.tls             = "tcp,cuda_copy,cuda_rc";
    options.peer_error_mode = true;
    test_ucp_run_pair(&options, expect_another_path);
}

static void become_another_user(bool is_first)
{
    ucp_context_h context;

    /* That user may be unable to read the build directory, so UCX loads its
     * modules now. Without its CUDA hooks it takes GPU memory for the host's */
    UCS_CHECK(ucp_init(&(ucp_params_t){.field_mask = UCP_PARAM_FIELD_FEATURES,
                                       .features   = UCP_FEATURE_TAG},
                       NULL, &context));
    ucp_cleanup(context);
    if (!is_first) {
        ck_assert_int_eq(setuid(NOBODY), 0);

        /* Or the process would lose its own files in /proc */
        ck_assert_int_eq(prctl(PR_SET_DUMPABLE, 1), 0);
    }
}

START_TEST(another_user_is_reached_by_another_path)
{
    if ((geteuid() != 0) || (seteuid(NOBODY) != 0)) {
        test_skip("needs the right to become another user");
    }
    ck_assert_int_eq(seteuid(0), 0);
    run_pair((test_ucp_options_t){.prepare = become_another_user});
}
END_TEST

static void take_a_gpu_each(bool is_first)
{
    setenv("CUDA_VISIBLE_DEVICES", is_first ? "0" : "1", 1);
}

START_TEST(a_gpu_without_peer_access_is_reached_by_another_path)
{
    test_require_emulator();
    setenv(EMU_ENV_DEVICES, "2", 1);
    setenv(EMU_ENV_PEER_ACCESS, "0", 1);
    run_pair((test_ucp_options_t){.prepare = take_a_gpu_each});
    test_log_expect("has no peer access");
}
END_TEST

static uint32_t namespace_id(const char *path)
{
    struct stat info;

    if (stat(path, &info) != 0) {
        test_skip("needs /proc/self/ns");
    }
    return info.st_ino;
}

static uct_cuda_rc_namespaces_t own_namespaces;

static uct_cuda_rc_iface_addr_t *find_iface_address(void *address,
                                                    size_t length)
{
    char *found = memmem(address, length, &own_namespaces,
                         sizeof(own_namespaces));

    ck_assert_ptr_nonnull(found);
    return (void *)(found - offsetof(uct_cuda_rc_iface_addr_t, namespaces));
}

/* Between real ones, loopback would not connect either */
static void move_to_a_container(void *address, size_t length)
{
    uct_cuda_rc_iface_addr_t *iface = find_iface_address(address, length);

    ++iface->namespaces.net;
    ++iface->namespaces.ipc;
    ++iface->namespaces.pid;
}

static void change_version(void *address, size_t length)
{
    ++find_iface_address(address, length)->version;
}

START_TEST(a_foreign_address_is_reached_by_another_path)
{
    test_require_emulator();
    own_namespaces = (uct_cuda_rc_namespaces_t){
            .net = namespace_id("/proc/self/ns/net"),
            .ipc = namespace_id("/proc/self/ns/ipc"),
            .pid = namespace_id("/proc/self/ns/pid")};
    run_pair((test_ucp_options_t){.edit_address = _i ? change_version :
                                                       move_to_a_container});
}
END_TEST

/* This ends by _exit(), as a leak checker needs /proc to match its pids */
static void tell_address(test_peer_t *test, void *unused)
{
    test_use_device(0);
    rc_node_open(&rc.node);
    test_peer_send(test, &rc.node.address, sizeof(rc.node.address));
    _exit(EXIT_SUCCESS);
}

START_TEST(a_container_that_shares_nothing_is_unreachable)
{
    uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE |
                                            UCT_EP_PARAM_FIELD_DEV_ADDR |
                                            UCT_EP_PARAM_FIELD_IFACE_ADDR};
    test_peer_t container;
    rc_address_t address;
    uct_ep_h ep;

    test_require_emulator();
    if (!test_container_start(&container, CLONE_NEWNET | CLONE_NEWIPC,
                              tell_address)) {
        test_skip("needs the right to create namespaces");
    }
    test_peer_recv(&container, &address, sizeof(address));
    test_peer_join(&container);

    test_log_capture();
    rc_node_open(&rc.node);
    params.iface      = rc.node.iface;
    params.dev_addr   = (const uct_device_addr_t *)address.device;
    params.iface_addr = (const uct_iface_addr_t *)address.iface;
    ck_assert(!uct_iface_is_reachable(params.iface, params.dev_addr,
                                      params.iface_addr));
    UCS_EXPECT(uct_ep_create(&params, &ep), UCS_ERR_UNREACHABLE);
    test_log_expect("shares no namespace");
    rc_node_close(&rc.node);
}
END_TEST

int main(void)
{
    Suite *suite       = suite_create("unreachable");
    TCase *unreachable = test_add_case(suite, "unreachable", NULL, NULL);

    tcase_add_test(unreachable, another_user_is_reached_by_another_path);
    tcase_add_test(unreachable,
                   a_gpu_without_peer_access_is_reached_by_another_path);
    tcase_add_loop_test(unreachable,
                        a_foreign_address_is_reached_by_another_path, 0, 2);
    tcase_add_test(unreachable, a_container_that_shares_nothing_is_unreachable);
    return test_run_suite(suite);
}
