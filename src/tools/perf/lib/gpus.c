/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "gpus.h"
#include "util.h"

#include <common/driver_version.h>

static CUdevice perf_gpus_device(int gpu)
{
    CUdevice device;

    PERF_CUDA(cuDeviceGet(&device, gpu));
    return device;
}

static int perf_gpus_attribute(int gpu, CUdevice_attribute attribute)
{
    int value;

    PERF_CUDA(cuDeviceGetAttribute(&value, attribute, perf_gpus_device(gpu)));
    return value;
}

int perf_gpus_count(void)
{
    int count;

    PERF_CUDA(cuInit(0));
    PERF_CUDA(cuDeviceGetCount(&count));
    return count;
}

const char *perf_gpus_name(int gpu, char name[PERF_TEXT_MAX])
{
    PERF_CUDA(cuDeviceGetName(name, PERF_TEXT_MAX, perf_gpus_device(gpu)));
    return name;
}

/* CUDA tells only its own version, and the kernel module the driver's */
static void perf_gpus_describe_driver(FILE *stream)
{
    FILE *file = fopen("/sys/module/nvidia/version", "re");
    char release[PERF_NAME_MAX];
    int version;

    PERF_CUDA(cuDriverGetVersion(&version));
    fprintf(stream, "- Driver %s, for CUDA %d.%d\n",
            ((file != NULL) && (fscanf(file, "%47s", release) == 1)) ?
                    release :
                    "of unknown release",
            UCX_CUDA_VERSION_ARGS(version));
    if (file != NULL) {
        fclose(file);
    }
}

void perf_gpus_describe(FILE *stream, int count)
{
    char name[PERF_TEXT_MAX], bus_id[PERF_NAME_MAX];

    perf_gpus_describe_driver(stream);
    for (int gpu = 0; gpu < count; ++gpu) {
        PERF_CUDA(cuDeviceGetPCIBusId(bus_id, sizeof(bus_id),
                                      perf_gpus_device(gpu)));
        fprintf(stream, "- GPU %d: %s, at %s\n", gpu, perf_gpus_name(gpu, name),
                bus_id);
    }
}

static int perf_gpus_can_map(int gpu, int owner)
{
    int can_access;

    PERF_CUDA(cuDeviceCanAccessPeer(&can_access, perf_gpus_device(gpu),
                                    perf_gpus_device(owner)));
    return can_access;
}

int perf_gpus_are_peers(int first, int second)
{
    return (first == second) || (perf_gpus_can_map(first, second) &&
                                 perf_gpus_can_map(second, first));
}

int perf_gpus_can_share(int gpu, test_alloc_kind_t kind)
{
    switch (kind) {
    case TEST_ALLOC_VMM:
        return perf_gpus_attribute(
                       gpu,
                       CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) &&
               perf_gpus_attribute(
                       gpu,
                       CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED);
    case TEST_ALLOC_POOL:
        return perf_gpus_attribute(
                       gpu,
                       CU_DEVICE_ATTRIBUTE_MEMPOOL_SUPPORTED_HANDLE_TYPES) &
               CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    default:
        return kind == TEST_ALLOC_PLAIN;
    }
}
