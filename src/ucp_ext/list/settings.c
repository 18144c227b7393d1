/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "settings.h"
#include "error.h"

#include <string.h>

static int ucp_ext_list_setting_note(const char *text, void *is_set,
                                     const void *arg)
{
    *(int *)is_set = (*text != '\0') && (strcmp(text, "auto") != 0);
    return 1;
}

static void ucp_ext_list_setting_release(void *is_set, const void *arg)
{
}

/* UCX's parser looks in its files as well as in the environment */
static int ucp_ext_list_setting_is_set(const char *name)
{
    ucs_config_field_t fields[] = {
            {.name      = name,
             .dfl_value = "",
             .doc       = "",
             .parser    = {.read    = ucp_ext_list_setting_note,
                           .release = ucp_ext_list_setting_release}},
            {NULL}};
    ucs_config_global_list_entry_t entry = {
            .name = name, .table = fields, .size = sizeof(int)};
    int is_set;

    return (ucp_ext_own_ucx.ucs_config_parser_fill_opts(
                    &is_set, &entry, UCS_DEFAULT_ENV_PREFIX, 0) != UCS_OK) ||
           is_set;
}

static ucs_status_t ucp_ext_list_setting_default(ucp_config_t *config,
                                                 const char *name,
                                                 const char *value)
{
    return ucp_ext_list_setting_is_set(name) ?
                   UCS_OK :
                   UCP_EXT_LIST_CALL(ucp_config_modify, config, name, value);
}

ucs_status_t ucp_ext_list_settings_read(int needs_cuda_ipc,
                                        ucp_config_t **config_p)
{
    ucs_status_t status = UCP_EXT_LIST_CALL(ucp_config_read, NULL, NULL,
                                            config_p);

    if (status != UCS_OK) {
        return status;
    }

    /* Fragments on the GPU would take 512 MiB of it, for host arrays too */
    status = ucp_ext_list_setting_default(*config_p, "RNDV_FRAG_MEM_TYPES",
                                          "host");
    if (status == UCS_OK) {
        /* UCX leaks the socket of a blocking connect that is refused */
        status = ucp_ext_list_setting_default(*config_p, "TCP_CONN_NB", "y");
    }
    if ((status == UCS_OK) && !ucp_ext_list_setting_is_set("TCP_RX_SEG_SIZE")) {
        /* The most that TCP receives by default. It sends an eighth of it. */
        status = ucp_ext_list_setting_default(*config_p, "TCP_TX_SEG_SIZE",
                                              "64k");
    }
    if (status == UCS_OK) {
        /* One fragment. UCP never ends the receive of a longer eager message
         * whose sender dies. */
        status = ucp_ext_list_setting_default(*config_p, "RNDV_THRESH", "8000");
    }
    if ((status == UCS_OK) && !needs_cuda_ipc &&
        !ucp_ext_list_setting_is_set("CUDA_IPC_RC_SAME_GPU_ONLY")) {
        /* Every peer has cuda_rc, and packing its part of a key takes time */
        status = ucp_ext_list_setting_default(*config_p, "TLS", "^cuda_ipc");
    }

    if (status != UCS_OK) {
        ucp_ext_own_ucx.ucp_config_release(*config_p);
    }
    return status;
}
