/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_STAGER_MD_H_
#define UCT_CUDA_RC_STAGER_MD_H_

/* The stager's memory domain. UCP registers its staging buffers with it, but
 * also many buffers that are never staged through. UCP does not cache these
 * registrations, so they alone show how long a ucp_mem_map() stands. The domain
 * is therefore open even where the stager is off. */

#include <uct/cuda_ipc_rc/cuda/context.h>
#include <uct/cuda_ipc_rc/md/md.h>

ucs_status_t uct_cuda_rc_stager_md_open(uct_component_h component,
                                        const char *name,
                                        const uct_md_config_t *config,
                                        uct_md_h *md_p);

/* Pins the registration that contains this pageable memory. A failure only
 * makes copies slower. */
void uct_cuda_rc_stager_md_pin(uct_md_h md, uct_cuda_rc_context_t *context,
                               uint64_t address, size_t length);

/* Counts registrations and deregistrations. While the count is unchanged, every
 * staging address still names the same memory. */
uint64_t uct_cuda_rc_stager_md_changes(uct_md_h md);

#endif
