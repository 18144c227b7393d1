/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The staging interface, driven as UCP drives it */

#include "rc_fixture.h"

#include <tools/perf/gpu/test_pattern.h>
#include <ucs/sys/math.h>

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define SIZE  (4u << 20)
#define SMALL 4097u
#define LARGE 300001u /* For a memcpy of its own */

static const uct_rkey_bundle_t no_key = {.rkey = UCT_INVALID_RKEY};

static struct {
    uct_md_h md;
    uct_iface_h iface;
    rc_address_t address;
    uct_ep_h ep; /* A test that destroys it sets it to NULL */
    test_allocator_t allocator;
    CUdeviceptr buffer;
    uint8_t *host; /* Registered, as a peer's staging buffer is */
    uct_mem_h memh;
} stager;

static ucs_status_t stager_connect(uct_ep_h *ep_p)
{
    const uct_ep_params_t params = {
            .field_mask = UCT_EP_PARAM_FIELD_IFACE |
                          UCT_EP_PARAM_FIELD_IFACE_ADDR,
            .iface      = stager.iface,
            .iface_addr = (const uct_iface_addr_t *)stager.address.iface};

    return uct_ep_create(&params, ep_p);
}

static void stager_open(void)
{
    const uct_iface_params_t params = {
            .field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                          UCT_IFACE_PARAM_FIELD_DEVICE,
            .open_mode   = UCT_IFACE_OPEN_MODE_DEVICE,
            .mode.device = {.tl_name = "cuda_rc", .dev_name = "staging"}};
    uct_iface_config_t *iface_config;

    stager.md = rc_md_open("cuda_staging");
    UCS_CHECK(uct_md_iface_config_read(stager.md, "cuda_rc", NULL, NULL,
                                       &iface_config));
    UCS_CHECK(uct_iface_open(stager.md, rc.node.worker, &params, iface_config,
                             &stager.iface));
    uct_config_release(iface_config);
    UCS_CHECK(uct_iface_get_address(stager.iface,
                                    (uct_iface_addr_t *)stager.address.iface));
    uct_iface_progress_enable(stager.iface, UCT_PROGRESS_SEND);
}

