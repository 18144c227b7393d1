/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "order.h"

#include <ucp_ext/base/prefetch.h>
#include <ucs/debug/log_def.h>

/* The buckets that khash's first four probes cover */
#define UCP_EXT_PROBE_SPAN 7

struct ucp_ext_queue {
    ucs_list_link_t places;
    ucs_list_link_t link; /* In mask_queues, or linked to itself */
};

static khint_t ucp_ext_queue_key_hash(ucp_ext_queue_key_t key)
{
    const uint64_t odd = 0x9e3779b97f4a7c15ULL;

    return ((((key.first + key.kind) * odd) + key.second + (key.second >> 32)) *
            odd) >>
           32;
}

static int ucp_ext_queue_key_equal(ucp_ext_queue_key_t a, ucp_ext_queue_key_t b)
{
    return (a.kind == b.kind) && (a.first == b.first) && (a.second == b.second);
}

KHASH_IMPL(ucp_ext_queues, ucp_ext_queue_key_t, ucp_ext_queue_t *, 1,
           ucp_ext_queue_key_hash, ucp_ext_queue_key_equal)

void ucp_ext_order_init(ucp_ext_order_t *order)
{
    kh_init_inplace(ucp_ext_queues, &order->queues);
    ucs_list_head_init(&order->mask_queues);
    ucs_list_head_init(&order->startable);
    ucp_ext_slabs_init(&order->queue_pool, sizeof(ucp_ext_queue_t));
    order->next_sn = 0;
}

void ucp_ext_order_cleanup(ucp_ext_order_t *order)
{
    ucp_ext_slabs_cleanup(&order->queue_pool, NULL);
    kh_destroy_inplace(ucp_ext_queues, &order->queues);
}

void ucp_ext_ticket_init(ucp_ext_ticket_t *ticket)
{
    ticket->num_places  = 0;
    ticket->is_ready    = 0;
    ticket->is_released = 0;
    ticket->is_receive  = 0;
    ucs_list_head_init(&ticket->followers);
    ucs_list_head_init(&ticket->link);
}

void ucp_ext_ticket_add_place(ucp_ext_ticket_t *ticket,
                              ucp_ext_queue_kind_t kind, uint64_t first,
                              uint64_t second, int must_lead)
{
    ticket->places[ticket->num_places++] = (ucp_ext_place_t){
            .key       = {kind, first, second},
            .must_lead = must_lead,
            .ticket    = ticket};
}

void ucp_ext_ticket_add_receive(ucp_ext_ticket_t *ticket, ucp_tag_t tag,
                                ucp_tag_t tag_mask)
{
    ticket->is_receive = 1;
    ticket->tag        = tag;
    ticket->tag_mask   = tag_mask;
    ucp_ext_ticket_add_place(ticket, UCP_EXT_QUEUE_TAG_RECV, tag_mask,
                             tag & tag_mask, 1);
    ucp_ext_ticket_add_place(ticket, UCP_EXT_QUEUE_MASK, tag_mask, 0, 0);
}

static ucp_ext_place_t *ucp_ext_queue_head(const ucp_ext_queue_t *queue)
{
    return ucs_list_head(&queue->places, ucp_ext_place_t, link);
}

static ucp_ext_queue_t *ucp_ext_queue_find(ucp_ext_order_t *order,
                                           ucp_ext_queue_key_t key)
{
    const khiter_t iter = kh_get(ucp_ext_queues, &order->queues, key);

    return (iter != kh_end(&order->queues)) ? kh_val(&order->queues, iter) :
                                              NULL;
}

static ucp_ext_queue_t *ucp_ext_queue_create(ucp_ext_order_t *order,
                                             ucp_ext_queue_key_t key)
{
    ucp_ext_queue_t *queue = ucp_ext_slabs_get(&order->queue_pool);
    khiter_t iter;
    int result;

    if (queue == NULL) {
        return NULL;
    }

    iter = kh_put(ucp_ext_queues, &order->queues, key, &result);
    if (result == UCS_KH_PUT_FAILED) {
        ucp_ext_slabs_put(&order->queue_pool, queue);
        return NULL;
    }

    kh_val(&order->queues, iter) = queue;
    ucs_list_head_init(&queue->places);
    ucs_list_head_init(&queue->link);
    if (key.kind == UCP_EXT_QUEUE_MASK) {
        ucs_list_add_tail(&order->mask_queues, &queue->link);
    }

    return queue;
}

void ucp_ext_order_prefetch(const ucp_ext_order_t *order,
                            const ucp_ext_ticket_t *ticket)
{
    const khash_t(ucp_ext_queues) *queues = &order->queues;

    for (unsigned i = 0; (i < ticket->num_places) && (kh_size(queues) > 0);
         ++i) {
        const ucp_ext_place_t *place = &ticket->places[i];
        const khiter_t first_probe   = ucp_ext_queue_key_hash(place->key) &
                                     (kh_n_buckets(queues) - 1);

        ucp_ext_prefetch(&kh_key(queues, first_probe),
                         UCP_EXT_PROBE_SPAN * sizeof(place->key));
        __builtin_prefetch(&kh_val(queues, first_probe), 1);
        if (place->queue != NULL) {
            __builtin_prefetch(place->link.prev, 1);
            __builtin_prefetch(place->link.next, 1);
        }
    }
}

