/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef EMU_DEVICE_H_
#define EMU_DEVICE_H_

#include "call.h"

typedef struct {
    int num_devices;
    int gpus[EMU_MAX_GPUS]; /* By CUdevice */
    bool has_peer_access;
    size_t memory_size;
    bool is_memory_size_set;
    unsigned max_connections; /* This many parked streams stall the rest */
    bool loads_lazily;
} emu_machine_t;

extern emu_machine_t emu_machine;

CUresult emu_check_initialized(void);

CUresult emu_device_check(CUdevice device);
CUresult emu_device_check_location(const CUmemLocation *location);

/* CU_DEVICE_INVALID if this process cannot see that GPU */
CUdevice emu_device_of_gpu(int gpu);

#endif
