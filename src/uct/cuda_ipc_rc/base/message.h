/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_MESSAGE_H_
#define UCT_CUDA_RC_MESSAGE_H_

/* What an importer and the owner of GPU memory tell each other */

#include <stddef.h>
#include <stdint.h>

#define UCT_CUDA_RC_MAX_RECORDS 128

typedef enum {
    UCT_CUDA_RC_MESSAGE_WATCH, /* To the owner: report when these are freed */
    UCT_CUDA_RC_MESSAGE_FREED,

    /* Asks which VMM chunk lies at an address. The first record is the key's
     * allocation. The second has the address, and the id of the chunk that the
     * importer already maps there, for which the owner sends no descriptor. */
    UCT_CUDA_RC_MESSAGE_OPEN_CHUNK,

    /* Asks for the pool of this buffer. The answer has the block's range, or is
     * FREED. */
    UCT_CUDA_RC_MESSAGE_OPEN_POOL,
    UCT_CUDA_RC_MESSAGE_OPENED, /* The answer; a refusal if it has no record */
    UCT_CUDA_RC_MESSAGE_NUM_TYPES
} uct_cuda_rc_message_type_t;

/* One of the owner's allocations. A run of chunks has its newest chunk's id. */
typedef struct {
    uint64_t base;
    uint64_t size;
    uint64_t buffer_id;
    uint64_t secret; /* The owner's secret for the three fields above */
} uct_cuda_rc_record_t;

/* Only the records in use are sent */
typedef struct {
    uint16_t version;
    uint16_t type;
    uint32_t count;
    uct_cuda_rc_record_t records[UCT_CUDA_RC_MAX_RECORDS];
} uct_cuda_rc_message_t;

void uct_cuda_rc_message_init(uct_cuda_rc_message_t *message,
                              uct_cuda_rc_message_type_t type);

size_t uct_cuda_rc_message_length(const uct_cuda_rc_message_t *message);

/* Checks a received message of `length` bytes. Returns NULL, or the flaw. */
const char *uct_cuda_rc_message_check(const uct_cuda_rc_message_t *message,
                                      size_t length);

#endif
