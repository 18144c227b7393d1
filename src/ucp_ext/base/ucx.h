/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_UCX_H_
#define UCP_EXT_UCX_H_

/* The library links no UCX, because a process may have any copy, under any file
 * name. It calls UCX through these tables. */

#include <ucp/api/ucp.h>
#include <ucs/async/async_fwd.h>
#include <ucs/config/parser.h>
#include <ucs/debug/log_def.h>
#include <ucs/sys/uid.h>

/* clang-format off */
#define UCP_EXT_UCX_CALLS(_each) \
    _each(ucp_am_data_release) _each(ucp_am_recv_data_nbx) \
    _each(ucp_am_send_nbx) _each(ucp_cleanup) _each(ucp_config_modify) \
    _each(ucp_config_read) _each(ucp_config_release) _each(ucp_context_query) \
    _each(ucp_ep_close_nbx) _each(ucp_ep_create) _each(ucp_ep_flush_nbx) \
    _each(ucp_ep_query) _each(ucp_ep_rkey_unpack) _each(ucp_get_nbx) \
    _each(ucp_init_version) _each(ucp_mem_map) _each(ucp_mem_unmap) \
    _each(ucp_put_nbx) _each(ucp_request_cancel) \
    _each(ucp_request_check_status) _each(ucp_request_free) \
    _each(ucp_rkey_buffer_release) _each(ucp_rkey_destroy) \
    _each(ucp_rkey_pack) _each(ucp_rkey_ptr) _each(ucp_tag_msg_recv_nbx) \
    _each(ucp_tag_probe_nb) _each(ucp_tag_recv_nbx) _each(ucp_tag_send_nbx) \
    _each(ucp_worker_arm) _each(ucp_worker_create) _each(ucp_worker_destroy) \
    _each(ucp_worker_flush_nbx) _each(ucp_worker_get_efd) \
    _each(ucp_worker_progress) _each(ucp_worker_query) \
    _each(ucp_worker_release_address) _each(ucp_worker_set_am_recv_handler) \
    _each(ucp_worker_signal) _each(ucs_async_modify_handler) \
    _each(ucs_config_parser_fill_opts) _each(ucs_get_system_id) \
    _each(ucs_log_dispatch) _each(ucs_log_pop_handler) \
    _each(ucs_log_push_handler) _each(ucs_status_string)
/* clang-format on */

#define UCP_EXT_UCX_MEMBER(_name) __typeof__(_name) *_name;

typedef struct {
    UCP_EXT_UCX_CALLS(UCP_EXT_UCX_MEMBER)
    ucs_log_component_config_t *log_component;
    int may_misfree_assembled_am; /* See ucp_private.h */
    unsigned minor_version;
} ucp_ext_ucx_t;

/* The UCX that the program is linked to, for the handles that it passes in */
extern ucp_ext_ucx_t ucp_ext_ucx;

/* The UCX for what the library makes itself. It is another only if the process
 * had loaded that one before the program's, as Python may have NIXL's. */
extern ucp_ext_ucx_t ucp_ext_own_ucx;

/* Fills in one of the two, unless an earlier call has */
ucs_status_t ucp_ext_ucx_bind(ucp_ext_ucx_t *ucx);

#endif
