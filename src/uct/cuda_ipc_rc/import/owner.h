/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_OWNER_H_
#define UCT_CUDA_RC_OWNER_H_

/* An importer's connections to the process that owns some of its mappings. The
 * peer's lock guards an owner and its watches, except for the constant id. */

#include <ucs/datastruct/list.h>
#include <ucs/type/status.h>
#include <uct/cuda_ipc_rc/base/message.h>
#include <uct/cuda_ipc_rc/base/tree.h>

/* A request to be told when the owner frees a buffer */
typedef struct uct_cuda_rc_watch {
    uct_cuda_rc_record_t buffer;

    /* on_freed runs after the watch is removed. Both callbacks may add or
     * remove their own watch, and on_freed may change other watches too. */
    void (*on_freed)(struct uct_cuda_rc_watch *watch);
    void (*drop_if_idle)(struct uct_cuda_rc_watch *watch);
    ucs_list_link_t link;
    void **tree; /* The owner's sent_by_id, or NULL if not sent */
    uct_cuda_rc_node_t node;
} uct_cuda_rc_watch_t;

typedef struct {
    uint64_t id;
    int is_gone;
    int is_in_reach; /* If so, a refused connection proves its death */
    int watch_fd;
    int request_fd;
    uint64_t ask_again_at;  /* End of the back-off after a timeout */
    ucs_list_link_t unsent; /* Watches that the owner has not been told of */
    ucs_list_link_t sent;
    void *sent_by_id; /* The watches in `sent`, as a tree */
} uct_cuda_rc_owner_t;

void uct_cuda_rc_owner_init(uct_cuda_rc_owner_t *owner, uint64_t id);

/* Closes the connections, and reports every watched buffer as freed */
void uct_cuda_rc_owner_forget(uct_cuda_rc_owner_t *owner);

/* The owner is told at the next poll, so a brief watch costs no message */
void uct_cuda_rc_owner_watch(uct_cuda_rc_owner_t *owner,
                             uct_cuda_rc_watch_t *watch);

/* Safe on a watch that has been removed already */
void uct_cuda_rc_watch_remove(uct_cuda_rc_watch_t *watch);

/* Whether the owner has watches, or a back-off after a timeout is running */
int uct_cuda_rc_owner_is_of_interest(const uct_cuda_rc_owner_t *owner);

/* Sends new watches, and handles the reported frees. Never blocks. */
void uct_cuda_rc_owner_poll(uct_cuda_rc_owner_t *owner);

void uct_cuda_rc_owner_drop_idle(uct_cuda_rc_owner_t *owner);

/* Waits a bounded time for the answer, which replaces the first record. The
 * caller closes the descriptor if one arrived, whatever the status.
 * UCS_ERR_NO_ELEM means that the owner has freed this pool buffer. */
ucs_status_t uct_cuda_rc_owner_request(uct_cuda_rc_owner_t *owner,
                                       uct_cuda_rc_message_type_t type,
                                       uct_cuda_rc_record_t *records,
                                       unsigned count, int *fd_p);

#endif
