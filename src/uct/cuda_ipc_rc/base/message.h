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
    UCT_CUDA_RC_MESSAGE_WATCH, /* To the owner: tell me when these are freed */
    UCT_CUDA_RC_MESSAGE_FREED,

    /* Asks which chunk lies at an address. The first record is a key's. The
     * second has the address, and the id of the chunk which the importer has
     * there already, and needs no descriptor for. */
    UCT_CUDA_RC_MESSAGE_OPEN_CHUNK,
    UCT_CUDA_RC_MESSAGE_OPEN_POOL, /* Asks for the pool of this buffer */
    UCT_CUDA_RC_MESSAGE_OPENED,    /* Without a record, a refusal */
    UCT_CUDA_RC_MESSAGE_NUM_TYPES
} uct_cuda_rc_message_type_t;

/* One of the owner's allocations, or a run of chunks and their newest id */
typedef struct {
    uint64_t base;
    uint64_t size;
    uint64_t buffer_id;
    uint64_t secret; /* The owner's, for the three above */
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

/* Returns NULL, or what is wrong with a message that arrived with this length
 */
const char *uct_cuda_rc_message_check(const uct_cuda_rc_message_t *message,
                                      size_t length);

#endif
