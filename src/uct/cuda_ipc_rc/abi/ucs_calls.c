/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "ucs_calls.h"

#include <common/forward.h>

/* clang-format off */
#define UCT_CUDA_RC_READER(_each, _name) \
    _each(int, _name, (const char *a, void *b, const void *c), (a, b, c))
#define UCT_CUDA_RC_WRITER(_each, _name) \
    _each(int, _name, (char *a, size_t b, const void *c, const void *d), (a, b, c, d))
#define UCT_CUDA_RC_CLONER(_each, _name) \
    _each(ucs_status_t, _name, (const void *a, void *b, const void *c), (a, b, c))

#define UCT_CUDA_RC_UCS_CALLS(_each) \
    UCT_CUDA_RC_READER(_each, ucs_config_sscanf_bool) \
    UCT_CUDA_RC_READER(_each, ucs_config_sscanf_bw) \
    UCT_CUDA_RC_READER(_each, ucs_config_sscanf_memunits) \
    UCT_CUDA_RC_READER(_each, ucs_config_sscanf_on_off_auto) \
    UCT_CUDA_RC_READER(_each, ucs_config_sscanf_time) \
    UCT_CUDA_RC_WRITER(_each, ucs_config_sprintf_bool) \
    UCT_CUDA_RC_WRITER(_each, ucs_config_sprintf_bw) \
    UCT_CUDA_RC_WRITER(_each, ucs_config_sprintf_memunits) \
    UCT_CUDA_RC_WRITER(_each, ucs_config_sprintf_on_off_auto) \
    UCT_CUDA_RC_WRITER(_each, ucs_config_sprintf_time) \
    UCT_CUDA_RC_WRITER(_each, ucs_config_sprintf_ulunits) \
    UCT_CUDA_RC_CLONER(_each, ucs_config_clone_double) \
    UCT_CUDA_RC_CLONER(_each, ucs_config_clone_int) \
    UCT_CUDA_RC_CLONER(_each, ucs_config_clone_ulong) \
    _each(void, ucs_config_doc_nop, (ucs_string_buffer_t *a, const void *b), (a, b)) \
    _each(void, ucs_config_help_generic, (char *a, size_t b, const void *c), (a, b, c)) \
    _each(void, ucs_config_release_nop, (void *a, const void *b), (a, b)) \
    _each(uint64_t, ucs_get_system_id, (void), ()) \
    _each(const char *, ucs_status_string, (ucs_status_t a), (a))
/* clang-format on */

UCT_CUDA_RC_UCS_CALLS(UCX_CUDA_FORWARD)

int uct_cuda_rc_ucs_calls_bind(const uct_cuda_rc_ucx_t *ucx)
{
    void *library = ucx->libuct;

    return UCT_CUDA_RC_UCS_CALLS(UCX_CUDA_FORWARD_BIND) 1;
}
