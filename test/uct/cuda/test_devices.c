/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Peers on other GPUs, and programs with several contexts */

#include "rc_fixture.h"

#include <uct/cuda_ipc_rc/abi/uct_private.h>

#include <pthread.h>
#include <stdlib.h>

#define LENGTH (1u << 20)

ucs_status_t uct_rkey_unpack_v2(uct_component_h component, const void *buffer,
                                const uct_rkey_unpack_params_t *params,
                                uct_rkey_bundle_t *rkey);
int uct_iface_is_reachable_v2(uct_iface_h iface,
                              const uct_iface_is_reachable_params_t *params);

static void setup_two_gpus(const char *own_visible, const char *owner_visible)
{
    test_require_emulator();
    setenv(EMU_ENV_DEVICES, "2", 1);
    setenv("UCX_CUDA_IPC_RC_DETOUR", "on", 1);
    rc_owner_start(&rc.owner, owner_visible);
    setenv("CUDA_VISIBLE_DEVICES", own_visible, 1);
    test_use_device(0);
    rc_node_open(&rc.node);
    rc.ep     = rc_node_connect(&rc.node, &rc.owner.address);
    rc.remote = rc_owner_alloc(&rc.owner, TEST_ALLOC_PLAIN, LENGTH,
                               RC_REMOTE_SEED);
}

/* With a buffer of the current context: a copy for the kernel, and a large one
 */
static void round_trip(uint32_t seed)
{
    const size_t lengths[] = {1000, LENGTH};

    for (size_t i = 0; i < TEST_ARRAY_SIZE(lengths); ++i) {
        const CUdeviceptr out  = test_alloc_pattern(lengths[i], seed + i);
        const CUdeviceptr back = test_alloc_pattern(lengths[i], 0);

        UCS_EXPECT(rc_put(rc.ep, out, lengths[i], rc.remote.address, &rc.rkey,
                          NULL),
                   UCS_INPROGRESS);
        rc_node_flush(&rc.node);
        rc_owner_expect(&rc.owner, rc.remote.address, lengths[i], seed + i);
        UCS_EXPECT(rc_get(rc.ep, back, lengths[i], rc.remote.address, &rc.rkey,
                          NULL),
                   UCS_INPROGRESS);
        rc_node_flush(&rc.node);
        test_expect_pattern(back, lengths[i], seed + i);
    }
}

static double bandwidth_of(uct_ep_operation_t operation)
{
    uct_perf_attr_t attr = {.field_mask = UCT_PERF_ATTR_FIELD_OPERATION |
                                          UCT_PERF_ATTR_FIELD_BANDWIDTH,
                            .operation = operation};

    UCS_CHECK(uct_iface_estimate_perf(rc.node.iface, &attr));
    return attr.bandwidth.shared;
}

static const struct {
    const char *own;
    const char *owner;
} visible[] = {{"0,1", "1,0"}, {"1,0", "0,1"}, {"0", "1"}, {"1", "1,0"}};

START_TEST(ordinals_do_not_matter)
{
    setup_two_gpus(visible[_i].own, visible[_i].owner);
    UCS_CHECK(uct_rkey_unpack(rc.node.component, rc.remote.key, &rc.rkey));
    round_trip(10);

    /* Only the last pair shares a GPU */
    ck_assert_int_eq(test_rc_counter("detours") > 0,
                     _i == TEST_ARRAY_SIZE(visible) - 1);
    rc_teardown();
}
END_TEST

START_TEST(reads_are_slower_only_over_pcie)
{
    const bool is_same_gpu = _i & 1;
    const bool has_nvlink  = _i & 2;

    setenv(EMU_ENV_NVLINK, has_nvlink ? "1" : "0", 1);
    setup_two_gpus("0", is_same_gpu ? "0" : "1");
    UCS_CHECK(uct_rkey_unpack(rc.node.component, rc.remote.key, &rc.rkey));
    ck_assert_int_eq(bandwidth_of(UCT_EP_OP_GET_ZCOPY) <
                             bandwidth_of(UCT_EP_OP_PUT_ZCOPY),
                     !is_same_gpu && !has_nvlink);
    rc_teardown();
}
END_TEST

