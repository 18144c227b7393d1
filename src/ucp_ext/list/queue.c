/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "queue.h"
#include "message.h"

#include <stdlib.h>

ucx_py_queue_t *ucx_py_queue_find(ucx_py_peer_t *peer, uint64_t tag)
{
    const khiter_t slot = kh_get(ucx_py_queues, &peer->queues, tag);

    return (slot == kh_end(&peer->queues)) ? NULL :
                                             kh_value(&peer->queues, slot);
}

ucx_py_queue_t *ucx_py_queue_get(ucx_py_peer_t *peer, uint64_t tag)
{
    ucx_py_queue_t *queue = ucx_py_queue_find(peer, tag);
    khiter_t slot;
    int result;

    if ((queue != NULL) || ((queue = malloc(sizeof(*queue))) == NULL)) {
        return queue;
    }

    slot = kh_put(ucx_py_queues, &peer->queues, tag, &result);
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

void ucx_py_queue_free_if_empty(ucx_py_peer_t *peer, uint64_t tag)
{
    const khiter_t slot   = kh_get(ucx_py_queues, &peer->queues, tag);
    ucx_py_queue_t *queue = kh_value(&peer->queues, slot);

    if (ucs_list_is_empty(&queue->sends) &&
        ucs_list_is_empty(&queue->receives) &&
        ucs_list_is_empty(&queue->manifests)) {
        kh_del(ucx_py_queues, &peer->queues, slot);
        free(queue);
    }
}

void ucx_py_queue_free_all(ucx_py_peer_t *peer)
{
    ucx_py_message_t *message, *next;
    ucx_py_queue_t *queue;

    kh_foreach_value (&peer->queues, queue, {
        ucs_list_for_each_safe (message, next, &queue->manifests, link) {
            free(message);
        }
        free(queue);
    })
        ;
    kh_clear(ucx_py_queues, &peer->queues);
}
