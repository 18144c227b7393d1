/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_OWNER_H_
#define UCT_CUDA_RC_OWNER_H_

/* An importer's connections to the process that owns some of its mappings. One
 * thread at a time may use them. */

#include <ucs/datastruct/list.h>
#include <ucs/type/status.h>
#include <uct/cuda_ipc_rc/base/message.h>
#include <uct/cuda_ipc_rc/base/tree.h>

/* Stands for something that holds one of the owner's buffers */
typedef struct uct_cuda_rc_watch {
    uct_cuda_rc_record_t buffer;

    /* The watch has been removed. Either call may add and remove it, and this
     * one others too. */
    void (*on_freed)(struct uct_cuda_rc_watch *watch);
    void (*drop_if_idle)(struct uct_cuda_rc_watch *watch);
    ucs_list_link_t link;
    void **tree; /* The owner's, once it has been sent */
    uct_cuda_rc_node_t node;
} uct_cuda_rc_watch_t;

typedef struct {
    uint64_t id;
    int is_gone;
    int is_in_reach; /* So a refused connection means that it is gone */
    int watch_fd;
    int request_fd;
    uint64_t ask_again_at;
    ucs_list_link_t unsent; /* Watches that it has not been told of */
    ucs_list_link_t sent;
    void *sent_by_id; /* A tree of the same */
} uct_cuda_rc_owner_t;

void uct_cuda_rc_owner_init(uct_cuda_rc_owner_t *owner, uint64_t id);

/* Closes the connections, and reports every watched buffer as freed */
void uct_cuda_rc_owner_forget(uct_cuda_rc_owner_t *owner);

/* The owner is told at the next poll, so a brief watch costs it nothing */
void uct_cuda_rc_owner_watch(uct_cuda_rc_owner_t *owner,
                             uct_cuda_rc_watch_t *watch);

/* Also of a watch that has been removed */
void uct_cuda_rc_watch_remove(uct_cuda_rc_watch_t *watch);

/* Whether it has watches, or a failure to answer is still held against it */
int uct_cuda_rc_owner_is_of_interest(const uct_cuda_rc_owner_t *owner);

/* Sends new watches, and reports the frees that have come. Never blocks. */
void uct_cuda_rc_owner_poll(uct_cuda_rc_owner_t *owner);

void uct_cuda_rc_owner_drop_idle(uct_cuda_rc_owner_t *owner);

/* Waits a bounded time for the answer, which replaces the first record. The
 * caller closes the descriptor if one came, whatever the status. */
ucs_status_t uct_cuda_rc_owner_request(uct_cuda_rc_owner_t *owner,
                                       uct_cuda_rc_message_type_t type,
                                       uct_cuda_rc_record_t *records,
                                       unsigned count, int *fd_p);

#endif
