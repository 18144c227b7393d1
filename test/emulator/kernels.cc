/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The project's kernels, from their own source, and an adapter for each */

#include "kernel.h"
#include "kernel_shim.h"

#include <stdlib.h>

/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "common/copy_kernel.cu"
#include "ucp_ext/channel/channel_kernel.cu"
#include "ucp_ext/list/strides_kernel.cu"
#include "ucp_ext/collective/coll_kernel.cu"
#include <tools/perf/gpu/test_kernels.cu>
#include "../../examples/jacobi_kernel.cu"
/* NOLINTEND(bugprone-suspicious-include) */

template <typename value_t>
static value_t &param(const emu_launch_t *launch, unsigned index)
{
    return *static_cast<value_t *>(launch->params[index]);
}

template <typename thread_t>
static void run_block(const emu_launch_t *launch, unsigned block,
                      thread_t thread)
{
    gridDim.x  = launch->num_blocks;
    blockDim.x = launch->num_threads;
    blockIdx.x = block;
    for (unsigned index = launch->num_threads; index > 0; --index) {
        threadIdx.x = index - 1;
        thread();
    }
}

template <typename thread_t>
static void run_grid(const emu_launch_t *launch, thread_t thread)
{
    for (unsigned block = 0; block < launch->num_blocks; ++block) {
        run_block(launch, block, thread);
    }
}

template <typename batch_t> static void translate_copy(emu_launch_t *launch)
{
    auto &batch        = param<batch_t>(launch, 0);
    uint64_t num_tiles = 0;
    bool is_consistent = (batch.num_segs <=
                          sizeof(batch.segs) / sizeof(batch.segs[0])) &&
                         (launch->num_threads == UCX_CUDA_COPY_THREADS);

    for (uint32_t i = 0; is_consistent && (i < batch.num_segs); ++i) {
        ucx_cuda_copy_seg_t &seg = batch.segs[i];

        is_consistent = (seg.length > 0) && (seg.first_tile == num_tiles);
        num_tiles += ucx_cuda_copy_num_tiles(seg.length);
        emu_launch_translate(launch, &seg.dst, seg.length, 1, true);
        emu_launch_translate(launch, &seg.src, seg.length, 1, false);
    }

    /* A block with no tile of its own would run past its segment */
    if (!is_consistent || (launch->num_blocks > num_tiles)) {
        batch.comp_counter = 0;
    }

    emu_launch_translate(launch, &batch.blocks_done, sizeof(uint32_t),
                         alignof(uint32_t), true);
    emu_launch_translate(launch, &batch.comp_counter, sizeof(uint32_t),
                         alignof(uint32_t), true);
}

/* The kernel's volatile store is a release on a GPU and a data race on the
 * host. So it goes to a stand-in, and is passed on after the block that made
 * it. */
template <typename batch_t> static void run_copy(const emu_launch_t *launch)
{
    auto &batch       = param<batch_t>(launch, 0);
    auto *counter     = reinterpret_cast<uint32_t *>(batch.comp_counter);
    uint32_t stand_in = ~batch.comp_value;

    batch.comp_counter = reinterpret_cast<uintptr_t>(&stand_in);
    for (unsigned block = 0; block < launch->num_blocks; ++block) {
        /* The kernel's body, as a call would copy the batch for each thread */
        run_block(launch, block, [&] { copy_tile(batch); });
        if (stand_in != ~batch.comp_value) {
            __atomic_store_n(counter, stand_in, __ATOMIC_RELEASE);
            stand_in = ~batch.comp_value;
        }
    }
}

/* On a GPU the blocks spin side by side, so one stands for all */
static void run_spin(const emu_launch_t *launch)
{
    run_block(launch, 0, [&] { test_spin(param<uint64_t>(launch, 0)); });
}

static void translate_fill(emu_launch_t *launch)
{
    emu_launch_translate(launch, launch->params[0], param<uint64_t>(launch, 1),
                         1, true);
}

static void run_fill(const emu_launch_t *launch)
{
    run_grid(launch, [&] {
        test_fill(param<uint8_t *>(launch, 0), param<uint64_t>(launch, 1),
                  param<uint32_t>(launch, 2));
    });
}

static void translate_count(emu_launch_t *launch)
{
    emu_launch_translate(launch, launch->params[0], param<uint64_t>(launch, 1),
                         1, false);
    emu_launch_translate(launch, launch->params[3], sizeof(uint64_t),
                         alignof(uint64_t), true);
}

static void run_count(const emu_launch_t *launch)
{
    run_grid(launch, [&] {
        test_count_mismatches(param<uint8_t *>(launch, 0),
                              param<uint64_t>(launch, 1),
                              param<uint32_t>(launch, 2),
                              param<unsigned long long *>(launch, 3));
    });
}

