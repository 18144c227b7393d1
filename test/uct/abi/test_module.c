/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Loading the module, and its settings */

#include "rc_node.h"

#include <uct/cuda_ipc_rc/abi/uct_private.h>
#include <uct/cuda_ipc_rc/cuda_ipc_rc.h>

#include <dlfcn.h>
#include <stdlib.h>

int uct_ep_is_connected(uct_ep_h ep,
                        const uct_ep_is_connected_params_t *params);

static unsigned count_domains(const char *component)
{
    uct_component_attr_t attr = {
            .field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT};

    UCS_CHECK(uct_component_query(rc_find_component(component), &attr));
    return attr.md_resource_count;
}

START_TEST(without_a_gpu_it_offers_no_device)
{
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    test_log_capture();
    ck_assert_uint_eq(count_domains("cuda_ipc_rc"), 0);
    test_log_expect_none();
}
END_TEST

START_TEST(in_the_mode_stock_or_a_bad_one_it_offers_no_device)
{
    setenv("CUDA_RC_MODE", _i ? "stock" : "off", 1);
    test_log_capture();
    ck_assert_uint_eq(count_domains("cuda_ipc_rc"), 0);
    ck_assert_uint_eq(count_domains("cuda_staging"), 0);
    if (_i == 0) {
        test_log_expect("CUDA_RC_MODE must be");
    }

    setenv("CUDA_RC_MODE", "on", 1);
    ck_assert_uint_eq(count_domains("cuda_ipc_rc"), 1);
    test_log_expect_none();
}
END_TEST

static int driver_version = CUDA_VERSION;

/* Takes the place of the driver's */
CUresult cuDriverGetVersion(int *version_p)
{
    *version_p = driver_version;
    return CUDA_SUCCESS;
}

START_TEST(on_an_old_driver_it_offers_no_device)
{
    driver_version = 12020;
    test_log_capture();
    ck_assert_uint_eq(count_domains("cuda_ipc_rc"), 0);
    test_log_expect("and this is for 12.2");
}
END_TEST

START_TEST(a_worker_starts_no_context)
{
    CUdevice device;
    rc_node_t node;
    unsigned flags;
    int is_active;

    rc_node_open(&node);
    CU_CHECK(cuDeviceGet(&device, 0));
    CU_CHECK(cuDevicePrimaryCtxGetState(device, &flags, &is_active));
    ck_assert(!is_active);
    rc_node_close(&node);
}
END_TEST

static const struct {
    const char *name;
    const char *value;
    bool is_valid;
} settings[] = {{"MAX_OUTSTANDING", "4k", true},
                {"MAX_OUTSTANDING", "0", false},
                {"NUM_STREAMS", "1k", false},
                {"NUM_STREAMS", "-1", false},
                {"BATCH_SIZE", "128", true},
                {"BATCH_SIZE", "129", false},
                {"KERNEL_MAX_SIZE", "4K", true},
                {"KERNEL_MAX_SIZE", "lots", false},
                {"KERNEL_MAX_SIZE", "inf", false},
                {"BW", "auto", true},
                {"BW", "0GBs", false},
                {"KERNEL_MAX_SIZE", "17179869184g", false},
                {"KERNEL_MAX_SIZE", "99999999999999999999", false},
                {"KERNEL_MAX_SIZE", "1.5m", false},
                {"GRAPH_AFTER", "-1", false},
                {"GRAPH_AFTER", "inf", true}};

START_TEST(a_bad_setting_is_named)
{
    char variable[64];
    rc_node_t node;

    snprintf(variable, sizeof(variable), "UCX_CUDA_IPC_RC_%s",
             settings[_i].name);
    setenv(variable, settings[_i].value, 1);
    test_log_capture();
    UCS_EXPECT(rc_node_try_open(&node),
               settings[_i].is_valid ? UCS_OK : UCS_ERR_INVALID_PARAM);
    if (!settings[_i].is_valid) {
        test_log_expect(settings[_i].name);
    }
    rc_node_close(&node);
}
END_TEST

START_TEST(counters_are_found_by_name)
{
    __typeof__(uct_cuda_ipc_rc_counter_name) *counter_name;
    __typeof__(uct_cuda_ipc_rc_counter_read) *counter_read;
    unsigned count = 0;
    uint64_t value;
    void *module;

    ck_assert_ptr_nonnull(rc_find_component("cuda_ipc_rc"));
    module       = dlopen("libuct_cudarc.so.0", RTLD_LAZY | RTLD_NOLOAD);
    counter_name = dlsym(module, "uct_cuda_ipc_rc_counter_name");
    counter_read = dlsym(module, "uct_cuda_ipc_rc_counter_read");
    for (; counter_name(count) != NULL; ++count) {
        UCS_CHECK(counter_read(counter_name(count), &value));
    }

    ck_assert_uint_gt(count, 0);
    UCS_EXPECT(counter_read("no such counter", &value), UCS_ERR_NO_ELEM);
}
END_TEST

/* check_loading.sh also runs this where UCX names another version */
START_TEST(ucx_finds_each_internal_operation)
{
    uct_perf_attr_t perf = {.field_mask = UCT_PERF_ATTR_FIELD_BANDWIDTH};
    rc_node_t node;
    const uct_ep_is_connected_params_t own = {
            .field_mask = UCT_EP_IS_CONNECTED_FIELD_IFACE_ADDR,
            .iface_addr = (const uct_iface_addr_t *)node.address.iface};
    uct_ep_h ep;

    rc_node_open(&node);
    UCS_CHECK(uct_iface_estimate_perf(node.iface, &perf));
    ck_assert_double_gt(perf.bandwidth.shared, 0);
    ck_assert_int_eq(uct_iface_is_reachable(
                             node.iface,
                             (const uct_device_addr_t *)node.address.device,
                             own.iface_addr),
                     1);

    ep = rc_node_connect(&node, &node.address);
    ck_assert_int_eq(uct_ep_is_connected(ep, &own), 1);
    uct_ep_destroy(ep);
    rc_node_close(&node);
}
END_TEST

int main(void)
{
    Suite *suite  = suite_create("module");
    TCase *module = test_add_case(suite, "module", NULL, NULL);

    tcase_add_test(module, without_a_gpu_it_offers_no_device);
    tcase_add_loop_test(
            module, in_the_mode_stock_or_a_bad_one_it_offers_no_device, 0, 2);
    tcase_add_test(module, on_an_old_driver_it_offers_no_device);
    tcase_add_test(module, a_worker_starts_no_context);
    tcase_add_loop_test(module, a_bad_setting_is_named, 0,
                        TEST_ARRAY_SIZE(settings));
    tcase_add_test(module, counters_are_found_by_name);
    tcase_add_test(test_add_case(suite, "operations", NULL, NULL),
                   ucx_finds_each_internal_operation);
    return test_run_suite(suite);
}
