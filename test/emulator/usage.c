/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* How much of a GPU is taken. /proc is the only record, so that a killed
 * process leaves no stale entry. */

#include "backing.h"

#include <dirent.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    int gpu;
    void *seen; /* A tree of names, as many processes may hold one file */
    size_t bytes;
} tally_t;

static int compare_names(const void *left, const void *right)
{
    return strcmp(left, right);
}

static void add_once(tally_t *tally, const char *name, size_t offset,
                     size_t size)
{
    char *key;

    if (asprintf(&key, "%.*s+%zu", (int)strcspn(name, " \n"), name, offset) <
        0) {
        emu_fatal("cannot name an allocation");
    }

    if (tfind(key, &tally->seen, compare_names) != NULL) {
        free(key);
    } else if (tsearch(key, &tally->seen, compare_names) != NULL) {
        tally->bytes += size;
    } else {
        emu_fatal("cannot list the GPU's allocations");
    }
}

/* START-END PERMISSIONS OFFSET ... */
static void add_block(tally_t *tally, const char *name, const char *line)
{
    char *rest;
    const size_t start = strtoull(line, &rest, 16);
    const size_t end   = strtoull(rest + 1, &rest, 16);

    add_once(tally, name, strtoull(rest + strlen(" rw-s "), NULL, 16),
             end - start - EMU_BLOCK_HEADER_SIZE);
}

/* A process that has ended, or that hides from us, holds nothing */
static CUresult result_of_failed_open(void)
{
    return emu_backing_lacks_descriptors() ? CUDA_ERROR_OPERATING_SYSTEM :
                                             CUDA_SUCCESS;
}

static CUresult add_mappings(tally_t *tally, pid_t pid)
{
    char path[64], line[256];
    size_t size;
    FILE *maps;
    int gpu;

    snprintf(path, sizeof(path), "/proc/%d/maps", pid);
    maps = fopen(path, "re");
    EMU_REQUIRE(maps != NULL, result_of_failed_open());

    while (fgets(line, sizeof(line), maps) != NULL) {
        const char *name = emu_backing_parse_name(line, &gpu, &size);

        if ((name == NULL) || (gpu != tally->gpu)) {
            continue;
        }
        if (size > 0) {
            add_once(tally, name, 0, size);
        } else {
            add_block(tally, name, line);
        }
    }
    fclose(maps);
    return CUDA_SUCCESS;
}

/* A chunk's shareable handle keeps it in use, like any other handle */
static CUresult add_descriptors(tally_t *tally, pid_t pid)
{
    const struct dirent *entry;
    char path[64];
    size_t size;
    DIR *fds;
    int gpu;

    snprintf(path, sizeof(path), "/proc/%d/fd", pid);
    fds = opendir(path);
    EMU_REQUIRE(fds != NULL, result_of_failed_open());

    while ((entry = readdir(fds)) != NULL) {
        char target[128] = "";
        const char *name;

        if (readlinkat(dirfd(fds), entry->d_name, target, sizeof(target) - 1) <
            0) {
            continue;
        }
        name = emu_backing_parse_name(target, &gpu, &size);
        if ((name != NULL) && (gpu == tally->gpu) && (size > 0)) {
            add_once(tally, name, 0, size);
        }
    }
    closedir(fds);
    return CUDA_SUCCESS;
}

static CUresult add_process(tally_t *tally, pid_t pid)
{
    EMU_TRY(add_mappings(tally, pid));
    return add_descriptors(tally, pid);
}

/* Check gives each test a process group, so tests that run side by side do not
 * see each other's memory */
CUresult emu_usage_of_gpu(int gpu, size_t *bytes_p)
{
    DIR *processes  = opendir("/proc");
    CUresult result = CUDA_SUCCESS;
    tally_t tally   = {.gpu = gpu};
    const struct dirent *entry;

    EMU_REQUIRE(processes != NULL, CUDA_ERROR_OPERATING_SYSTEM);
    while ((result == CUDA_SUCCESS) && ((entry = readdir(processes)) != NULL)) {
        const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

        if ((pid > 0) && (getpgid(pid) == getpgrp())) {
            result = add_process(&tally, pid);
        }
    }

    closedir(processes);
    tdestroy(tally.seen, free);
    *bytes_p = tally.bytes;
    return result;
}
