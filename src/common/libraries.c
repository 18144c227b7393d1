/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "libraries.h"

#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    const char *name;
    unsigned to_skip;
    char path[PATH_MAX];
} ucx_cuda_library_search_t;

static int ucx_cuda_library_match(struct dl_phdr_info *info, size_t size,
                                  void *arg)
{
    ucx_cuda_library_search_t *search = arg;
    const char *file                  = basename(info->dlpi_name);
    const size_t length               = strlen(search->name);

    if ((strncmp(file, search->name, length) != 0) ||
        ((file[length] != '.') && (file[length] != '-')) ||
        (search->to_skip-- > 0)) {
        return 0;
    }

    snprintf(search->path, sizeof(search->path), "%s", info->dlpi_name);
    return 1;
}

/* Restarts dl_iterate_phdr() for each library, because a dlopen() inside its
 * callback can deadlock with another thread's dlopen() */
int ucx_cuda_libraries_visit(const char *name,
                             int (*visit)(void *library, void *arg), void *arg)
{
    ucx_cuda_library_search_t search = {.name = name};
    int result                       = 0;

    for (unsigned i = 1;
         (result == 0) && dl_iterate_phdr(ucx_cuda_library_match, &search);
         search.to_skip = i++) {
        void *library = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);

        result = (library != NULL) ? visit(library, arg) : 0;
    }

    return result;
}
