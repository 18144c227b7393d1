/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "device.h"
#include "region.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EMU_DEFAULT_MEMORY_MB 16384
#define EMU_MAX_MEMORY_MB     131072

/* Each GPU's UUID differs in its first four bytes, as prefixes may name it */
#define EMU_UUID_FORMAT "GPU-e000000%d-0000-4000-8000-000000000000"

emu_machine_t emu_machine;

static enum {
    STATE_FRESH,
    STATE_READY,
    STATE_NO_DEVICE,
    STATE_FORKED,
    STATE_EXITING
} state;

static const struct {
    CUdevice_attribute name;
    int value;
} nonzero_attributes[] = {
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
        {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, 1024},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, INT_MAX},
        {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
        {CU_DEVICE_ATTRIBUTE_MAX_PITCH, INT_MAX},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 4},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048},
        {CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT, 3},
        {CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS, 1},
        {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 1},
        {CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, 1},
        {CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, 1},
        {CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 1},
        {CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, 1},
        {CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, 1},
        {CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED, 1},
        {CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS, 1},
        {CU_DEVICE_ATTRIBUTE_CAN_USE_STREAM_WAIT_VALUE_NOR, 1},
        {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 1},
        {CU_DEVICE_ATTRIBUTE_MEMPOOL_SUPPORTED_HANDLE_TYPES,
         CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR},
        {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 1},
        {CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, 1},
        {CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, 1},
};

