/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The input is what the other ranks of a group have written: their records, and
 * the words of the board. Each record starts sound, so that single bytes count.
 */

#include "fuzz.h"

#include <ucp_ext/collective/board.h>

#define SIZE 3

static const ucp_ext_coll_member_t members[SIZE];

/* Apart from the library's plan: the slot that goes from one rank to another */
static int moves(unsigned kind, unsigned root, unsigned from, unsigned to,
                 unsigned *input_p, unsigned *output_p, unsigned *width_p)
{
    const int splits = (kind >= UCP_EXT_COLL_SCATTER);
    const int joins  = (kind == UCP_EXT_COLL_GATHER) ||
                      (kind == UCP_EXT_COLL_ALL_GATHER) ||
                      (kind == UCP_EXT_COLL_ALL_TO_ALL);

    *input_p  = splits ? to : 0;
    *output_p = (splits ? SIZE : 1) + (joins ? from : 0);
    *width_p  = (splits ? SIZE : 1) + (joins ? SIZE : 1);
    if ((kind == UCP_EXT_COLL_BROADCAST) || (kind == UCP_EXT_COLL_SCATTER)) {
        return from == root;
    }
    return ((kind != UCP_EXT_COLL_REDUCE) && (kind != UCP_EXT_COLL_GATHER)) ||
           (to == root);
}

/* What keeps a kernel or a copy within its arrays */
static void require_equal_ends(const ucp_ext_coll_records_t *all)
{
    const ucp_ext_coll_record_t *own = ucp_ext_coll_record_of(all, 0);
    unsigned input, output, width;

    for (unsigned i = 0; i < SIZE * SIZE * ucp_ext_coll_record_items(own, SIZE);
         ++i) {
        const unsigned from = i % SIZE, to = i / SIZE % SIZE;
        const unsigned item            = i / SIZE / SIZE;
        const ucp_ext_coll_record_t *a = ucp_ext_coll_record_of(all, from);
        const ucp_ext_coll_record_t *b = ucp_ext_coll_record_of(all, to);

        FUZZ_REQUIRE((a->kind == own->kind) && (a->op == own->op) &&
                     (a->root == own->root) &&
                     (a->num_items == own->num_items) &&
                     (a->first_item == own->first_item));
        if (moves(own->kind, own->root, from, to, &input, &output, &width)) {
            input += item * width;
            output += item * width;
            FUZZ_REQUIRE(a->forms[input].length == b->forms[output].length);
            FUZZ_REQUIRE(memcmp(a->forms[input].dtype, b->forms[output].dtype,
                                UCP_EXT_COLL_DTYPE_SIZE) == 0);
        }
    }
}

static void check_board(const uint8_t *data, size_t size)
{
    static ucp_ext_coll_seat_t seat;
    ucp_ext_coll_board_t board = {0};
    char said[2 * UCP_EXT_COLL_CALL_SIZE];
    ucp_ext_coll_text_t text = UCP_EXT_COLL_TEXT(said);
    uint64_t before, after;

    memcpy(&before, data, sizeof(before));
    board.arrivals = before;
    after          = ucp_ext_coll_board_arrive(&board, SIZE - 1);
    FUZZ_REQUIRE((before & UCP_EXT_COLL_BOARD_CLOSED) ?
                         (after == before) :
                         (after == ((before >> 8) + 1) * 256 + SIZE - 1));

    for (size_t i = 0; i < UCP_EXT_COLL_CALL_SIZE; ++i) {
        seat.last_call[i] = (char)data[i % size];
    }
    ucp_ext_coll_seat_describe_call(&seat, &text);
    FUZZ_REQUIRE(strlen(said) <= UCP_EXT_COLL_CALL_SIZE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const size_t room          = ucp_ext_coll_record_room(SIZE);
    ucp_ext_coll_records_t all = {.size = SIZE, .members = members};
    char cause[UCP_EXT_COLL_CAUSE_SIZE];
    ucp_ext_coll_text_t text = UCP_EXT_COLL_TEXT(cause);
    int is_damaged           = 0;

    if (size < sizeof(uint64_t)) {
        return 0;
    }

    check_board(data, size);
    all.records = calloc(SIZE, room);
    for (unsigned rank = 0; rank < SIZE; ++rank) {
        ucp_ext_coll_record_t *shared = calloc(1, room);

        *shared = (ucp_ext_coll_record_t){
                .version   = UCP_EXT_COLL_VERSION,
                .kind      = 1 + (data[0] % (UCP_EXT_COLL_NUM_KINDS - 1)),
                .root      = data[1] % SIZE,
                .num_items = data[2]};

        /* Each change is a mask of ranks, an offset and a byte */
        for (size_t i = 3; i + 4 <= size; i += 4) {
            if (data[i] & (1 << rank)) {
                ((uint8_t *)shared)[(data[i + 1] + (data[i + 2] << 8)) % room] =
                        data[i + 3];
                is_damaged = 1;
            }
        }

        ucp_ext_coll_record_copy(ucp_ext_coll_record_of(&all, rank), shared,
                                 SIZE);
        free(shared);
    }

    if (!ucp_ext_coll_records_agree(&all, &text)) {
        FUZZ_REQUIRE(is_damaged && (cause[0] != '\0'));
    } else if (ucp_ext_coll_record_of(&all, 0)->kind != UCP_EXT_COLL_BARRIER) {
        require_equal_ends(&all);
    }
    free(all.records);
    return 0;
}
