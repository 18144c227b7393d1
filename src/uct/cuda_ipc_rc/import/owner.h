/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_OWNER_H_
#define UCT_CUDA_RC_OWNER_H_

/* An importer's connections to the process that owns some of its mappings. The
 * peer's lock guards an owner and its watches, except for the id and the table.
 */

#include <ucs/datastruct/list.h>
#include <ucs/type/status.h>
#include <uct/cuda_ipc_rc/base/message.h>
#include <uct/cuda_ipc_rc/base/table.h>
#include <uct/cuda_ipc_rc/base/tree.h>

/* A request to be told when the owner frees a buffer */
typedef struct uct_cuda_rc_watch {
    uct_cuda_rc_record_t buffer;

    /* on_freed runs after the watch is removed. Both callbacks may add or
     * remove their own watch, and on_freed may change other watches too. */
    void (*on_freed)(struct uct_cuda_rc_watch *watch);
    void (*drop_if_idle)(struct uct_cuda_rc_watch *watch);
    ucs_list_link_t link;
    void **tree; /* The owner's watches_by_id, or NULL if it is removed */
    uct_cuda_rc_node_t node;
} uct_cuda_rc_watch_t;

typedef struct {
    uint64_t id;
    /* NULL until the owner has sent it, and then constant. Needs no lock. */
    uct_cuda_rc_table_t *_Atomic table;
    uint64_t bit; /* Ours in the table, or zero while we are not subscribed */
    atomic_int is_gone;
    int is_in_reach; /* If so, a refused connection proves its death */
    int watch_fd;
    int request_fd;
    uint64_t awaited_number; /* Of a FREED that wants its RELEASED, or zero */
    uint64_t ask_again_at;   /* End of the back-off after a timeout */
    uct_cuda_rc_record_t proof; /* Of a key, to subscribe again */
    ucs_list_link_t watches;
    void *watches_by_id;
} uct_cuda_rc_owner_t;

void uct_cuda_rc_owner_init(uct_cuda_rc_owner_t *owner, uint64_t id);

/* Closes the connections, and reports every watched buffer as freed */
void uct_cuda_rc_owner_forget(uct_cuda_rc_owner_t *owner);

/* Does nothing if we are subscribed. Waits only briefly for the table: an owner
 * that is stopped frees nothing meanwhile. */
void uct_cuda_rc_owner_subscribe(uct_cuda_rc_owner_t *owner,
                                 const uct_cuda_rc_record_t *proof);

/* Whether it has died, or has cleaned UCX up. Needs no lock. */
static inline int uct_cuda_rc_owner_is_gone(const uct_cuda_rc_owner_t *owner)
{
    const uct_cuda_rc_table_t *table = owner->table;

    return owner->is_gone || ((table != NULL) && table->is_closed);
}

/* Whether the table says so. Needs no lock. */
static inline int uct_cuda_rc_owner_has_freed(const uct_cuda_rc_owner_t *owner,
                                              uint64_t slot, uint64_t buffer_id)
{
    const uct_cuda_rc_table_t *table = owner->table;

    return (table != NULL) && (slot != 0) &&
           !uct_cuda_rc_table_has(table, slot, buffer_id);
}

/* Takes no message. UCS_ERR_INVALID_ADDR if the buffer is freed already. */
ucs_status_t uct_cuda_rc_owner_watch(uct_cuda_rc_owner_t *owner,
                                     uct_cuda_rc_watch_t *watch);

/* Safe on a watch that is zeroed, or has been removed already */
void uct_cuda_rc_watch_remove(uct_cuda_rc_watch_t *watch);

/* Whether there is a connection, a watch, or a back-off after a timeout */
int uct_cuda_rc_owner_is_of_interest(const uct_cuda_rc_owner_t *owner);

/* Handles the owner's messages, and its death. Never blocks. */
void uct_cuda_rc_owner_poll(uct_cuda_rc_owner_t *owner);

/* Lets the owner's free go on, if one is waiting */
void uct_cuda_rc_owner_acknowledge(uct_cuda_rc_owner_t *owner);

void uct_cuda_rc_owner_drop_idle(uct_cuda_rc_owner_t *owner);

/* Waits a bounded time for the answer, which replaces the message. `fd_p` may
 * be NULL, and is written only if an answer has come: the caller then closes
 * the descriptor, whatever the status. UCS_ERR_INVALID_ADDR means that the
 * owner has freed the memory. */
ucs_status_t uct_cuda_rc_owner_request(uct_cuda_rc_owner_t *owner,
                                       uct_cuda_rc_message_t *message,
                                       int *fd_p);

/* The same for a further answer to the last request */
ucs_status_t uct_cuda_rc_owner_next_answer(uct_cuda_rc_owner_t *owner,
                                           uct_cuda_rc_message_t *message,
                                           int *fd_p);

/* Forgets an owner that has died, before the reaper hears of it */
void uct_cuda_rc_owner_probe(uct_cuda_rc_owner_t *owner);

/* Has the owner bring its table up to date with the driver */
void uct_cuda_rc_owner_refresh(uct_cuda_rc_owner_t *owner);

#endif
