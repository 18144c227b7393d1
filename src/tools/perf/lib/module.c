/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "module.h"
#include "record.h"
#include "util.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

void *perf_module_symbol(const char *name)
{
    void *module = dlopen(PERF_RC_MODULE, RTLD_LAZY | RTLD_NOLOAD);
    void *symbol;

    if (module == NULL) {
        return NULL;
    }

    symbol = dlsym(module, name);
    if (symbol == NULL) {
        perf_fatal(PERF_RC_MODULE " has no %s", name);
    }

    dlclose(module);
    return symbol;
}

void perf_module_add_resource(char names[PERF_NAMES_MAX], char *resource)
{
    /* That one reaches no peer */
    if (strcmp(resource, PERF_RC_TRANSPORT "/staging") == 0) {
        return;
    }

    if (strcmp(resource, PERF_RC_MESSAGES) != 0) {
        *strchrnul(resource, '/') = '\0';
    }
    perf_names_add(names, resource);
}

/* UCP has no query for this, and only UCP knows what its aliases leave */
void perf_module_list_transports(ucp_context_h context,
                                 char names[PERF_NAMES_MAX])
{
    char resource[PERF_NAME_MAX];
    const char *line;
    size_t length;
    char *text;
    FILE *stream = perf_open_text(&text, &length);

    ucp_context_print_info(context, stream);
    PERF_SYSCALL(fclose(stream));

    /* "flags -- TRANSPORT/DEVICE"; "a-" marks one that only sets up others */
    for (line = text; (line = strstr(line, " flags -")) != NULL; ++line) {
        if (sscanf(line, " flags %*s %47s", resource) == 1) {
            perf_module_add_resource(names, resource);
        }
    }

    free(text);
}
