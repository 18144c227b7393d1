/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCP_EXT_ORDER_H_
#define UCP_EXT_ORDER_H_

/* Decides which waiting operation may start. Each has a *ticket* with a place
 * in a few queues, such as that of its stream. It may start once it is ready,
 * and is first in every queue where must_lead is set. The worker's lock guards
 * all this. */

#include <ucp/api/ucp.h>
#include <ucp_ext/base/slab.h>
#include <ucs/datastruct/khash.h>
#include <ucs/datastruct/list.h>

#define UCP_EXT_MAX_QUEUES 4

typedef enum {
    UCP_EXT_QUEUE_STREAM,   /* By stream id */
    UCP_EXT_QUEUE_TAG_SEND, /* By endpoint and tag */
    UCP_EXT_QUEUE_AM_SEND,  /* By endpoint and id */
    UCP_EXT_QUEUE_TAG_RECV, /* By mask and masked tag */
    UCP_EXT_QUEUE_MASK,     /* All the receives with one mask */
    UCP_EXT_QUEUE_EP,       /* All that use one endpoint */
    UCP_EXT_QUEUE_ALL_EPS
} ucp_ext_queue_kind_t;

typedef struct {
    ucp_ext_queue_kind_t kind;
    uint64_t first;
    uint64_t second;
} ucp_ext_queue_key_t;

typedef struct ucp_ext_queue ucp_ext_queue_t;

/* A ticket's place in one queue */
typedef struct {
    ucp_ext_queue_key_t key;
    int must_lead; /* If not set, the place only holds later tickets back */
    struct ucp_ext_ticket *ticket;
    ucp_ext_queue_t *queue;
    ucs_list_link_t link;
} ucp_ext_place_t;

typedef struct ucp_ext_ticket {
    ucp_ext_place_t places[UCP_EXT_MAX_QUEUES];
    unsigned num_places;
    int is_ready;    /* Its stream has reached the point of the call */
    int is_released; /* It has been allowed to start */
    int is_receive;
    ucp_tag_t tag;
    ucp_tag_t tag_mask;
    uint64_t sn;
    ucs_list_link_t followers; /* Receives with other masks that wait for it */
    ucs_list_link_t link;      /* In `startable` or `followers`, or to itself */
} ucp_ext_ticket_t;

KHASH_TYPE(ucp_ext_queues, ucp_ext_queue_key_t, ucp_ext_queue_t *)

typedef struct {
    khash_t(ucp_ext_queues) queues; /* An empty queue is removed */
    ucs_list_link_t mask_queues;
    ucp_ext_slabs_t queue_pool;
    ucs_list_link_t startable;
    uint64_t next_sn;
} ucp_ext_order_t;

void ucp_ext_order_init(ucp_ext_order_t *order);

void ucp_ext_order_cleanup(ucp_ext_order_t *order);

static inline int ucp_ext_order_is_empty(const ucp_ext_order_t *order)
{
    return kh_size(&order->queues) == 0;
}

void ucp_ext_ticket_init(ucp_ext_ticket_t *ticket);

/* These two choose the ticket's queues, before ucp_ext_order_join() */
void ucp_ext_ticket_add_place(ucp_ext_ticket_t *ticket,
                              ucp_ext_queue_kind_t kind, uint64_t first,
                              uint64_t second, int must_lead);
void ucp_ext_ticket_add_receive(ucp_ext_ticket_t *ticket, ucp_tag_t tag,
                                ucp_tag_t tag_mask);

/* Prefetches the memory that the ticket's join or leave will touch */
void ucp_ext_order_prefetch(const ucp_ext_order_t *order,
                            const ucp_ext_ticket_t *ticket);

ucs_status_t ucp_ext_order_join(ucp_ext_order_t *order,
                                ucp_ext_ticket_t *ticket);

/* Puts the ticket in `startable` as soon as nothing holds it back */
void ucp_ext_order_set_ready(ucp_ext_order_t *order, ucp_ext_ticket_t *ticket);

/* Takes the ticket out of `startable`. It holds others back until it leaves. */
void ucp_ext_order_claim(ucp_ext_ticket_t *ticket);

void ucp_ext_order_leave(ucp_ext_order_t *order, ucp_ext_ticket_t *ticket);

/* Walks an endpoint's tickets from the newest: pass NULL, then the last result
 */
ucp_ext_ticket_t *ucp_ext_order_previous_on_ep(ucp_ext_order_t *order,
                                               ucp_ep_h ep,
                                               const ucp_ext_ticket_t *ticket);

#endif
