/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The module does no harm: it leaves the network and the fabric alone, and a
 * job that runs on stock UCX still runs */

#include "rc_fixture.h"
#include "rc_job.h"
#include "stand_in_nic.h"

#include <tools/perf/gpu/test_alloc.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LENGTH      ((size_t)100000)
#define MAX_LENGTH  ((size_t)32 << 20)
#define NUM_LENGTHS 6 /* Each a quarter of the one before */
#define MAX_CALLS   256

#define IMEX_CHANNELS "/dev/nvidia-caps-imex-channels"

/* What the processes of one job report to the test */
typedef struct {
    _Atomic size_t nic_bytes[RC_NUM_VERBS][NUM_LENGTHS];
    _Atomic uint64_t calls[MAX_CALLS];
    _Atomic uint64_t rc_bytes;
    _Atomic uint64_t staging_copies;
    _Atomic uint64_t dmabufs;
    _Atomic size_t num_held; /* Freed buffers that the GPU does not have back */
} report_t;

static report_t *report;

static const report_t *run_job(rc_job_t job)
{
    report = rc_job_share(sizeof(*report));
    rc_job_run(job);
    return report;
}

static void count_nic_bytes(test_ucp_t *ucp)
{
    test_ucp_window_t window;
    CUdeviceptr buffer;

    CU_CHECK(cuMemAlloc(&buffer, MAX_LENGTH));
    test_ucp_window_open(ucp, buffer, MAX_LENGTH, &window);
    for (int verb = 0; verb < RC_NUM_VERBS; ++verb) {
        for (int i = 0; i < NUM_LENGTHS; ++i) {
            stand_in_nic_bytes = 0;
            rc_job_transfer(ucp, verb, buffer, MAX_LENGTH >> (2 * i), &window,
                            &test_ucp_no_param);
            report->nic_bytes[verb][i] += stand_in_nic_bytes;
        }
    }
    test_ucp_window_close(ucp, &window);
}

static const struct {
    const char *generation;
    const char *nvlink;
    double nic_bandwidth;
} machines[] = {{"9", "1", 46e9}, {"9", "1", 92e9}, {"9", "0", 46e9},
                {"9", "0", 92e9}, {"8", "1", 46e9}, {"10", "1", 184e9}};

START_TEST(nothing_goes_to_a_nic_that_stock_keeps_on_the_gpu)
{
    rc_job_t job = {{.no_wakeup = true, .prepare = rc_job_take_a_gpu_each},
                    count_nic_bytes};
    const report_t *stock, *ours, *nic_alone;

    test_require_emulator();
    setenv(EMU_ENV_DEVICES, "2", 1);
    setenv(EMU_ENV_GENERATION, machines[_i].generation, 1);
    setenv(EMU_ENV_NVLINK, machines[_i].nvlink, 1);
    setenv("UCX_NET_DEVICES", STAND_IN_NIC, 1);
    setenv("UCX_MAX_RMA_RAILS", "2", 1); /* As NIXL does */
    setenv("UCX_CUDA_IPC_ENABLE_GET_ZCOPY", "on", 1);
    setenv("UCX_WARN_UNUSED_ENV_VARS", "n", 1);
    stand_in_nic_register(machines[_i].nic_bandwidth);

    job.options.tls = "sm,cuda_copy," STAND_IN_NIC;
    nic_alone       = run_job(job);
    job.options.tls = "sm,cuda_copy,cuda_ipc," STAND_IN_NIC;
    stock           = run_job(job);
    job.options.tls = "sm,cuda_copy,cuda_ipc,cuda_rc," STAND_IN_NIC;
    ours            = run_job(job);

    for (int verb = 0; verb < RC_NUM_VERBS; ++verb) {
        ck_assert_uint_eq(nic_alone->nic_bytes[verb][0], MAX_LENGTH);
        ck_assert_uint_eq(stock->nic_bytes[verb][0], 0);
        for (int i = 0; i < NUM_LENGTHS; ++i) {
            ck_assert_msg(ours->nic_bytes[verb][i] <= stock->nic_bytes[verb][i],
                          "verb %d sends %zu of %zu bytes to the NIC", verb,
                          ours->nic_bytes[verb][i], MAX_LENGTH >> (2 * i));
        }
    }
}
END_TEST

