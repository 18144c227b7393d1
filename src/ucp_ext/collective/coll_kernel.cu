/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* One kernel serves every dtype and reduction. Only the sums that training
 * needs have code of their own, and the rest decide for each element.
 *
 * A thread reads an element of every source before it writes that of any
 * target, so a target may be one of the sources. */

#include "arithmetic.h"

#include <common/copy_device.h>

/* The pragma means nothing to a host's compiler */
#ifdef __CUDACC__
#define UNROLL(_count) _Pragma(#_count)
#else
#define UNROLL(_count)
#endif

typedef ucp_ext_coll_task_t task_t;

/* The floats of a word */
template <unsigned type> struct lanes_t {
    static const unsigned bits  = (type == UCP_EXT_COLL_FLOAT32) ? 32 : 16;
    static const unsigned count = 8 * UCP_EXT_COLL_WORD_SIZE / bits;
    float values[count];
};

template <unsigned type>
UCP_EXT_COLL_INLINE void add_word(lanes_t<type> &sum, word_t word)
{
    UNROLL(unroll)
    for (unsigned i = 0; i < sum.count; ++i) {
        const uint64_t half = (i < sum.count / 2) ? word.x : word.y;

        sum.values[i] += ucp_ext_coll_widen(
                type, (uint32_t)((half >> (i * sum.bits % 64)) &
                                 ((1ULL << sum.bits) - 1)));
    }
}

template <unsigned type>
UCP_EXT_COLL_INLINE word_t pack_word(const lanes_t<type> &sum, float factor)
{
    word_t word = {0, 0};

    UNROLL(unroll)
    for (unsigned i = 0; i < sum.count; ++i) {
        ((i < sum.count / 2) ? word.x : word.y) |=
                (uint64_t)ucp_ext_coll_narrow(type, sum.values[i] * factor)
                << (i * sum.bits % 64);
    }
    return word;
}

/* A thread's part of a tile of `count` words */
typedef word_t words_t[UCP_EXT_COLL_UNROLL];

UCP_EXT_COLL_INLINE void load_words(words_t &words, uint64_t address,
                                    uint32_t count)
{
    UNROLL(unroll)
    for (unsigned i = 0; i < UCP_EXT_COLL_UNROLL; ++i) {
        if (threadIdx.x + (i * UCX_CUDA_COPY_THREADS) < count) {
            words[i] = ((const word_t *)address)[threadIdx.x +
                                                 (i * UCX_CUDA_COPY_THREADS)];
        }
    }
}

UCP_EXT_COLL_INLINE void store_words(const words_t &words, uint64_t address,
                                     uint32_t count)
{
    UNROLL(unroll)
    for (unsigned i = 0; i < UCP_EXT_COLL_UNROLL; ++i) {
        if (threadIdx.x + (i * UCX_CUDA_COPY_THREADS) < count) {
            ((word_t *)address)[threadIdx.x + (i * UCX_CUDA_COPY_THREADS)] =
                    words[i];
        }
    }
}

template <unsigned type>
UCP_EXT_COLL_INLINE void sum_words(words_t &words, const task_t &task,
                                   const uint64_t *sources, uint64_t start,
                                   uint32_t count)
{
    const float factor = (float)ucp_ext_coll_factor(task.op, task.num_sources);
    lanes_t<type> sums[UCP_EXT_COLL_UNROLL];

    /* Adding to it changes no value, not even the sign of a zero */
    UNROLL(unroll)
    for (auto &sum : sums) {
        UNROLL(unroll)
        for (float &value : sum.values) {
            value = -0.0F;
        }
    }

    UNROLL(unroll 1)
    for (unsigned source = 0; source < task.num_sources; ++source) {
        load_words(words, sources[source] + start, count);
        UNROLL(unroll)
        for (unsigned i = 0; i < UCP_EXT_COLL_UNROLL; ++i) {
            add_word(sums[i], words[i]);
        }
    }

    UNROLL(unroll)
    for (unsigned i = 0; i < UCP_EXT_COLL_UNROLL; ++i) {
        words[i] = pack_word(sums[i], factor);
    }
}

UCP_EXT_COLL_INLINE void run_words(const task_t &task, const uint64_t *pointers,
                                   uint64_t start, uint32_t count)
{
    words_t words = {};

    if (task.num_sources == 1) {
        load_words(words, pointers[0] + start, count);
    } else if (task.type == UCP_EXT_COLL_FLOAT32) {
        sum_words<UCP_EXT_COLL_FLOAT32>(words, task, pointers, start, count);
    } else if (task.type == UCP_EXT_COLL_BFLOAT16) {
        sum_words<UCP_EXT_COLL_BFLOAT16>(words, task, pointers, start, count);
    } else {
        sum_words<UCP_EXT_COLL_FLOAT16>(words, task, pointers, start, count);
    }

    UNROLL(unroll 1)
    for (unsigned target = 0; target < task.num_targets; ++target) {
        store_words(words, pointers[task.num_sources + target] + start, count);
    }
}

UCP_EXT_COLL_INLINE void reduce_elements(const task_t &task,
                                         const uint64_t *pointers,
                                         uint64_t start, uint32_t length)
{
    const double factor = ucp_ext_coll_factor(task.op, task.num_sources);
    const unsigned size = ucp_ext_coll_type_size(task.type);

    UNROLL(unroll 1)
    for (uint32_t offset = threadIdx.x * size; offset < length;
         offset += UCX_CUDA_COPY_THREADS * size) {
        const uint64_t code = ucp_ext_coll_reduce_element(
                task.type, task.op, pointers, task.num_sources, start + offset,
                factor);

        UNROLL(unroll 1)
        for (unsigned target = 0; target < task.num_targets; ++target) {
            ucp_ext_coll_store(pointers[task.num_sources + target] + start +
                                       offset,
                               size, code);
        }
    }
}

UCP_EXT_COLL_INLINE void run_tile(const ucp_ext_coll_batch_t &batch)
{
    unsigned index = batch.num_tasks - 1;

    while (batch.tasks[index].first_block > blockIdx.x) {
        --index;
    }

    const task_t &task       = batch.tasks[index];
    const uint64_t *pointers = &batch.pointers[task.first_pointer];
    const uint64_t start     = (uint64_t)(blockIdx.x - task.first_block) *
                           task.tile;
    const uint64_t left   = task.length - start;
    const uint32_t length = (left < task.tile) ? (uint32_t)left : task.tile;
    const uint32_t done = task.by_words ? (length / WORD_SIZE * WORD_SIZE) : 0;

    if (threadIdx.x < done / WORD_SIZE) {
        run_words(task, pointers, start, done / WORD_SIZE);
    }
    if (done == length) {
        return;
    }
    if (task.num_sources > 1) {
        reduce_elements(task, pointers, start + done, length - done);
        return;
    }

    /* After the first target, the bytes come from the cache */
    UNROLL(unroll 1)
    for (unsigned target = 1; target <= task.num_targets; ++target) {
        copy_bytes((char *)pointers[target] + start + done,
                   (const char *)pointers[0] + start + done, length - done);
    }
}

extern "C" __global__ void __launch_bounds__(UCX_CUDA_COPY_THREADS)
        ucp_ext_coll_run(const ucp_ext_coll_batch_t batch)
{
    run_tile(batch);
}
