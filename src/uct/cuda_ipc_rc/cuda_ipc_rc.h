/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_IPC_RC_H_
#define UCT_CUDA_IPC_RC_H_

#include <ucs/type/status.h>

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * Name of the transport's counter number @a index, or NULL past the last one.
 * Later releases may add counters, so look them up by name.
 */
const char *uct_cuda_ipc_rc_counter_name(unsigned index);

/**
 * Read a counter, summed over the whole process. Any thread may call this.
 *
 * @return UCS_ERR_NO_ELEM if no counter has this name.
 */
ucs_status_t uct_cuda_ipc_rc_counter_read(const char *name, uint64_t *value_p);

/**
 * Add one copy of @a length bytes to the counters "copies" and "bytes". It is
 * for a library that copies through the transport's pointers, as channels do.
 */
void uct_cuda_ipc_rc_count_copy(uint64_t length);

/**
 * Put off the closing of mappings of cudaMalloc memory, which otherwise happens
 * whenever the process has no GPU work. This waits for a close in progress.
 * Pauses nest, and any thread may end one.
 */
void uct_cuda_ipc_rc_closes_pause(void);

void uct_cuda_ipc_rc_closes_resume(void);

#ifdef __cplusplus
}
#endif

#endif
