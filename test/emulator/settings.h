/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The emulated machine, which the driver and NVML both describe */

#ifndef EMU_SETTINGS_H_
#define EMU_SETTINGS_H_

#define EMU_MAX_GPUS 8

/* A "gpu" is an index into the machine's GPUs, the same in every process. A
 * CUdevice is an index into those that the process can see. */
#define EMU_GPU_PCI_BUS(_gpu) (0xe0 + (_gpu))

/* Aborts on a value that is no number, or out of range */
long emu_setting(const char *name, long default_value, long min, long max);

int emu_num_gpus(void);

/* Whether the GPUs know fabric handles, with or without an IMEX channel */
int emu_supports_fabric(void);

void emu_fatal(const char *format, ...)
        __attribute__((noreturn, format(printf, 1, 2)));

#endif
