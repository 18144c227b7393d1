/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "conformance.h"

#include "common/copy_kernel.h"
#include "copy_kernel.fatbin.h"

#include <semaphore.h>
#include <stdlib.h>

#define SPIN_MS 50

typedef struct {
    sem_t done;
    CUresult status;
} outcome_t;

static void check_pattern_kernels(const test_kernels_t *kernels)
{
    const size_t length      = MIB + 5;
    const CUdeviceptr buffer = new_buffer(2 * MIB) + 1;
    uint64_t *total          = new_pinned(sizeof(*total));

    CU_CHECK(test_kernels_fill(kernels, buffer, length, 7, NULL));
    test_expect_pattern(buffer, length, 7);

    CU_CHECK(cuMemsetD8(buffer, ~test_pattern_byte(7, 0), 1));
    CU_CHECK(cuMemsetD8(buffer + length - 1, ~test_pattern_byte(7, length - 1),
                        1));
    CU_CHECK(test_kernels_count_mismatches(kernels, buffer, length, 7,
                                           (uintptr_t)total, NULL));
    CU_CHECK(cuCtxSynchronize());
    ck_assert_uint_eq(*total, 2);
}

static void check_spin_kernel(const test_kernels_t *kernels)
{
    const double start = test_time_seconds();

    CU_CHECK(test_kernels_spin(kernels, SPIN_MS * 1000000ULL,
                               kernels->blocks_to_fill_gpu, NULL));
    CU_CHECK(cuCtxSynchronize());
    ck_assert_double_ge(test_time_seconds() - start, 0.9e-3 * SPIN_MS);
}

/* Each word size of the kernel, within a tile and across several */
static void check_copy_kernel(void)
{
    static const struct {
        uint32_t dst_offset, src_offset, length;
    } segs[]                    = {{0, 0, 1},     {3, 3, 100000}, {4, 8, 70001},
                                   {1, 2, 40000}, {15, 0, 17},    {0, 0, UCX_CUDA_COPY_TILE}};
    uint32_t *comp_counter      = new_pinned(sizeof(*comp_counter));
    ucx_cuda_copy_batch_t batch = {.blocks_done  = new_buffer(sizeof(uint32_t)),
                                   .comp_counter = (uintptr_t)comp_counter,
                                   .num_segs     = TEST_ARRAY_SIZE(segs)};
    void *params[]              = {&batch};
    unsigned num_tiles          = 0;
    CUfunction function;
    CUmodule module;

    CU_CHECK(cuModuleLoadData(&module, copy_kernel_fatbin));
    CU_EXPECT(cuModuleGetFunction(&function, module, "absent"),
              CUDA_ERROR_NOT_FOUND);
    CU_CHECK(cuModuleGetFunction(&function, module,
                                 UCX_CUDA_COPY_KERNEL_NAME(128)));
    CU_CHECK(cuMemsetD32(batch.blocks_done, 0, 1));
    for (uint32_t i = 0; i < batch.num_segs; ++i) {
        batch.segs[i] = (ucx_cuda_copy_seg_t){
                new_buffer(MIB) + segs[i].dst_offset,
                new_buffer(MIB) + segs[i].src_offset, segs[i].length,
                num_tiles};
        num_tiles += ucx_cuda_copy_num_tiles(segs[i].length);
    }

    /* The second round needs the count of blocks back at zero */
    for (batch.comp_value = 1; batch.comp_value <= 2; ++batch.comp_value) {
        for (uint32_t i = 0; i < batch.num_segs; ++i) {
            test_write_pattern(batch.segs[i].src, segs[i].length,
                               batch.comp_value + i);
        }
        CU_CHECK(cuLaunchKernel(function, num_tiles, 1, 1,
                                UCX_CUDA_COPY_THREADS, 1, 1, 0, NULL, params,
                                NULL));
        while (__atomic_load_n(comp_counter, __ATOMIC_ACQUIRE) !=
               batch.comp_value) {
            test_sleep_ms(1);
        }
        for (uint32_t i = 0; i < batch.num_segs; ++i) {
            test_expect_pattern(batch.segs[i].dst, segs[i].length,
                                batch.comp_value + i);
        }
    }
    CU_CHECK(cuModuleUnload(module));
}

START_TEST(kernels_run)
{
    test_kernels_t kernels;

    test_use_device(0);
    CU_CHECK(test_kernels_load(&kernels));
    check_pattern_kernels(&kernels);
    check_spin_kernel(&kernels);
    check_copy_kernel();
    CU_CHECK(test_kernels_unload(&kernels));
}
END_TEST

/* A parameter of 24 KiB, whose segments copy a buffer from its end to its start
 */
START_TEST(a_large_parameter_needs_volta)
{
    static ucx_cuda_copy_batch_t batch;
    const uint32_t count = UCX_CUDA_COPY_MAX_LARGE_SEGS, length = 100;
    void *params[] = {&batch};
    CUdeviceptr buffers[2];
    CUfunction function;
    CUmodule module;
    int generation;

    setenv(EMU_ENV_GENERATION, (_i == 0) ? "6" : "7", 1);
    test_use_device(0);
    CU_CHECK(cuDeviceGetAttribute(
            &generation, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0));
    CU_CHECK(cuModuleLoadData(&module, copy_kernel_fatbin));
    CU_EXPECT(cuModuleGetFunction(&function, module,
                                  UCX_CUDA_COPY_KERNEL_NAME(1024)),
              (generation < 7) ? CUDA_ERROR_NOT_FOUND : CUDA_SUCCESS);
    if (generation < 7) {
        return;
    }

    buffers[0]         = new_buffer(MIB);
    buffers[1]         = new_buffer(MIB);
    batch.blocks_done  = new_buffer(sizeof(uint32_t));
    batch.comp_counter = (uintptr_t)new_pinned(sizeof(uint32_t));
    batch.num_segs     = count;
    CU_CHECK(cuMemsetD32(batch.blocks_done, 0, 1));
    test_write_pattern(buffers[0], (size_t)count * length, 3);
    for (uint32_t i = 0; i < count; ++i) {
        const size_t offset = (size_t)(count - 1 - i) * length;

        batch.segs[i] = (ucx_cuda_copy_seg_t){buffers[1] + offset,
                                              buffers[0] + offset, length, i};
    }

    CU_CHECK(cuLaunchKernel(function, count, 1, 1, UCX_CUDA_COPY_THREADS, 1, 1,
                            0, NULL, params, NULL));
    CU_CHECK(cuCtxSynchronize());
    test_expect_pattern(buffers[1], (size_t)count * length, 3);
}
END_TEST

