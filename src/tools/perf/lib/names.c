/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "names.h"

#include <stdio.h>
#include <string.h>

int perf_names_contain(const char *list, const char *name)
{
    size_t length = strlen(name);

    for (const char *at = list; (at = strstr(at, name)) != NULL; at += length) {
        if (((at == list) || (at[-1] == ',')) &&
            ((at[length] == ',') || (at[length] == '\0'))) {
            return 1;
        }
    }

    return 0;
}

void perf_names_add(char list[PERF_NAMES_MAX], const char *name)
{
    size_t used = strlen(list);

    if (!perf_names_contain(list, name)) {
        snprintf(list + used, PERF_NAMES_MAX - used, "%s%s",
                 (used == 0) ? "" : ",", name);
    }
}

int perf_names_remove(char list[PERF_NAMES_MAX], const char *names)
{
    char copy[PERF_NAMES_MAX];
    char *rest = memcpy(copy, list, sizeof(copy));
    const char *name;

    list[0] = '\0';
    while ((name = strtok_r(rest, ",", &rest)) != NULL) {
        if (!perf_names_contain(names, name)) {
            perf_names_add(list, name);
        }
    }

    return list[0] != '\0';
}
