/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef EXT_STREAM_H_
#define EXT_STREAM_H_

/* Streams that are late for as long as a test likes, and waiting for them */

#include <tools/perf/gpu/test_kernels.h>
#include <test_ucx.h>

#define EXT_NS_PER_MS 1000000ULL

/* After this long, what should have happened never will */
#define EXT_PATIENCE_MS 10000

/* Long enough for what must not happen to show */
#define EXT_GRACE_MS 10

typedef struct {
    CUstream stream;
    test_gate_t gate;
} ext_slow_t;

extern test_kernels_t ext_kernels;

/* It does not wait for the legacy stream */
CUstream ext_stream_create(void);

/* A new stream, parked on a gate */
ext_slow_t ext_slow_create(void);

/* Opens the gate, waits for the stream and destroys it */
void ext_slow_finish(ext_slow_t *slow);

/* Queues a kernel that faults, which ruins the context */
void ext_stream_fault(CUstream stream);

bool ext_is_readable(int fd, int timeout_ms);

double ext_deadline(unsigned milliseconds);

/* On the emulator, fails if a stream, an event or a callback is left */
void ext_expect_no_cuda_objects(void);

#endif
