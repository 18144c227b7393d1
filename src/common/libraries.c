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

/* glibc has added the library's base to the entries that are addresses */
static uintptr_t ucx_cuda_dynamic_entry(const struct link_map *library,
                                        ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = library->l_ld; entry->d_tag != DT_NULL;
         ++entry) {
        if (entry->d_tag == tag) {
            return entry->d_un.d_val;
        }
    }

    return 0;
}

static void **ucx_cuda_got_find(const struct link_map *library,
                                ElfW(Sxword) table_tag, ElfW(Sxword) size_tag,
                                const char *name)
{
    const ElfW(Rela) *table  = (void *)ucx_cuda_dynamic_entry(library,
                                                              table_tag);
    const ElfW(Sym) *symbols = (void *)ucx_cuda_dynamic_entry(library,
                                                              DT_SYMTAB);
    const char *names  = (void *)ucx_cuda_dynamic_entry(library, DT_STRTAB);
    const size_t count = ucx_cuda_dynamic_entry(library, size_tag) /
                         sizeof(*table);

    if ((table == NULL) || (symbols == NULL) || (names == NULL)) {
        return NULL;
    }

    for (size_t i = 0; i < count; ++i) {
        if (strcmp(names + symbols[ELF64_R_SYM(table[i].r_info)].st_name,
                   name) == 0) {
            return (void **)(library->l_addr + table[i].r_offset);
        }
    }

    return NULL;
}

void **ucx_cuda_library_got_entry(const void *address, const char *name)
{
    struct link_map *library;
    void **entry;
    Dl_info info;

    if (!dladdr1(address, &info, (void **)&library, RTLD_DL_LINKMAP)) {
        return NULL;
    }

    /* The second table is for a library that was compiled with -fno-plt */
    entry = ucx_cuda_got_find(library, DT_JMPREL, DT_PLTRELSZ, name);
    return (entry != NULL) ?
                   entry :
                   ucx_cuda_got_find(library, DT_RELA, DT_RELASZ, name);
}
