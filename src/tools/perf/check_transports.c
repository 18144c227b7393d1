/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "check_steps.h"
#include "module.h"
#include "names.h"
#include "verdict.h"

#include <ucp/api/ucp.h>
#include <ucs/config/parser.h>

#include <stdio.h>
#include <string.h>

#define PERF_CHECK_COPY  "cuda_copy"
#define PERF_CHECK_STOCK "cuda_ipc"
#define PERF_CHECK_ALIAS "cuda"

/* They carry active messages, but by default not in peer error mode */
#define PERF_CHECK_SHARED_MEMORY "posix,sysv,xpmem"

/* They carry no active message to another process, and serve no network */
#define PERF_CHECK_LOCAL_COPIES \
    "self,cma,knem,cuda_copy,cuda_ipc,cuda_rc,rocm_copy,rocm_ipc,ze_copy,ze_" \
    "ipc"

/* They serve a network, but carry no active message */
#define PERF_CHECK_NETWORK_COPIES "gdr_copy,rc_gda,gga_mlx5,gaudi_gdr"

/* What UCP has under one value of UCX_TLS */
typedef struct {
    char names[PERF_NAMES_MAX];
    char network[PERF_NAMES_MAX];
    int has_messages;
    int has_peer_errors;
} perf_resources_t;

typedef struct {
    char setting[PERF_NAMES_MAX]; /* UCX_TLS, wherever it was set */
    perf_resources_t in_use;
    perf_resources_t with_all; /* What this lacks is not UCX_TLS's doing */
    int blames_setting;
    int failed;
} perf_transports_t;

/* From UCP, which also reads ucx.conf */
static void perf_check_read_setting(char setting[PERF_NAMES_MAX])
{
    static const char key[] = "\nUCX_TLS=";
    ucp_config_t *config;
    const char *value;
    size_t length;
    char *text;
    FILE *stream = perf_open_text(&text, &length);

    PERF_SYSCALL(fputc('\n', stream));
    PERF_UCX(ucp_config_read(NULL, NULL, &config));
    ucp_config_print(config, stream, NULL, UCS_CONFIG_PRINT_CONFIG);
    ucp_config_release(config);
    PERF_SYSCALL(fclose(stream));

    value = strstr(text, key);
    value = (value != NULL) ? (value + strlen(key)) : PERF_NAMES_ALL;
    snprintf(setting, PERF_NAMES_MAX, "%.*s", (int)strcspn(value, "\n"), value);
    free(text);
}

static void perf_check_add_resource(perf_resources_t *resources,
                                    const char *name)
{
    perf_names_add(resources->names, name);
    if (perf_names_contain(PERF_CHECK_SHARED_MEMORY, name)) {
        resources->has_messages = 1;
    } else if (!perf_names_contain(PERF_CHECK_LOCAL_COPIES, name)) {
        perf_names_add(resources->network, name);
        if (!perf_names_contain(PERF_CHECK_NETWORK_COPIES, name)) {
            resources->has_messages = resources->has_peer_errors = 1;
        }
    }
}

/* Only UCP knows what its aliases and lists of devices leave */
static void perf_check_list_resources(ucp_context_h context,
                                      perf_resources_t *resources)
{
    char name[PERF_NAME_MAX], device[PERF_NAME_MAX];
    const char *line;
    size_t length;
    char *text;
    FILE *stream = perf_open_text(&text, &length);

    ucp_context_print_info(context, stream);
    PERF_SYSCALL(fclose(stream));

    /* "flags -- TRANSPORT/DEVICE"; "a-" marks one that only sets up others */
    for (line = text; (line = strstr(line, " flags -")) != NULL; ++line) {
        if (sscanf(line, " flags %*s %47[^/\n]/%47s", name, device) != 2) {
            continue;
        }

        /* cuda_rc's other device only stages, and reaches no peer */
        if ((strcmp(name, PERF_RC_TRANSPORT) != 0) ||
            (strcmp(device, PERF_RC_DEVICE) == 0)) {
            perf_check_add_resource(resources, name);
        }
    }

    free(text);
}

static void perf_check_read_resources(int with_all, perf_resources_t *resources)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features   = UCP_FEATURE_TAG};
    ucp_context_h context;
    ucp_config_t *config;
    ucs_status_t status;

    PERF_UCX(ucp_config_read(NULL, NULL, &config));
    if (with_all) {
        PERF_UCX(ucp_config_modify(config, "TLS", PERF_NAMES_ALL));
    }

    status = ucp_init(&params, config, &context);
    ucp_config_release(config);

    /* UCP fails if no transport is left, and in other ways for a bad list */
    if (status == UCS_OK) {
        perf_check_list_resources(context, resources);
        ucp_cleanup(context);
    } else if (with_all && (status != UCS_ERR_NO_DEVICE)) {
        perf_check_ucx(status, "ucp_init");
    }
}

static void perf_check_blame(perf_transports_t *transports, const char *label,
                             const char *names, const char *consequence)
{
    perf_verdict_print(label, "UCX_TLS %s %s%s",
                       (transports->setting[0] == '^') ? "excludes" : "lacks",
                       names, consequence);
    transports->blames_setting = 1;
}

static void perf_check_need(perf_transports_t *transports, const char *name,
                            const char *devices_setting,
                            const char *consequence)
{
    if (perf_names_contain(transports->in_use.names, name)) {
        return;
    }

    transports->failed = 1;
    if (perf_names_contain(transports->with_all.names, name)) {
        perf_check_blame(transports, PERF_VERDICT_PROBLEM, name, consequence);
    } else {
        perf_verdict_print(PERF_VERDICT_PROBLEM, "UCP has no device for %s",
                           name);
        perf_verdict_print(PERF_VERDICT_FIX, "export %s=all", devices_setting);
    }
}

