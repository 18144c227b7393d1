/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Which calls wait for a stream that is parked on a wait-value */

#include "conformance.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#define NUM_CONNECTIONS   8
#define BEYOND_QUEUE_SIZE 4096

typedef struct {
    void (*call)(void);
    pthread_t thread;
    atomic_bool has_started;
    atomic_bool has_returned;
} caller_t;

static CUcontext context;
static CUstream parked, idle;
static CUdeviceptr scratch, victim;
static CUmodule module;

static void free_victim(void)
{
    CU_CHECK(cuMemFree(victim));
}

static void close_victim(void)
{
    CU_CHECK(cuIpcCloseMemHandle(victim));
}

static void unregister_victim(void)
{
    CU_CHECK(cuMemHostUnregister((void *)(uintptr_t)victim));
}

static void launch_first_time(void)
{
    test_kernels_t kernels;

    CU_CHECK(cuModuleGetFunction(&kernels.fill, module, TEST_KERNEL_FILL));
    CU_CHECK(test_kernels_fill(&kernels, scratch + (2 * MIB), 1, 0, idle));
    CU_CHECK(cuStreamSynchronize(idle));
}

static void change_flags(void)
{
    CU_CHECK(cuCtxSetFlags(CU_CTX_SYNC_MEMOPS));
}

static void overfill_queue(void)
{
    for (int i = 0; i < BEYOND_QUEUE_SIZE; ++i) {
        CU_CHECK(cuMemcpyDtoDAsync(scratch, scratch + MIB, 64, parked));
    }
}

static void copy_on_idle_stream(void)
{
    CU_CHECK(cuMemcpyDtoDAsync(scratch, scratch + MIB, MIB, idle));
    CU_CHECK(cuStreamSynchronize(idle));
}

static void *caller_main(void *arg)
{
    caller_t *caller = arg;

    CU_CHECK(cuCtxSetCurrent(context));
    caller->has_started = true;
    caller->call();
    caller->has_returned = true;
    return NULL;
}

static void start_stalled(caller_t *caller, const char *name)
{
    ck_assert_int_eq(pthread_create(&caller->thread, NULL, caller_main, caller),
                     0);
    while (!caller->has_started) {
        test_sleep_ms(1);
    }
    test_sleep_ms(SETTLE_MS);
    ck_assert_msg(!caller->has_returned, "no stall in: %s", name);
}

static void expect_stall(const char *name, void (*call)(void),
                         bool stalls_other_threads)
{
    caller_t caller = {.call = call}, bystander = {.call = copy_on_idle_stream};
    test_gate_t gate;

    test_gate_init(&gate);
    test_gate_park(&gate, parked);
    start_stalled(&caller, name);
    if (stalls_other_threads) {
        start_stalled(&bystander, "a copy beside a stalled thread");
    }

    test_gate_open(&gate);
    pthread_join(caller.thread, NULL);
    if (stalls_other_threads) {
        pthread_join(bystander.thread, NULL);
    }
    test_gate_cleanup(&gate);
}

static void set_up(void)
{
    context = test_use_device(0);
    parked  = new_stream(CU_STREAM_NON_BLOCKING);
    idle    = new_stream(CU_STREAM_NON_BLOCKING);
    scratch = new_buffer(4 * MIB);

    /* So that nothing of the driver's own is left to load */
    copy_on_idle_stream();
}

START_TEST(calls_that_stall)
{
    const size_t page = sysconf(_SC_PAGESIZE);
    void *memory      = aligned_alloc(page, page);

    set_up();
    victim = new_buffer(4 * MIB);
    expect_stall("free", free_victim, true);

    CU_CHECK(cuMemHostRegister(memory, page, 0));
    victim = (uintptr_t)memory;
    expect_stall("unregister", unregister_victim, false);
    free(memory);

    CU_CHECK(cuModuleLoadData(&module, test_kernels_image()));
    expect_stall("first launch", launch_first_time, true);
    expect_stall("full queue", overfill_queue, false);
}
END_TEST

START_TEST(only_a_change_of_flags_stalls)
{
    test_gate_t gate;

    set_up();
    expect_stall("change of flags", change_flags, false);

    /* A stall here ends the test at its time limit */
    test_gate_init(&gate);
    test_gate_park(&gate, parked);
    change_flags();
    CU_EXPECT(cuStreamQuery(parked), CUDA_ERROR_NOT_READY);
    test_gate_cleanup(&gate);
}
END_TEST

static void export_buffer(test_peer_t *importer, void *unused)
{
    CUipcMemHandle handle;

    test_use_device(0);
    CU_CHECK(cuIpcGetMemHandle(&handle, new_buffer(4 * MIB)));
    test_peer_send(importer, &handle, sizeof(handle));
    test_peer_barrier(importer);
}

START_TEST(open_goes_on_and_close_stalls)
{
    CUipcMemHandle handle, own_handle;
    test_peer_t owner;
    test_gate_t gate;

    test_peer_start(&owner, export_buffer, NULL);
    set_up();
    test_peer_recv(&owner, &handle, sizeof(handle));

    /* A stall in any of these ends the test at its time limit */
    test_gate_init(&gate);
    test_gate_park(&gate, parked);
    CU_CHECK(cuIpcOpenMemHandle(&victim, handle,
                                CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    CU_CHECK(cuIpcGetMemHandle(&own_handle, new_buffer(4 * MIB)));
    new_pinned(MIB);
    new_stream(CU_STREAM_NON_BLOCKING);
    new_event(0);
    copy_on_idle_stream();
    CU_EXPECT(cuStreamQuery(parked), CUDA_ERROR_NOT_READY);
    test_gate_cleanup(&gate);

    expect_stall("close", close_victim, true);
    test_peer_barrier(&owner);
    test_peer_join(&owner);
}
END_TEST

START_TEST(eight_parked_streams_stall_the_rest)
{
    caller_t bystander = {.call = copy_on_idle_stream};
    test_gate_t gate;

    set_up();
    test_gate_init(&gate);
    for (int i = 0; i < NUM_CONNECTIONS; ++i) {
        test_gate_park(&gate, new_stream(CU_STREAM_NON_BLOCKING));
    }

    test_sleep_ms(2 * SETTLE_MS);
    start_stalled(&bystander, "a copy beside 8 parked streams");
    test_gate_open(&gate);
    pthread_join(bystander.thread, NULL);
    test_gate_cleanup(&gate);
}
END_TEST

void add_stall_tests(Suite *suite)
{
    TCase *tcase = test_add_case(suite, "stall", NULL, NULL);

    tcase_add_test(tcase, calls_that_stall);
    tcase_add_test(tcase, only_a_change_of_flags_stalls);
    tcase_add_test(tcase, open_goes_on_and_close_stalls);
    tcase_add_test(tcase, eight_parked_streams_stall_the_rest);
}
