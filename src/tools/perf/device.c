/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "device.h"
#include "util.h"

#include <ucs/debug/log_def.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PERF_DEVICE_PREFIX   "UCX_CUDA_IPC_RC_"
#define PERF_DEVICE_UNPARSED "Invalid value for "
#define PERF_DEVICE_LETTERS  "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* A log handler gets no argument of its own */
static struct {
    char text[PATH_MAX];
    ucs_log_level_t user_level;
} perf_device_log;

static ucs_log_func_rc_t __attribute__((format(printf, 6, 0)))
perf_device_on_log(const char *file, unsigned line, const char *function,
                   ucs_log_level_t level,
                   const ucs_log_component_config_t *config, const char *format,
                   va_list ap)
{
    char *text  = perf_device_log.text;
    size_t used = strlen(text);
    char message[PATH_MAX];

    if (level > UCS_LOG_LEVEL_WARN) {
        return UCS_LOG_FUNC_RC_CONTINUE;
    }

    vsnprintf(message, sizeof(message), format, ap);
    snprintf(text + used, PATH_MAX - used, "%s%.*s", (used > 0) ? "; " : "",
             (int)strcspn(message, "\n"), message);
    return (level > perf_device_log.user_level) ? UCS_LOG_FUNC_RC_STOP :
                                                  UCS_LOG_FUNC_RC_CONTINUE;
}

static int perf_device_is_in(uct_md_h md)
{
    uct_tl_resource_desc_t *resources;
    uct_iface_config_t *config;
    unsigned count, i;
    int found = 0;

    if (uct_md_query_tl_resources(md, &resources, &count) != UCS_OK) {
        return 0;
    }

    for (i = 0; i < count; ++i) {
        found |= (strcmp(resources[i].dev_name, PERF_RC_DEVICE) == 0);
    }

    uct_release_tl_resource_list(resources);
    if (!found || (uct_md_iface_config_read(md, PERF_RC_TRANSPORT, NULL, NULL,
                                            &config) != UCS_OK)) {
        return 0;
    }

    uct_config_release(config);
    return 1;
}

/* The steps by which UCP comes to the device */
static int perf_device_find(uct_component_h component)
{
    uct_component_attr_t attr = {
            .field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT};
    uct_md_config_t *config;
    ucs_status_t status;
    uct_md_h md;
    int found;

    if ((uct_component_query(component, &attr) != UCS_OK) ||
        (attr.md_resource_count == 0) ||
        (uct_md_config_read(component, NULL, NULL, &config) != UCS_OK)) {
        return 0;
    }

    /* Its one memory domain has the component's name */
    status = uct_md_open(component, PERF_RC_COMPONENT, config, &md);
    uct_config_release(config);
    if (status != UCS_OK) {
        return 0;
    }

    found = perf_device_is_in(md);
    uct_md_close(md);
    return found;
}

/* Returns 0 unless the text blames a setting that follows these words */
static int perf_device_blames(const char *text, const char *words,
                              const char *sequel, perf_problem_t *problem)
{
    const char *name = strstr(text, words);
    char variable[PATH_MAX];
    int length;

    if (name == NULL) {
        return 0;
    }

    name += strlen(words);
    length = strspn(name, PERF_DEVICE_LETTERS);
    PERF_MODULE_SAY(variable, PERF_DEVICE_PREFIX "%.*s", length, name);

    /* "NAME=y" offers a way to force the module in, and blames nothing */
    if ((getenv(variable) != NULL) && (name[length] != '=')) {
        PERF_MODULE_SAY(problem->remedy, "unset %s", variable);
    } else if (strncmp(name + length, sequel, strlen(sequel)) == 0) {
        PERF_MODULE_SAY(problem->remedy, "correct %s in ucx.conf", variable);
    } else {
        return 0;
    }

    return 1;
}

static void perf_device_explain(const char *text, perf_problem_t *problem)
{
    const char *mode = getenv(PERF_RC_MODE);

    if ((mode != NULL) && (strcmp(mode, "stock") == 0)) {
        PERF_MODULE_SAY(problem->reason, "--stock leaves cuda_rc out");
        PERF_MODULE_SAY(problem->remedy, "unset " PERF_RC_MODE);
        return;
    }

    if (text[0] == '\0') {
        PERF_MODULE_SAY(problem->reason, PERF_RC_COMPONENT " offers no device");
        PERF_MODULE_SAY(problem->remedy,
                        "export UCX_LOG_LEVEL=debug to see why");
        return;
    }

    /* Unlike the module, UCX's parser names a setting without its prefix */
    PERF_MODULE_SAY(problem->reason, "%s", text);
    if (!perf_device_blames(text, PERF_DEVICE_UNPARSED, ":", problem) &&
        !perf_device_blames(text, PERF_DEVICE_PREFIX, " must", problem)) {
        PERF_MODULE_SAY(problem->remedy,
                        "leave the data to stock cuda_ipc while that holds");
    }
}

int perf_device_is_offered(uct_component_h component, perf_problem_t *problem)
{
    ucs_log_level_t *level = &ucs_global_opts.log_component.log_level;
    int found;

    /* Under UCX_LOG_LEVEL=error, a warning would reach no handler */
    perf_device_log.text[0]    = '\0';
    perf_device_log.user_level = *level;
    if (*level < UCS_LOG_LEVEL_WARN) {
        *level = UCS_LOG_LEVEL_WARN;
    }

    ucs_log_push_handler(perf_device_on_log);
    found = perf_device_find(component);
    ucs_log_pop_handler();
    *level = perf_device_log.user_level;

    if (!found) {
        perf_device_explain(perf_device_log.text, problem);
    }

    return found;
}