static void perf_check_messages(perf_transports_t *transports)
{
    if (!transports->in_use.has_messages) {
        transports->failed = 1;
        perf_verdict_print(PERF_VERDICT_PROBLEM,
                           "no transport is left for UCP's control messages, "
                           "which cuda_rc does not carry");
        if (transports->with_all.has_messages) {
            transports->blames_setting = 1;
        } else {
            perf_verdict_print(PERF_VERDICT_FIX, "export UCX_SHM_DEVICES=all");
        }
    } else if (!transports->in_use.has_peer_errors) {
        perf_verdict_print(PERF_VERDICT_WARNING,
                           "no transport is fit for control messages in peer "
                           "error mode, which Dask and NIXL use");
        if (transports->with_all.has_peer_errors) {
            transports->blames_setting = 1;
        } else {
            perf_verdict_print(PERF_VERDICT_FIX,
                               "let UCX_NET_DEVICES name a device that is up; "
                               "lo is enough on one machine");
        }
    }
}

static void perf_check_gpu_transports(perf_transports_t *transports,
                                      int has_module)
{
    const char *setting = transports->setting;
    const char *hint    = ((setting[0] != '^') &&
                        perf_names_contain(setting, PERF_CHECK_ALIAS)) ?
                                  ": the alias cuda does not include it" :
                                  "";

    perf_check_need(transports, PERF_CHECK_COPY, "UCX_ACC_DEVICES",
                    ": UCX would take GPU memory for host memory, and crash");
    if (has_module) {
        perf_check_need(transports, PERF_RC_TRANSPORT, "UCX_SHM_DEVICES", hint);
        return;
    }

    /* Without the module UCP cannot tell, but no alias stands for cuda_rc */
    if (!perf_names_allow(setting, PERF_RC_TRANSPORT)) {
        perf_check_blame(transports, PERF_VERDICT_PROBLEM, PERF_RC_TRANSPORT,
                         hint);
    }

    if (perf_names_contain(transports->with_all.names, PERF_CHECK_STOCK) &&
        !perf_names_contain(transports->in_use.names, PERF_CHECK_STOCK)) {
        perf_check_blame(transports, PERF_VERDICT_PROBLEM, PERF_CHECK_STOCK,
                         ", which must stay enabled while cuda_rc stays out");
    }
}

static void perf_check_network(perf_transports_t *transports)
{
    char dropped[PERF_NAMES_MAX] = "";
    char network[PERF_NAMES_MAX];
    char *rest = network;
    const char *name;

    memcpy(network, transports->with_all.network, sizeof(network));
    while ((name = strtok_r(rest, ",", &rest)) != NULL) {
        if (!perf_names_contain(transports->in_use.network, name)) {
            perf_names_add(dropped, name);
        }
    }

    if (dropped[0] != '\0') {
        perf_check_blame(transports, PERF_VERDICT_WARNING, dropped,
                         ", which UCP would use here to reach other machines");
    }
}

/* Never a list: it would turn off whatever another machine has besides */
static void perf_check_advise_all(void)
{
    char from_files[PERF_NAMES_MAX];

    PERF_SYSCALL(unsetenv("UCX_TLS"));
    perf_check_read_setting(from_files);
    perf_verdict_print(PERF_VERDICT_FIX, "%s",
                       (strcmp(from_files, PERF_NAMES_ALL) == 0) ?
                               "unset UCX_TLS" :
                               "export UCX_TLS=all");
}

/* By UCX's own parser, which knows ucx.conf and every way to write yes */
static int perf_check_is_on(const char *name)
{
    ucs_config_field_t table[] = {{name, "n", "", 0, UCS_CONFIG_TYPE_BOOL},
                                  {NULL}};
    ucs_config_global_list_entry_t entry = {
            .name = name, .prefix = "", .table = table, .size = sizeof(int)};
    int value = 0;

    PERF_UCX(ucs_config_parser_fill_opts(&value, &entry, "UCX_", 0));
    return value;
}

static void perf_check_shared_memory_errors(void)
{
    static const char *const variables[] = {
            "UCX_MM_ERROR_HANDLING", "UCX_POSIX_ERROR_HANDLING",
            "UCX_SYSV_ERROR_HANDLING", "UCX_XPMEM_ERROR_HANDLING"};
    size_t i;

    for (i = 0; i < ucs_static_array_size(variables); ++i) {
        if (perf_check_is_on(variables[i] + strlen("UCX_"))) {
            perf_verdict_print(PERF_VERDICT_WARNING,
                               "%s is on: one kill -9 of a peer can hang the "
                               "survivor for all its peers, with stock UCX too",
                               variables[i]);
            perf_verdict_print(PERF_VERDICT_FIX, "export %s=n", variables[i]);
        }
    }
}

int perf_check_transports(int has_module)
{
    perf_transports_t transports = {0};
    const char *names            = transports.in_use.names;

    perf_check_read_setting(transports.setting);
    perf_check_read_resources(1, &transports.with_all);
    if (strcmp(transports.setting, PERF_NAMES_ALL) == 0) {
        transports.in_use = transports.with_all;
    } else {
        perf_check_read_resources(0, &transports.in_use);
    }

    perf_verdict_print("UCX_TLS", "%s (UCP has %s)", transports.setting,
                       (names[0] != '\0') ? names : "nothing");
    perf_check_shared_memory_errors();
    perf_check_messages(&transports);
    perf_check_gpu_transports(&transports, has_module);
    perf_check_network(&transports);
    if (transports.blames_setting) {
        perf_check_advise_all();
    }

    return !transports.failed;
}
