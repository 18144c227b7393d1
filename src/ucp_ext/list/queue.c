/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "queue.h"
#include "message.h"

#include <stdlib.h>

ucp_ext_list_queue_t *ucp_ext_list_queue_find(ucp_ext_list_peer_t *peer,
                                              uint64_t tag)
{
    const khiter_t slot = kh_get(ucp_ext_list_queues, &peer->queues, tag);

    return (slot == kh_end(&peer->queues)) ? NULL :
                                             kh_value(&peer->queues, slot);
}

ucp_ext_list_queue_t *ucp_ext_list_queue_get(ucp_ext_list_peer_t *peer,
                                             uint64_t tag)
{
    ucp_ext_list_queue_t *queue = ucp_ext_list_queue_find(peer, tag);
    khiter_t slot;
    int result;

    if ((queue != NULL) || ((queue = malloc(sizeof(*queue))) == NULL)) {
        return queue;
    }

    slot = kh_put(ucp_ext_list_queues, &peer->queues, tag, &result);
    if (result == UCS_KH_PUT_FAILED) {
        free(queue);
        return NULL;
    }

    ucs_list_head_init(&queue->sends);
    ucs_list_head_init(&queue->receives);
    ucs_list_head_init(&queue->manifests);
    kh_value(&peer->queues, slot) = queue;
    return queue;
}

void ucp_ext_list_queue_free_if_empty(ucp_ext_list_peer_t *peer, uint64_t tag)
{
    const khiter_t slot = kh_get(ucp_ext_list_queues, &peer->queues, tag);
    ucp_ext_list_queue_t *queue = kh_value(&peer->queues, slot);

    if (ucs_list_is_empty(&queue->sends) &&
        ucs_list_is_empty(&queue->receives) &&
        ucs_list_is_empty(&queue->manifests)) {
        kh_del(ucp_ext_list_queues, &peer->queues, slot);
        free(queue);
    }
}

void ucp_ext_list_queue_free_all(ucp_ext_list_peer_t *peer)
{
    ucp_ext_list_message_t *message, *next;
    ucp_ext_list_queue_t *queue;

    kh_foreach_value (&peer->queues, queue, {
        ucs_list_for_each_safe (message, next, &queue->manifests, link) {
            free(message);
        }
        free(queue);
    })
        ;
    kh_clear(ucp_ext_list_queues, &peer->queues);
}
