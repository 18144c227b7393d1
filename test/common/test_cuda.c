/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "test_common.h"
#include <tools/perf/gpu/test_pattern.h>

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static const char *error_name(CUresult result)
{
    const char *name;

    return (cuGetErrorName(result, &name) == CUDA_SUCCESS) ? name : "unknown";
}

void test_cuda_expect(CUresult result, CUresult expected, const char *call,
                      const char *file, int line)
{
    if (result != expected) {
        ck_abort_msg("%s:%d: %s returned %s, not %s", file, line, call,
                     error_name(result), error_name(expected));
    }
}

const emu_control_t *test_emulator(void)
{
    return dlsym(RTLD_DEFAULT, EMU_CONTROL_SYMBOL);
}

bool test_is_emulator(void)
{
    return test_emulator() != NULL;
}

const emu_control_t *test_require_emulator(void)
{
    const emu_control_t *control = test_emulator();

    if (control == NULL) {
        test_skip("needs the emulator");
    }
    return control;
}

void test_require_devices(int count)
{
    char text[16];
    int present;

    if (test_is_emulator()) {
        (void)snprintf(text, sizeof(text), "%d", count);
        setenv(EMU_ENV_DEVICES, text, 1);
        return;
    }

    CU_CHECK(cuInit(0));
    CU_CHECK(cuDeviceGetCount(&present));
    if (present < count) {
        test_skip("needs more GPUs");
    }
}

CUcontext test_use_device(int ordinal)
{
    CUcontext context;
    CUdevice device;

    CU_CHECK(cuInit(0));
    CU_CHECK(cuDeviceGet(&device, ordinal));
    CU_CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CU_CHECK(cuCtxSetCurrent(context));
    return context;
}

static void *destroy_context(void *context)
{
    CU_CHECK(cuCtxDestroy(context));
    return NULL;
}

void test_destroy_context_elsewhere(CUcontext context)
{
    pthread_t thread;

    ck_assert_int_eq(pthread_create(&thread, NULL, destroy_context, context),
                     0);
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
}

void test_write_pattern(CUdeviceptr buffer, size_t length, uint32_t seed)
{
    uint8_t *bytes = malloc(length + 1);

    ck_assert_ptr_nonnull(bytes);
    for (size_t i = 0; i < length; ++i) {
        bytes[i] = test_pattern_byte(seed, i);
    }

    /* An upload from pageable memory may return before it has landed */
    CU_CHECK(cuMemcpyHtoD(buffer, bytes, length));
    CU_CHECK(cuStreamSynchronize(CU_STREAM_LEGACY));
    free(bytes);
}

void test_expect_pattern(CUdeviceptr buffer, size_t length, uint32_t seed)
{
    uint8_t *bytes = malloc(length + 1);

    ck_assert_ptr_nonnull(bytes);
    CU_CHECK(cuMemcpyDtoH(bytes, buffer, length));
    for (size_t i = 0; i < length; ++i) {
        if (bytes[i] != test_pattern_byte(seed, i)) {
            ck_abort_msg("byte %zu of %zu is 0x%02x, not 0x%02x (seed %u)", i,
                         length, bytes[i], test_pattern_byte(seed, i), seed);
        }
    }
    free(bytes);
}

void test_gate_init(test_gate_t *gate)
{
    void *word;

    CU_CHECK(cuMemHostAlloc(&word, sizeof(*gate->word),
                            CU_MEMHOSTALLOC_PORTABLE |
                                    CU_MEMHOSTALLOC_DEVICEMAP));
    CU_CHECK(cuMemHostGetDevicePointer(&gate->device_word, word, 0));
    gate->word  = word;
    *gate->word = 0;
}

void test_gate_park(test_gate_t *gate, CUstream stream)
{
    CU_CHECK(cuStreamWaitValue32(stream, gate->device_word, 1,
                                 CU_STREAM_WAIT_VALUE_EQ));
}

void test_gate_open(test_gate_t *gate)
{
    __atomic_store_n(gate->word, 1, __ATOMIC_RELEASE);
}

void test_gate_cleanup(test_gate_t *gate)
{
    test_gate_open(gate);

    /* Unchecked, as a test may have faulted the context on purpose */
    cuCtxSynchronize();
    cuMemFreeHost(gate->word);
}

static atomic_bool test_is_holding;
static double test_hold_deadline;

static void CUDA_CB test_hold(void *unused)
{
    test_is_holding = true;
    while (test_is_holding && (test_time_seconds() < test_hold_deadline)) {
        test_sleep_ms(1);
    }
    test_is_holding = false;
}

void test_hold_callbacks(unsigned milliseconds)
{
    CUstream stream;

    test_hold_deadline = test_time_seconds() + (milliseconds / 1e3);
    CU_CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CU_CHECK(cuLaunchHostFunc(stream, test_hold, NULL));
    CU_CHECK(cuStreamDestroy(stream));
    while (!test_is_holding && (test_time_seconds() < test_hold_deadline)) {
        test_sleep_ms(1);
    }
}

void test_release_callbacks(void)
{
    test_is_holding = false;
}

bool test_callbacks_are_held(void)
{
    return test_is_holding;
}
