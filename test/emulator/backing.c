/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "backing.h"
#include "device.h"
#include "region.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static CUresult create_file(int gpu, size_t size, int *fd_p)
{
    struct rlimit limit;
    char name[96];

    snprintf(name, sizeof(name), EMU_FILE_PREFIX "%d:%zu:%d.%llu", gpu, size,
             getpid(), (unsigned long long)emu_new_id());
    *fd_p = memfd_create(name, MFD_CLOEXEC);

    /* The driver spends no descriptor on an allocation, so make room */
    if ((*fd_p < 0) && (errno == EMFILE) &&
        (getrlimit(RLIMIT_NOFILE, &limit) == 0)) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
        *fd_p = memfd_create(name, MFD_CLOEXEC);
    }
    return (*fd_p >= 0) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult emu_backing_check_room(int gpu, size_t size)
{
    size_t in_use;

    /* Asking the other processes is slow, so only a chosen size is shared */
    if (emu_machine.is_memory_size_set) {
        EMU_TRY(emu_usage_of_gpu(gpu, &in_use));
    } else {
        in_use = emu_region_bytes_on_gpu(gpu);
    }

    EMU_REQUIRE((size <= emu_machine.memory_size) &&
                        (in_use <= emu_machine.memory_size - size),
                CUDA_ERROR_OUT_OF_MEMORY);
    return CUDA_SUCCESS;
}

CUresult emu_backing_create(int gpu, size_t size, int *fd_p)
{
    EMU_TRY(emu_backing_check_room(gpu, size));
    EMU_TRY(create_file(gpu, size, fd_p));
    if (ftruncate(*fd_p, (off_t)size) != 0) {
        close(*fd_p);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    return CUDA_SUCCESS;
}

CUresult emu_backing_create_pool(int gpu, int *fd_p)
{
    return create_file(gpu, 0, fd_p);
}

const char *emu_backing_parse_name(const char *text, int *gpu_p, size_t *size_p)
{
    const char *name = strstr(text, EMU_FILE_PREFIX);
    char *end;

    if (name == NULL) {
        return NULL;
    }

    *gpu_p = (int)strtol(name + strlen(EMU_FILE_PREFIX), &end, 10);
    if (*end != ':') {
        return NULL;
    }
    *size_p = strtoull(end + 1, NULL, 10);
    return name;
}

static bool read_name(int fd, int *gpu_p, size_t *size_p)
{
    char path[64], target[128] = "";

    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    return (readlink(path, target, sizeof(target) - 1) > 0) &&
           (emu_backing_parse_name(target, gpu_p, size_p) != NULL);
}

CUresult emu_backing_identify(int fd, int *gpu_p, size_t *size_p)
{
    EMU_REQUIRE_ARG(read_name(fd, gpu_p, size_p) && (*size_p > 0));
    return CUDA_SUCCESS;
}

CUresult emu_backing_identify_pool(int fd, int *gpu_p)
{
    size_t size;

    EMU_REQUIRE_ARG(read_name(fd, gpu_p, &size) && (size == 0));
    return CUDA_SUCCESS;
}

static bool has_imex_channel(void)
{
    DIR *channels = opendir("/dev/nvidia-caps-imex-channels");
    bool is_found = false;
    const struct dirent *entry;

    if (channels == NULL) {
        return false;
    }

    while (!is_found && ((entry = readdir(channels)) != NULL)) {
        is_found = (fnmatch("channel*", entry->d_name, 0) == 0) &&
                   (faccessat(dirfd(channels), entry->d_name, R_OK, 0) == 0);
    }
    closedir(channels);
    return is_found;
}

CUresult emu_backing_check_handle_types(unsigned types)
{
    EMU_REQUIRE(!(types & CU_MEM_HANDLE_TYPE_FABRIC) ||
                        (emu_supports_fabric() && has_imex_channel()),
                CUDA_ERROR_NOT_PERMITTED);
    EMU_REQUIRE(!(types & ~(CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR |
                            CU_MEM_HANDLE_TYPE_FABRIC)),
                CUDA_ERROR_NOT_SUPPORTED);
    return CUDA_SUCCESS;
}

CUresult emu_backing_duplicate(int fd, int *copy_p)
{
    *copy_p = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return (*copy_p >= 0) ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
}

bool emu_backing_lacks_descriptors(void)
{
    return (errno == EMFILE) || (errno == ENFILE);
}
