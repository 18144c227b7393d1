/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* UCP gives the stager the messages of memory that cannot be shared */

#include <tools/perf/gpu/test_alloc.h>
#include <tools/perf/gpu/test_kernels.h>
#include <test_ucp.h>

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define TAG          7
#define SIZE         (6u << 20)
#define MAX_MESSAGES 200
#define SETTING      "UCX_CUDA_IPC_RC_STAGING"

static const test_ucp_options_t shared_memory = {.tls = "sm,cuda_copy,cuda_rc"};
static const test_ucp_options_t with_errors   = {.peer_error_mode = true};
static const test_ucp_options_t defaults;

static const test_ucp_options_t *const setups[] = {&shared_memory, &with_errors,
                                                   &defaults};

static CUdeviceptr allocate(test_alloc_kind_t kind)
{
    static test_allocator_t allocators[TEST_ALLOC_LAST];
    CUdeviceptr buffer;

    test_log_capture();
    CU_CHECK(test_allocator_init(&allocators[kind], kind, 0));
    CU_CHECK(test_alloc(&allocators[kind], SIZE, &buffer));
    return buffer;
}

static void *start(test_ucp_t *ucp, CUdeviceptr buffer, size_t length)
{
    return ucp->is_first ?
                   ucp_tag_send_nbx(ucp->ep, (void *)buffer, length, TAG,
                                    &test_ucp_no_param) :
                   ucp_tag_recv_nbx(ucp->worker, (void *)buffer, length, TAG,
                                    UINT64_MAX, &test_ucp_no_param);
}

static void transfer_burst(test_ucp_t *ucp, CUdeviceptr buffer,
                           uint32_t longest)
{
    void *requests[MAX_MESSAGES];
    uint64_t random = longest;
    size_t count = 0, total = 0;

    test_write_pattern(buffer, SIZE, ucp->is_first ? longest : 0);
    while ((count < MAX_MESSAGES) && (total + longest <= SIZE)) {
        const size_t length = 1 + test_random(&random, longest);

        requests[count++] = start(ucp, buffer + total, length);
        total += length;
    }

    for (size_t i = 0; i < count; ++i) {
        UCS_CHECK(test_ucp_wait(ucp, requests[i]));
    }
    test_expect_pattern(buffer, total, longest);
    test_ucp_barrier(ucp);
}

static void expect_bursts(test_ucp_t *ucp)
{
    const CUdeviceptr buffers[] = {allocate(TEST_ALLOC_DEFAULT_POOL),
                                   allocate(TEST_ALLOC_MANAGED)};

    for (size_t i = 0; i < TEST_ARRAY_SIZE(buffers); ++i) {
        for (uint32_t longest = 3; longest < SIZE; longest *= 32) {
            transfer_burst(ucp, buffers[i], longest);
        }
    }
    ck_assert(ucp->is_first || ((test_rc_counter("staging_copies") > 0) ==
                                (strcmp(getenv(SETTING), "n") != 0)));
}

START_TEST(bursts_arrive_in_each_setup)
{
    test_ucp_run_pair(setups[_i], expect_bursts);
}
END_TEST

START_TEST(the_setting_leaves_staging_to_cuda_copy)
{
    setenv(SETTING, "n", 1);
    test_ucp_run_pair(&shared_memory, expect_bursts);
}
END_TEST

static void expect_sleepers_to_wake(test_ucp_t *ucp)
{
    const CUdeviceptr buffer = allocate(TEST_ALLOC_DEFAULT_POOL);

    for (uint32_t round = 1; round <= 40; ++round) {
        const size_t length = (round % 2) ? 4000 : 400000;

        test_write_pattern(buffer, length, ucp->is_first ? round : 0);
        UCS_CHECK(test_ucp_wait_asleep(ucp, start(ucp, buffer, length)));
        test_expect_pattern(buffer, length, round);
    }
    ck_assert_uint_ge(test_rc_counter("staging_copies"), 20);
}

START_TEST(sleepers_wake_for_staged_copies)
{
    setenv("UCX_CUDA_IPC_RC_SPIN_TIME", "0", 1);
    test_ucp_run_pair(&shared_memory, expect_sleepers_to_wake);
}
END_TEST

/* Returns how many of its copies needed a second try */
static uint64_t transfer_one(test_ucp_t *ucp, CUdeviceptr buffer, uint32_t seed)
{
    const uint64_t errors = test_rc_counter("errors");

    test_write_pattern(buffer, 65536, ucp->is_first ? seed : 0);
    UCS_CHECK(test_ucp_wait(ucp, start(ucp, buffer, 65536)));
    test_expect_pattern(buffer, 65536, seed);
    return test_rc_counter("errors") - errors;
}

