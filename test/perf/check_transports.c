/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "check_steps.h"
#include "module.h"
#include "names.h"
#include "verdict.h"

#include <ucp/api/ucp.h>

#include <stdio.h>
#include <string.h>

#define PERF_CHECK_COPY  "cuda_copy"
#define PERF_CHECK_STOCK "cuda_ipc"
#define PERF_CHECK_ALIAS "cuda"

/* They carry no active message to another process */
#define PERF_CHECK_NO_MESSAGES \
    "self,cma,knem,cuda_copy,cuda_ipc,cuda_rc,gdr_copy,rc_gda,gga_mlx5," \
    "rocm_copy,rocm_ipc,ze_copy,ze_ipc,gaudi_gdr"

/* They do, but by default not in peer error mode */
#define PERF_CHECK_SHARED_MEMORY "posix,sysv,xpmem"

typedef struct {
    char setting[PERF_NAMES_MAX]; /* UCX_TLS, wherever it was set */
    char advised[PERF_NAMES_MAX];
    char in_use[PERF_NAMES_MAX];
    int has_messages;
    int has_peer_errors;
    int failed;
} perf_transports_t;

static FILE *perf_check_open_text(char **text, size_t *length)
{
    FILE *stream = open_memstream(text, length);

    perf_check_errno((stream == NULL) ? errno : 0, "open_memstream");
    return stream;
}

/* From UCP, which also reads ucx.conf */
static void perf_check_read_setting(const ucp_config_t *config,
                                    perf_transports_t *transports)
{
    static const char key[] = "\nUCX_TLS=";
    const char *value;
    size_t length;
    char *text;
    FILE *stream = perf_check_open_text(&text, &length);

    PERF_SYSCALL(fputc('\n', stream));
    ucp_config_print(config, stream, NULL, UCS_CONFIG_PRINT_CONFIG);
    PERF_SYSCALL(fclose(stream));

    value = strstr(text, key);
    value = (value != NULL) ? (value + strlen(key)) : "all";
    snprintf(transports->setting, PERF_NAMES_MAX, "%.*s",
             (int)strcspn(value, "\n"), value);
    free(text);
}

static int perf_check_shares_with_peer_errors(void)
{
    static const char *const variables[] = {"UCX_MM_ERROR_HANDLING",
                                            "UCX_POSIX_ERROR_HANDLING",
                                            "UCX_SYSV_ERROR_HANDLING"};
    const char *value;
    size_t i;

    for (i = 0; i < ucs_static_array_size(variables); ++i) {
        value = getenv(variables[i]);
        if ((value != NULL) &&
            perf_names_contain("y,Y,yes,YES,on,ON,1", value)) {
            return 1;
        }
    }

    return 0;
}

/* Only UCP knows what its aliases and lists of devices leave */
static void perf_check_read_resources(ucp_context_h context,
                                      perf_transports_t *transports)
{
    char name[PERF_NAME_MAX], device[PERF_NAME_MAX];
    const char *line;
    size_t length;
    char *text;
    FILE *stream = perf_check_open_text(&text, &length);

    ucp_context_print_info(context, stream);
    PERF_SYSCALL(fclose(stream));

    /* "flags -- TRANSPORT/DEVICE"; "a-" marks one that only sets up others */
    for (line = text; (line = strstr(line, " flags -")) != NULL; ++line) {
        if (sscanf(line, " flags %*s %47[^/\n]/%47s", name, device) != 2) {
            continue;
        }

        /* That device reaches no peer */
        if ((strcmp(name, PERF_RC_TRANSPORT) == 0) &&
            (strcmp(device, "staging") == 0)) {
            continue;
        }

        perf_names_set(transports->in_use, name, 1);
        if (!perf_names_contain(PERF_CHECK_NO_MESSAGES, name)) {
            transports->has_messages = 1;
            transports->has_peer_errors |= !perf_names_contain(
                                                   PERF_CHECK_SHARED_MEMORY,
                                                   name) ||
                                           perf_check_shares_with_peer_errors();
        }
    }

    free(text);
}

static void perf_check_read_transports(perf_transports_t *transports)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features   = UCP_FEATURE_TAG};
    ucp_context_h context;
    ucp_config_t *config;
    ucs_status_t status;

    PERF_UCX(ucp_config_read(NULL, NULL, &config));
    perf_check_read_setting(config, transports);
    status = ucp_init(&params, config, &context);
    ucp_config_release(config);

    /* That is how UCP says that it is left with no transport at all */
    if (status != UCS_ERR_NO_DEVICE) {
        perf_check_ucx(status, "ucp_init");
        perf_check_read_resources(context, transports);
        ucp_cleanup(context);
    }
}

