/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* A block per row and a thread per column. Both grids have a halo row above and
 * below, which is read and not written. The outer columns keep their values. */
extern "C" __global__ void jacobi_step(float *next, const float *grid)
{
    const unsigned width = blockDim.x;
    const unsigned i     = ((blockIdx.x + 1) * width) + threadIdx.x;

    if ((threadIdx.x == 0) || (threadIdx.x == width - 1)) {
        next[i] = grid[i];
    } else {
        next[i] = 0.25F * (grid[i - 1] + grid[i + 1] + grid[i - width] +
                           grid[i + width]);
    }
}
