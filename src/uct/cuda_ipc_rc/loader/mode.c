/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mode.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

uct_cuda_rc_mode_t uct_cuda_rc_mode(void)
{
    static const char *const names[] = {
            [UCT_CUDA_RC_MODE_UNSET]     = "",
            [UCT_CUDA_RC_MODE_ON]        = "on",
            [UCT_CUDA_RC_MODE_EXCLUSIVE] = "exclusive",
            [UCT_CUDA_RC_MODE_STOCK]     = "stock"};
    const char *value       = getenv(UCT_CUDA_RC_MODE_VARIABLE);
    uct_cuda_rc_mode_t mode = UCT_CUDA_RC_MODE_UNSET;

    while ((value != NULL) && (mode < UCT_CUDA_RC_MODE_INVALID) &&
           (strcmp(value, names[mode]) != 0)) {
        ++mode;
    }

    return mode;
}

/* A backslash before a name only keeps UCX from taking it for an alias */
static int uct_cuda_rc_list_starts_with(const char *list, const char *name)
{
    list += (*list == '\\');
    return (strcspn(list, ",") == strlen(name)) &&
           (strncmp(list, name, strlen(name)) == 0);
}

static const char *uct_cuda_rc_list_rest(const char *list)
{
    list = strchrnul(list, ',');
    return list + (*list == ',');
}

static int uct_cuda_rc_list_has(const char *list, const char *name)
{
    while ((*list != '\0') && !uct_cuda_rc_list_starts_with(list, name)) {
        list = uct_cuda_rc_list_rest(list);
    }

    return *list != '\0';
}

/* Returns the names that take the place of the list's first, or NULL */
static const char *uct_cuda_rc_mode_replace(uct_cuda_rc_mode_t mode,
                                            const char *list)
{
    if (mode == UCT_CUDA_RC_MODE_STOCK) {
        return uct_cuda_rc_list_starts_with(list, "cuda_rc") ? "cuda_ipc" :
                                                               NULL;
    }

    if (mode != UCT_CUDA_RC_MODE_EXCLUSIVE) {
        return NULL;
    }

    /* The rest of the alias. UCP warns of a transport that it lacks. */
    if (uct_cuda_rc_list_starts_with(list, "cuda")) {
        return (access("/dev/gdrdrv", F_OK) == 0) ?
                       "cuda_copy,gdr_copy,cuda_rc" :
                       "cuda_copy,cuda_rc";
    }

    return uct_cuda_rc_list_starts_with(list, "cuda_ipc") ? "cuda_rc" : NULL;
}

static void uct_cuda_rc_mode_write_allowed(uct_cuda_rc_mode_t mode,
                                           const char *list, FILE *stream)
{
    for (const char *rest = list; *rest != '\0';
         rest             = uct_cuda_rc_list_rest(rest)) {
        const char *names = uct_cuda_rc_mode_replace(mode, rest);
        const char *comma = (rest == list) ? "" : ",";

        if (names != NULL) {
            fprintf(stream, "%s%s", comma, names);
        } else {
            fprintf(stream, "%s%.*s", comma, (int)strcspn(rest, ","), rest);
        }
    }

    if ((mode == UCT_CUDA_RC_MODE_ON) &&
        !uct_cuda_rc_list_has(list, "cuda_rc") &&
        (uct_cuda_rc_list_has(list, "cuda_ipc") ||
         uct_cuda_rc_list_has(list, "cuda"))) {
        fputs(",cuda_rc", stream);
    }
}

char *uct_cuda_rc_mode_amend(uct_cuda_rc_mode_t mode, const char *list)
{
    const int is_exclusive = (mode == UCT_CUDA_RC_MODE_EXCLUSIVE);
    char *amended          = NULL;
    size_t length;
    FILE *stream;

    stream = open_memstream(&amended, &length);
    if (stream == NULL) {
        return NULL;
    }

    if (strcmp(list, "all") == 0) {
        fputs(is_exclusive ? "^cuda_ipc" : list, stream);
    } else if (list[0] == '^') {
        fputs(list, stream);
        if (is_exclusive && !uct_cuda_rc_list_has(list + 1, "cuda_ipc")) {
            fputs(",cuda_ipc", stream);
        }
    } else {
        uct_cuda_rc_mode_write_allowed(mode, list, stream);
    }

    if (fclose(stream) != 0) {
        free(amended);
        return NULL;
    }

    return amended;
}
