/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_LAUNCHER_H_
#define PERF_LAUNCHER_H_

#include <tools/perf/gpu/test_kernels.h>
#include <tools/perf/rank/samples.h>

#include <pthread.h>
#include <stdatomic.h>

/**
 * A thread that keeps a few kernels queued on one stream. It makes no driver
 * call but its launches, so whatever blocks the driver shows in one of them.
 */
typedef struct {
    uint64_t kernel_ns;
    test_kernels_t kernels;
    CUcontext context;
    CUstream stream;
    uint64_t *finished; /* Pinned; the stream counts its kernels here */
    CUdeviceptr finished_on_gpu;
    perf_samples_t *launches;
    pthread_t thread;
    atomic_int stopping;
} perf_launcher_t;

/* Returns once the first kernel has ended */
void perf_launcher_start(perf_launcher_t *launcher, uint64_t kernel_ns);

/* The kernels that have ended so far */
uint64_t perf_launcher_finished(const perf_launcher_t *launcher);

/* Wait for the queued kernels, and add the launch times as launch_*_us */
void perf_launcher_stop(perf_launcher_t *launcher, perf_record_t *record);

#endif
