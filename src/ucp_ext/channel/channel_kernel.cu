/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "channel_kernel.h"

#include <common/copy_device.h>

/* The blocks share one word: these flags, and below them a count of the
 * finished blocks */
#define HAS_ASKED  (1U << 31)
#define MAY_COPY   (1U << 30)
#define MUST_STOP  (1U << 29)
#define COUNT_MASK (MUST_STOP - 1)

#define BLOCKS_PER_QUESTION 128

/* Returns whether the copy may go on. The host sets the error and then reads
 * `copying`, and a block does the reverse. So either the host sees the block
 * and waits for it, or the block sees the error. */
static __device__ bool ask_host(const ucp_ext_copy_t &copy)
{
    ucp_ext_health_t *health = (ucp_ext_health_t *)copy.health;

    __stwt(&((ucp_ext_flags_t *)copy.flags)->copying, copy.value);
    __threadfence_system();
    if (__ldcv(&health->error) == 0) {
        return true;
    }

    __stwt(&health->has_lost, 1U);
    __threadfence_system();
    return false;
}

/* Each check of host memory takes a microsecond, and they do not overlap. So
 * the first block checks for all, and a few check again during a long copy. */
static __device__ bool begin_block(const ucp_ext_copy_t &copy)
{
    unsigned *state = (unsigned *)copy.blocks_done;
    unsigned seen   = atomicOr(state, HAS_ASKED);

    if (!(seen & HAS_ASKED) || ((blockIdx.x + 1) % BLOCKS_PER_QUESTION == 0)) {
        const unsigned answer = ask_host(copy) ? MAY_COPY : MUST_STOP;

        seen = atomicOr(state, answer) | answer;
    }

    while (!(seen & (MAY_COPY | MUST_STOP))) {
        seen = atomicOr(state, 0U);
    }
    return !(seen & MUST_STOP);
}

/* True in the block that finishes last */
static __device__ bool end_block(const ucp_ext_copy_t &copy)
{
    unsigned *state = (unsigned *)copy.blocks_done;

    __threadfence();
    if ((atomicAdd(state, 1U) & COUNT_MASK) != gridDim.x - 1) {
        return false;
    }

    *state = 0;
    return true;
}

static __device__ void end_copy(const ucp_ext_copy_t &copy)
{
    ucp_ext_flags_t *flags = (ucp_ext_flags_t *)copy.flags;

    /* Clear `ready`, since a graph's next run waits for the same value */
    __stwt(&flags->ready, 0U);
    __threadfence_system();
    __stwt(&flags->copying, 0U);
    __stwt(&flags->copier_passed, copy.value);
    __stwt(&flags->done, copy.value);
}

extern "C" __global__ void __launch_bounds__(UCX_CUDA_COPY_THREADS)
        ucp_ext_channel_copy(const ucp_ext_copy_t copy)
{
    const uint64_t offset = (uint64_t)blockIdx.x * copy.block_length;
    const uint64_t left   = copy.length - offset;
    __shared__ bool may_copy;

    if (threadIdx.x == UCX_CUDA_COPY_THREADS - 1) {
        may_copy = begin_block(copy);
    }

    __syncthreads();
    if (may_copy && (left > 0)) {
        copy_bytes((char *)copy.dst + offset, (const char *)copy.src + offset,
                   (left < copy.block_length) ? (uint32_t)left :
                                                copy.block_length);
    }

    __syncthreads();
    if ((threadIdx.x == 0) && end_block(copy)) {
        end_copy(copy);
    }
}
