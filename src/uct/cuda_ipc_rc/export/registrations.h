/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_REGISTRATIONS_H_
#define UCT_CUDA_RC_REGISTRATIONS_H_

/* The ranges that the program has registered and not deregistered. A key
 * follows a remap of its range only while its registration stands. */

#include <uct/cuda_ipc_rc/base/key.h>
#include <uct/cuda_ipc_rc/base/tree.h>

/* Far above any buffer id, so that neither's secret can pass for the other's */
#define UCT_CUDA_RC_FIRST_REGISTRATION UCS_BIT(62)

/* The caller keeps the node until it removes it */
void uct_cuda_rc_registration_add(uct_cuda_rc_node_t *node, uint64_t address,
                                  uint64_t length);

void uct_cuda_rc_registration_remove(const uct_cuda_rc_node_t *node);

/* For a key of this range that is packed now */
uct_cuda_rc_registration_t uct_cuda_rc_registration_get(uint64_t address,
                                                        uint64_t length);

int uct_cuda_rc_registration_stands(uint64_t address, uint64_t length,
                                    uct_cuda_rc_registration_t registration);

#endif
