/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_KEY_H_
#define UCT_CUDA_RC_KEY_H_

#include <ucs/sys/compiler_def.h>

#include <cuda.h>
#include <stdint.h>

/* Version of keys, addresses and messages. Another version is unreachable. */
#define UCT_CUDA_RC_WIRE_VERSION 3

typedef enum {
    UCT_CUDA_RC_KEY_PRIVATE, /* Only its owner can use the memory */
    UCT_CUDA_RC_KEY_LEGACY_IPC,
    UCT_CUDA_RC_KEY_VMM,
    UCT_CUDA_RC_KEY_POOL,
    UCT_CUDA_RC_KEY_NUM_KINDS
} uct_cuda_rc_key_kind_t;

/* With this, a key follows its range to the chunks that are mapped there later,
 * while a registration stands that has at most this number */
typedef struct {
    uint64_t number;
    uint64_t secret;
} uct_cuda_rc_registration_t;

/* An allocation (for VMM, a run of chunks) as other processes see it */
typedef struct {
    uint32_t kind;
    uint32_t slot;  /* In the owner's table. VMM has one for each chunk instead.
                     */
    uint64_t owner; /* The owner's random id, since pids are reused */
    uint64_t net_id; /* Network namespace where the owner listens, or zero */
    uint64_t buffer_id;
    uint64_t gpu_id;
    uint64_t base;
    uint64_t size;
    uint64_t secret; /* See uct_cuda_rc_process_secret() */
    union {
        uint64_t cause; /* Of a private key: a uct_cuda_rc_slow_cause_t */
        struct {
            uint64_t block_id; /* Small allocations share a block */
            uint64_t pid;
            CUipcMemHandle handle;
        } legacy;
        struct {
            uint64_t digest;
            uint64_t reserved_base;
            uint64_t reserved_size;
        } vmm;
        struct {
            uint64_t block_id;
            CUmemPoolPtrExportData data;
        } pool;
    };
} uct_cuda_rc_allocation_t;

/* A packed key. UCP puts it at any alignment, so copy it in and out. */
typedef struct {
    uint64_t version;
    uint64_t address; /* The range that the key gives access to */
    uint64_t length;
    uint64_t is_for_rndv; /* Its memory was not registered by ucp_mem_map() */
    uct_cuda_rc_registration_t registration;
    uct_cuda_rc_allocation_t allocation;
    uint64_t checksum;
} uct_cuda_rc_key_t;

void uct_cuda_rc_key_write(uct_cuda_rc_key_t *key, void *buffer);

/* Returns NULL, or what is wrong with the key */
const char *uct_cuda_rc_key_read(const void *buffer, uct_cuda_rc_key_t *key);

#endif
