/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "steps.h"
#include "verdict.h"

#include <tools/perf/lib/module.h>
#include <tools/perf/lib/util.h>
#include <ucp/api/ucp.h>
#include <ucs/config/parser.h>

#include <stdlib.h>
#include <string.h>

/* They carry active messages, but by default not in peer error mode */
#define PERF_CHECK_SHARED_MEMORY "posix,sysv,xpmem"

/* They carry no active message to another process, and serve no network */
#define PERF_CHECK_LOCAL_COPIES \
    "self,cma,knem,cuda_copy,cuda_ipc,cuda_rc,rocm_copy,rocm_ipc," \
    "ze_copy,ze_ipc"

/* They serve a network, but carry no active message */
#define PERF_CHECK_NETWORK_COPIES "gdr_copy,rc_gda,gga_mlx5,gaudi_gdr"

typedef struct {
    char setting[PERF_NAMES_MAX]; /* UCX_TLS, wherever it was set */
    char in_use[PERF_NAMES_MAX];
    char with_all[PERF_NAMES_MAX]; /* What this lacks is not UCX_TLS's doing */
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
    value = (value != NULL) ? (value + strlen(key)) : "all";
    snprintf(setting, PERF_NAMES_MAX, "%.*s", (int)strcspn(value, "\n"), value);
    free(text);
}

static void perf_check_read_transports(int with_all, char names[PERF_NAMES_MAX])
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features   = UCP_FEATURE_TAG};
    ucp_context_h context;
    ucp_config_t *config;
    ucs_status_t status;

    PERF_UCX(ucp_config_read(NULL, NULL, &config));
    if (with_all) {
        PERF_UCX(ucp_config_modify(config, "TLS", "all"));
    }

    status = ucp_init(&params, config, &context);
    ucp_config_release(config);

    /* UCP fails if no transport is left, and in other ways for a bad list */
    if (status == UCS_OK) {
        perf_module_list_transports(context, names);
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

static int perf_check_is_dropped(const perf_transports_t *transports,
                                 const char *name)
{
    return perf_names_contain(transports->with_all, name) &&
           !perf_names_contain(transports->in_use, name);
}

static void perf_check_need(perf_transports_t *transports, const char *name,
                            const char *consequence, const char *remedy)
{
    transports->failed |= !perf_names_contain(transports->in_use, name);
    if (perf_check_is_dropped(transports, name)) {
        perf_check_blame(transports, "Problem", name, consequence);
    } else if (!perf_names_contain(transports->in_use, name)) {
        PERF_PROBLEM("UCP has no device for %s", name);
        PERF_FIX("%s", remedy);
    }
}

static int perf_check_has_messages(const char names[PERF_NAMES_MAX],
                                   int in_peer_error_mode)
{
    char left[PERF_NAMES_MAX];

    memcpy(left, names, sizeof(left));
    perf_names_remove(left, in_peer_error_mode ? PERF_CHECK_SHARED_MEMORY : "");
    return perf_names_remove(left, PERF_CHECK_LOCAL_COPIES
                             "," PERF_CHECK_NETWORK_COPIES);
}

static void perf_check_messages(perf_transports_t *transports)
{
    int has_some = perf_check_has_messages(transports->in_use, 0);

    if (perf_check_has_messages(transports->in_use, 1)) {
        return;
    }

    if (has_some) {
        PERF_WARNING("no transport is fit for control messages in peer "
                     "error mode, which Dask and NIXL use");
    } else {
        transports->failed = 1;
        PERF_PROBLEM("no transport is left for UCP's control messages");
    }

    if (perf_check_has_messages(transports->with_all, has_some)) {
        transports->blames_setting = 1;
    } else if (has_some) {
        PERF_FIX("let UCX_NET_DEVICES name a device that is up; "
                 "lo is enough on one machine");
    } else {
        PERF_FIX("export UCX_SHM_DEVICES=all");
    }
}

static void perf_check_gpu_transports(perf_transports_t *transports,
                                      int has_module)
{
    perf_check_need(transports, "cuda_copy",
                    ": UCX would take GPU memory for host memory, and crash",
                    "use a UCX with CUDA support, and let UCX_MODULES and "
                    "UCX_ACC_DEVICES allow it; UCX_MODULE_LOG_LEVEL=warn shows "
                    "why a module does not load");
    if (has_module) {
        perf_check_need(
                transports, PERF_RC_TRANSPORT,
                perf_names_contain(transports->setting, "cuda") ?
                        ": the alias cuda does not include it" :
                        "",
                "see the module's warning on stderr, or in ucx-cuda-rc check; "
                "without one, unset UCX_SHM_DEVICES and CUDA_RC_MODE");
    }

    if (!perf_names_contain(transports->with_all, PERF_RC_TRANSPORT) &&
        perf_check_is_dropped(transports, "cuda_ipc")) {
        perf_check_blame(transports, "Problem", "cuda_ipc",
                         ", which must stay enabled while cuda_rc stays out");
    }
}

static void perf_check_network(perf_transports_t *transports)
{
    char dropped[PERF_NAMES_MAX];

    memcpy(dropped, transports->with_all, sizeof(dropped));
    perf_names_remove(dropped, PERF_CHECK_LOCAL_COPIES
                      "," PERF_CHECK_SHARED_MEMORY "," PERF_RC_MESSAGES);
    if (perf_names_remove(dropped, transports->in_use)) {
        perf_check_blame(transports, "Warning", dropped,
                         ", which UCP would use here to reach other machines");
    }
}

/* Never a list: it would turn off whatever another machine has besides */
static void perf_check_advise_all(void)
{
    char from_files[PERF_NAMES_MAX];

    PERF_SYSCALL(unsetenv("UCX_TLS"));
    perf_check_read_setting(from_files);
    PERF_FIX("%s", (strcmp(from_files, "all") == 0) ? "unset UCX_TLS" :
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

    for (size_t i = 0; i < ucs_static_array_size(variables); ++i) {
        if (perf_check_is_on(variables[i] + strlen("UCX_"))) {
            PERF_WARNING("%s is on: one kill -9 of a peer can hang the "
                         "survivor for all its peers, with stock UCX too",
                         variables[i]);
            PERF_FIX("export %s=n", variables[i]);
        }
    }
}

int perf_check_transports(void)
{
    perf_transports_t transports = {0};
    const char *names            = transports.in_use;
    int has_module;

    perf_check_read_setting(transports.setting);
    perf_check_read_transports(1, transports.with_all);
    if (strcmp(transports.setting, "all") == 0) {
        memcpy(transports.in_use, transports.with_all, PERF_NAMES_MAX);
    } else {
        perf_check_read_transports(0, transports.in_use);
    }

    /* Go on without the module, so that one run names more of what to set */
    has_module = perf_check_module();
    perf_verdict_print("UCX_TLS", "%s (UCP has %s)", transports.setting,
                       (names[0] != '\0') ? names : "nothing");
    perf_check_shared_memory_errors();
    perf_check_messages(&transports);
    perf_check_gpu_transports(&transports, has_module);
    perf_check_network(&transports);
    if (transports.blames_setting) {
        perf_check_advise_all();
    }

    return has_module && !transports.failed;
}
