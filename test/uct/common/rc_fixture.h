/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef RC_FIXTURE_H_
#define RC_FIXTURE_H_

/* A node that is connected to an owner, with a buffer on each side */

#include "rc_owner.h"

#define RC_BUFFER_SIZE (4u << 20)
#define RC_LOCAL_SEED  1
#define RC_REMOTE_SEED 2

typedef struct {
    CUcontext cuda;
    rc_owner_t owner;
    bool owner_is_gone; /* Set by a test that ends it */
    rc_node_t node;
    uct_ep_h ep; /* A test that destroys it sets it to NULL */
    CUdeviceptr local;
    rc_remote_t remote;
    uct_rkey_bundle_t rkey;
} rc_fixture_t;

extern rc_fixture_t rc;

/* The kinds of memory that another process can map */
#define RC_NUM_KINDS 3
extern const test_alloc_kind_t rc_kinds[RC_NUM_KINDS];

void rc_setup(void);

/* Fails the test if UCX logged something that the test did not expect */
void rc_teardown(void);

/* Puts a range of the local buffer at the same offset of the remote one */
ucs_status_t rc_put_at(uct_ep_h ep, size_t offset, size_t length,
                       rc_completion_t *comp);

uct_rkey_bundle_t rc_unpack(const rc_remote_t *remote);
void rc_release(uct_rkey_bundle_t *rkey);

/* Unpacks the key, gets all of its memory into the local buffer, and checks it
 */
void rc_expect_remote(const rc_remote_t *remote, uint32_t seed);

/* A get by this key is refused, as its memory has been freed */
void rc_expect_freed(const rc_remote_t *remote, const uct_rkey_bundle_t *rkey);

/* The same for a key that is unpacked only now */
void rc_expect_late_key_refused(const rc_remote_t *remote);

size_t rc_free_memory(void);

/* The owner allocates each kind, with the seeds from this one on */
void rc_alloc_each_kind(rc_remote_t remotes[RC_NUM_KINDS], size_t length,
                        uint32_t seed);

/* Sleeps until no more are open, and makes no UCT call */
void rc_await_open_mappings(uint64_t count);

/* UCX_MEM_CUDA_HOOK_MODE=none, for this process and its later children. UCX has
 * read the variable itself before any test starts. */
void rc_forbid_hooks(void);

/* Hides the machine's files in a directory from this process and its later
 * children, or skips the test */
void rc_mount_empty(const char *directory);

/* The one that the module has created last */
CUstream rc_last_stream(void);

/* Makes a new endpoint create its stream, and returns that. The endpoint must
 * be the first on its stream. It rewrites the local buffer's last byte. */
CUstream rc_find_stream(uct_ep_h ep);

/* Holds the endpoint's later copies back until the gate opens */
void rc_hold(uct_ep_h ep, test_gate_t *gate);

#endif
