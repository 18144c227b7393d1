/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Between the driver (C) and the kernels that are compiled for the host (C++)
 */

#ifndef EMU_KERNEL_H_
#define EMU_KERNEL_H_

#include <cuda.h>
#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define EMU_KERNEL_MAX_PARAMS 4
#define EMU_NUM_KERNELS       11

typedef struct {
    CUcontext context;
    unsigned num_blocks;
    unsigned num_threads;
    void *params[EMU_KERNEL_MAX_PARAMS]; /* The launch's own copies */
} emu_launch_t;

typedef struct {
    const char *name;
    size_t param_sizes[EMU_KERNEL_MAX_PARAMS]; /* Zero past the last */

    /* Replaces each device address in the parameters by emu_launch_translate.
     * NULL if there is none. */
    void (*translate)(emu_launch_t *launch);

    /* Called unlocked, and only if every address was good */
    void (*run)(const emu_launch_t *launch);
} emu_kernel_t;

extern const emu_kernel_t emu_kernels[EMU_NUM_KERNELS];

/* Faults the context if the kernel may not use that range */
void emu_launch_translate(emu_launch_t *launch, void *address_p, size_t size,
                          size_t alignment, bool writes);

#ifdef __cplusplus
}
#endif

#endif
