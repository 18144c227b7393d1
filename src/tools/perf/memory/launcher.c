/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "launcher.h"

#include <tools/perf/lib/util.h>

#define PERF_LAUNCHER_QUEUE 4

/* Short next to the queue, which thus never runs dry */
static void perf_launcher_pause(const perf_launcher_t *launcher)
{
    perf_sleep_until(perf_time_ns() + (launcher->kernel_ns / 8));
}

uint64_t perf_launcher_finished(const perf_launcher_t *launcher)
{
    return __atomic_load_n(launcher->finished, __ATOMIC_ACQUIRE);
}

static void perf_launcher_launch(perf_launcher_t *launcher, uint64_t number)
{
    PERF_CUDA(test_kernels_spin(&launcher->kernels, launcher->kernel_ns, 1,
                                launcher->stream));
    PERF_CUDA(cuStreamWriteValue64(launcher->stream, launcher->finished_on_gpu,
                                   number, 0));
}

static void *perf_launcher_work(void *arg)
{
    perf_launcher_t *launcher = arg;
    uint64_t launched         = 1;
    uint64_t start_ns;

    PERF_CUDA(cuCtxSetCurrent(launcher->context));
    do {
        if (launched - perf_launcher_finished(launcher) < PERF_LAUNCHER_QUEUE) {
            start_ns = perf_time_ns();
            perf_launcher_launch(launcher, ++launched);
            perf_samples_add(launcher->launches, perf_time_ns() - start_ns);
        } else {
            perf_launcher_pause(launcher);
        }
    } while (!atomic_load(&launcher->stopping));

    return NULL;
}

void perf_launcher_start(perf_launcher_t *launcher, uint64_t kernel_ns)
{
    *launcher = (perf_launcher_t){.kernel_ns = kernel_ns,
                                  .launches  = perf_samples_create(1)};
    PERF_CUDA(cuCtxGetCurrent(&launcher->context));
    PERF_CUDA(test_kernels_load(&launcher->kernels));
    PERF_CUDA(cuStreamCreate(&launcher->stream, CU_STREAM_NON_BLOCKING));
    PERF_CUDA(cuMemHostAlloc((void **)&launcher->finished,
                             sizeof(*launcher->finished),
                             CU_MEMHOSTALLOC_DEVICEMAP));
    PERF_CUDA(cuMemHostGetDevicePointer(&launcher->finished_on_gpu,
                                        launcher->finished, 0));

    /* A stream's first launch is slow for reasons of its own */
    perf_launcher_launch(launcher, 1);
    PERF_CUDA(cuStreamSynchronize(launcher->stream));
    PERF_PTHREAD(pthread_create(&launcher->thread, NULL, perf_launcher_work,
                                launcher));
}

void perf_launcher_stop(perf_launcher_t *launcher, perf_record_t *record)
{
    atomic_store(&launcher->stopping, 1);
    PERF_PTHREAD(pthread_join(launcher->thread, NULL));
    PERF_CUDA(cuStreamSynchronize(launcher->stream));
    PERF_CUDA(cuMemFreeHost(launcher->finished));
    PERF_CUDA(cuStreamDestroy(launcher->stream));
    PERF_CUDA(test_kernels_unload(&launcher->kernels));
    perf_samples_report(launcher->launches, "launch", record);
}