START_TEST(one_key_serves_buffers_on_two_gpus)
{
    setup_two_gpus("0,1", "0");
    UCS_CHECK(uct_rkey_unpack(rc.node.component, rc.remote.key, &rc.rkey));
    round_trip(10);
    test_use_device(1);
    round_trip(20);
    ck_assert_uint_eq(test_rc_counter("mappings_open"), 2);
    rc_teardown();
}
END_TEST

START_TEST(without_peer_access_the_key_is_unreachable)
{
    setenv(EMU_ENV_PEER_ACCESS, "0", 1);
    setup_two_gpus("0,1", "1");
    UCS_EXPECT(uct_rkey_unpack(rc.node.component, rc.remote.key, &rc.rkey),
               UCS_ERR_UNREACHABLE);

    /* A context on the owner's GPU can map it, and memcpy does the rest */
    test_use_device(1);
    test_use_device(0);
    UCS_CHECK(uct_rkey_unpack(rc.node.component, rc.remote.key, &rc.rkey));
    round_trip(10);
    ck_assert_uint_eq(test_rc_counter("kernel_launches"), 0);
    rc_teardown();
}
END_TEST

START_TEST(a_peer_on_another_gpu_is_in_reach_in_either_scope)
{
    uct_iface_is_reachable_params_t params = {
            .field_mask = UCT_IFACE_IS_REACHABLE_FIELD_DEVICE_ADDR |
                          UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR |
                          UCT_IFACE_IS_REACHABLE_FIELD_SCOPE,
            .device_addr = (const uct_device_addr_t *)rc.owner.address.device,
            .iface_addr  = (const uct_iface_addr_t *)rc.owner.address.iface};

    setup_two_gpus("0", "1");
    rc.rkey = rc_unpack(&rc.remote);
    for (params.scope = 0; params.scope < 2; ++params.scope) {
        ck_assert(uct_iface_is_reachable_v2(rc.node.iface, &params));
        rc.owner.address.device[0] ^= 1;
        ck_assert(!uct_iface_is_reachable_v2(rc.node.iface, &params));
        rc.owner.address.device[0] ^= 1;
    }
    rc_teardown();
}
END_TEST

static ucs_status_t unpack_on(CUdevice device)
{
    uct_rkey_unpack_params_t params = {
            .field_mask = UCT_RKEY_UNPACK_FIELD_SYS_DEVICE};
    int bus;

    CU_CHECK(
            cuDeviceGetAttribute(&bus, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, device));
    UCS_CHECK(ucs_topo_find_device_by_bus_id(&(ucs_sys_bus_id_t){.bus = bus},
                                             &params.sys_device));
    return uct_rkey_unpack_v2(rc.node.component, rc.remote.key, &params,
                              &rc.rkey);
}

START_TEST(a_key_is_mapped_on_the_gpu_that_ucp_names)
{
    setenv(EMU_ENV_PEER_ACCESS, "0", 1);
    setup_two_gpus("0,1", "1");
    test_use_device(1);
    test_use_device(0);
    UCS_CHECK(unpack_on(1));
    ck_assert_uint_eq(test_emulator()->num_calls("cuIpcOpenMemHandle"), 1);
    rc_release(&rc.rkey);

    test_log_capture();
    UCS_EXPECT(unpack_on(0), UCS_ERR_UNREACHABLE);
    test_log_expect("peer access");
    UCS_CHECK(unpack_on(1));
    rc_teardown();
}
END_TEST

