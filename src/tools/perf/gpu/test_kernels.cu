/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "test_pattern.h"

/* Well below the 1 ms at which __nanosleep is capped */
#define SPIN_NAP_NS 200000u

#ifdef __CUDACC__
static __device__ uint64_t global_timer_ns()
{
    uint64_t now;

    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}
#endif

extern "C" __global__ void test_spin(uint64_t duration_ns)
{
    if (threadIdx.x == 0) {
        const uint64_t end = global_timer_ns() + duration_ns;

        for (uint64_t now = global_timer_ns(); now < end;
             now          = global_timer_ns()) {
            /* A nap may last twice as long as asked */
            const uint64_t nap = (end - now) / 2;

#if !defined(__CUDA_ARCH__) || (__CUDA_ARCH__ >= 700)
            __nanosleep((nap < SPIN_NAP_NS) ? (unsigned)nap : SPIN_NAP_NS);
#endif
        }
    }

    /* Keeps the whole block on its SM */
    __syncthreads();
}

static __device__ uint64_t tile_start()
{
    return (uint64_t)blockIdx.x * TEST_KERNEL_TILE;
}

static __device__ uint64_t tile_end(uint64_t length)
{
    const uint64_t end = tile_start() + TEST_KERNEL_TILE;

    return (end < length) ? end : length;
}

extern "C" __global__ void test_fill(uint8_t *buffer, uint64_t length,
                                     uint32_t seed)
{
    const uint64_t end = tile_end(length);

    for (uint64_t i = tile_start() + threadIdx.x; i < end;
         i += TEST_KERNEL_THREADS) {
        buffer[i] = test_pattern_byte(seed, i);
    }
}

extern "C" __global__ void test_count_mismatches(const uint8_t *buffer,
                                                 uint64_t length, uint32_t seed,
                                                 unsigned long long *total)
{
    const uint64_t end = tile_end(length);
    unsigned count     = 0;

    for (uint64_t i = tile_start() + threadIdx.x; i < end;
         i += TEST_KERNEL_THREADS) {
        count += (buffer[i] != test_pattern_byte(seed, i)) ? 1 : 0;
    }

    if (count > 0) {
        atomicAdd(total, (unsigned long long)count);
    }
}

/* Memory that no allocator has made */
__device__ char test_variable[65536];