CUresult emu_check_initialized(void)
{
    EMU_REQUIRE(state != STATE_EXITING, CUDA_ERROR_DEINITIALIZED);
    return (state == STATE_READY) ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult emu_device_check(CUdevice device)
{
    return ((device >= 0) && (device < emu_machine.num_devices)) ?
                   CUDA_SUCCESS :
                   CUDA_ERROR_INVALID_DEVICE;
}

CUresult emu_device_check_location(const CUmemLocation *location)
{
    EMU_REQUIRE(location->type == CU_MEM_LOCATION_TYPE_DEVICE,
                CUDA_ERROR_NOT_SUPPORTED);
    return emu_device_check(location->id);
}

CUdevice emu_device_of_gpu(int gpu)
{
    for (CUdevice device = 0; device < emu_machine.num_devices; ++device) {
        if (emu_machine.gpus[device] == gpu) {
            return device;
        }
    }
    return CU_DEVICE_INVALID;
}

/* An index or the start of a UUID; -1 unless it names exactly one GPU */
static int parse_gpu(const char *text, size_t length, int num_gpus)
{
    int found = -1;
    char name[64];

    for (int gpu = 0; gpu < num_gpus; ++gpu) {
        snprintf(name, sizeof(name), EMU_UUID_FORMAT, gpu);
        if (((length == 1) && (*text == '0' + gpu)) ||
            ((length > strlen("GPU-")) && (strncmp(text, name, length) == 0))) {
            if (found >= 0) {
                return -1;
            }
            found = gpu;
        }
    }
    return found;
}

/* As with the driver, the list ends at its first bad entry */
static void find_visible_gpus(void)
{
    const char *list   = getenv("CUDA_VISIBLE_DEVICES");
    const int num_gpus = emu_num_gpus();

    if (list == NULL) {
        list = "0,1,2,3,4,5,6,7";
    }

    while (*list != '\0') {
        const size_t length = strcspn(list, ",");
        const int gpu       = parse_gpu(list, length, num_gpus);

        if ((gpu < 0) || (emu_device_of_gpu(gpu) != CU_DEVICE_INVALID)) {
            break;
        }
        emu_machine.gpus[emu_machine.num_devices++] = gpu;
        list += length + ((list[length] == ',') ? 1 : 0);
    }
}

/* The child has none of our threads, one of which may have held the lock */
static void disable_in_child(void)
{
    emu_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    state    = STATE_FORKED;
}

static void disable_at_exit(void)
{
    if (state == STATE_READY) {
        pthread_mutex_lock(&emu_lock);
        state = STATE_EXITING;
        pthread_mutex_unlock(&emu_lock);
    }
}

static void start_machine(void)
{
    const char *loading  = getenv("CUDA_MODULE_LOADING");
    const long memory_mb = emu_setting(EMU_ENV_MEMORY_MB, 0, 1,
                                       EMU_MAX_MEMORY_MB);

    find_visible_gpus();
    if (emu_machine.num_devices == 0) {
        state = STATE_NO_DEVICE;
        return;
    }

    emu_machine.has_peer_access    = emu_setting(EMU_ENV_PEER_ACCESS, 1, 0, 1);
    emu_machine.is_memory_size_set = memory_mb > 0;
    emu_machine.memory_size =
            ((memory_mb > 0) ? memory_mb : EMU_DEFAULT_MEMORY_MB) << 20;
    emu_machine.max_connections = emu_setting("CUDA_DEVICE_MAX_CONNECTIONS", 8,
                                              1, 32);
    emu_machine.loads_lazily    = (loading == NULL) ||
                               (strcmp(loading, "EAGER") != 0);

    emu_address_space_init();
    pthread_atfork(NULL, NULL, disable_in_child);
    if (atexit(disable_at_exit) != 0) {
        emu_fatal("cannot add an exit handler");
    }
    state = STATE_READY;
}

CUresult cuInit(unsigned flags)
{
    EMU_CALL(cuInit, EMU_NEEDS_NOTHING);

    EMU_REQUIRE_ARG(flags == 0);
    if (state == STATE_FRESH) {
        start_machine();
    }

    EMU_REQUIRE(state != STATE_NO_DEVICE, CUDA_ERROR_NO_DEVICE);
    return emu_check_initialized();
}

CUresult cuDriverGetVersion(int *version_p)
{
    EMU_CALL(cuDriverGetVersion, EMU_NEEDS_NOTHING);

    EMU_REQUIRE_ARG(version_p != NULL);
    *version_p = CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count_p)
{
    EMU_CALL(cuDeviceGetCount, EMU_NEEDS_INIT);

    EMU_REQUIRE_ARG(count_p != NULL);
    *count_p = emu_machine.num_devices;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device_p, int ordinal)
{
    EMU_CALL(cuDeviceGet, EMU_NEEDS_INIT);

    EMU_REQUIRE_ARG(device_p != NULL);
    EMU_TRY(emu_device_check(ordinal));
    *device_p = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device)
{
    EMU_CALL(cuDeviceGetName, EMU_NEEDS_INIT);

    EMU_REQUIRE_ARG((name != NULL) && (length > 0));
    EMU_TRY(emu_device_check(device));
    snprintf(name, length, "%s", EMU_DEVICE_NAME);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    EMU_CALL(cuDeviceGetUuid, EMU_NEEDS_INIT);

    EMU_REQUIRE_ARG(uuid != NULL);
    EMU_TRY(emu_device_check(device));

    /* The bytes of EMU_UUID_FORMAT */
    *uuid = (CUuuid){{[0] = (char)0xe0,
                      [3] = (char)emu_machine.gpus[device],
                      [6] = 0x40,
                      [8] = (char)0x80}};
    return CUDA_SUCCESS;
}

/* UCX binds the name that its own toolkit gives the call, which may not be ours
 */
#ifdef cuDeviceGetUuid
#undef cuDeviceGetUuid
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
        __attribute__((alias("cuDeviceGetUuid_v2")));
#else
CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
        __attribute__((alias("cuDeviceGetUuid")));
#endif

CUresult cuDeviceGetPCIBusId(char *bus_id, int length, CUdevice device)
{
    EMU_CALL(cuDeviceGetPCIBusId, EMU_NEEDS_INIT);

    EMU_REQUIRE_ARG((bus_id != NULL) && (length > 0));
    EMU_TRY(emu_device_check(device));
    snprintf(bus_id, length, "0000:%02X:00.0",
             EMU_GPU_PCI_BUS(emu_machine.gpus[device]));
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetByPCIBusId(CUdevice *device_p, const char *bus_id)
{
    EMU_CALL(cuDeviceGetByPCIBusId, EMU_NEEDS_INIT);
    const char *bus = (bus_id != NULL) ? strchr(bus_id, ':') : NULL;

    EMU_REQUIRE_ARG((device_p != NULL) && (bus != NULL));
    *device_p = emu_device_of_gpu((int)strtol(bus + 1, NULL, 16) -
                                  EMU_GPU_PCI_BUS(0));
    return emu_device_check(*device_p);
}

CUresult cuDeviceTotalMem(size_t *size_p, CUdevice device)
{
    EMU_CALL(cuDeviceTotalMem, EMU_NEEDS_INIT);

    EMU_REQUIRE_ARG(size_p != NULL);
    EMU_TRY(emu_device_check(device));
    *size_p = emu_machine.memory_size;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value_p, CUdevice_attribute name,
                              CUdevice device)
{
    EMU_CALL(cuDeviceGetAttribute, EMU_NEEDS_INIT);

    EMU_REQUIRE_ARG((value_p != NULL) && (name > 0) &&
                    (name < CU_DEVICE_ATTRIBUTE_MAX));
    EMU_TRY(emu_device_check(device));

    *value_p = 0;
    if (name == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID) {
        *value_p = EMU_GPU_PCI_BUS(emu_machine.gpus[device]);
    } else if (name == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) {
        *value_p = (int)emu_setting(EMU_ENV_GENERATION, 9, 5, 99);
    } else if (name == CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED) {
        *value_p = emu_supports_fabric();
    }
    for (size_t i = 0; i < EMU_ARRAY_SIZE(nonzero_attributes); ++i) {
        if (nonzero_attributes[i].name == name) {
            *value_p = nonzero_attributes[i].value;
        }
    }
    return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *can_access_p, CUdevice device,
                               CUdevice peer)
{
    EMU_CALL(cuDeviceCanAccessPeer, EMU_NEEDS_INIT);

    EMU_REQUIRE_ARG(can_access_p != NULL);
    EMU_TRY(emu_device_check(device));
    EMU_TRY(emu_device_check(peer));
    *can_access_p = (device != peer) && emu_machine.has_peer_access;
    return CUDA_SUCCESS;
}

/* Peers are joined as by PCIe: no rank, no atomics */
CUresult cuDeviceGetP2PAttribute(int *value_p, CUdevice_P2PAttribute name,
                                 CUdevice device, CUdevice peer)
{
    EMU_CALL(cuDeviceGetP2PAttribute, EMU_NEEDS_INIT);

    EMU_REQUIRE_ARG(value_p != NULL);
    EMU_TRY(emu_device_check(device));
    EMU_TRY(emu_device_check(peer));
    EMU_REQUIRE(device != peer, CUDA_ERROR_INVALID_DEVICE);
    *value_p = (name == CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED) &&
               emu_machine.has_peer_access;
    return CUDA_SUCCESS;
}
