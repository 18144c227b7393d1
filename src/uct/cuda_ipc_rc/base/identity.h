/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_IDENTITY_H_
#define UCT_CUDA_RC_IDENTITY_H_

/* How peers know this process */

#include <ucs/sys/compiler_def.h>
#include <ucs/type/status.h>

#include <stdint.h>

/* Inode numbers; zero if /proc does not tell */
typedef struct {
    uint32_t net;
    uint32_t ipc;
    uint32_t pid;
} UCS_S_PACKED uct_cuda_rc_namespaces_t;

typedef struct {
    uint64_t id; /* Names it in keys and addresses, and is new at each start */
    uint64_t hash_key[2]; /* Random too, and never leaves the process */
    uct_cuda_rc_namespaces_t namespaces;
} uct_cuda_rc_process_t;

/* Valid while a memory domain is open */
extern uct_cuda_rc_process_t uct_cuda_rc_process;

/* Gives the process a new identity */
ucs_status_t uct_cuda_rc_identity_init(void);

/* What a key for this memory holds, and an importer must show to be served. It
 * is computed, so the owner keeps no table of its keys. */
uint64_t uct_cuda_rc_process_secret(uint64_t base, uint64_t size,
                                    uint64_t buffer_id);

/* A forked child has none of the threads, and CUDA is closed to it */
int uct_cuda_rc_process_is_original(void);

#endif
