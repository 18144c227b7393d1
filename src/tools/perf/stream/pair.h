/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef PERF_PAIR_H_
#define PERF_PAIR_H_

#include <tools/perf/gpu/test_kernels.h>
#include <tools/perf/rank/conn.h>

/* How a sender makes sure that a kernel's output is there */
typedef enum {
    PERF_SYNC_DEVICE,
    PERF_SYNC_STREAM,
    PERF_SYNC_AWARE,
    PERF_SYNC_LAST
} perf_sync_t;

extern const char *const perf_sync_words[PERF_SYNC_LAST];

enum {
    PERF_PAIR_CHECK       = 1 << 0, /* Check each message as it arrives */
    PERF_PAIR_ACKNOWLEDGE = 1 << 1  /* Answer each with a token */
};

/**
 * A client that runs kernels and sends, and a server that receives with plain
 * UCP. A message goes from a slot to the same slot, whose number is its tag.
 */
typedef struct {
    perf_conn_t conn;
    const test_kernels_t *kernels; /* The client's */
    perf_buffer_t *buffer;
    uint32_t *uses; /* Messages made or received so far, by slot */
    uint64_t verified;
} perf_pair_t;

/* Both sides call these two, and then close the connection */
void perf_pair_open(perf_pair_t *pair, const perf_case_t *params,
                    size_t num_slots, ucs_thread_mode_t thread_mode);

/* Stop counting, and add the evidence for so many messages */
void perf_pair_report_transport(perf_pair_t *pair, uint64_t messages,
                                perf_record_t *record);

/* Every message has a pattern of its own, so a stale one is noticed */
static inline uint32_t perf_pair_seed(const perf_pair_t *pair, size_t slot)
{
    return (pair->uses[slot] * pair->buffer->num_slots) + slot;
}

/* Launch the kernel that writes the slot's next message */
void perf_pair_produce(perf_pair_t *pair, size_t slot, CUstream stream);

/* The host's wait before a send; stream-aware has none */
void perf_pair_synchronize(perf_sync_t sync, CUstream stream);

/* The send after that wait. Returns NULL or a request; an error is fatal. */
void *perf_pair_send(perf_pair_t *pair, size_t slot, perf_sync_t sync,
                     CUstream stream, const ucp_request_param_t *param);

/* Wait for what perf_pair_send() returned, and free it */
void perf_pair_complete(perf_pair_t *pair, perf_sync_t sync, void *request);

/* The server: keep a receive posted for every slot, until the pass ends */
void perf_pair_receive_pass(perf_pair_t *pair, unsigned flags);

/* The client takes a token before its sends, and calls this after them */
void perf_pair_end_pass(perf_pair_t *pair);

/* The server: check the last message in each slot that has had one */
void perf_pair_check_slots(perf_pair_t *pair);

/* Whether the stream still has work */
int perf_stream_is_busy(CUstream stream);

#endif
