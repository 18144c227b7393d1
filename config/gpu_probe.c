/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Exits with 0 if this build can use a GPU, and otherwise says why not. */

#include <common/driver_version.h>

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
        (version < UCX_CUDA_OLDEST_DRIVER)) {
        fprintf(stderr, "the driver is too old for CUDA %d.%d\n",
                UCX_CUDA_VERSION_ARGS(UCX_CUDA_OLDEST_DRIVER));
        return EXIT_FAILURE;
    }

    if ((cuDeviceGetCount(&count) != CUDA_SUCCESS) || (count == 0)) {
        fprintf(stderr, "the driver offers no device\n");
        return EXIT_FAILURE;
    }

    return EXIT_SUCCESS;
}
