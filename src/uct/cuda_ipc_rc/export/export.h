/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_EXPORT_H_
#define UCT_CUDA_RC_EXPORT_H_

#include <ucs/type/status.h>
#include <uct/cuda_ipc_rc/base/key.h>

/* Names what is called before memory is shared, to start answering importers */
void uct_cuda_rc_export_init(ucs_status_t (*start_serving)(void));

/* Describes the allocation that is at the address now. Memory that cannot be
 * shared is described as private: an error would fail the user's call, whereas
 * UCP falls back to staging when a peer finds a key unreachable. `is_one_off`
 * says that the key may serve only one message, which is short enough to
 * stage. */
ucs_status_t uct_cuda_rc_export(uint64_t address, size_t length, int is_one_off,
                                uct_cuda_rc_allocation_t *allocation);

#endif