/* Each verb with checked data, and a message that has to be staged */
static void move_data(test_ucp_t *ucp)
{
    const CUdeviceptr buffer      = test_alloc_pattern(LENGTH, 0);
    const emu_control_t *emulator = test_emulator();
    test_allocator_t allocator;
    test_ucp_window_t window;
    CUdeviceptr staged;

    test_ucp_window_open(ucp, buffer, LENGTH, &window);
    for (int verb = 0; verb < RC_NUM_VERBS; ++verb) {
        const bool is_source = (ucp->is_first == (verb == RC_PUT));

        test_write_pattern(buffer, LENGTH, is_source ? verb + 1 : 0);
        test_ucp_barrier(ucp);
        rc_job_transfer(ucp, verb, buffer, LENGTH, &window, &test_ucp_no_param);
        test_expect_pattern(buffer, LENGTH, verb + 1);
    }
    test_ucp_window_close(ucp, &window);

    CU_CHECK(test_allocator_init(&allocator, TEST_ALLOC_DEFAULT_POOL, 0));
    CU_CHECK(test_alloc(&allocator, LENGTH, &staged));
    test_write_pattern(staged, LENGTH, ucp->is_first ? 0 : 9);
    rc_job_transfer(ucp, RC_SEND, staged, LENGTH, NULL, &test_ucp_no_param);
    test_expect_pattern(staged, LENGTH, 9);

    report->rc_bytes += test_rc_counter("bytes");
    report->staging_copies += test_rc_counter("staging_copies");
    for (unsigned i = 0; (emulator != NULL) && (emulator->call_name(i) != NULL);
         ++i) {
        report->calls[i] += emulator->num_calls(emulator->call_name(i));
    }
}

static rc_job_t data_job(const char *tls, void (*prepare)(bool is_first))
{
    test_log_capture();
    setenv("UCX_CUDA_IPC_ENABLE_GET_ZCOPY", "on", 1);
    return (rc_job_t){{.tls = tls, .prepare = prepare}, move_data};
}

static void move_data_without_the_kernel(test_ucp_t *ucp)
{
    test_log_expect("cannot set its copy kernel up");
    move_data(ucp);
    ck_assert_uint_eq(test_rc_counter("kernel_launches"), 0);
}

static const char *const kernel_failures[] = {
        "cuModuleLoadData:209", "cuModuleGetFunction:500", "cuFuncLoad:2",
        "cuMemHostGetDevicePointer:801"};

START_TEST(without_its_kernel_it_copies_by_memcpy)
{
    rc_job_t job = data_job(NULL, NULL);

    test_require_emulator();
    setenv(EMU_ENV_FAIL, kernel_failures[_i], 1);
    job.func = move_data_without_the_kernel;
    ck_assert_uint_eq(run_job(job)->rc_bytes, RC_NUM_VERBS * LENGTH);
}
END_TEST

static bool is_for_set_up(const char *call)
{
    /* The copies themselves, our form of stock's cuStreamCreate, and a call
     * that only swaps a thread's variable */
    static const char *const others[] = {"cuLaunchKernel", "cuMemcpy",
                                         "cuStreamCreate",
                                         "cuThreadExchangeStreamCaptureMode"};

    for (size_t i = 0; i < TEST_ARRAY_SIZE(others); ++i) {
        if (strstr(call, others[i]) == call) {
            return false;
        }
    }
    return true;
}

START_TEST(the_job_outlasts_any_set_up_call_that_stock_does_not_make)
{
    const emu_control_t *emulator = test_require_emulator();
    const report_t *stock         = run_job(data_job("^cuda_rc", NULL));
    const report_t *ours          = run_job(data_job(NULL, NULL));
    unsigned num_tried            = 0;
    const char *name;

    for (unsigned i = 0; (name = emulator->call_name(i)) != NULL; ++i) {
        if ((ours->calls[i] > 0) && (stock->calls[i] == 0) &&
            is_for_set_up(name)) {
            printf("failing %s\n", name);
            emulator->fail_call(name, CUDA_ERROR_NOT_SUPPORTED, 0,
                                EMU_FAIL_ALWAYS);
            run_job(data_job(NULL, NULL));
            emulator->fail_call(name, CUDA_SUCCESS, 0, 0);
            ++num_tried;
        }
    }
    ck_assert_uint_gt(num_tried, 0);
}
END_TEST

