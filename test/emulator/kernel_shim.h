/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Enough of CUDA C++ to compile the project's kernels for the host.
 *
 * Blocks run one after another, and so do a block's threads, thread 0 last. So
 * __syncthreads() is right only if thread 0 alone acts after it, or the last
 * thread alone before it. */

#ifndef EMU_KERNEL_SHIM_H_
#define EMU_KERNEL_SHIM_H_

#include <stdint.h>
#include <time.h>

/* Inlined, as a call would copy the parameters once for each thread */
#define __global__ inline __attribute__((always_inline))
#define __device__
#define __shared__ static __thread
#define __launch_bounds__(...)

struct alignas(16) ulonglong2 {
    unsigned long long x, y;
};

struct emu_index_t {
    unsigned x;
};

/* One lookup for each thread of a block would otherwise be a library call */
#define EMU_PER_THREAD \
    static __thread __attribute__((tls_model("initial-exec")))

EMU_PER_THREAD emu_index_t threadIdx, blockIdx, blockDim, gridDim;

static inline void __syncthreads()
{
}

/* A launch runs on one host thread. Its adapter publishes what it wrote. */
static inline void __threadfence()
{
}

static inline void __threadfence_system()
{
}

/* Kernels put a fence between these, which does nothing here */
static inline unsigned __ldcv(const unsigned *word)
{
    return __atomic_load_n(word, __ATOMIC_SEQ_CST);
}

static inline void __stwt(unsigned *word, unsigned value)
{
    __atomic_store_n(word, value, __ATOMIC_SEQ_CST);
}

template <typename word_t> static word_t atomicAdd(word_t *word, word_t value)
{
    return __atomic_fetch_add(word, value, __ATOMIC_RELAXED);
}

static inline unsigned atomicOr(unsigned *word, unsigned bits)
{
    return __atomic_fetch_or(word, bits, __ATOMIC_RELAXED);
}

static inline unsigned atomicInc(unsigned *word, unsigned limit)
{
    unsigned old = __atomic_load_n(word, __ATOMIC_RELAXED);

    while (!__atomic_compare_exchange_n(word, &old,
                                        (old >= limit) ? 0 : old + 1, true,
                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
    return old;
}

static inline void __nanosleep(unsigned duration_ns)
{
    const timespec nap = {0, duration_ns};

    nanosleep(&nap, nullptr);
}

static inline uint64_t global_timer_ns()
{
    timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * 1000000000ULL) + now.tv_nsec;
}

#endif
