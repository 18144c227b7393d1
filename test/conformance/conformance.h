/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* What the driver and the emulator must both do. A GPU takes a good part of a
 * second to start in each test's process, so a test covers a whole topic. */

#ifndef CONFORMANCE_H_
#define CONFORMANCE_H_

#include "../common/test_common.h"
#include <tools/perf/gpu/test_kernels.h>

#define MIB (1UL << 20)

/* Long enough for work that is free to run to have ended */
#define SETTLE_MS 100

CUdeviceptr new_buffer(size_t size);
void *new_pinned(size_t size);
CUstream new_stream(unsigned flags);
CUevent new_event(unsigned flags);
CUcontext new_context(CUdevice device);
CUcontext current_context(void);
uint64_t buffer_id(CUdeviceptr address);
size_t free_memory(void);

/* Runs a function in a new thread, which has no context, until it returns */
void run_in_thread(void *(*function)(void *), void *arg);

void add_context_tests(Suite *suite);
void add_memory_tests(Suite *suite);
void add_ipc_tests(Suite *suite);
void add_sharing_tests(Suite *suite);
void add_strict_sharing_tests(Suite *suite);
void add_stream_tests(Suite *suite);
void add_capture_tests(Suite *suite);
void add_kernel_tests(Suite *suite);
void add_stall_tests(Suite *suite);
void add_control_tests(Suite *suite);

#endif
