/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The *board* is the memory that a group's ranks share if all are on one
 * machine. It starts as zeros. Any rank can write all of it at any time, so
 * copy what is to be checked. */

#ifndef UCP_EXT_COLL_BOARD_H_
#define UCP_EXT_COLL_BOARD_H_

#include "record.h"

#include <ucp_ext/channel/shared.h>

/* `arrivals` holds this flag, the count, and the latest rank in its low byte */
#define UCP_EXT_COLL_BOARD_CLOSED  UCS_BIT(63)
#define UCP_EXT_COLL_BOARD_ARRIVAL UCS_BIT(8)

/* `finished` holds the number of a direct round, times this, plus its outcome
 */
enum {
    UCP_EXT_COLL_OUTCOME_DONE,
    UCP_EXT_COLL_OUTCOME_DECLINED, /* No kernel ran, so use list transfers */
    UCP_EXT_COLL_OUTCOME_FAILED,
    UCP_EXT_COLL_NUM_OUTCOMES
};

/* What one rank writes. Two pages follow, for odd and even rounds, since a rank
 * may begin a round while another still reads the one before. */
typedef struct __attribute__((aligned(64))) {
    _Atomic uint64_t num_rounds; /* Whose records it has written */
    _Atomic uint64_t num_arrivals;
    ucp_ext_freed_t freed;
    _Atomic char last_call[UCP_EXT_COLL_CALL_SIZE];
} ucp_ext_coll_seat_t;

typedef struct __attribute__((aligned(64))) {
    _Atomic uint64_t arrivals;
    _Atomic uint64_t finished;
} ucp_ext_coll_board_t;

/* A page has the round's keys, each slot's address, and the record. A slot is
 * under the key of the one before if that holds it, and else under the next. */
static inline size_t ucp_ext_coll_page_size(unsigned size)
{
    return ((ucp_ext_coll_max_slots(size) *
             (sizeof(ucp_ext_desc_t) + sizeof(uint64_t))) +
            ucp_ext_coll_record_room(size) + 63) &
           ~(size_t)63;
}

static inline size_t ucp_ext_coll_seat_offset(unsigned size, unsigned rank)
{
    return sizeof(ucp_ext_coll_board_t) +
           (rank *
            (sizeof(ucp_ext_coll_seat_t) + (2 * ucp_ext_coll_page_size(size))));
}

static inline size_t ucp_ext_coll_board_size(unsigned size)
{
    return ucp_ext_coll_seat_offset(size, size);
}

static inline ucp_ext_coll_seat_t *
ucp_ext_coll_seat(ucp_ext_coll_board_t *board, unsigned size, unsigned rank)
{
    return (void *)((char *)board + ucp_ext_coll_seat_offset(size, rank));
}

static inline ucp_ext_desc_t *ucp_ext_coll_seat_descs(ucp_ext_coll_seat_t *seat,
                                                      unsigned size,
                                                      uint64_t round)
{
    return (void *)((char *)(seat + 1) +
                    ((round % 2) * ucp_ext_coll_page_size(size)));
}

static inline volatile uint64_t *
ucp_ext_coll_seat_addresses(ucp_ext_coll_seat_t *seat, unsigned size,
                            uint64_t round)
{
    return (void *)(ucp_ext_coll_seat_descs(seat, size, round) +
                    ucp_ext_coll_max_slots(size));
}

static inline ucp_ext_coll_record_t *
ucp_ext_coll_seat_record(ucp_ext_coll_seat_t *seat, unsigned size,
                         uint64_t round)
{
    return (void *)(ucp_ext_coll_seat_addresses(seat, size, round) +
                    ucp_ext_coll_max_slots(size));
}

/* Copies the part that is in use, to where the largest record has room */
void ucp_ext_coll_record_copy(ucp_ext_coll_record_t *to,
                              const ucp_ext_coll_record_t *from, unsigned size);

/* Counts a rank in, unless the board is closed. Returns the new `arrivals`. */
uint64_t ucp_ext_coll_board_arrive(ucp_ext_coll_board_t *board, unsigned rank);

/* Whether `arrivals` counts every rank for so many direct rounds. The rank that
 * made it so launches the kernel. */
static inline int ucp_ext_coll_is_claimed(uint64_t arrivals, unsigned size,
                                          uint64_t num_rounds)
{
    return (arrivals & ~UCP_EXT_COLL_BOARD_CLOSED) /
                   UCP_EXT_COLL_BOARD_ARRIVAL >=
           num_rounds * size;
}

void ucp_ext_coll_seat_set_call(ucp_ext_coll_seat_t *seat, const char *text);

void ucp_ext_coll_seat_describe_call(ucp_ext_coll_seat_t *seat,
                                     ucp_ext_coll_text_t *text);

#endif
