/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "test_kernels.h"

#include "test_kernels.fatbin.h"

const void *test_kernels_image(void)
{
    return test_kernels_fatbin;
}

static CUresult load_function(CUmodule module, const char *name,
                              CUfunction *function_p)
{
    CUresult result = cuModuleGetFunction(function_p, module, name);

    return (result == CUDA_SUCCESS) ? cuFuncLoad(*function_p) : result;
}

static CUresult count_resident_blocks(unsigned *num_blocks_p)
{
    int num_sms, threads_per_sm;
    CUresult result;
    CUdevice device;

    result = cuCtxGetDevice(&device);
    if (result != CUDA_SUCCESS) {
        return result;
    }

    result = cuDeviceGetAttribute(
            &num_sms, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
    if (result != CUDA_SUCCESS) {
        return result;
    }

    result = cuDeviceGetAttribute(
            &threads_per_sm, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
            device);
    if (result != CUDA_SUCCESS) {
        return result;
    }

    *num_blocks_p = num_sms * (threads_per_sm / TEST_KERNEL_SPIN_THREADS);
    return CUDA_SUCCESS;
}

CUresult test_kernels_load(test_kernels_t *kernels)
{
    CUresult result = cuModuleLoadData(&kernels->module, test_kernels_fatbin);

    if (result != CUDA_SUCCESS) {
        return result;
    }

    result = load_function(kernels->module, TEST_KERNEL_SPIN, &kernels->spin);
    if (result == CUDA_SUCCESS) {
        result = load_function(kernels->module, TEST_KERNEL_FILL,
                               &kernels->fill);
    }
    if (result == CUDA_SUCCESS) {
        result = load_function(kernels->module, TEST_KERNEL_COUNT,
                               &kernels->count_mismatches);
    }
    if (result == CUDA_SUCCESS) {
        result = count_resident_blocks(&kernels->blocks_to_fill_gpu);
    }
    if (result != CUDA_SUCCESS) {
        cuModuleUnload(kernels->module);
    }
    return result;
}

CUresult test_kernels_unload(test_kernels_t *kernels)
{
    return cuModuleUnload(kernels->module);
}

CUresult test_kernels_spin(const test_kernels_t *kernels, uint64_t duration_ns,
                           unsigned num_blocks, CUstream stream)
{
    void *args[] = {&duration_ns};

    return cuLaunchKernel(kernels->spin, num_blocks, 1, 1,
                          TEST_KERNEL_SPIN_THREADS, 1, 1, 0, stream, args,
                          NULL);
}

static CUresult launch_over_tiles(CUfunction function, size_t length,
                                  void **args, CUstream stream)
{
    if (length == 0) {
        return CUDA_SUCCESS;
    }

    return cuLaunchKernel(function, ((length - 1) / TEST_KERNEL_TILE) + 1, 1, 1,
                          TEST_KERNEL_THREADS, 1, 1, 0, stream, args, NULL);
}

CUresult test_kernels_fill(const test_kernels_t *kernels, CUdeviceptr buffer,
                           size_t length, uint32_t seed, CUstream stream)
{
    void *args[] = {&buffer, &length, &seed};

    return launch_over_tiles(kernels->fill, length, args, stream);
}

CUresult test_kernels_count_mismatches(const test_kernels_t *kernels,
                                       CUdeviceptr buffer, size_t length,
                                       uint32_t seed, CUdeviceptr total,
                                       CUstream stream)
{
    void *args[] = {&buffer, &length, &seed, &total};

    return launch_over_tiles(kernels->count_mismatches, length, args, stream);
}