/* Each process unpacks several keys of the other, which then frees them all */
static void free_what_the_peer_has_unpacked(test_ucp_t *ucp)
{
    const size_t size = (size_t)256 << 20;
    test_ucp_window_t window;
    CUdeviceptr buffers[4];
    size_t at_start;

    at_start = rc_free_memory();
    test_ucp_barrier(ucp);
    for (size_t i = 0; i < TEST_ARRAY_SIZE(buffers); ++i) {
        CU_CHECK(cuMemAlloc(&buffers[i], size));
        test_ucp_window_open(ucp, buffers[i], size, &window);
        rc_job_transfer(ucp, RC_GET, buffers[i], LENGTH, &window,
                        &test_ucp_no_param);
        test_ucp_window_close(ucp, &window);
    }
    test_ucp_barrier(ucp);
    for (size_t i = 0; i < TEST_ARRAY_SIZE(buffers); ++i) {
        CU_CHECK(cuMemFree(buffers[i]));
    }

    rc_await_open_mappings(0);
    test_ucp_barrier(ucp);
    report->num_held = (at_start + (size / 2) - rc_free_memory()) / size;
    test_ucp_barrier(ucp);
}

START_TEST(cuda_ipc_holds_no_memory_that_we_serve)
{
    const rc_job_t job = {.func = free_what_the_peer_has_unpacked};

    ck_assert_uint_eq(run_job(job)->num_held, 0);
}
END_TEST

START_TEST(a_bad_setting_leaves_the_job_to_stock)
{
    setenv(_i ? "UCX_CUDA_IPC_RC_NUM_STREAMS" : "UCX_CUDA_IPC_RC_DETOUR",
           _i ? "0" : "sometimes", 1);
    ck_assert_uint_eq(run_job(data_job(NULL, NULL))->rc_bytes, 0);
}
END_TEST

static void keep_one_end_to_its_gpu(bool is_first)
{
    setenv("UCX_CUDA_IPC_RC_SAME_GPU_ONLY", is_first ? "y" : "n", 1);
}

static void keep_one_end_to_another_gpu(bool is_first)
{
    rc_job_take_a_gpu_each(is_first);
    keep_one_end_to_its_gpu(!is_first);
}

START_TEST(same_gpu_only_leaves_other_gpus_to_stock)
{
    test_require_emulator();
    setenv(EMU_ENV_DEVICES, "2", 1);
    ck_assert_uint_gt(run_job(data_job(NULL, rc_job_take_a_gpu_each))->rc_bytes,
                      0);
    ck_assert_uint_gt(
            run_job(data_job(NULL, keep_one_end_to_its_gpu))->rc_bytes, 0);
    ck_assert_uint_eq(
            run_job(data_job(NULL, keep_one_end_to_another_gpu))->rc_bytes, 0);
}
END_TEST

static bool allocates_with_fabric_handles(void)
{
    const CUmemAllocationProp properties = {
            .type                 = CU_MEM_ALLOCATION_TYPE_PINNED,
            .requestedHandleTypes = CU_MEM_HANDLE_TYPE_FABRIC,
            .location.type        = CU_MEM_LOCATION_TYPE_DEVICE};
    CUmemGenericAllocationHandle chunk;

    return (cuMemCreate(&chunk, MAX_LENGTH, &properties, 0) == CUDA_SUCCESS) &&
           (cuMemRelease(chunk) == CUDA_SUCCESS);
}

START_TEST(with_fabric_handles_it_offers_no_device_unless_forced)
{
    const emu_control_t *emulator = test_require_emulator();
    const bool is_supported       = _i & 1;
    const bool has_channel        = _i & 2;
    const bool is_fabric          = is_supported && has_channel;

    setenv(EMU_ENV_FABRIC, is_supported ? "1" : "0", 1);
    setenv("UCX_CUDA_IPC_RC_STAGING", "y", 1);
    rc_mount_empty("/dev");
    ck_assert_int_eq(mkdir(IMEX_CHANNELS, 0700), 0);
    if (has_channel) {
        ck_assert_int_eq(mknod(IMEX_CHANNELS "/channel7", 0600, 0), 0);
    }

    test_log_capture();
    ck_assert_int_eq(rc_offers_device("cuda_ipc_rc"), !is_fabric);
    ck_assert_int_eq(rc_offers_device("cuda_staging"), !is_fabric);
    if (is_fabric) {
        test_log_expect("fabric handles");
    }
    ck_assert_uint_eq(emulator->num_objects(EMU_OBJECT_CONTEXT), 0);
    ck_assert_uint_eq(emulator->num_calls("cuMemCreate"), 0);
    ck_assert_int_eq(allocates_with_fabric_handles(), is_fabric);

    setenv("UCX_CUDA_IPC_RC_ENABLE_ON_FABRIC", "y", 1);
    ck_assert(rc_offers_device("cuda_ipc_rc"));
    test_log_expect_none();
}
END_TEST