static void setup(void)
{
    rc_setup();
    stager_open();
    UCS_CHECK(stager_connect(&stager.ep));
    CU_CHECK(
            test_allocator_init(&stager.allocator, TEST_ALLOC_DEFAULT_POOL, 0));
    CU_CHECK(test_alloc(&stager.allocator, SIZE, &stager.buffer));
    test_write_pattern(stager.buffer, SIZE, 1);
    stager.host = mmap(NULL, SIZE, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(stager.host, MAP_FAILED);
    UCS_CHECK(uct_md_mem_reg(stager.md, stager.host, SIZE,
                             UCT_MD_MEM_ACCESS_RMA, &stager.memh));
}

static void setup_without_kernel(void)
{
    setenv("UCX_CUDA_IPC_RC_KERNEL_MAX_SIZE", "0", 1);
    setup();
}

static void release_host(void)
{
    if (stager.memh != NULL) {
        UCS_CHECK(uct_md_mem_dereg(stager.md, stager.memh));
        ck_assert_int_eq(munmap(stager.host, SIZE), 0);
        stager.memh = NULL;
    }
}

static void teardown(void)
{
    release_host();
    if (stager.ep != NULL) {
        uct_ep_destroy(stager.ep);
    }
    uct_iface_close(stager.iface);
    uct_md_close(stager.md);
    rc_teardown();
}

/* Between the same offsets of both buffers */
static void start(bool is_upload, size_t offset, size_t length,
                  rc_completion_t *comp)
{
    UCS_EXPECT((is_upload ? rc_put : rc_get)(
                       stager.ep, (uintptr_t)stager.host + offset, length,
                       stager.buffer + offset, &no_key, comp),
               UCS_INPROGRESS);
}

static ucs_status_t copy(bool is_upload, size_t offset, size_t length)
{
    rc_completion_t comp;

    rc_completion_init(&comp, 1);
    start(is_upload, offset, length, &comp);
    return rc_node_wait(&rc.node, &comp);
}

static void expect_host_pattern(size_t length, uint32_t seed)
{
    for (size_t i = 0; i < length; ++i) {
        if (stager.host[i] != test_pattern_byte(seed, i)) {
            ck_abort_msg("host byte %zu is wrong", i);
        }
    }
}

static void write_host_pattern(size_t length, uint32_t seed)
{
    for (size_t i = 0; i < length; ++i) {
        stager.host[i] = test_pattern_byte(seed, i);
    }
}

static bool host_is_pinned(void)
{
    CUdeviceptr mapped;

    return cuMemHostGetDevicePointer(&mapped, stager.host, 0) == CUDA_SUCCESS;
}

/* Holds back the first stream of downloads */
static void hold_downloads(test_gate_t *gate)
{
    test_gate_init(gate);
    UCS_CHECK(copy(false, SIZE - 1, 1));
    UCS_CHECK(copy(false, SIZE - 1, 1));
    test_gate_park(gate, rc_last_stream());
}

START_TEST(bursts_of_any_lengths_go_down_and_up)
{
    static const uint32_t longest[] = {3, 5000, 100000, 700000};
    const size_t total              = ucs_min(SIZE, 300 * longest[_i]);
    uint64_t random = _i, num_copies = 0;
    rc_completion_t comp;

    for (int is_upload = 0; is_upload < 2; ++is_upload) {
        rc_completion_init(&comp, 0);
        for (size_t offset = 0, length; offset < total; offset += length) {
            length = 1 +
                     test_random(&random, ucs_min(longest[_i], total - offset));
            ++comp.uct.count;
            ++num_copies;
            start(is_upload, offset, length, &comp);
        }
        UCS_CHECK(rc_node_wait(&rc.node, &comp));
        expect_host_pattern(total, 1 + is_upload);
        test_expect_pattern(stager.buffer, total, 1 + is_upload);
        write_host_pattern(total, 2);
    }

    ck_assert_uint_eq(test_rc_counter("staging_copies"), num_copies);
    ck_assert_uint_eq(test_rc_counter("copies"), 0);
}
END_TEST

static void expect_puts_from_the_gpu(size_t length, unsigned count)
{
    rc_completion_t comp;

    rc_completion_init(&comp, count);
    test_write_pattern(rc.local, count * length, 4);
    for (size_t offset = 0; offset < count * length; offset += length) {
        UCS_EXPECT(rc_put(stager.ep, rc.local + offset, length,
                          stager.buffer + offset, &no_key, &comp),
                   UCS_INPROGRESS);
    }
    UCS_CHECK(rc_node_wait(&rc.node, &comp));
    test_expect_pattern(stager.buffer, count * length, 4);
}

static void expect_launches_on_the_gpu(size_t length, uint64_t launches)
{
    expect_puts_from_the_gpu(length, 1);
    ck_assert_uint_eq(test_rc_counter("kernel_launches"), launches);
    ck_assert_uint_eq(test_rc_counter("bytes"), 0);
}

START_TEST(a_staging_buffer_on_the_gpu_takes_the_kernel)
{
    expect_launches_on_the_gpu((_i == 0) ? SMALL : LARGE, _i == 0);
}
END_TEST

START_TEST(the_kernels_limit_holds)
{
    expect_launches_on_the_gpu(SMALL, 0);
}
END_TEST

START_TEST(long_copies_on_the_gpu_take_turns_at_two_streams)
{
    const uint64_t streams = test_rc_counter("streams_open");

    expect_puts_from_the_gpu(LARGE, 3);
    ck_assert_uint_eq(test_rc_counter("streams_open") - streams, 2);
}
END_TEST

START_TEST(managed_memory_takes_turns_at_two_streams)
{
    const test_alloc_kind_t kind = _i ? TEST_ALLOC_MANAGED :
                                        TEST_ALLOC_DEFAULT_POOL;
    test_allocator_t allocator;
    uint64_t streams;

    CU_CHECK(test_allocator_init(&allocator, kind, 0));
    CU_CHECK(test_alloc(&allocator, SIZE, &stager.buffer));
    test_write_pattern(stager.buffer, SIZE, 5);
    UCS_CHECK(copy(false, SIZE - 1, 1));

    streams = test_rc_counter("streams_open");
    for (size_t i = 0; i < 4; ++i) {
        UCS_CHECK(copy(false, i * SMALL, SMALL));
    }
    ck_assert_uint_eq(test_rc_counter("streams_open") - streams, 1 + _i);
    expect_host_pattern(4 * SMALL, 5);
}
END_TEST

START_TEST(a_lone_copy_uses_the_counter_unless_long_or_a_plain_upload)
{
    static const struct {
        bool is_upload;
        size_t length;
        uint64_t events;
    } cases[]                     = {{false, 65536, 0},
                                     {false, 200000, 1},
                                     {true, SMALL, 0},
                                     {true, 65536, 1}};
    const emu_control_t *emulator = test_require_emulator();

    UCS_CHECK(copy(false, 0, 1));
    for (size_t i = 0; i < TEST_ARRAY_SIZE(cases); ++i) {
        const uint64_t events = emulator->num_calls("cuEventRecord");

        UCS_CHECK(copy(cases[i].is_upload, 0, cases[i].length));
        ck_assert_uint_eq(emulator->num_calls("cuEventRecord") - events,
                          cases[i].events);
    }
}
END_TEST

START_TEST(a_burst_shares_its_driver_calls)
{
    const unsigned count = 60;
    rc_completion_t comp;
    test_gate_t gate;
    uint64_t launched;

    hold_downloads(&gate);
    launched = test_rc_counter("staging_copies");
    rc_completion_init(&comp, count);
    for (size_t i = 0; i < count; ++i) {
        start(false, i * SMALL, SMALL, &comp);
    }
    ck_assert_uint_eq(test_rc_counter("staging_copies") - launched, 1);
    uct_worker_progress(rc.node.worker);
    ck_assert_uint_eq(test_rc_counter("staging_copies") - launched, count);
    ck_assert_uint_eq(test_rc_counter("memcpy_launches"), 1);

    test_gate_cleanup(&gate);
    UCS_CHECK(rc_node_wait(&rc.node, &comp));
    expect_host_pattern(count * SMALL, 1);
}
END_TEST

/* UCP adds several fragments per progress call, so one a call falls behind */
START_TEST(one_query_completes_all_the_finished_copies)
{
    const emu_control_t *emulator = test_require_emulator();
    const unsigned count          = 10;
    rc_completion_t comp;
    uint64_t queries;

    UCS_CHECK(copy(false, 0, 1));
    rc_completion_init(&comp, count);
    for (size_t i = 0; i < count; ++i) {
        start(false, i * LARGE, LARGE, &comp);
    }
    CU_CHECK(cuCtxSynchronize());

    queries = emulator->num_calls("cuEventQuery");
    uct_worker_progress(rc.node.worker);
    ck_assert_int_eq(comp.uct.count, 0);
    ck_assert_uint_eq(emulator->num_calls("cuEventQuery") - queries, 1);
    expect_host_pattern((size_t)count * LARGE, 1);
}
END_TEST

START_TEST(a_full_stream_refuses_nothing)
{
    const unsigned count = 1000, length = 64;
    rc_completion_t comp;
    test_gate_t gate;
    uint64_t streams;

    hold_downloads(&gate);
    streams = test_rc_counter("streams_open");
    rc_completion_init(&comp, count);
    for (size_t i = 0; i < count; ++i) {
        start(false, i * length, length, &comp);
    }
    ck_assert_uint_gt(test_rc_counter("streams_open"), streams);

    test_gate_open(&gate);
    UCS_CHECK(rc_node_wait(&rc.node, &comp));
    test_gate_cleanup(&gate);
    expect_host_pattern((size_t)count * length, 1);
}
END_TEST

START_TEST(a_registration_is_pinned_from_its_first_copy_to_its_end)
{
    ck_assert(!host_is_pinned());
    UCS_CHECK(copy(false, SMALL, SMALL));
    ck_assert(host_is_pinned());
    UCS_CHECK(uct_md_mem_dereg(stager.md, stager.memh));
    stager.memh = NULL;
    ck_assert(!host_is_pinned());

    UCS_CHECK(copy(false, 0, SMALL));
    ck_assert(!host_is_pinned());
    expect_host_pattern(2 * SMALL, 1);
}
END_TEST

/* As when a new peer's buffer is attached where an old one's was */
START_TEST(a_new_registration_at_a_known_address_is_pinned)
{
    for (int i = 0; i < 3; ++i) {
        UCS_CHECK(copy(false, 0, SMALL));
    }
    UCS_CHECK(uct_md_mem_dereg(stager.md, stager.memh));
    UCS_CHECK(uct_md_mem_reg(stager.md, stager.host, SIZE,
                             UCT_MD_MEM_ACCESS_RMA, &stager.memh));

    UCS_CHECK(copy(false, 0, SMALL));
    ck_assert(host_is_pinned());
}
END_TEST

START_TEST(blocking_copies_end_before_they_return)
{
    UCS_CHECK(uct_ep_get_short(stager.ep, stager.host, SMALL, stager.buffer,
                               UCT_INVALID_RKEY));
    expect_host_pattern(SMALL, 1);
    write_host_pattern(SMALL, 2);
    UCS_CHECK(uct_ep_put_short(stager.ep, stager.host, SMALL, stager.buffer,
                               UCT_INVALID_RKEY));
    test_expect_pattern(stager.buffer, SMALL, 2);
}
END_TEST

START_TEST(a_blocking_copy_passes_over_a_dead_current_context)
{
    CUcontext context;

    CU_CHECK(TEST_CTX_CREATE(&context, 0));
    test_destroy_context_elsewhere(context);
    UCS_CHECK(uct_ep_get_short(stager.ep, stager.host, SMALL, stager.buffer,
                               UCT_INVALID_RKEY));
    expect_host_pattern(SMALL, 1);
    test_use_device(0);
}
END_TEST

START_TEST(host_memory_may_pass_for_managed)
{
    rc_completion_t comp;

    write_host_pattern(SMALL, 3);
    stager.buffer = (uintptr_t)calloc(1, SMALL);
    CU_CHECK(cuCtxSetCurrent(NULL));
    rc_completion_init(&comp, 1);
    start(true, 0, SMALL, &comp);
    UCS_CHECK(rc_node_wait(&rc.node, &comp));
    CU_CHECK(cuCtxSetCurrent(rc.cuda));
    ck_assert_mem_eq((void *)stager.buffer, stager.host, SMALL);
    free((void *)stager.buffer);
}
END_TEST

static bool is_reachable(uct_iface_h iface, const rc_address_t *address)
{
    return uct_iface_is_reachable(iface,
                                  (const uct_device_addr_t *)address->device,
                                  (const uct_iface_addr_t *)address->iface);
}

START_TEST(it_has_one_endpoint_and_only_to_itself)
{
    uct_ep_h second;

    ck_assert(!is_reachable(stager.iface, &stager.address));
    UCS_EXPECT(stager_connect(&second), UCS_ERR_UNREACHABLE);
    test_log_expect("one endpoint");

    uct_ep_destroy(stager.ep);
    stager.ep = NULL;
    ck_assert(is_reachable(stager.iface, &stager.address));
    ck_assert(!is_reachable(stager.iface, &rc.node.address));
    ck_assert(!is_reachable(rc.node.iface, &stager.address));
}
END_TEST

/* In this order, UCP destroys a worker */
START_TEST(the_endpoints_end_starts_and_completes_nothing)
{
    rc_completion_t comp;
    test_gate_t gate;

    hold_downloads(&gate);
    rc_completion_init(&comp, 2);
    start(false, 0, SMALL, &comp);
    start(false, SMALL, SMALL, &comp);
    test_gate_cleanup(&gate);

    release_host();
    uct_ep_destroy(stager.ep);
    stager.ep = NULL;
    ck_assert_int_eq(comp.uct.count, 2);
}
END_TEST

/* Every kind of launch, on streams and a registration that are new */
static void go_down_and_up(void)
{
    const size_t total = (8 * SMALL) + LARGE;
    rc_completion_t comp;

    for (int is_upload = 0; is_upload < 2; ++is_upload) {
        rc_completion_init(&comp, 9);
        for (size_t i = 0; i < 9; ++i) {
            start(is_upload, i * SMALL, (i < 8) ? SMALL : LARGE, &comp);
        }
        UCS_CHECK(rc_node_wait(&rc.node, &comp));
        expect_host_pattern(total, 1 + is_upload);
        write_host_pattern(total, 2);
    }
}

static const char *const fallible_calls[] = {
#if CUDA_VERSION >= 13000
        "cuMemcpyBatchAsync",
#endif
        "cuStreamQuery",
        "cuPointerGetAttributes",
        "cuCtxGetCurrent",
        "cuCtxGetId",
        "cuCtxPushCurrent",
        "cuCtxPopCurrent",
        "cuThreadExchangeStreamCaptureMode",
        "cuMemHostRegister",
        "cuCtxGetStreamPriorityRange",
        "cuStreamCreateWithPriority",
        "cuStreamWriteValue32",
        "cuMemcpyAsync",
        "cuMemcpyDtoHAsync",
        "cuMemcpy2DAsync",
        "cuEventCreate",
        "cuEventRecord",
        "cuEventQuery"};

#define NUM_FALLIBLE TEST_ARRAY_SIZE(fallible_calls)
#define OCCURRENCES  4

static uint64_t count_unlisted_calls(const emu_control_t *emulator)
{
    uint64_t count = emulator->num_calls(NULL);

    for (size_t i = 0; i < NUM_FALLIBLE; ++i) {
        count -= emulator->num_calls(fallible_calls[i]);
    }
    return count;
}

START_TEST(the_list_has_every_call)
{
    const emu_control_t *emulator = test_require_emulator();
    const uint64_t unlisted       = count_unlisted_calls(emulator);

    go_down_and_up();
    ck_assert_uint_eq(count_unlisted_calls(emulator), unlisted);
}
END_TEST

START_TEST(a_call_that_fails_once_costs_no_data)
{
    const emu_control_t *emulator = test_require_emulator();
    const char *call              = fallible_calls[_i / OCCURRENCES];

    emulator->fail_call(call, CUDA_ERROR_UNKNOWN, _i % OCCURRENCES, 1);
    go_down_and_up();
    emulator->fail_call(call, CUDA_SUCCESS, 0, 0);

    test_expect_pattern(stager.buffer, (8 * SMALL) + LARGE, 2);
    ck_assert_uint_eq(rc.node.num_errors, 0);
    test_log_forget();
}
END_TEST

START_TEST(a_context_that_cannot_be_set_up_costs_no_data)
{
    const emu_control_t *emulator = test_require_emulator();
    CUcontext context;

    CU_CHECK(TEST_CTX_CREATE(&context, 0));
    emulator->fail_call("cuModuleLoadData", CUDA_ERROR_NO_BINARY_FOR_GPU, 0,
                        EMU_FAIL_ALWAYS);
    go_down_and_up();
    test_log_expect("cuModuleLoadData");
    CU_CHECK(cuCtxDestroy(context));
}
END_TEST

int main(void)
{
    Suite *suite  = suite_create("stager");
    TCase *copies = test_add_case(suite, "copies", setup, teardown);
    TCase *faults = test_add_case(suite, "faults", setup, teardown);
    TCase *limits = test_add_case(suite, "limits", setup_without_kernel,
                                  teardown);

    tcase_add_loop_test(copies, bursts_of_any_lengths_go_down_and_up, 0, 4);
    tcase_add_loop_test(copies, a_staging_buffer_on_the_gpu_takes_the_kernel, 0,
                        2);
    tcase_add_test(copies, long_copies_on_the_gpu_take_turns_at_two_streams);
    tcase_add_loop_test(copies, managed_memory_takes_turns_at_two_streams, 0,
                        2);
    tcase_add_test(copies,
                   a_lone_copy_uses_the_counter_unless_long_or_a_plain_upload);
    tcase_add_test(copies, a_burst_shares_its_driver_calls);
    tcase_add_test(copies, one_query_completes_all_the_finished_copies);
    tcase_add_test(copies, a_full_stream_refuses_nothing);
    tcase_add_test(copies,
                   a_registration_is_pinned_from_its_first_copy_to_its_end);
    tcase_add_test(copies, a_new_registration_at_a_known_address_is_pinned);
    tcase_add_test(copies, blocking_copies_end_before_they_return);
    tcase_add_test(copies, a_blocking_copy_passes_over_a_dead_current_context);
    tcase_add_test(copies, host_memory_may_pass_for_managed);
    tcase_add_test(copies, it_has_one_endpoint_and_only_to_itself);
    tcase_add_test(copies, the_endpoints_end_starts_and_completes_nothing);
    tcase_add_test(faults, the_list_has_every_call);
    tcase_add_loop_test(faults, a_call_that_fails_once_costs_no_data, 0,
                        OCCURRENCES * NUM_FALLIBLE);
    tcase_add_test(faults, a_context_that_cannot_be_set_up_costs_no_data);
    tcase_add_test(limits, the_kernels_limit_holds);
    return test_run_suite(suite);
}