START_TEST(too_many_peers_is_not_tried_again)
{
    const emu_control_t *emulator = test_require_emulator();

    setup_two_gpus("0", "1");
    test_log_capture();
    emulator->fail_call("cuIpcOpenMemHandle", CUDA_ERROR_TOO_MANY_PEERS, 0,
                        EMU_FAIL_ALWAYS);
    for (int i = 0; i < 3; ++i) {
        rc.remote = rc_owner_alloc(&rc.owner, TEST_ALLOC_PLAIN, LENGTH, 1);
        UCS_EXPECT(uct_rkey_unpack(rc.node.component, rc.remote.key, &rc.rkey),
                   UCS_ERR_UNREACHABLE);
    }

    ck_assert_uint_eq(emulator->num_calls("cuIpcOpenMemHandle"), 1);
    test_log_expect("peer access");
    rc_owner_stop(&rc.owner);
}
END_TEST

/* rc.remote is on GPU 1 and rc.local on GPU 0, which is current. Neither has
 * been given access to the other. */
static void setup_one_process(test_alloc_kind_t kind)
{
    test_allocator_t allocator;
    CUdeviceptr buffer;

    test_require_emulator();
    setenv(EMU_ENV_DEVICES, "2", 1);
    for (int gpu = 1; gpu >= 0; --gpu) {
        rc.cuda = test_use_device(gpu);
        CU_CHECK(test_allocator_init(&allocator, kind, 0));
        CU_CHECK(test_alloc(&allocator, LENGTH, &buffer));
        test_write_pattern(buffer, LENGTH, gpu + 1);
        if (gpu == 1) {
            rc.remote.address = buffer;
        }
    }

    rc.local = buffer;
    rc_node_open(&rc.node);
    rc.ep = rc_node_connect(&rc.node, &rc.node.address);
    rc_node_pack_key(&rc.node, rc.remote.address, LENGTH, rc.remote.key);
    rc.rkey = rc_unpack(&rc.remote);
}

static void teardown_one_process(void)
{
    uct_ep_destroy(rc.ep);
    rc_release(&rc.rkey);
    rc_node_close(&rc.node);
}

START_TEST(one_process_copies_between_its_gpus)
{
    setup_one_process(_i);
    UCS_EXPECT(
            rc_get(rc.ep, rc.local, LENGTH, rc.remote.address, &rc.rkey, NULL),
            UCS_INPROGRESS);
    rc_node_flush(&rc.node);
    test_expect_pattern(rc.local, LENGTH, 2);

    test_write_pattern(rc.local, LENGTH, 3);
    UCS_EXPECT(rc_put_at(rc.ep, 0, LENGTH, NULL), UCS_INPROGRESS);
    rc_node_flush(&rc.node);
    test_use_device(1);
    test_expect_pattern(rc.remote.address, LENGTH, 3);
    teardown_one_process();
}
END_TEST

START_TEST(a_pointer_is_given_only_if_kernels_can_use_it)
{
    CUcontext owner;
    void *pointer;

    setup_one_process(rc_kinds[_i]);
    UCS_EXPECT(uct_rkey_ptr(rc.node.component, &rc.rkey, rc.remote.address,
                            &pointer),
               UCS_ERR_UNREACHABLE);

    owner = test_use_device(1);
    if (rc_kinds[_i] == TEST_ALLOC_PLAIN) {
        test_use_device(0);
        CU_CHECK(cuCtxEnablePeerAccess(owner, 0));
    }
    UCS_CHECK(uct_rkey_ptr(rc.node.component, &rc.rkey, rc.remote.address,
                           &pointer));
    ck_assert_ptr_eq(pointer, (void *)rc.remote.address);
    teardown_one_process();
}
END_TEST

static CUcontext create_context(void)
{
    CUcontext context;
    CUdevice device;

    CU_CHECK(cuInit(0));
    CU_CHECK(cuDeviceGet(&device, 0));
    CU_CHECK(TEST_CTX_CREATE(&context, device));
    return context;
}

static void *unpack_key(void *unused)
{
    UCS_CHECK(uct_rkey_unpack(rc.node.component, rc.remote.key, &rc.rkey));
    return NULL;
}

