/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_CUDA_RC_QUEUE_H_
#define UCT_CUDA_RC_QUEUE_H_

/* A ring of active messages from one endpoint to one interface, in memory that
 * only those two share. One store publishes a message, so a sender that stops
 * at any instruction leaves only whole ones. Each side keeps its own position
 * in private memory, and checks what it reads of the other's. */

#include <uct/api/uct_def.h>

#include <stdatomic.h>
#include <stdint.h>

#define UCT_CUDA_RC_QUEUE_SIZE (256 * 1024)
#define UCT_CUDA_RC_QUEUE_LINE 64

/* What UCP sends whole over tcp: 16 KiB, and headers. It never ends a tag
 * receive whose sender dies between fragments. */
#define UCT_CUDA_RC_AM_MAX_LENGTH 16640

/* A record is a word with the id and the length, and then the payload */
#define UCT_CUDA_RC_RECORD_SIZE(_length) \
    ((sizeof(uint64_t) + (_length) + UCT_CUDA_RC_QUEUE_LINE - 1) & \
     ~(uint64_t)(UCT_CUDA_RC_QUEUE_LINE - 1))
#define UCT_CUDA_RC_MAX_RECORD_SIZE \
    UCT_CUDA_RC_RECORD_SIZE(UCT_CUDA_RC_AM_MAX_LENGTH)

/* A send needs room for the longest, as a packing callback tells the length
 * only afterwards */
#define UCT_CUDA_RC_QUEUE_MAX_FILL \
    (UCT_CUDA_RC_QUEUE_SIZE - UCT_CUDA_RC_MAX_RECORD_SIZE)

typedef struct {
    /* Bytes ever written, and ever consumed */
    _Alignas(UCT_CUDA_RC_QUEUE_LINE) _Atomic uint64_t head;
    _Alignas(UCT_CUDA_RC_QUEUE_LINE) _Atomic uint64_t tail;

    /* A side that may sleep sets its flag and then reads the other's position,
     * which the other moves before it reads the flag. So one sees the other.
     * The other clears the flag, and sends a wake-up. */
    _Alignas(UCT_CUDA_RC_QUEUE_LINE) _Atomic uint32_t wants_message;
    _Atomic uint32_t wants_room;

    /* A record that starts near the end runs on past it, and does not wrap */
    _Alignas(UCT_CUDA_RC_QUEUE_LINE) _Atomic uint64_t
            words[(UCT_CUDA_RC_QUEUE_SIZE + UCT_CUDA_RC_MAX_RECORD_SIZE) /
                  sizeof(uint64_t)];
} uct_cuda_rc_queue_t;

typedef struct {
    uint8_t id;
    uint32_t length;
    void *payload; /* In the queue */
} uct_cuda_rc_am_t;

static inline _Atomic uint64_t *uct_cuda_rc_queue_at(uct_cuda_rc_queue_t *queue,
                                                     uint64_t position)
{
    return &queue->words[(position % UCT_CUDA_RC_QUEUE_SIZE) /
                         sizeof(uint64_t)];
}

static inline void *uct_cuda_rc_queue_payload(uct_cuda_rc_queue_t *queue,
                                              uint64_t position)
{
    return (void *)(uct_cuda_rc_queue_at(queue, position) + 1);
}

static inline int uct_cuda_rc_queue_is_sound(uint64_t head, uint64_t tail)
{
    return (head - tail) <= UCT_CUDA_RC_QUEUE_SIZE;
}

/* Publishes the payload that has been written at `head`. Returns the new head.
 */
static inline uint64_t uct_cuda_rc_queue_push(uct_cuda_rc_queue_t *queue,
                                              uint64_t head, uint8_t id,
                                              uint32_t length)
{
    atomic_store_explicit(uct_cuda_rc_queue_at(queue, head),
                          ((uint64_t)id << 32) | length, memory_order_relaxed);
    head += UCT_CUDA_RC_RECORD_SIZE(length);
    queue->head = head;
    return head;
}

/* Reads the record at `tail`, which is not `head`. Returns NULL, or the flaw.
 */
static inline const char *uct_cuda_rc_queue_peek(uct_cuda_rc_queue_t *queue,
                                                 uint64_t head, uint64_t tail,
                                                 uct_cuda_rc_am_t *am)
{
    const uint64_t word = atomic_load_explicit(
            uct_cuda_rc_queue_at(queue, tail), memory_order_relaxed);

    *am = (uct_cuda_rc_am_t){.id      = (uint8_t)(word >> 32),
                             .length  = (uint32_t)word,
                             .payload = uct_cuda_rc_queue_payload(queue, tail)};
    if (!uct_cuda_rc_queue_is_sound(head, tail)) {
        return "it claims more than its size";
    }

    if (((word >> 32) >= UCT_AM_ID_MAX) ||
        (am->length > UCT_CUDA_RC_AM_MAX_LENGTH)) {
        return "a message's id or length is out of range";
    }

    return (UCT_CUDA_RC_RECORD_SIZE(am->length) > (head - tail)) ?
                   "a message runs past what has been written" :
                   NULL;
}

/* Whether the other side has asked for a signal, which the caller now owes */
static inline int uct_cuda_rc_queue_take_request(_Atomic uint32_t *flag)
{
    return *flag && atomic_exchange(flag, 0);
}

#endif
