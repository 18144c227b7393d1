/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The input is a position in a queue of active messages, and what a sender has
 * written there: its head, and the first word of each record */

#include "fuzz.h"

#include <uct/cuda_ipc_rc/am/queue.h>

/* On the heap, so that ASan sees a read past its end */
static uct_cuda_rc_queue_t *queue;

static uint64_t take(const uint8_t **data_p, size_t *size_p, size_t length)
{
    uint64_t value = 0;

    length = (length < *size_p) ? length : *size_p;
    memcpy(&value, *data_p, length);
    *data_p += length;
    *size_p -= length;
    return value;
}

/* Returns the next position, or `head` if the record is refused */
static uint64_t check_record(uint64_t head, uint64_t tail, uint64_t word)
{
    static char copy[UCT_CUDA_RC_AM_MAX_LENGTH];
    const uint64_t id = word >> 32, length = word & UINT32_MAX;
    const uint64_t size = (8 + length + 63) / 64 * 64;
    const int is_valid  = (head - tail <= 256 * 1024) && (id < 32) &&
                         (length <= sizeof(copy)) && (size <= head - tail);
    uct_cuda_rc_am_t am;

    *uct_cuda_rc_queue_at(queue, tail) = word;
    FUZZ_REQUIRE((uct_cuda_rc_queue_peek(queue, head, tail, &am) == NULL) ==
                 is_valid);
    if (!is_valid) {
        return head;
    }

    /* The handler reads all of it, and a sender writes just this record */
    FUZZ_REQUIRE((am.id == id) && (am.length == length));
    memcpy(copy, am.payload, am.length);
    FUZZ_REQUIRE(uct_cuda_rc_queue_push(queue, tail, am.id, am.length) ==
                 tail + size);
    FUZZ_REQUIRE(*uct_cuda_rc_queue_at(queue, tail) == word);
    return tail + size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Downwards, to reach the ring's end and the counter's in few mutations */
    uint64_t tail       = -take(&data, &size, 2) * UCT_CUDA_RC_QUEUE_LINE;
    const uint64_t head = tail + take(&data, &size, 8);

    if (queue == NULL) {
        queue = aligned_alloc(UCT_CUDA_RC_QUEUE_LINE, sizeof(*queue));
        FUZZ_REQUIRE(queue != NULL);
    }

    while ((tail != head) && (size > 0)) {
        tail = check_record(head, tail, take(&data, &size, 8));
    }
    return 0;
}