START_TEST(a_bare_thread_finds_a_created_context)
{
    pthread_t thread;

    rc_owner_start(&rc.owner, NULL);
    create_context();
    rc_node_open(&rc.node);
    rc.ep     = rc_node_connect(&rc.node, &rc.owner.address);
    rc.remote = rc_owner_alloc(&rc.owner, TEST_ALLOC_PLAIN, LENGTH,
                               RC_REMOTE_SEED);
    ck_assert_int_eq(pthread_create(&thread, NULL, unpack_key, NULL), 0);
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
    round_trip(10);
    rc_teardown();
}
END_TEST

START_TEST(a_refused_second_mapping_is_not_tried_again)
{
    const emu_control_t *emulator = test_require_emulator();

    rc_setup();
    create_context();
    emulator->fail_call("cuIpcOpenMemHandle", CUDA_ERROR_INVALID_CONTEXT, 0,
                        EMU_FAIL_ALWAYS);
    round_trip(10);
    ck_assert_uint_eq(emulator->num_calls("cuIpcOpenMemHandle"), 2);
    rc_teardown();
}
END_TEST

START_TEST(packing_a_key_loads_no_kernel)
{
    const emu_control_t *emulator = test_require_emulator();

    rc_node_open(&rc.node);
    test_use_device(0);
    rc_node_pack_key(&rc.node, test_alloc_pattern(LENGTH, 0), LENGTH,
                     rc.remote.key);
    ck_assert_uint_eq(emulator->num_calls("cuIpcGetMemHandle"), 1);
    ck_assert_uint_eq(emulator->num_objects(EMU_OBJECT_MODULE), 0);
    rc_node_close(&rc.node);
}
END_TEST

START_TEST(a_context_loads_the_kernels_only_once)
{
    const emu_control_t *emulator = test_require_emulator();

    test_use_device(0);
    for (int i = 0; i < 3; ++i) {
        rc_node_open(&rc.node);
        rc_node_close(&rc.node);
    }
    ck_assert_uint_eq(emulator->num_calls("cuModuleLoadData"), 1);
}
END_TEST

START_TEST(a_second_context_works_and_stays_current)
{
    CUcontext second, current;

    rc_setup();
    second = create_context();
    round_trip(10);
    UCS_EXPECT(rc_put_at(rc.ep, 0, LENGTH, NULL), UCS_INPROGRESS);
    rc_node_flush(&rc.node);
    rc_owner_expect(&rc.owner, rc.remote.address, LENGTH, RC_LOCAL_SEED);

    CU_CHECK(cuCtxGetCurrent(&current));
    ck_assert_ptr_eq(current, second);
    rc_teardown();
}
END_TEST

int main(void)
{
    Suite *suite   = suite_create("devices");
    TCase *devices = test_add_case(suite, "devices", NULL, NULL);

    tcase_add_loop_test(devices, ordinals_do_not_matter, 0,
                        TEST_ARRAY_SIZE(visible));
    tcase_add_loop_test(devices, reads_are_slower_only_over_pcie, 0, 4);
    tcase_add_test(devices, a_peer_on_another_gpu_is_in_reach_in_either_scope);
    tcase_add_test(devices, a_key_is_mapped_on_the_gpu_that_ucp_names);
    tcase_add_test(devices, too_many_peers_is_not_tried_again);
    tcase_add_loop_test(devices, one_process_copies_between_its_gpus, 0,
                        TEST_ALLOC_LAST);
    tcase_add_loop_test(devices, a_pointer_is_given_only_if_kernels_can_use_it,
                        0, RC_NUM_KINDS);
    tcase_add_test(devices, one_key_serves_buffers_on_two_gpus);
    tcase_add_test(devices, without_peer_access_the_key_is_unreachable);
    tcase_add_test(devices, a_second_context_works_and_stays_current);
    tcase_add_test(devices, a_bare_thread_finds_a_created_context);
    tcase_add_test(devices, a_refused_second_mapping_is_not_tried_again);
    tcase_add_test(devices, packing_a_key_loads_no_kernel);
    tcase_add_test(devices, a_context_loads_the_kernels_only_once);
    return test_run_suite(suite);
}