static void note_outcome(CUstream stream, CUresult status, void *arg)
{
    outcome_t *outcome = arg;

    outcome->status = status;
    sem_post(&outcome->done);
}

static void set_word(void *word)
{
    *(uint32_t *)word = 1;
}

START_TEST(bad_address_is_a_sticky_error)
{
    CUdeviceptr unmapped, buffer;
    test_kernels_t kernels;
    outcome_t outcome;
    test_gate_t gate;
    CUstream stream;
    uint32_t *words;

    test_use_device(0);
    stream = new_stream(CU_STREAM_NON_BLOCKING);
    words  = new_pinned(2 * sizeof(*words));
    sem_init(&outcome.done, 0, 0);
    test_gate_init(&gate);
    CU_CHECK(test_kernels_load(&kernels));
    CU_CHECK(cuMemAddressReserve(&unmapped, 2 * MIB, 0, 0, 0));

    test_gate_park(&gate, stream);
    CU_CHECK(test_kernels_fill(&kernels, unmapped, MIB, 0, stream));
    CU_CHECK(cuStreamWriteValue32(stream, (uintptr_t)&words[0], 1, 0));
    CU_CHECK(cuLaunchHostFunc(stream, set_word, &words[1]));
    CU_CHECK(cuStreamAddCallback(stream, note_outcome, &outcome, 0));
    test_gate_open(&gate);

    /* Nobody asks the driver, yet the callback comes */
    sem_wait(&outcome.done);
    ck_assert_int_ne(outcome.status, CUDA_SUCCESS);
    ck_assert_uint_eq(words[0], 0);
    ck_assert_uint_eq(words[1], 0);

    CU_EXPECT(cuStreamSynchronize(stream), CUDA_ERROR_ILLEGAL_ADDRESS);
    CU_EXPECT(cuStreamQuery(stream), CUDA_ERROR_ILLEGAL_ADDRESS);
    CU_EXPECT(cuMemAlloc(&buffer, MIB), CUDA_ERROR_ILLEGAL_ADDRESS);
}
END_TEST

START_TEST(a_graphs_update_changes_only_later_launches)
{
    uint64_t length                = MIB;
    CUdeviceptr buffer             = 0;
    uint32_t seed                  = 0;
    uint64_t *total                = NULL;
    void *params[]                 = {&buffer, &length, &seed, &total};
    CUDA_KERNEL_NODE_PARAMS launch = {.gridDimX     = 1,
                                      .gridDimY     = 1,
                                      .gridDimZ     = 1,
                                      .blockDimX    = TEST_KERNEL_THREADS,
                                      .blockDimY    = 1,
                                      .blockDimZ    = 1,
                                      .kernelParams = params};
    test_kernels_t kernels;
    CUgraphExec exec;
    CUgraphNode node;
    test_gate_t gate;
    CUdeviceptr buffers[2];
    CUstream stream;
    CUgraph graph;

    test_use_device(0);
    stream     = new_stream(CU_STREAM_NON_BLOCKING);
    buffers[0] = new_buffer(MIB);
    buffers[1] = new_buffer(MIB);
    total      = new_pinned(sizeof(*total));
    test_gate_init(&gate);
    CU_CHECK(test_kernels_load(&kernels));
    /* The updates change the kernel too, to one with fewer parameters */
    launch.func = kernels.count_mismatches;
    CU_CHECK(cuGraphCreate(&graph, 0));
    CU_CHECK(cuGraphAddKernelNode(&node, graph, NULL, 0, &launch));
    CU_CHECK(cuGraphInstantiateWithFlags(&exec, graph, 0));

    test_gate_park(&gate, stream);
    for (seed = 0; seed < TEST_ARRAY_SIZE(buffers); ++seed) {
        buffer          = buffers[seed];
        launch.func     = kernels.fill;
        launch.gridDimX = MIB / TEST_KERNEL_TILE;
        CU_CHECK(cuGraphExecKernelNodeSetParams(exec, node, &launch));
        CU_CHECK(cuGraphLaunch(exec, stream));
    }

    test_gate_open(&gate);
    CU_CHECK(cuStreamSynchronize(stream));
    test_expect_pattern(buffers[0], MIB, 0);
    test_expect_pattern(buffers[1], MIB, 1);
    CU_CHECK(cuGraphExecDestroy(exec));
    CU_CHECK(cuGraphDestroy(graph));
}
END_TEST

void add_kernel_tests(Suite *suite)
{
    TCase *tcase = test_add_case(suite, "kernel", NULL, NULL);

    tcase_add_test(tcase, kernels_run);
    tcase_add_loop_test(tcase, a_large_parameter_needs_volta, 0, 2);
    tcase_add_test(tcase, a_graphs_update_changes_only_later_launches);
    tcase_add_test(tcase, bad_address_is_a_sticky_error);
}
