/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_MD_H_
#define UCT_CUDA_RC_MD_H_

#include "md_types.h"

ucs_status_t
uct_cuda_rc_md_query_resources(uct_component_h component,
                               uct_md_resource_desc_t **resources_p,
                               unsigned *count_p);

/* Allocates `size` bytes, which begin with a uct_cuda_rc_md_t */
ucs_status_t uct_cuda_rc_md_create(uct_component_h component,
                                   const uct_md_config_t *config,
                                   struct uct_md_ops *ops, size_t size,
                                   uct_md_h *md_p);

ucs_status_t uct_cuda_rc_md_open(uct_component_h component, const char *name,
                                 const uct_md_config_t *config, uct_md_h *md_p);

void uct_cuda_rc_md_close(uct_md_h md);

#endif