static void expect_a_known_pool_to_cost_no_query(test_ucp_t *ucp)
{
    const emu_control_t *emulator = test_require_emulator();
    const CUdeviceptr buffer      = allocate(TEST_ALLOC_DEFAULT_POOL);
    uint64_t queries;

    for (uint32_t seed = 1; seed <= 3; ++seed) {
        transfer_one(ucp, buffer, seed);
    }

    /* The sender's one is for its key */
    queries = emulator->num_calls("cuPointerGetAttributes");
    UCS_CHECK(test_ucp_wait(ucp, start(ucp, buffer, 65536)));
    ck_assert_uint_eq(emulator->num_calls("cuPointerGetAttributes") - queries,
                      ucp->is_first);
}

START_TEST(a_known_pool_costs_no_query)
{
    test_require_emulator();
    test_ucp_run_pair(&shared_memory, expect_a_known_pool_to_cost_no_query);
}
END_TEST

static void expect_a_pool_to_outlive_a_context(test_ucp_t *ucp)
{
    const CUdeviceptr buffer = allocate(TEST_ALLOC_DEFAULT_POOL);
    CUcontext context;

    /* So that UCP's buffers are pinned in the context that stays */
    transfer_one(ucp, allocate(TEST_ALLOC_MANAGED), 1);

    CU_CHECK(TEST_CTX_CREATE(&context, 0));
    transfer_one(ucp, buffer, 2);
    CU_CHECK(cuCtxDestroy(context));

    ck_assert_uint_eq(transfer_one(ucp, buffer, 3), 0);
    ck_assert_int_eq(ucp->error, UCS_OK);
}

START_TEST(a_pool_outlives_the_context_that_staged_it)
{
    test_ucp_run_pair(&shared_memory, expect_a_pool_to_outlive_a_context);
}
END_TEST

static void expect_each_gpu_to_stage_its_pool(test_ucp_t *ucp)
{
    test_allocator_t allocators[2];
    CUdeviceptr buffers[2];

    test_log_capture();
    for (int device = 0; device < 2; ++device) {
        test_use_device(device);
        CU_CHECK(test_allocator_init(&allocators[device],
                                     TEST_ALLOC_DEFAULT_POOL, device));
        CU_CHECK(test_alloc(&allocators[device], SIZE, &buffers[device]));
    }

    for (uint32_t seed = 1; seed <= 6; ++seed) {
        test_use_device(seed % 2);
        ck_assert_uint_eq(transfer_one(ucp, buffers[seed % 2], seed), 0);
    }

    /* The sender's first copy, which pins, has a stream of its own */
    ck_assert_uint_eq(test_rc_counter("streams_open"), 2 + ucp->is_first);
}

START_TEST(each_gpu_stages_its_own_pool)
{
    test_require_emulator();
    setenv(EMU_ENV_DEVICES, "2", 1);
    setenv(EMU_ENV_PEER_ACCESS, "0", 1);
    test_ucp_run_pair(&shared_memory, expect_each_gpu_to_stage_its_pool);
}
END_TEST

