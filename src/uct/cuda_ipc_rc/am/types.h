/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_AM_TYPES_H_
#define UCT_CUDA_RC_AM_TYPES_H_

#include "address.h"
#include "queue.h"

/* One end of a queue, with the socket that brought the queue. That socket then
 * carries wake-ups, and its hang-up shows that the other end is gone. */
typedef struct {
    int fd;
    int is_ep;
    uct_cuda_rc_queue_t *queue; /* NULL until the handshake */
} uct_cuda_rc_am_conn_t;

typedef struct {
    uct_ep_t super;
    uct_cuda_rc_am_conn_t conn; /* Without a queue, its descriptor is a timer */
    uint64_t head;
    uint64_t tail; /* As last read */
    ucs_status_t status;
    uct_cuda_rc_am_addr_t peer;
    int has_asked; /* Its flag is set, or the wake-up for that is unread */
    ucs_list_link_t pending;

    /* Linked to themselves, unless they are in the interface's lists */
    ucs_list_link_t waiting_link;
    ucs_list_link_t failed_link;
} uct_cuda_rc_am_ep_t;

/* The receiving end of some endpoint's queue */
typedef struct {
    uct_cuda_rc_am_conn_t conn;
    uint64_t tail;
    uint64_t checked_tail; /* At the last check of the sockets */
    ucs_list_link_t link;
} uct_cuda_rc_am_sender_t;

/* UCT's caller lets one thread at a time into an interface. But UCP may create
 * an endpoint on its asynchronous thread, so that uses only `epoll_fd`. */
typedef struct {
    uct_base_iface_t super;
    uct_iface_internal_ops_t internal_ops;
    uct_cuda_rc_am_addr_t address;

    int listener;
    int epoll_fd; /* Has all the sockets, and is what a sleeper polls */
    int is_in_progress;
    int lacks_descriptors; /* And has logged that */
    uint64_t next_check;   /* Of the sockets */
    uint64_t next_sweep;   /* Of the idle senders */

    ucs_list_link_t new_senders; /* Before their handshake */
    ucs_list_link_t active_senders;
    ucs_list_link_t idle_senders;

    ucs_list_link_t waiting_eps; /* Those with pending requests */
    ucs_list_link_t flushes;
    ucs_list_link_t failed_eps; /* Those whose error handler is yet to run */
    uct_cuda_rc_am_ep_t
            *dispatch_ep; /* Whose pending request is being called */
    int may_send;         /* That request may send once, ahead of the others */
} uct_cuda_rc_am_iface_t;

static inline uct_cuda_rc_am_iface_t *uct_cuda_rc_am_iface_of(uct_iface_h iface)
{
    return ucs_container_of(iface, uct_cuda_rc_am_iface_t, super.super);
}

static inline uct_cuda_rc_am_ep_t *uct_cuda_rc_am_ep_of(uct_ep_h ep)
{
    return ucs_derived_of(ep, uct_cuda_rc_am_ep_t);
}

static inline void uct_cuda_rc_am_list_move(ucs_list_link_t *list,
                                            ucs_list_link_t *link)
{
    ucs_list_del(link);
    ucs_list_add_tail(list, link);
}

static inline void uct_cuda_rc_am_list_leave(ucs_list_link_t *link)
{
    ucs_list_del(link);
    ucs_list_head_init(link);
}

#endif
