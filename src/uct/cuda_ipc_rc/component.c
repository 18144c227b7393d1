/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The entry point: it registers the transport with each UCX of the process */

#include "abi/ucs_calls.h"
#include "loader/mode.h"
#include "loader/tls_reader.h"

#include <common/libraries.h>
#include <ucs/debug/log_def.h>
#include <uct/cuda_ipc_rc/am/iface.h>
#include <uct/cuda_ipc_rc/base/log.h>
#include <uct/cuda_ipc_rc/base/report.h>
#include <uct/cuda_ipc_rc/iface/lifecycle.h>
#include <uct/cuda_ipc_rc/md/cuda_copy.h>
#include <uct/cuda_ipc_rc/md/devices.h>
#include <uct/cuda_ipc_rc/md/md.h>
#include <uct/cuda_ipc_rc/md/rkey.h>
#include <uct/cuda_ipc_rc/staging/stager.h>
#include <uct/cuda_ipc_rc/staging/stager_md.h>

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What the module keeps for a copy of UCX, whether it serves it or not */
typedef struct uct_cuda_rc_attachment {
    uct_cuda_rc_ucx_t ucx;
    uct_cuda_rc_component_t transport;
    uct_cuda_rc_component_t stager;
    uct_cuda_rc_component_t am;
    struct uct_cuda_rc_attachment *next;
} uct_cuda_rc_attachment_t;

/* Guards additions to this list and to uct_cuda_rc_ucx_list, not reads */
static pthread_mutex_t uct_cuda_rc_attachments_lock = PTHREAD_MUTEX_INITIALIZER;
static uct_cuda_rc_attachment_t *_Atomic uct_cuda_rc_attachments;

static const uct_cuda_rc_component_t uct_cuda_rc_transport = {
        .super = {.name         = "cuda_ipc_rc",
                  .md_open      = uct_cuda_rc_md_open,
                  .rkey_unpack  = uct_cuda_rc_rkey_unpack,
                  .rkey_ptr     = uct_cuda_rc_rkey_ptr,
                  .rkey_release = uct_cuda_rc_rkey_release},
        .tl    = {.name          = "cuda_rc",
                  .query_devices = uct_cuda_rc_query_devices,
                  .iface_open    = uct_cuda_rc_iface_open}};

/* The stager is a second component, because UCT unpacks keys by component and
 * its keys are empty. All the transports have one name, so UCX_TLS selects
 * them together. */
static const uct_cuda_rc_component_t uct_cuda_rc_stager = {
        .super = {.name         = "cuda_staging",
                  .md_open      = uct_cuda_rc_stager_md_open,
                  .rkey_ptr     = (void *)UCT_OP_UNSUPPORTED,
                  .rkey_release = (void *)UCT_OP_SUCCEEDS},
        .tl    = {.name          = "cuda_rc",
                  .query_devices = uct_cuda_rc_stager_query_devices,
                  .iface_open    = uct_cuda_rc_stager_open}};

/* A third, as it has no keys at all */
static const uct_cuda_rc_component_t uct_cuda_rc_am = {
        .super = {.name         = "cuda_rc_am",
                  .md_open      = uct_cuda_rc_am_md_open,
                  .rkey_ptr     = (void *)UCT_OP_UNSUPPORTED,
                  .rkey_release = (void *)UCT_OP_SUCCEEDS},
        .tl    = {.name          = "cuda_rc",
                  .query_devices = uct_cuda_rc_am_query_devices,
                  .iface_open    = uct_cuda_rc_am_iface_open}};

/* The mode holds however the module was loaded, also from UCX_MODULE_DIR */
static ucs_status_t
uct_cuda_rc_query_resources(uct_component_h component,
                            uct_md_resource_desc_t **resources_p,
                            unsigned *count_p)
{
    static atomic_int has_told;
    const uct_cuda_rc_mode_t mode = uct_cuda_rc_mode();

    uct_cuda_rc_log_refresh();
    if (mode == UCT_CUDA_RC_MODE_STOCK) {
        if (!atomic_exchange(&has_told, 1)) {
            uct_cuda_rc_report_note("cuda_rc stays out: --stock");
        }
    } else if (mode == UCT_CUDA_RC_MODE_INVALID) {
        if (!atomic_exchange(&has_told, 1)) {
            ucs_warn("cuda_rc stays out: " UCT_CUDA_RC_MODE_VARIABLE
                     " must be on, exclusive or stock");
        }
    } else {
        uct_cuda_rc_cuda_copy_spare_dmabufs(uct_cuda_rc_ucx_of(component));
        return uct_cuda_rc_md_query_resources(component, resources_p, count_p);
    }

    return uct_cuda_rc_ucx_of(component)->uct_md_query_empty_md_resource(
            resources_p, count_p);
}

static void uct_cuda_rc_component_init(uct_cuda_rc_component_t *component,
                                       const uct_cuda_rc_component_t *model,
                                       uct_cuda_rc_ucx_t *ucx)
{
    memcpy(component, model, sizeof(*component));
    component->ucx                      = ucx;
    component->super.query_md_resources = uct_cuda_rc_query_resources;
    component->super.cm_open            = UCT_OP_UNSUPPORTED;
    component->super.rkey_compare       = ucx->uct_base_rkey_compare;
    component->super.md_vfs_init        = UCT_OP_IGNORED;
    component->super.cm_config          = (ucs_config_global_list_entry_t)
            UCS_CONFIG_EMPTY_GLOBAL_LIST_ENTRY;
    component->super.md_config = (ucs_config_global_list_entry_t){
            .name   = "cuda_ipc_rc memory domain",
            .prefix = UCT_CUDA_RC_CONFIG_PREFIX,
            .table  = uct_cuda_rc_md_config_table,
            .size   = sizeof(uct_cuda_rc_md_config_t)};
    component->tl.config = (ucs_config_global_list_entry_t){
            .name   = "cuda_rc transport",
            .prefix = UCT_CUDA_RC_CONFIG_PREFIX,
            .table  = uct_cuda_rc_iface_config_table,
            .size   = sizeof(uct_cuda_rc_iface_config_t)};
    ucs_list_head_init(&component->super.tl_list);
}

