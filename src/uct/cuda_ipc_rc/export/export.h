/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_EXPORT_H_
#define UCT_CUDA_RC_EXPORT_H_

#include <ucs/type/status.h>
#include <uct/cuda_ipc_rc/base/key.h>

/* Describes what lies at the address now. What cannot be shared is described as
 * private: an error would fail the user's call, whereas UCP takes another way
 * when a peer finds a key unreachable. `is_one_off` says that no key may follow
 * this one, and that the message is short enough for that way. */
ucs_status_t uct_cuda_rc_export(uint64_t address, size_t length, int is_one_off,
                                uct_cuda_rc_allocation_t *allocation);

#endif
