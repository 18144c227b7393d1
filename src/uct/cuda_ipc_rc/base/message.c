/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "message.h"
#include "table.h"

#include <common/range.h>

void uct_cuda_rc_message_init(uct_cuda_rc_message_t *message,
                              uct_cuda_rc_message_type_t type)
{
    message->version = UCT_CUDA_RC_WIRE_VERSION;
    message->type    = type;
    message->count   = 0;
    message->number  = 0;
}

size_t uct_cuda_rc_message_length(const uct_cuda_rc_message_t *message)
{
    return offsetof(uct_cuda_rc_message_t, records) +
           ((message->type == UCT_CUDA_RC_MESSAGE_RENEW) ?
                    sizeof(message->key) :
                    (message->count * sizeof(message->records[0])));
}

static int uct_cuda_rc_message_count_fits(const uct_cuda_rc_message_t *message)
{
    switch (message->type) {
    case UCT_CUDA_RC_MESSAGE_RELEASED:
    case UCT_CUDA_RC_MESSAGE_RENEW:
    case UCT_CUDA_RC_MESSAGE_QUEUE:
    case UCT_CUDA_RC_MESSAGE_WAKE:
        return message->count == 0;
    case UCT_CUDA_RC_MESSAGE_SUBSCRIBE:
    case UCT_CUDA_RC_MESSAGE_OPEN_POOL:
    case UCT_CUDA_RC_MESSAGE_POLL:
        return message->count == 1;
    case UCT_CUDA_RC_MESSAGE_OPEN_CHUNKS:
        return message->count == 2;
    case UCT_CUDA_RC_MESSAGE_ANSWER:
        return message->count <= 1;
    case UCT_CUDA_RC_MESSAGE_FREED:
        return message->count <= UCT_CUDA_RC_MAX_RECORDS;
    default:
        return 0;
    }
}

const char *uct_cuda_rc_message_check(const uct_cuda_rc_message_t *message,
                                      size_t length)
{
    uct_cuda_rc_key_t key;

    if (length < offsetof(uct_cuda_rc_message_t, records)) {
        return "it is too short";
    }

    if (message->version != UCT_CUDA_RC_WIRE_VERSION) {
        return "it is from another version of cuda_rc";
    }

    if (!uct_cuda_rc_message_count_fits(message) ||
        (length != uct_cuda_rc_message_length(message))) {
        return "its type, count and length disagree";
    }

    for (uint32_t i = 0; i < message->count; ++i) {
        if (!ucx_cuda_range_is_valid(message->records[i].base,
                                     message->records[i].size)) {
            return "it names a range that is empty or wraps around";
        }
        if (message->records[i].slot >= UCT_CUDA_RC_NUM_SLOTS) {
            return "it names a slot beyond the table";
        }
    }

    return (message->type == UCT_CUDA_RC_MESSAGE_RENEW) ?
                   uct_cuda_rc_key_read(&message->key, &key) :
                   NULL;
}
