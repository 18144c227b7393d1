/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The input is one datagram from the socket between importer and owner */

#include "fuzz.h"

#include <uct/cuda_ipc_rc/base/key.h>
#include <uct/cuda_ipc_rc/base/message.h>
#include <uct/cuda_ipc_rc/base/table.h>

#define HEADER_SIZE offsetof(uct_cuda_rc_message_t, records)

/* Requests use their records without a look at the count */
static const struct {
    uint32_t min, max;
} counts[UCT_CUDA_RC_MESSAGE_NUM_TYPES] = {
        [UCT_CUDA_RC_MESSAGE_SUBSCRIBE]   = {1, 1},
        [UCT_CUDA_RC_MESSAGE_FREED]       = {0, UCT_CUDA_RC_MAX_RECORDS},
        [UCT_CUDA_RC_MESSAGE_OPEN_CHUNKS] = {2, 2},
        [UCT_CUDA_RC_MESSAGE_OPEN_POOL]   = {1, 1},
        [UCT_CUDA_RC_MESSAGE_POLL]        = {1, 1},
        [UCT_CUDA_RC_MESSAGE_ANSWER]      = {0, 1}};

static int is_sound(const uct_cuda_rc_message_t *message, size_t length)
{
    uct_cuda_rc_key_t key;

    if ((length < HEADER_SIZE) ||
        (message->version != UCT_CUDA_RC_WIRE_VERSION) ||
        (message->type >= UCT_CUDA_RC_MESSAGE_NUM_TYPES) ||
        (message->count < counts[message->type].min) ||
        (message->count > counts[message->type].max)) {
        return 0;
    }

    if (message->type == UCT_CUDA_RC_MESSAGE_RENEW) {
        return (length - HEADER_SIZE == sizeof(key)) &&
               (uct_cuda_rc_key_read(&message->key, &key) == NULL);
    }

    if (length - HEADER_SIZE != message->count * sizeof(uct_cuda_rc_record_t)) {
        return 0;
    }

    /* An address reservation orders its chunks by their ends, and steps by
     * their sizes */
    for (uint32_t i = 0; i < message->count; ++i) {
        if (!fuzz_range_is_valid(message->records[i].base,
                                 message->records[i].size) ||
            (message->records[i].slot >= UCT_CUDA_RC_NUM_SLOTS)) {
            return 0;
        }
    }

    return 1;
}

static void check(const uct_cuda_rc_message_t *message, size_t length)
{
    const int is_accepted = uct_cuda_rc_message_check(message, length) == NULL;

    FUZZ_REQUIRE(is_accepted == is_sound(message, length));
    FUZZ_REQUIRE(!is_accepted ||
                 (uct_cuda_rc_message_length(message) == length));
}

/* Mutation seldom makes so many valid records as to reach the limit */
static void check_with_valid_records(uint16_t type, uint8_t count)
{
    const uct_cuda_rc_record_t record = {.size = 1};
    const size_t length               = HEADER_SIZE + (count * sizeof(record));
    uint8_t bytes[HEADER_SIZE + (UINT8_MAX * sizeof(record))];
    uct_cuda_rc_message_t header, *message;

    uct_cuda_rc_message_init(&header, type);
    header.count = count;
    memcpy(bytes, &header, HEADER_SIZE);
    for (size_t at = HEADER_SIZE; at < length; at += sizeof(record)) {
        memcpy(bytes + at, &record, sizeof(record));
    }

    message = fuzz_duplicate(bytes, length);
    check(message, length);
    free(message);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uct_cuda_rc_message_t *message = fuzz_duplicate(data, size);

    check(message, size);

    if (size >= HEADER_SIZE) {
        check_with_valid_records(message->type, (uint8_t)message->count);

        /* Mutation seldom changes the count and the length together */
        message->version = UCT_CUDA_RC_WIRE_VERSION;
        message->count   = (size - HEADER_SIZE) / sizeof(uct_cuda_rc_record_t);
        check(message,
              HEADER_SIZE + (message->count * sizeof(uct_cuda_rc_record_t)));
    }

    free(message);
    return 0;
}