static void fault_the_context(void)
{
    test_kernels_t kernels;

    /* An abort follows, whose core would take long to write */
    ck_assert_int_eq(setrlimit(RLIMIT_CORE, &(struct rlimit){0}), 0);
    CU_CHECK(test_kernels_load(&kernels));
    CU_CHECK(test_kernels_fill(&kernels, 8, 1, 0, NULL));
    CU_EXPECT(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
}

static void expect_nothing_from_a_faulted_sender(test_ucp_t *ucp)
{
    const CUdeviceptr buffer = allocate(TEST_ALLOC_DEFAULT_POOL);
    struct pollfd sender     = {.fd = ucp->peer->socket, .events = POLLIN};
    void *request;

    /* So that the test outlives the sender */
    ucp->is_first = !ucp->is_first;
    transfer_burst(ucp, buffer, 4000);
    if (ucp->is_first) {
        fault_the_context();
        (void)test_ucp_wait(ucp, start(ucp, buffer, 4000));
        _exit(EXIT_SUCCESS);
    }

    request = start(ucp, buffer, 4000);
    while (poll(&sender, 1, 0) == 0) {
        ucp_worker_progress(ucp->worker);
    }
    for (int i = 0; i < 100; ++i) {
        ucp_worker_progress(ucp->worker);
        test_sleep_ms(1);
    }
    ck_assert_int_ne(ucp_request_check_status(request), UCS_OK);

    /* Nor can UCP end the receive, or destroy a worker that has one */
    _exit(EXIT_SUCCESS);
}

START_TEST(a_faulted_sender_delivers_no_stale_data)
{
    /* As for a peer on another machine, there is then no lane of cuda_rc */
    if (_i == 1) {
        setenv("UCX_SHM_DEVICES", "memory", 1);
    }
    test_ucp_run_pair(&shared_memory, expect_nothing_from_a_faulted_sender);
}
END_TEST

static void expect_a_faulted_receiver_to_abort(test_ucp_t *ucp)
{
    const CUdeviceptr buffer = allocate(TEST_ALLOC_DEFAULT_POOL);
    int status;

    transfer_burst(ucp, buffer, 4000);
    if (!ucp->is_first) {
        fault_the_context();
        UCS_CHECK(test_ucp_wait(ucp, start(ucp, buffer, 4000)));
        ck_abort_msg("the receive succeeded without its data");
    }

    (void)start(ucp, buffer, 4000);
    while (waitpid(ucp->peer->pid, &status, WNOHANG) == 0) {
        ucp_worker_progress(ucp->worker);
    }
    ck_assert(WIFSIGNALED(status) && (WTERMSIG(status) == SIGABRT));

    /* The send may never end */
    _exit(EXIT_SUCCESS);
}

START_TEST(a_faulted_receiver_completes_nothing)
{
    test_ucp_run_pair(setups[_i], expect_a_faulted_receiver_to_abort);
}
END_TEST

static void expect_a_host_key_to_unpack(test_ucp_t *ucp)
{
    static char buffer[4096];
    const ucp_mem_map_params_t params = {
            .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                          UCP_MEM_MAP_PARAM_FIELD_LENGTH,
            .address = buffer,
            .length  = sizeof(buffer)};
    size_t key_length;
    ucp_rkey_h rkey;
    ucp_mem_h memh;
    void *key;

    UCS_CHECK(ucp_mem_map(ucp->context, &params, &memh));
    UCS_CHECK(ucp_rkey_pack(ucp->context, memh, &key, &key_length));
    UCS_CHECK(ucp_ep_rkey_unpack(ucp->ep, key, &rkey));
    ucp_rkey_destroy(rkey);
    ucp_rkey_buffer_release(key);
    UCS_CHECK(ucp_mem_unmap(ucp->context, memh));
}

/* UCP passes the stager over if cuda_copy claims far more bandwidth */
START_TEST(an_unused_stager_spoils_no_key)
{
    setenv("UCX_CUDA_COPY_BW", "4TBs", 1);
    test_ucp_run_alone(&shared_memory, expect_a_host_key_to_unpack);
}
END_TEST

static void expect_eager_messages_to_cost_no_call(test_ucp_t *ucp)
{
    const CUdeviceptr buffer = allocate(TEST_ALLOC_DEFAULT_POOL);
    uint64_t calls;

    /* UCP first chooses its protocols, for which the transport asks the driver
     */
    transfer_burst(ucp, buffer, 100);
    calls = test_rc_counter("driver_calls");
    transfer_burst(ucp, buffer, 100);
    ck_assert_uint_eq(test_rc_counter("driver_calls"), calls);
}

START_TEST(blocking_copies_stay_with_cuda_copy_among_many_processes)
{
    setenv("UCX_NUM_PPN", "128", 1);
    setenv("UCX_RNDV_THRESH", "inf", 1);
    test_ucp_run_pair(&shared_memory, expect_eager_messages_to_cost_no_call);
}
END_TEST

static void expect_host_messages(test_ucp_t *ucp)
{
    uint64_t word = ucp->is_first;

    UCS_CHECK(test_ucp_wait(ucp, start(ucp, (uintptr_t)&word, sizeof(word))));
    ck_assert_uint_eq(word, 1);
}

START_TEST(a_worker_needs_no_cuda_copy)
{
    const test_ucp_options_t options = {.tls = "sm,cuda_rc"};

    if (UCP_API_VERSION < UCP_VERSION(1, 21)) {
        test_skip("this UCX makes no such worker, nor one with cuda_ipc");
    }
    test_ucp_run_pair(&options, expect_host_messages);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("staged messages");
    TCase *ucp   = test_add_case(suite, "ucp", NULL, NULL);

    tcase_add_loop_test(ucp, bursts_arrive_in_each_setup, 0,
                        TEST_ARRAY_SIZE(setups));
    tcase_add_test(ucp, the_setting_leaves_staging_to_cuda_copy);
    tcase_add_test(ucp, sleepers_wake_for_staged_copies);
    tcase_add_test(ucp, a_known_pool_costs_no_query);
    tcase_add_test(ucp, a_pool_outlives_the_context_that_staged_it);
    tcase_add_test(ucp, each_gpu_stages_its_own_pool);
    tcase_add_loop_test(ucp, a_faulted_sender_delivers_no_stale_data, 0, 2);
    tcase_add_loop_test(ucp, a_faulted_receiver_completes_nothing, 0,
                        TEST_ARRAY_SIZE(setups));
    tcase_add_test(ucp, an_unused_stager_spoils_no_key);
    tcase_add_test(ucp,
                   blocking_copies_stay_with_cuda_copy_among_many_processes);
    tcase_add_test(ucp, a_worker_needs_no_cuda_copy);
    return test_run_suite(suite);
}
