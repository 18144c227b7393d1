/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "strides_kernel.h"

template <typename unit_t>
static __device__ void copy_word(const ucp_ext_list_strided_t &copy,
                                 uint64_t index)
{
    unit_t *packed = (unit_t *)copy.packed + index;
    unit_t *placed = (unit_t *)copy.array +
                     ucp_ext_list_strided_offset(&copy, copy.first + index);

    if (copy.is_unpack) {
        *placed = *packed;
    } else {
        *packed = *placed;
    }
}

/* One thread for each word */
extern "C" __global__ void __launch_bounds__(UCP_EXT_LIST_KERNEL_THREADS)
        ucp_ext_list_copy_strided(const ucp_ext_list_strided_t copy)
{
    const uint64_t index = ((uint64_t)blockIdx.x * blockDim.x) + threadIdx.x;

    if (index >= copy.count) {
        return;
    }

    switch (copy.word_size) {
    case 1:
        copy_word<uint8_t>(copy, index);
        break;
    case 2:
        copy_word<uint16_t>(copy, index);
        break;
    case 4:
        copy_word<uint32_t>(copy, index);
        break;
    case 8:
        copy_word<uint64_t>(copy, index);
        break;
    default:
        copy_word<ulonglong2>(copy, index);
    }
}
