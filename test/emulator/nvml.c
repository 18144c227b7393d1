/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The part of NVML that stock UCX and the transport bind. A toolkit may lack
 * nvml.h, so the ABI is declared here. */

#include "emulator.h"
#include "settings.h"

#include <stdint.h>
#include <stdio.h>

typedef enum {
    RESULT_OK            = 0,
    RESULT_BAD_ARGUMENT  = 2,
    RESULT_NOT_SUPPORTED = 3
} result_t;

typedef struct {
    char short_bus_id[16];
    unsigned domain, bus, device, product, subsystem;
    char bus_id[32];
} pci_info_t;

typedef struct {
    unsigned id, scope;
    int64_t timestamp, latency;
    int type;
    result_t result;
    uint64_t value;
} field_t;

typedef struct {
    unsigned char cluster[16];
    result_t status;
    unsigned clique;
    unsigned char state; /* 0: not supported */
} fabric_info_t;

#define FIELD_NVLINK_COUNT 91
#define TYPE_UNSIGNED      1
#define FABRIC_COMPLETED   3

static unsigned num_links(void)
{
    return emu_setting(EMU_ENV_NVLINK, 0, 0, 1) ? 4 : 0;
}

/* A device handle points to its GPU's index */
static const int gpus[EMU_MAX_GPUS] = {0, 1, 2, 3, 4, 5, 6, 7};

result_t nvmlInit_v2(void)
{
    return RESULT_OK;
}

result_t nvmlShutdown(void)
{
    return RESULT_OK;
}

const char *nvmlErrorString(result_t result)
{
    switch (result) {
    case RESULT_OK:
        return "success";
    case RESULT_BAD_ARGUMENT:
        return "bad argument";
    default:
        return "not supported";
    }
}

result_t nvmlDeviceGetCount_v2(unsigned *count_p)
{
    *count_p = emu_num_gpus();
    return RESULT_OK;
}

result_t nvmlDeviceGetHandleByIndex_v2(unsigned index, const int **gpu_p)
{
    if (index >= (unsigned)emu_num_gpus()) {
        return RESULT_BAD_ARGUMENT;
    }

    *gpu_p = &gpus[index];
    return RESULT_OK;
}

result_t nvmlDeviceGetHandleByIndex(unsigned index, const int **gpu_p)
{
    return nvmlDeviceGetHandleByIndex_v2(index, gpu_p);
}

result_t nvmlDeviceGetPciInfo_v3(const int *gpu, pci_info_t *info)
{
    const uint8_t bus = EMU_GPU_PCI_BUS(*gpu);

    *info = (pci_info_t){.bus = bus};
    snprintf(info->short_bus_id, sizeof(info->short_bus_id), "0000:%02X:00.0",
             bus);
    snprintf(info->bus_id, sizeof(info->bus_id), "00000000:%02X:00.0", bus);
    return RESULT_OK;
}

result_t nvmlDeviceGetFieldValues(const int *gpu, int count, field_t *fields)
{
    for (int i = 0; i < count; ++i) {
        fields[i].type   = TYPE_UNSIGNED;
        fields[i].value  = num_links();
        fields[i].result = ((fields[i].id == FIELD_NVLINK_COUNT) &&
                            (num_links() > 0)) ?
                                   RESULT_OK :
                                   RESULT_NOT_SUPPORTED;
    }
    return RESULT_OK;
}

result_t nvmlDeviceGetNvLinkState(const int *gpu, unsigned link, int *is_active)
{
    *is_active = 1;
    return (link < num_links()) ? RESULT_OK : RESULT_NOT_SUPPORTED;
}

result_t nvmlDeviceGetNvLinkRemotePciInfo_v2(const int *gpu, unsigned link,
                                             pci_info_t *info)
{
    return (link < num_links()) ? RESULT_OK : RESULT_NOT_SUPPORTED;
}

result_t nvmlDeviceGetNvLinkRemotePciInfo(const int *gpu, unsigned link,
                                          pci_info_t *info)
{
    return nvmlDeviceGetNvLinkRemotePciInfo_v2(gpu, link, info);
}

/* NVSwitches complete a fabric within one machine too, but name no cluster */
result_t nvmlDeviceGetGpuFabricInfo(const int *gpu, fabric_info_t *info)
{
    *info = (fabric_info_t){.state = (num_links() > 0) ? FABRIC_COMPLETED : 0};
    return RESULT_OK;
}

/* Every version begins with its number, and goes on as the first does */
result_t nvmlDeviceGetGpuFabricInfoV(const int *gpu, unsigned *version)
{
    return nvmlDeviceGetGpuFabricInfo(gpu, (fabric_info_t *)(version + 1));
}
