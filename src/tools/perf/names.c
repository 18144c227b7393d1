/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "names.h"
#include "util.h"

#include <stdio.h>
#include <string.h>

/* A backslash before a name only keeps UCX from taking it for an alias */
static const char *perf_names_find(const char *list, const char *name)
{
    const char *item = list + (list[0] == '^');
    size_t length, skip;

    for (; *item != '\0'; item += length + (item[length] == ',')) {
        length = strcspn(item, ",");
        skip   = (item[0] == '\\');
        if ((length - skip == strlen(name)) &&
            (strncmp(item + skip, name, length - skip) == 0)) {
            return item;
        }
    }

    return NULL;
}

int perf_names_contain(const char *list, const char *name)
{
    return perf_names_find(list, name) != NULL;
}

int perf_names_allow(const char *list, const char *name)
{
    return (strcmp(list, PERF_NAMES_ALL) == 0) ||
           (perf_names_contain(list, name) != (list[0] == '^'));
}

static void perf_names_append(char list[PERF_NAMES_MAX], const char *name)
{
    size_t used = strlen(list);
    size_t room = PERF_NAMES_MAX - used;

    if ((size_t)snprintf(list + used, room, "%s%s", (used == 0) ? "" : ",",
                         name) >= room) {
        perf_fatal("a list of UCX's has more than %d characters",
                   PERF_NAMES_MAX - 1);
    }
}

static void perf_names_remove(char list[PERF_NAMES_MAX], const char *name)
{
    const char *item, *rest;
    size_t start;

    while ((item = perf_names_find(list, name)) != NULL) {
        start = item - list;
        rest  = item + strcspn(item, ",");
        if (*rest == ',') {
            ++rest;
        } else if ((start > 0) && (list[start - 1] == ',')) {
            --start;
        }

        memmove(list + start, rest, strlen(rest) + 1);
    }
}

void perf_names_add(char list[PERF_NAMES_MAX], const char *name)
{
    if (perf_names_allow(list, name)) {
        return;
    }

    if (list[0] == '^') {
        perf_names_remove(list, name);
    } else {
        perf_names_append(list, name);
    }

    if (strcmp(list, "^") == 0) {
        snprintf(list, PERF_NAMES_MAX, PERF_NAMES_ALL);
    }
}
