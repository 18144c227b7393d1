/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Where a variant is named `first`, it is the rank that posts first */

#ifndef CHANNEL_SCENARIOS_H_
#define CHANNEL_SCENARIOS_H_

#include "team.h"

#define MIB         ((size_t)1 << 20)
#define LENGTH      ((size_t)40001)
#define RING_SLOTS  64
#define STREAM_ROOM 128

/* These two surround what `first` is to do before the other rank */
#define BEGIN_TURN(_first) ((team.rank != (_first)) ? MEET() : (void)0)
#define END_TURN(_first)   ((team.rank == (_first)) ? MEET() : (void)0)

/* channel_data.c */
void scenario_sizes(int first);
void scenario_streams(int first);
void scenario_halo(int first);
void scenario_all_to_all(int unused);
void scenario_graphs(int unused);
void scenario_new_buffers(int first);
void scenario_random(int seed);

/* Rank 0 fills and sends; rank 1 receives and verifies */
void move_pattern(ucp_ext_channel_h channel, size_t offset, size_t length,
                  uint32_t seed, CUstream stream);

void pair_transfer(ucp_ext_transfer_h transfer);
CUgraphExec end_capture(void);

/* Waits for the stream, checks the data and the status, and destroys */
void finish(ucp_ext_channel_h channel);

/* channel_memory.c */
void scenario_allocators(int first);
void scenario_other_sizes(int first);
void scenario_free_transfers(int unused);
void scenario_collect(int unused);
void scenario_give_back(int frees_early);
void scenario_counters(int first);
void scenario_key_range(int unused);
void scenario_end_before_mapping(int dies);

/* channel_deadlocks.c */
void scenario_long_wait(int unused);
void scenario_lazy_load(int first);
void scenario_free(int first);
void scenario_far_ahead(int first);
void scenario_many_streams(int first);
void scenario_ring(int unused);
void scenario_traffic(int first);
void scenario_come_and_go(int first);

/* channel_failures.c */
void scenario_refusals(int unused);
void scenario_unreachable(int unused);
void scenario_stream_room(int unused);
void scenario_mismatch(int first);
void scenario_bad_desc(int damage);
void scenario_bad_handshake(int knows_secret);
void scenario_abort(int first);
void scenario_abort_copier(int first);
void scenario_destroy(int destroyer);
void scenario_abort_graph(int runner);
void scenario_failing_call(int first);
void scenario_kill(int unused);

#endif