/* An aborted copy touches neither buffer, so they may be gone */
static void translate_channel(emu_launch_t *launch)
{
    auto &copy = param<ucp_ext_copy_t>(launch, 0);

    emu_launch_translate(launch, &copy.blocks_done, sizeof(uint32_t),
                         alignof(uint32_t), true);
    emu_launch_translate(launch, &copy.flags, sizeof(ucp_ext_flags_t),
                         alignof(ucp_ext_flags_t), true);
    emu_launch_translate(launch, &copy.health, sizeof(ucp_ext_health_t),
                         alignof(ucp_ext_health_t), true);
    if ((copy.health != 0) && (copy.length > 0) &&
        (__ldcv(&reinterpret_cast<ucp_ext_health_t *>(copy.health)->error) ==
         0)) {
        emu_launch_translate(launch, &copy.dst, copy.length, 1, true);
        emu_launch_translate(launch, &copy.src, copy.length, 1, false);
    }
}

static void run_channel(const emu_launch_t *launch)
{
    run_grid(launch,
             [&] { ucp_ext_channel_copy(param<ucp_ext_copy_t>(launch, 0)); });
}

/* The array must have memory from its lowest word to its highest */
static void translate_strided(emu_launch_t *launch)
{
    auto &copy     = param<ucp_ext_list_strided_t>(launch, 0);
    uint64_t below = 0, span = copy.word_size;

    for (unsigned i = 0; i < copy.ndim; ++i) {
        const uint64_t reach = (copy.dims[i].extent - 1) * copy.word_size *
                               llabs(copy.dims[i].stride);

        span += reach;
        below += (copy.dims[i].stride < 0) ? reach : 0;
    }

    copy.array -= below;
    emu_launch_translate(launch, &copy.array, span, copy.word_size,
                         copy.is_unpack);
    copy.array += below;
    emu_launch_translate(launch, &copy.packed, copy.count * copy.word_size,
                         copy.word_size, !copy.is_unpack);
}

static void run_strided(const emu_launch_t *launch)
{
    run_grid(launch, [&] {
        ucp_ext_list_copy_strided(param<ucp_ext_list_strided_t>(launch, 0));
    });
}

static void translate_collective(emu_launch_t *launch)
{
    auto &batch = param<ucp_ext_coll_batch_t>(launch, 0);

    for (uint32_t i = 0; i < batch.num_tasks; ++i) {
        const ucp_ext_coll_task_t &task = batch.tasks[i];
        const size_t alignment          = task.by_words ?
                                                  UCP_EXT_COLL_WORD_SIZE :
                                                  ucp_ext_coll_type_size(task.type);

        for (unsigned j = 0; j < task.num_sources + task.num_targets; ++j) {
            emu_launch_translate(launch,
                                 &batch.pointers[task.first_pointer + j],
                                 task.length, alignment, j >= task.num_sources);
        }
    }
}

static void run_collective(const emu_launch_t *launch)
{
    run_grid(launch, [&] { run_tile(param<ucp_ext_coll_batch_t>(launch, 0)); });
}

static void translate_jacobi(emu_launch_t *launch)
{
    const size_t size = sizeof(float) * launch->num_threads *
                        (launch->num_blocks + 2);

    emu_launch_translate(launch, launch->params[0], size, alignof(float), true);
    emu_launch_translate(launch, launch->params[1], size, alignof(float),
                         false);
}

static void run_jacobi(const emu_launch_t *launch)
{
    run_grid(launch, [&] {
        jacobi_step(param<float *>(launch, 0), param<float *>(launch, 1));
    });
}

#define COPY_KERNEL(_capacity) \
    {UCX_CUDA_COPY_KERNEL_NAME(_capacity), \
     {sizeof(ucx_cuda_copy_batch_##_capacity##_t)}, \
     translate_copy<ucx_cuda_copy_batch_##_capacity##_t>, \
     run_copy<ucx_cuda_copy_batch_##_capacity##_t>},

const emu_kernel_t emu_kernels[EMU_NUM_KERNELS] = {
        {TEST_KERNEL_SPIN, {sizeof(uint64_t)}, nullptr, run_spin},
        {TEST_KERNEL_FILL,
         {sizeof(void *), sizeof(uint64_t), sizeof(uint32_t)},
         translate_fill,
         run_fill},
        {TEST_KERNEL_COUNT,
         {sizeof(void *), sizeof(uint64_t), sizeof(uint32_t), sizeof(void *)},
         translate_count,
         run_count},
        {UCP_EXT_COPY_KERNEL_NAME,
         {sizeof(ucp_ext_copy_t)},
         translate_channel,
         run_channel},
        {UCP_EXT_LIST_KERNEL_NAME,
         {sizeof(ucp_ext_list_strided_t)},
         translate_strided,
         run_strided},
        {UCP_EXT_COLL_KERNEL_NAME,
         {sizeof(ucp_ext_coll_batch_t)},
         translate_collective,
         run_collective},
        {"jacobi_step",
         {sizeof(void *), sizeof(void *)},
         translate_jacobi,
         run_jacobi},
        UCX_CUDA_COPY_FOR_EACH_CAPACITY(COPY_KERNEL)};
