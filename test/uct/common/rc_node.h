/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef RC_NODE_H_
#define RC_NODE_H_

/* A UCT worker with a cuda_rc interface, as a program without UCP opens it */

#include <test_ucx.h>
#include <uct/api/uct.h>

#define RC_KEY_MAX     255
#define RC_ADDRESS_MAX 63

typedef struct {
    char device[RC_ADDRESS_MAX];
    char iface[RC_ADDRESS_MAX];
} rc_address_t;

typedef struct {
    uct_component_h component;
    uct_md_h md;
    ucs_async_context_t *async;
    uct_worker_h worker;
    uct_iface_h iface;
    rc_address_t address;
    int event_fd;
    unsigned num_errors; /* Calls of the error handler */
} rc_node_t;

/* Counts operations down, and records the callback */
typedef struct {
    uct_completion_t uct;
    unsigned num_calls;
} rc_completion_t;

/* NULL if the module is not loaded */
uct_component_h rc_find_component(const char *name);

uct_md_h rc_md_open(const char *name);

/* Whether the module's component of this name offers a device */
bool rc_offers_device(const char *name);

/* Gives the interface's status. The rest is open in any case. */
ucs_status_t rc_node_try_open(rc_node_t *node);
void rc_node_open(rc_node_t *node);

/* With the interface for active messages instead */
void rc_node_open_am(rc_node_t *node);

void rc_node_close_iface(rc_node_t *node);
void rc_node_close(rc_node_t *node);

uct_ep_h rc_node_connect(rc_node_t *node, const rc_address_t *peer);

void rc_node_pack_key(rc_node_t *node, CUdeviceptr address, size_t length,
                      char key[RC_KEY_MAX]);

/* Progresses until the interface has nothing outstanding */
void rc_node_flush(rc_node_t *node);

/* Progresses until the callback has run, and gives its status */
ucs_status_t rc_node_wait(rc_node_t *node, rc_completion_t *comp);

/* Progresses long enough for a small copy to end, unless something holds it */
void rc_node_progress_a_while(rc_node_t *node);

ucs_status_t rc_node_arm(rc_node_t *node);

bool rc_node_is_woken(rc_node_t *node, int timeout_ms);

void rc_completion_init(rc_completion_t *comp, int count);

/* `comp` may be NULL */
ucs_status_t rc_put(uct_ep_h ep, CUdeviceptr local, size_t length,
                    uint64_t remote, const uct_rkey_bundle_t *rkey,
                    rc_completion_t *comp);
ucs_status_t rc_get(uct_ep_h ep, CUdeviceptr local, size_t length,
                    uint64_t remote, const uct_rkey_bundle_t *rkey,
                    rc_completion_t *comp);

#endif
