/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_MESSAGE_H_
#define UCT_CUDA_RC_MESSAGE_H_

/* What processes tell each other by socket, mostly an importer and the owner of
 * GPU memory */

#include "key.h"

#include <stddef.h>

#define UCT_CUDA_RC_MAX_RECORDS 128

/* Of one answer, which has to fit the socket and the limit on descriptors */
#define UCT_CUDA_RC_MAX_CHUNKS 32

/* Each of the importer's messages but RELEASED shows a key's secret */
typedef enum {
    /* Asks for the owner's table, and to be told of frees. The answer brings
     * the table's descriptor, and its number is the importer's bit there. */
    UCT_CUDA_RC_MESSAGE_SUBSCRIBE,

    /* Names freed buffers. If it has a number, a free waits until RELEASED
     * brings that back. */
    UCT_CUDA_RC_MESSAGE_FREED,
    UCT_CUDA_RC_MESSAGE_RELEASED,

    /* Asks for the VMM chunks in the second record's range. The first is the
     * key's allocation. Each chunk comes in an answer of its own, whose number
     * says whether another follows. */
    UCT_CUDA_RC_MESSAGE_OPEN_CHUNKS,

    /* Asks for the pool of this buffer. The answer has the block's range. */
    UCT_CUDA_RC_MESSAGE_OPEN_POOL,

    /* Has the owner ask the driver about its exports, before it answers */
    UCT_CUDA_RC_MESSAGE_POLL,

    /* Holds a key that the table has revoked. The answer is another RENEW, if
     * the key's range may still be used. */
    UCT_CUDA_RC_MESSAGE_RENEW,

    /* An answer. Without a record, the owner could not export the memory. If
     * the memory is gone, the answer is FREED. */
    UCT_CUDA_RC_MESSAGE_ANSWER,

    /* Between the ends of a queue of active messages. The first brings the
     * queue's descriptor, and its number is the secret of the address. */
    UCT_CUDA_RC_MESSAGE_QUEUE,
    UCT_CUDA_RC_MESSAGE_WAKE,
    UCT_CUDA_RC_MESSAGE_NUM_TYPES
} uct_cuda_rc_message_type_t;

/* One of the owner's allocations. A run of chunks has its newest chunk's id. */
typedef struct {
    uint64_t base;
    uint64_t size;
    uint64_t buffer_id;
    uint64_t secret; /* The owner's secret for the three fields above */
    uint64_t slot;
} uct_cuda_rc_record_t;

/* Only the records in use are sent */
typedef struct {
    uint16_t version;
    uint16_t type;
    uint32_t count;
    uint64_t number;
    union {
        uct_cuda_rc_record_t records[UCT_CUDA_RC_MAX_RECORDS];
        uct_cuda_rc_key_t key;
    };
} uct_cuda_rc_message_t;

static inline uct_cuda_rc_record_t
uct_cuda_rc_record_of(const uct_cuda_rc_allocation_t *allocation)
{
    return (uct_cuda_rc_record_t){allocation->base, allocation->size,
                                  allocation->buffer_id, allocation->secret,
                                  allocation->slot};
}

void uct_cuda_rc_message_init(uct_cuda_rc_message_t *message,
                              uct_cuda_rc_message_type_t type);

size_t uct_cuda_rc_message_length(const uct_cuda_rc_message_t *message);

/* Checks a received message of `length` bytes. Returns NULL, or the flaw. */
const char *uct_cuda_rc_message_check(const uct_cuda_rc_message_t *message,
                                      size_t length);

#endif