static bool stages(void)
{
    return run_job((rc_job_t){{.tls = "sysv,cuda_copy,cuda_rc"}, move_data})
                   ->staging_copies > 0;
}

static void pretend_device(bool is_rdma)
{
    rc_mount_empty("/sys/class");
    rc_mount_empty("/dev");
    ck_assert_int_eq(mkdir("/dev/shm", 0700), 0);
    ck_assert_int_eq(mkdir("/sys/class/infiniband", 0700), 0);
    ck_assert(stages());
    ck_assert_int_eq(
            mkdir(is_rdma ? "/sys/class/infiniband/mlx5_0" : "/dev/gdrdrv",
                  0700),
            0);
}

START_TEST(beside_rdma_or_gdr_copy_it_stages_only_if_told)
{
    test_require_emulator();
    unsetenv("UCX_CUDA_IPC_RC_STAGING");
    pretend_device(_i);
    ck_assert(!stages());
    ck_assert_uint_gt(report->rc_bytes, 0);
    setenv("UCX_CUDA_IPC_RC_STAGING", "y", 1);
    ck_assert(stages());
}
END_TEST

static void count_dmabufs(test_ucp_t *ucp)
{
    move_data(ucp);
    report->dmabufs += test_emulator()->num_calls(
            "cuMemGetHandleForAddressRange");
}

static bool exports_dmabufs(void)
{
    return run_job((rc_job_t){{.tls = "sysv,cuda_copy,cuda_ipc,cuda_rc"},
                              count_dmabufs})
                   ->dmabufs > 0;
}

START_TEST(cuda_copy_exports_dmabufs_only_beside_rdma_or_if_told)
{
    test_require_emulator();
    rc_mount_empty("/sys/class");
    rc_mount_empty("/dev");
    ck_assert_int_eq(mkdir("/dev/shm", 0700), 0);
    setenv("UCX_CUDA_COPY_DMABUF", "try", 1);
    if (!exports_dmabufs()) {
        test_skip("this UCX exports no dmabuf to find a memory type");
    }

    unsetenv("UCX_CUDA_COPY_DMABUF");
    ck_assert(!exports_dmabufs());
    ck_assert_int_eq(mkdir("/sys/class/infiniband", 0700), 0);
    ck_assert_int_eq(mkdir("/sys/class/infiniband/mlx5_0", 0700), 0);
    ck_assert(exports_dmabufs());
}
END_TEST

int main(void)
{
    Suite *suite   = suite_create("beside stock");
    TCase *network = test_add_case(suite, "network", NULL, NULL);
    TCase *set_up  = test_add_case(suite, "set-up", NULL, NULL);
    TCase *memory  = test_add_case(suite, "memory", NULL, NULL);

    tcase_add_loop_test(network,
                        nothing_goes_to_a_nic_that_stock_keeps_on_the_gpu, 0,
                        TEST_ARRAY_SIZE(machines));
    tcase_add_test(network, same_gpu_only_leaves_other_gpus_to_stock);
    tcase_add_loop_test(network,
                        with_fabric_handles_it_offers_no_device_unless_forced,
                        0, 4);
    tcase_add_loop_test(network, beside_rdma_or_gdr_copy_it_stages_only_if_told,
                        0, 2);
    tcase_add_test(network,
                   cuda_copy_exports_dmabufs_only_beside_rdma_or_if_told);
    tcase_add_loop_test(set_up, without_its_kernel_it_copies_by_memcpy, 0,
                        TEST_ARRAY_SIZE(kernel_failures));
    tcase_add_test(set_up,
                   the_job_outlasts_any_set_up_call_that_stock_does_not_make);
    tcase_add_test(memory, cuda_ipc_holds_no_memory_that_we_serve);
    tcase_add_loop_test(set_up, a_bad_setting_leaves_the_job_to_stock, 0, 2);
    return test_run_suite(suite);
}
