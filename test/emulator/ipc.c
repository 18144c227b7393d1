/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Legacy IPC. A handle names the owner's descriptor of the backing, which the
 * importer opens through /proc. The free of the slab's last buffer closes it.
 */

#include "backing.h"
#include "device.h"
#include "queue.h"
#include "slab.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#define EMU_IPC_MAGIC 0x6370692d756d65ULL

typedef struct {
    uint64_t magic;
    uint64_t inode; /* Tells the allocation from the descriptor's next use */
    uint64_t file_system;
    emu_range_t range; /* Within the backing */
    pid_t pid;
    int fd;
} ipc_handle_t;

_Static_assert(sizeof(ipc_handle_t) <= CU_IPC_HANDLE_SIZE, "handle too large");

CUresult cuIpcGetMemHandle(CUipcMemHandle *opaque, CUdeviceptr address)
{
    EMU_CALL(cuIpcGetMemHandle, EMU_NEEDS_HEALTH);
    const emu_region_t *region = emu_region_find(address);
    ipc_handle_t handle;
    struct stat file;

    EMU_REQUIRE_ARG((opaque != NULL) && (region != NULL) &&
                    (region->kind == EMU_REGION_DEVICE) && !region->is_static);
    EMU_REQUIRE(fstat(region->slab->fd, &file) == 0,
                CUDA_ERROR_OPERATING_SYSTEM);

    handle = (ipc_handle_t){EMU_IPC_MAGIC,
                            file.st_ino,
                            file.st_dev,
                            {region->range.start - region->slab->range.start,
                             region->range.size},
                            getpid(),
                            region->slab->fd};
    memset(opaque, 0, sizeof(*opaque));
    memcpy(opaque, &handle, sizeof(handle));
    return CUDA_SUCCESS;
}

/* No device could import the dmabuf, so any descriptor stands for it */
CUresult cuMemGetHandleForAddressRange(void *fd_p, CUdeviceptr address,
                                       size_t size, CUmemRangeHandleType type,
                                       unsigned long long flags)
{
    EMU_CALL(cuMemGetHandleForAddressRange, EMU_NEEDS_HEALTH);
    const emu_region_t *region = emu_region_find(address);

    EMU_REQUIRE_ARG((fd_p != NULL) && (region != NULL) &&
                    (region->kind == EMU_REGION_DEVICE) &&
                    (type == CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD));
    *(int *)fd_p = eventfd(0, EFD_CLOEXEC);
    EMU_REQUIRE(*(int *)fd_p >= 0, CUDA_ERROR_OPERATING_SYSTEM);
    return CUDA_SUCCESS;
}

/* A lack of descriptors must not pass for a freed allocation */
static CUresult open_path(const char *path, int flags, int *fd_p)
{
    *fd_p = open(path, flags | O_CLOEXEC);
    EMU_REQUIRE(*fd_p >= 0, emu_backing_lacks_descriptors() ?
                                    CUDA_ERROR_OPERATING_SYSTEM :
                                    CUDA_ERROR_INVALID_VALUE);
    return CUDA_SUCCESS;
}

static CUresult open_backing(const ipc_handle_t *handle, int *fd_p)
{
    CUresult result = CUDA_ERROR_INVALID_VALUE;
    struct stat file;
    char path[64];
    int located;

    /* O_PATH opens nothing yet: by now the number may be a pipe or a device */
    snprintf(path, sizeof(path), "/proc/%d/fd/%d", handle->pid, handle->fd);
    EMU_TRY(open_path(path, O_PATH, &located));

    if ((fstat(located, &file) == 0) && (file.st_ino == handle->inode) &&
        (file.st_dev == handle->file_system)) {
        snprintf(path, sizeof(path), "/proc/self/fd/%d", located);
        result = open_path(path, O_RDWR, fd_p);
    }
    close(located);
    return result;
}

static CUresult check_reachable(int gpu, unsigned flags)
{
    if (gpu == emu_machine.gpus[emu_context_current()->device]) {
        return CUDA_SUCCESS;
    }

    EMU_REQUIRE(emu_machine.has_peer_access,
                CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    EMU_REQUIRE(flags & CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS,
                CUDA_ERROR_PEER_ACCESS_NOT_ENABLED);
    return CUDA_SUCCESS;
}

static CUresult import(const ipc_handle_t *handle, unsigned flags,
                       emu_region_t **region_p)
{
    CUresult result;
    size_t size;
    int gpu, fd;

    EMU_TRY(open_backing(handle, &fd));
    result = emu_backing_identify(fd, &gpu, &size);
    if (result == CUDA_SUCCESS) {
        result = check_reachable(gpu, flags);
    }

    if (result == CUDA_SUCCESS) {
        result = emu_slab_import(fd, handle->range, region_p);
    }

    close(fd);
    EMU_TRY(result);
    if (emu_device_of_gpu(gpu) != CU_DEVICE_INVALID) {
        (*region_p)->device = emu_device_of_gpu(gpu);
    }
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *address_p, CUipcMemHandle opaque,
                            unsigned flags)
{
    EMU_CALL(cuIpcOpenMemHandle, EMU_NEEDS_HEALTH | EMU_UNSAFE);
    emu_region_t *region;
    ipc_handle_t handle;

    memcpy(&handle, &opaque, sizeof(handle));
    EMU_REQUIRE_ARG((address_p != NULL) && (handle.magic == EMU_IPC_MAGIC) &&
                    !(flags & ~CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    EMU_REQUIRE(handle.pid != getpid(), CUDA_ERROR_INVALID_CONTEXT);

    EMU_TRY(import(&handle, flags, &region));
    ++region->num_opens;
    *address_p = region->range.start;
    return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address)
{
    EMU_CALL(cuIpcCloseMemHandle, EMU_NEEDS_CONTEXT | EMU_UNSAFE);
    emu_region_t *region = emu_region_find_start(address, EMU_REGION_IMPORTED);
    CUcontext context;

    EMU_REQUIRE_ARG(region != NULL);
    if (region->num_opens == 1) {
        const uint64_t id = region->buffer_id;

        /* Another thread may open it, or destroy its context, meanwhile */
        emu_queue_stall(region->context);
        region = emu_region_find(address);
        EMU_REQUIRE_ARG((region != NULL) && (region->buffer_id == id));
    }

    context = region->context;
    if (--region->num_opens == 0) {
        emu_region_destroy(region);
    }
    return context->error;
}
