/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The library links no UCX, as Python chooses one at run time */

#include "error.h"

#include <common/forward.h>
#include <ucp/api/ucp.h>
#include <ucs/async/async_fwd.h>
#include <ucs/config/parser.h>
#include <ucs/sys/uid.h>

/* clang-format off */
#define UCP_EXT_LIST_UCX_CALLS(_each) \
    _each(const char *, ucs_status_string, (ucs_status_t a), (a)) \
    _each(uint64_t, ucs_get_system_id, (void), ()) \
    _each(void, ucs_log_push_handler, (ucs_log_func_t a), (a)) \
    _each(void, ucs_log_pop_handler, (void), ()) \
    _each(ucs_status_t, ucs_async_modify_handler, (int a, ucs_event_set_types_t b), (a, b)) \
    _each(ucs_status_t, ucs_config_parser_fill_opts, (void *a, ucs_config_global_list_entry_t *b, const char *c, int d), (a, b, c, d)) \
    _each(ucs_status_t, ucp_config_read, (const char *a, const char *b, ucp_config_t **c), (a, b, c)) \
    _each(ucs_status_t, ucp_config_modify, (ucp_config_t *a, const char *b, const char *c), (a, b, c)) \
    _each(void, ucp_config_release, (ucp_config_t *a), (a)) \
    _each(ucs_status_t, ucp_init_version, (unsigned a, unsigned b, const ucp_params_t *c, const ucp_config_t *d, ucp_context_h *e), (a, b, c, d, e)) \
    _each(ucs_status_t, ucp_context_query, (ucp_context_h a, ucp_context_attr_t *b), (a, b)) \
    _each(void, ucp_cleanup, (ucp_context_h a), (a)) \
    _each(ucs_status_t, ucp_worker_create, (ucp_context_h a, const ucp_worker_params_t *b, ucp_worker_h *c), (a, b, c)) \
    _each(ucs_status_t, ucp_worker_query, (ucp_worker_h a, ucp_worker_attr_t *b), (a, b)) \
    _each(void, ucp_worker_release_address, (ucp_worker_h a, ucp_address_t *b), (a, b)) \
    _each(void, ucp_worker_destroy, (ucp_worker_h a), (a)) \
    _each(unsigned, ucp_worker_progress, (ucp_worker_h a), (a)) \
    _each(ucs_status_t, ucp_worker_get_efd, (ucp_worker_h a, int *b), (a, b)) \
    _each(ucs_status_t, ucp_worker_arm, (ucp_worker_h a), (a)) \
    _each(ucs_status_t, ucp_worker_signal, (ucp_worker_h a), (a)) \
    _each(ucs_status_t, ucp_ep_create, (ucp_worker_h a, const ucp_ep_params_t *b, ucp_ep_h *c), (a, b, c)) \
    _each(ucs_status_ptr_t, ucp_ep_close_nbx, (ucp_ep_h a, const ucp_request_param_t *b), (a, b)) \
    _each(ucs_status_t, ucp_mem_map, (ucp_context_h a, const ucp_mem_map_params_t *b, ucp_mem_h *c), (a, b, c)) \
    _each(ucs_status_t, ucp_mem_unmap, (ucp_context_h a, ucp_mem_h b), (a, b)) \
    _each(ucs_status_t, ucp_rkey_pack, (ucp_context_h a, ucp_mem_h b, void **c, size_t *d), (a, b, c, d)) \
    _each(void, ucp_rkey_buffer_release, (void *a), (a)) \
    _each(ucs_status_t, ucp_ep_rkey_unpack, (ucp_ep_h a, const void *b, ucp_rkey_h *c), (a, b, c)) \
    _each(void, ucp_rkey_destroy, (ucp_rkey_h a), (a)) \
    _each(ucs_status_ptr_t, ucp_get_nbx, (ucp_ep_h a, void *b, size_t c, uint64_t d, ucp_rkey_h e, const ucp_request_param_t *f), (a, b, c, d, e, f)) \
    _each(ucs_status_ptr_t, ucp_tag_send_nbx, (ucp_ep_h a, const void *b, size_t c, ucp_tag_t d, const ucp_request_param_t *e), (a, b, c, d, e)) \
    _each(ucs_status_ptr_t, ucp_tag_recv_nbx, (ucp_worker_h a, void *b, size_t c, ucp_tag_t d, ucp_tag_t e, const ucp_request_param_t *f), (a, b, c, d, e, f)) \
    _each(ucp_tag_message_h, ucp_tag_probe_nb, (ucp_worker_h a, ucp_tag_t b, ucp_tag_t c, int d, ucp_tag_recv_info_t *e), (a, b, c, d, e)) \
    _each(ucs_status_ptr_t, ucp_tag_msg_recv_nbx, (ucp_worker_h a, void *b, size_t c, ucp_tag_message_h d, const ucp_request_param_t *e), (a, b, c, d, e)) \
    _each(ucs_status_t, ucp_request_check_status, (void *a), (a)) \
    _each(void, ucp_request_cancel, (ucp_worker_h a, void *b), (a, b)) \
    _each(void, ucp_request_free, (void *a), (a))
/* clang-format on */

UCP_EXT_LIST_UCX_CALLS(UCX_CUDA_FORWARD)

ucs_status_t ucp_ext_list_bind(void *library)
{
    if (UCP_EXT_LIST_UCX_CALLS(UCX_CUDA_FORWARD_BIND) 1) {
        return UCS_OK;
    }

    ucs_error("%s", dlerror());
    return UCS_ERR_NO_ELEM;
}
