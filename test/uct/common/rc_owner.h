/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef RC_OWNER_H_
#define RC_OWNER_H_

/* A second process, which owns GPU memory and does with it what it is told */

#include "rc_node.h"

#include <tools/perf/gpu/test_alloc.h>

#define RC_CHUNK_SIZE ((size_t)2 << 20) /* Of VMM allocations */
#define RC_NO_PATTERN 0 /* A seed that leaves new memory unwritten */

typedef struct {
    test_peer_t process;
    rc_address_t address;
} rc_owner_t;

typedef struct {
    uint64_t address;
    size_t length;
    char key[RC_KEY_MAX];
    test_alloc_kind_t kind;
} rc_remote_t;

/* The owner uses the first device of `visible`, its CUDA_VISIBLE_DEVICES,
 * which may be NULL. Call this before any CUDA call. */
void rc_owner_start(rc_owner_t *owner, const char *visible);
void rc_owner_stop(rc_owner_t *owner);

/* The owner's main function, for a test that starts the process itself */
void rc_owner_serve(test_peer_t *parent, void *visible);

/* The owner calls exit(), and cleans nothing up */
void rc_owner_exit(rc_owner_t *owner);

/* The memory holds the seed's pattern */
rc_remote_t rc_owner_alloc(rc_owner_t *owner, test_alloc_kind_t memory,
                           size_t length, uint32_t seed);

/* A pool goes with its last allocation, since only that returns its memory */
void rc_owner_free(rc_owner_t *owner, const rc_remote_t *remote);

/* These shrink and grow a VMM allocation. Leave no hole for the free. */
void rc_owner_unmap_chunk(rc_owner_t *owner, uint64_t address);
void rc_owner_map_chunk(rc_owner_t *owner, uint64_t address);

/* A key for a part of an allocation */
rc_remote_t rc_owner_pack(rc_owner_t *owner, uint64_t address, size_t length);

void rc_owner_write(rc_owner_t *owner, uint64_t address, size_t length,
                    uint32_t seed);

void rc_owner_read(rc_owner_t *owner, uint64_t address, size_t length,
                   void *data);

void rc_owner_expect(rc_owner_t *owner, uint64_t address, size_t length,
                     uint32_t seed);

typedef void (*rc_owner_func_t)(rc_node_t *node, void *arg);

/* The owner runs the function on a copy of the argument, which comes back */
void rc_owner_call(rc_owner_t *owner, rc_owner_func_t func, void *arg,
                   size_t size);

/* The owner turns importer: it unpacks the key, gets the memory and checks it.
 * Gives the status of the unpacking. */
ucs_status_t rc_owner_fetch(rc_owner_t *owner, const rc_remote_t *remote,
                            uint32_t seed);

#endif
