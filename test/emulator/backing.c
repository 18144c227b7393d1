/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "backing.h"
#include "device.h"
#include "region.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* The name is all that another process can learn of a file from /proc */
#define EMU_FILE_PREFIX "cuda-emulator:"
#define EMU_FILE_FORMAT EMU_FILE_PREFIX "%d:%zu:%d.%llu"

typedef struct {
    char **names;
    size_t count;
} name_list_t;

static int create_file(const char *name)
{
    int fd = memfd_create(name, MFD_CLOEXEC);
    struct rlimit limit;

    /* The driver spends no descriptor on an allocation, so make room */
    if ((fd < 0) && (errno == EMFILE) &&
        (getrlimit(RLIMIT_NOFILE, &limit) == 0)) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
        fd = memfd_create(name, MFD_CLOEXEC);
    }
    return fd;
}

CUresult emu_backing_create(int gpu, size_t size, int *fd_p)
{
    /* Asking the other processes is slow, so only a chosen size is shared */
    const size_t in_use = emu_machine.is_memory_size_set ?
                                  emu_backing_in_use(gpu) :
                                  emu_region_bytes_on_gpu(gpu);
    char name[96];

    EMU_REQUIRE((size <= emu_machine.memory_size) &&
                        (in_use <= emu_machine.memory_size - size),
                CUDA_ERROR_OUT_OF_MEMORY);

    snprintf(name, sizeof(name), EMU_FILE_FORMAT, gpu, size, getpid(),
             (unsigned long long)emu_new_id());
    *fd_p = create_file(name);
    EMU_REQUIRE(*fd_p >= 0, CUDA_ERROR_OUT_OF_MEMORY);
    if (ftruncate(*fd_p, (off_t)size) != 0) {
        close(*fd_p);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    return CUDA_SUCCESS;
}

/* Returns where the file's name starts in the text, or NULL if there is none */
static const char *parse_name(const char *text, int *gpu_p, size_t *size_p)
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

CUresult emu_backing_identify(int fd, int *gpu_p, size_t *size_p)
{
    char path[64], target[128] = "";

    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    EMU_REQUIRE_ARG(readlink(path, target, sizeof(target) - 1) > 0);
    EMU_REQUIRE_ARG(parse_name(target, gpu_p, size_p) != NULL);
    return CUDA_SUCCESS;
}

/* Returns whether the name is new */
static bool remember(name_list_t *list, const char *name)
{
    for (size_t i = 0; i < list->count; ++i) {
        if (strcmp(list->names[i], name) == 0) {
            return false;
        }
    }

    list->names = reallocarray(list->names, list->count + 1, sizeof(char *));
    if ((list->names == NULL) ||
        ((list->names[list->count++] = strdup(name)) == NULL)) {
        emu_fatal("cannot list the GPU's allocations");
    }
    return true;
}

static size_t add_process(pid_t pid, int gpu, name_list_t *seen)
{
    size_t total = 0, size;
    char path[64], line[256];
    const char *name;
    int file_gpu;
    FILE *maps;

    snprintf(path, sizeof(path), "/proc/%d/maps", pid);
    maps = fopen(path, "re");
    if (maps == NULL) {
        return 0;
    }

    while (fgets(line, sizeof(line), maps) != NULL) {
        name = parse_name(line, &file_gpu, &size);
        if ((name != NULL) && (file_gpu == gpu) && remember(seen, name)) {
            total += size;
        }
    }
    fclose(maps);
    return total;
}

/* Check gives each test a process group, so tests that run side by side do not
 * see each other's memory */
size_t emu_backing_in_use(int gpu)
{
    DIR *processes   = opendir("/proc");
    name_list_t seen = {NULL, 0};
    const struct dirent *entry;
    size_t total = 0;

    if (processes == NULL) {
        emu_fatal("cannot read /proc: %s", strerror(errno));
    }

    while ((entry = readdir(processes)) != NULL) {
        const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

        if ((pid > 0) && (getpgid(pid) == getpgrp())) {
            total += add_process(pid, gpu, &seen);
        }
    }

    closedir(processes);
    while (seen.count > 0) {
        free(seen.names[--seen.count]);
    }
    free(seen.names);
    return total;
}
