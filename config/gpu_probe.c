/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Exits with 0 if this build can use a GPU, and otherwise says why not. */

#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

int main(void)
{
    int version;
    int count;
    CUresult result = cuInit(0);

    if (result != CUDA_SUCCESS) {
        fprintf(stderr, "cuInit failed with CUDA error %d\n", (int)result);
        return EXIT_FAILURE;
    }

    if ((cuDriverGetVersion(&version) != CUDA_SUCCESS) ||
        (version / 1000 < CUDA_VERSION / 1000)) {
        fprintf(stderr, "the driver is too old for CUDA %d\n",
                CUDA_VERSION / 1000);
        return EXIT_FAILURE;
    }

    if ((cuDeviceGetCount(&count) != CUDA_SUCCESS) || (count == 0)) {
        fprintf(stderr, "the driver offers no device\n");
        return EXIT_FAILURE;
    }

    return EXIT_SUCCESS;
}
