/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_IDENTITY_H_
#define UCT_CUDA_RC_IDENTITY_H_

/* How peers identify this process */

#include <ucs/sys/compiler_def.h>
#include <ucs/type/status.h>

#include <stdint.h>

/* Inode numbers of the namespaces; zero if /proc is unavailable */
typedef struct {
    uint32_t net;
    uint32_t ipc;
    uint32_t pid;
} UCS_S_PACKED uct_cuda_rc_namespaces_t;

typedef struct {
    uint64_t id;          /* Random; names this process in keys and addresses */
    uint64_t hash_key[2]; /* Random too, and never leaves the process */
    uct_cuda_rc_namespaces_t namespaces;
} uct_cuda_rc_process_t;

/* Valid and constant while any memory domain is open. The first one to open
 * writes it, under uct_cuda_rc_process_lock. */
extern uct_cuda_rc_process_t uct_cuda_rc_process;

/* Gives the process a new identity */
ucs_status_t uct_cuda_rc_identity_init(void);

/* The secret in a key for this memory, which an importer must present to the
 * owner. It is a keyed hash, so the owner needs no table of its keys. */
uint64_t uct_cuda_rc_process_secret(uint64_t base, uint64_t size,
                                    uint64_t buffer_id);

/* False in a forked child, which has none of our threads and cannot use CUDA */
int uct_cuda_rc_process_is_original(void);

#endif