/* Write out the alias, since its members need different treatment */
static void perf_check_expand_alias(char list[PERF_NAMES_MAX], int has_gdr_copy)
{
    int allowed = (list[0] != '^');

    if (perf_names_contain(list, PERF_CHECK_ALIAS)) {
        perf_names_set(list, PERF_CHECK_COPY, allowed);
        perf_names_set(list, PERF_CHECK_STOCK, allowed);
        if (has_gdr_copy) {
            perf_names_set(list, "gdr_copy", allowed);
        }

        perf_names_set(list, PERF_CHECK_ALIAS, !allowed);
    }
}

static void perf_check_need(perf_transports_t *transports, const char *name,
                            const char *devices_setting,
                            const char *consequence)
{
    if (perf_names_contain(transports->in_use, name)) {
        return;
    }

    transports->failed = 1;
    if (perf_names_allow(transports->advised, name)) {
        perf_verdict_print(PERF_VERDICT_PROBLEM,
                           "UCX_TLS allows %s, but UCP has no device for it",
                           name);
        perf_verdict_print(PERF_VERDICT_FIX, "export %s=all", devices_setting);
    } else {
        perf_verdict_print(PERF_VERDICT_PROBLEM, "UCX_TLS %s %s%s",
                           (transports->setting[0] == '^') ? "excludes" :
                                                             "lacks",
                           name, consequence);
        perf_names_set(transports->advised, name, 1);
    }
}

static void perf_check_need_messages(perf_transports_t *transports)
{
    static const char *const names[] = {"shm", "mm", "posix", "sysv"};
    char *advised                    = transports->advised;
    char before[PERF_NAMES_MAX];
    size_t i;

    transports->failed = 1;
    perf_verdict_print(PERF_VERDICT_PROBLEM,
                       "no transport is left for UCP's control messages, which "
                       "cuda_rc does not carry");

    memcpy(before, advised, sizeof(before));
    perf_names_set(advised, "sm", 1);
    perf_names_set(advised, "tcp", 1);
    for (i = 0; (advised[0] == '^') && (i < ucs_static_array_size(names));
         ++i) {
        perf_names_set(advised, names[i], 1);
    }

    if ((strcmp(before, advised) == 0) || (getenv("UCX_SHM_DEVICES") != NULL)) {
        perf_verdict_print(PERF_VERDICT_FIX, "export UCX_SHM_DEVICES=all");
    }
}

static void perf_check_want_peer_errors(void)
{
    perf_verdict_print(PERF_VERDICT_WARNING,
                       "no transport carries control messages in peer error "
                       "mode, which Dask and NIXL use");
    perf_verdict_print(PERF_VERDICT_FIX, "export UCX_MM_ERROR_HANDLING=y");
}

int perf_check_transports(int has_module)
{
    perf_transports_t transports = {0};
    char *advised                = transports.advised;
    char expanded[PERF_NAMES_MAX];
    int trusts_alias;

    perf_check_read_transports(&transports);
    perf_verdict_print("UCX_TLS", "%s (UCP has %s)", transports.setting,
                       (transports.in_use[0] != '\0') ? transports.in_use :
                                                        "nothing");

    trusts_alias = (transports.setting[0] != '^') &&
                   perf_names_contain(transports.setting, PERF_CHECK_ALIAS);
    memcpy(advised, transports.setting, PERF_NAMES_MAX);
    perf_check_expand_alias(advised,
                            perf_names_contain(transports.in_use, "gdr_copy"));
    memcpy(expanded, advised, PERF_NAMES_MAX);

    if (!transports.has_messages) {
        perf_check_need_messages(&transports);
    } else if (!transports.has_peer_errors) {
        perf_check_want_peer_errors();
    }

    perf_check_need(&transports, PERF_CHECK_COPY, "UCX_ACC_DEVICES",
                    ": UCX would take GPU memory for host memory, and crash");
    if (has_module || !perf_names_allow(advised, PERF_RC_TRANSPORT)) {
        perf_check_need(&transports, PERF_RC_TRANSPORT, "UCX_SHM_DEVICES",
                        trusts_alias ? ": the alias cuda does not include it" :
                                       "");
    }

    if (perf_names_contain(transports.in_use, PERF_CHECK_STOCK)) {
        perf_verdict_print(PERF_VERDICT_WARNING,
                           "stock cuda_ipc is enabled: it maps peers' buffers "
                           "too, and holds freed memory until exit");
        perf_names_set(advised, PERF_CHECK_STOCK, 0);
    }

    /* One value that answers all of the above */
    if (strcmp(advised, expanded) != 0) {
        perf_names_set(advised, PERF_CHECK_STOCK, 0);
        perf_verdict_print(PERF_VERDICT_FIX, "export UCX_TLS=%s", advised);
    }

    return !transports.failed;
}
