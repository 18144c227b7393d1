/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "board.h"

#include <string.h>

void ucp_ext_coll_record_copy(ucp_ext_coll_record_t *to,
                              const ucp_ext_coll_record_t *from, unsigned size)
{
    unsigned num_items;

    memcpy(to, from, sizeof(*to));
    atomic_signal_fence(memory_order_seq_cst);
    num_items = ucp_ext_coll_record_items(to, size);
    if (num_items > 0) {
        memcpy(to->forms, from->forms,
               sizeof(*to->forms) * num_items *
                       ucp_ext_coll_plan(to->kind, 0, size).num_slots);
    }
}

uint64_t ucp_ext_coll_board_arrive(ucp_ext_coll_board_t *board, unsigned rank)
{
    uint64_t seen = board->arrivals, next;

    while (!(seen & UCP_EXT_COLL_BOARD_CLOSED)) {
        next = (seen | (UCP_EXT_COLL_BOARD_ARRIVAL - 1)) + 1 + rank;
        if (atomic_compare_exchange_weak(&board->arrivals, &seen, next)) {
            return next;
        }
    }
    return seen;
}

void ucp_ext_coll_seat_set_call(ucp_ext_coll_seat_t *seat, const char *text)
{
    size_t i = 0;

    do {
        atomic_store_explicit(&seat->last_call[i], text[i],
                              memory_order_relaxed);
    } while ((text[i] != '\0') && (++i < UCP_EXT_COLL_CALL_SIZE));
}

void ucp_ext_coll_seat_describe_call(ucp_ext_coll_seat_t *seat,
                                     ucp_ext_coll_text_t *text)
{
    char call[UCP_EXT_COLL_CALL_SIZE];

    for (size_t i = 0; i < sizeof(call); ++i) {
        call[i] = seat->last_call[i];
    }
    ucp_ext_coll_say(text, "%.*s", (int)sizeof(call), call);
}
