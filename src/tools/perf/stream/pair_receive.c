/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* The server of a pair. It only posts receives, so that it sets no limit. */

#include "pair.h"

#include <tools/perf/lib/util.h>
#include <tools/perf/rank/rank.h>

#include <stdlib.h>

typedef struct perf_receive perf_receive_t;

struct perf_receive {
    size_t slot;
    size_t length;
    perf_receive_t *next; /* In the list of those that have completed */
    perf_receive_t **list_p;
};

static void perf_pair_check_slot(perf_pair_t *pair, size_t slot)
{
    size_t size    = pair->buffer->size;
    uint8_t *bytes = perf_alloc(size, 1);

    PERF_CUDA(cuMemcpyDtoH(
            bytes, (uintptr_t)perf_buffer_slot(pair->buffer, slot), size));
    perf_pattern_verify(bytes, size, perf_pair_seed(pair, slot),
                        "a kernel's output");
    ++pair->verified;
    free(bytes);
}

void perf_pair_check_slots(perf_pair_t *pair)
{
    for (size_t slot = 0; slot < pair->buffer->num_slots; ++slot) {
        if (pair->uses[slot] > 0) {
            perf_pair_check_slot(pair, slot);
        }
    }
}

static void perf_pair_on_received(void *request, ucs_status_t status,
                                  const ucp_tag_recv_info_t *info,
                                  void *user_data)
{
    perf_receive_t *receive = user_data;

    perf_check_ucx(status, "ucp_tag_recv_nbx");
    receive->length  = info->length;
    receive->next    = *receive->list_p;
    *receive->list_p = receive;
    ucp_request_free(request);
}

static void perf_pair_post_receive(perf_pair_t *pair, perf_receive_t *receive)
{
    const ucp_request_param_t param = {
            .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                            UCP_OP_ATTR_FIELD_USER_DATA |
                            UCP_OP_ATTR_FLAG_NO_IMM_CMPL,
            .cb.recv   = perf_pair_on_received,
            .user_data = receive};
    ucs_status_ptr_t request = ucp_tag_recv_nbx(
            pair->conn.worker, perf_buffer_slot(pair->buffer, receive->slot),
            pair->buffer->size, receive->slot, UINT64_MAX, &param);

    perf_check_request(request, "ucp_tag_recv_nbx");
}

void perf_pair_receive_pass(perf_pair_t *pair, unsigned flags)
{
    size_t open_slots         = pair->buffer->num_slots;
    perf_receive_t *receives  = perf_alloc(open_slots, sizeof(*receives));
    perf_receive_t *completed = NULL;
    perf_receive_t *receive;

    for (size_t slot = 0; slot < open_slots; ++slot) {
        receives[slot] = (perf_receive_t){.slot = slot, .list_p = &completed};
        perf_pair_post_receive(pair, &receives[slot]);
    }

    perf_conn_send_token(&pair->conn, PERF_RANK_CLIENT);
    while (open_slots > 0) {
        PERF_CONN_WAIT(&pair->conn, completed != NULL);
        receive   = completed;
        completed = receive->next;
        if (receive->length == 0) {
            --open_slots;
            continue;
        }

        ++pair->uses[receive->slot];
        if (flags & PERF_PAIR_ACKNOWLEDGE) {
            perf_conn_send_token(&pair->conn, PERF_RANK_CLIENT);
        }

        if (flags & PERF_PAIR_CHECK) {
            perf_pair_check_slot(pair, receive->slot);
        }

        perf_pair_post_receive(pair, receive);
    }

    free(receives);
    perf_conn_barrier(&pair->conn);
}