/* By hand, since UCT's calls would list the shared settings again */
static void uct_cuda_rc_link_keyless(uct_cuda_rc_component_t *component,
                                     const uct_cuda_rc_component_t *model,
                                     uct_cuda_rc_ucx_t *ucx)
{
    uct_cuda_rc_component_init(component, model, ucx);
    component->super.rkey_unpack = ucx->uct_md_stub_rkey_unpack;
    ucs_list_add_tail(ucx->uct_components_list, &component->super.list);
    ucs_list_add_tail(&component->super.tl_list, &component->tl.list);
}

static void uct_cuda_rc_register(uct_cuda_rc_attachment_t *attachment)
{
    uct_cuda_rc_component_t *transport = &attachment->transport;
    uct_cuda_rc_ucx_t *ucx             = &attachment->ucx;
    struct uct_component *other;

    /* The loader may have one copy of the module, and UCX_MODULE_DIR another */
    ucs_list_for_each (other, ucx->uct_components_list, list) {
        if (strcmp(other->name, uct_cuda_rc_transport.super.name) == 0) {
            return;
        }
    }

    ucx->next            = uct_cuda_rc_ucx_list;
    uct_cuda_rc_ucx_list = ucx;
    uct_cuda_rc_log_refresh();
    uct_cuda_rc_report_ucx(ucx->minor, ucx->path);

    uct_cuda_rc_component_init(transport, &uct_cuda_rc_transport, ucx);
    ucx->uct_component_register(&transport->super);
    ucx->uct_tl_register(&transport->super, &transport->tl);

    /* Go first: UCP unpacks keys and asks for pointers in list order, and
     * cuda_ipc would never unmap what it maps */
    ucs_list_del(&transport->super.list);
    ucs_list_add_head(ucx->uct_components_list, &transport->super.list);

    uct_cuda_rc_link_keyless(&attachment->stager, &uct_cuda_rc_stager, ucx);
    uct_cuda_rc_link_keyless(&attachment->am, &uct_cuda_rc_am, ucx);
}

static int uct_cuda_rc_is_attached(const void *libuct)
{
    const uct_cuda_rc_attachment_t *attachment = uct_cuda_rc_attachments;

    while ((attachment != NULL) && (attachment->ucx.libuct != libuct)) {
        attachment = attachment->next;
    }

    return attachment != NULL;
}

/* Threads that race here bind the same functions, or equivalent ones */
static int uct_cuda_rc_bind(const uct_cuda_rc_ucx_t *ucx)
{
    return (uct_cuda_rc_ucx_list != NULL) ||
           (uct_cuda_rc_log_bind(ucx) && uct_cuda_rc_ucs_calls_bind(ucx));
}

/* Looks symbols up before it locks, since UCX's constructor calls this while it
 * holds the dynamic linker's lock */
static int uct_cuda_rc_attach_to(void *libuct, void *unused)
{
    char message[PATH_MAX] = "cuda_rc stays out: ";
    char *const reason     = message + strlen(message);
    uct_cuda_rc_attachment_t *attachment;
    int is_served;

    if (uct_cuda_rc_is_attached(libuct) ||
        ((attachment = calloc(1, sizeof(*attachment))) == NULL)) {
        return 0;
    }

    is_served = uct_cuda_rc_ucx_init(&attachment->ucx, libuct, reason,
                                     message + sizeof(message) - reason) &&
                uct_cuda_rc_bind(&attachment->ucx);

    pthread_mutex_lock(&uct_cuda_rc_attachments_lock);
    if (uct_cuda_rc_is_attached(libuct)) {
        free(attachment);
    } else {
        if (is_served) {
            uct_cuda_rc_register(attachment);
        } else if (*reason != '\0') {
            /* Use stderr, since an unknown UCX's logging ABI is unknown too */
            fprintf(stderr, "%s\n", message);
            uct_cuda_rc_report_note(message);
        }

        attachment->next        = uct_cuda_rc_attachments;
        uct_cuda_rc_attachments = attachment;
    }
    pthread_mutex_unlock(&uct_cuda_rc_attachments_lock);
    return 0;
}

/* Offers the transport to all loaded copies of UCX. Each UCX that finds the
 * module in UCX_MODULE_DIR calls this, as does the loader. */
ucs_status_t ucs_module_global_init(void);

ucs_status_t ucs_module_global_init(void)
{
    ucx_cuda_libraries_visit("libuct", uct_cuda_rc_attach_to, NULL);

    /* Each time, since libucp may add its table after libuct is attached */
    pthread_mutex_lock(&uct_cuda_rc_attachments_lock);
    for (const uct_cuda_rc_ucx_t *ucx = uct_cuda_rc_ucx_list; ucx != NULL;
         ucx                          = ucx->next) {
        uct_cuda_rc_tls_reader_wrap(ucx->ucs_config_global_list);
    }
    pthread_mutex_unlock(&uct_cuda_rc_attachments_lock);
    return UCS_OK;
}

static void UCS_F_CTOR uct_cuda_rc_on_load(void)
{
    uct_cuda_rc_report_open();
}
