/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "parking.h"

#include <ucs/sys/math.h>

#include <stdatomic.h>
#include <stdlib.h>

/* The default and the limit of CUDA_DEVICE_MAX_CONNECTIONS */
#define UCX_CUDA_DEFAULT_HARDWARE_QUEUES 8
#define UCX_CUDA_MAX_HARDWARE_QUEUES     32L

/* No library of ours links another. The dynamic linker gives all that export a
 * unique symbol the same object, even if they are loaded with local scope. C
 * has no way to declare one. */
extern atomic_int ucx_cuda_num_parked __attribute__((visibility("default")));

__asm__(".pushsection .bss\n"
        ".globl ucx_cuda_num_parked\n"
        ".type ucx_cuda_num_parked, %gnu_unique_object\n"
        ".size ucx_cuda_num_parked, 4\n"
        ".balign 4\n"
        "ucx_cuda_num_parked: .zero 4\n"
        ".popsection");

/* The other half of the queues is the program's */
static long ucx_cuda_parking_budget(void)
{
    const char *setting = getenv("CUDA_DEVICE_MAX_CONNECTIONS");
    const long queues   = (setting != NULL) ? strtol(setting, NULL, 10) :
                                              UCX_CUDA_DEFAULT_HARDWARE_QUEUES;

    return ucs_min(queues, UCX_CUDA_MAX_HARDWARE_QUEUES) / 2;
}

int ucx_cuda_parking_enter(void)
{
    if (++ucx_cuda_num_parked <= ucx_cuda_parking_budget()) {
        return 1;
    }

    ucx_cuda_parking_leave();
    return 0;
}

void ucx_cuda_parking_leave(void)
{
    --ucx_cuda_num_parked;
}