ucs_status_t ucp_ext_order_join(ucp_ext_order_t *order,
                                ucp_ext_ticket_t *ticket)
{
    ticket->sn = order->next_sn++;
    for (unsigned i = 0; i < ticket->num_places; ++i) {
        ucp_ext_place_t *place = &ticket->places[i];

        place->queue = ucp_ext_queue_find(order, place->key);
        if ((place->queue == NULL) && ((place->queue = ucp_ext_queue_create(
                                                order, place->key)) == NULL)) {
            ucs_error("no memory to queue an operation");
            ucp_ext_order_leave(order, ticket);
            return UCS_ERR_NO_MEMORY;
        }

        ucs_list_add_tail(&place->queue->places, &place->link);
    }

    return UCS_OK;
}

/* Finds an earlier receive with another mask that could match the same message.
 * Only a program that mixes masks pays for this search. */
static ucp_ext_ticket_t *
ucp_ext_order_find_rival(ucp_ext_order_t *order, const ucp_ext_ticket_t *ticket)
{
    ucp_ext_queue_t *queue;
    ucp_ext_place_t *place;

    ucs_list_for_each (queue, &order->mask_queues, link) {
        ucs_list_for_each (place, &queue->places, link) {
            ucp_ext_ticket_t *other = place->ticket;

            if ((other->tag_mask == ticket->tag_mask) ||
                (other->sn > ticket->sn)) {
                break;
            }

            if (((other->tag ^ ticket->tag) & other->tag_mask &
                 ticket->tag_mask) == 0) {
                return other;
            }
        }
    }

    return NULL;
}

void ucp_ext_order_claim(ucp_ext_ticket_t *ticket)
{
    ucs_list_del(&ticket->link);
    ucs_list_head_init(&ticket->link);
}

static void ucp_ext_order_consider(ucp_ext_order_t *order,
                                   ucp_ext_ticket_t *ticket)
{
    ucp_ext_ticket_t *rival;

    if (!ticket->is_ready || ticket->is_released) {
        return;
    }

    for (unsigned i = 0; i < ticket->num_places; ++i) {
        const ucp_ext_place_t *place = &ticket->places[i];

        if (place->must_lead && (place->link.prev != &place->queue->places)) {
            return;
        }
    }

    rival = ticket->is_receive ? ucp_ext_order_find_rival(order, ticket) : NULL;
    ticket->is_released = (rival == NULL);
    ucs_list_del(&ticket->link);
    ucs_list_add_tail((rival == NULL) ? &order->startable : &rival->followers,
                      &ticket->link);
}

void ucp_ext_order_set_ready(ucp_ext_order_t *order, ucp_ext_ticket_t *ticket)
{
    ticket->is_ready = 1;
    ucp_ext_order_consider(order, ticket);
}

static void ucp_ext_order_vacate(ucp_ext_order_t *order, ucp_ext_place_t *place)
{
    ucp_ext_queue_t *queue = place->queue;

    place->queue = NULL;
    ucs_list_del(&place->link);
    if (!ucs_list_is_empty(&queue->places)) {
        if (ucp_ext_queue_head(queue)->must_lead) {
            ucp_ext_order_consider(order, ucp_ext_queue_head(queue)->ticket);
        }
        return;
    }

    const khiter_t iter = kh_get(ucp_ext_queues, &order->queues, place->key);

    kh_del(ucp_ext_queues, &order->queues, iter);
    ucs_list_del(&queue->link);
    ucp_ext_slabs_put(&order->queue_pool, queue);
}

void ucp_ext_order_leave(ucp_ext_order_t *order, ucp_ext_ticket_t *ticket)
{
    ucp_ext_ticket_t *follower, *next;

    ticket->is_released = 1;
    ucp_ext_order_claim(ticket);
    for (unsigned i = 0; i < ticket->num_places; ++i) {
        if (ticket->places[i].queue != NULL) {
            ucp_ext_order_vacate(order, &ticket->places[i]);
        }
    }

    ucs_list_for_each_safe (follower, next, &ticket->followers, link) {
        ucp_ext_order_claim(follower);
        ucp_ext_order_consider(order, follower);
    }
}

ucp_ext_ticket_t *ucp_ext_order_previous_on_ep(ucp_ext_order_t *order,
                                               ucp_ep_h ep,
                                               const ucp_ext_ticket_t *ticket)
{
    const ucp_ext_queue_t *queue = ucp_ext_queue_find(
            order, (ucp_ext_queue_key_t){UCP_EXT_QUEUE_EP, (uintptr_t)ep, 0});
    const ucs_list_link_t *after;

    if (queue == NULL) {
        return NULL;
    }

    after = &queue->places;
    for (unsigned i = 0; (ticket != NULL) && (i < ticket->num_places); ++i) {
        if (ticket->places[i].queue == queue) {
            after = &ticket->places[i].link;
        }
    }

    return (after->prev == &queue->places) ?
                   NULL :
                   ucs_list_prev(after, ucp_ext_place_t, link)->ticket;
}
