/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "registry.h"
#include "allocator.h"
#include "memory_tests.h"
#include "p2p.h"
#include "parse.h"
#include "program.h"
#include "stream_tests.h"
#include "util.h"

#include <string.h>

/* clang-format off */
const perf_test_t perf_tests[] = {
    {"tag_lat", "tag send and receive, ping-pong",
     perf_p2p_run_pingpong, &perf_p2p_tag, 2, 1, {&perf_alloc_kind},
     0, NULL, 0, 0},
    {"tag_bw", "tag send and receive, one way",
     perf_p2p_run_one_way, &perf_p2p_tag, 2, 32, {&perf_alloc_kind},
     0, NULL, 0, 0},
    {"tag_sync_lat", "synchronous tag send, ping-pong",
     perf_p2p_run_pingpong, &perf_p2p_tag_sync, 2, 1, {&perf_alloc_kind},
     0, NULL, 0, 0},
    {"tag_sync_bw", "synchronous tag send, one way",
     perf_p2p_run_one_way, &perf_p2p_tag_sync, 2, 32, {&perf_alloc_kind},
     0, NULL, 0, 0},
    {"ucp_put_lat", "put, flush and notify, ping-pong",
     perf_p2p_run_pingpong, &perf_p2p_put, 2, 1, {&perf_alloc_kind},
     0, NULL, 0, 0},
    {"ucp_put_bw", "put, one way",
     perf_p2p_run_one_way, &perf_p2p_put, 2, 32, {&perf_alloc_kind},
     0, NULL, 0, 0},
    {"ucp_get", "get: latency, or bandwidth with -O",
     perf_p2p_run_one_way, &perf_p2p_get, 2, 1, {&perf_alloc_kind},
     0, NULL, 0, 0},
    {"ucp_am_lat", "active messages, ping-pong",
     perf_p2p_run_pingpong, &perf_p2p_am, 2, 1,
     {&perf_p2p_am_header, &perf_alloc_kind}, 0, NULL, 0, 0},
    {"ucp_am_bw", "active messages, one way",
     perf_p2p_run_one_way, &perf_p2p_am, 2, 32,
     {&perf_p2p_am_header, &perf_alloc_kind}, 0, NULL, 0, 0},
    {"stream_lat", "UCP byte stream, ping-pong",
     perf_p2p_run_pingpong, &perf_p2p_stream, 2, 1, {&perf_alloc_kind},
     0, NULL, 0, 0},
    {"stream_bw", "UCP byte stream, one way",
     perf_p2p_run_one_way, &perf_p2p_stream, 2, 1, {&perf_alloc_kind},
     0, NULL, 0, 0},
    {"compute_send", "threads run kernels and send their output",
     perf_compute_send_run, NULL, 2, 32,
     {&perf_compute_threads, &perf_compute_kernel, &perf_compute_uneven,
      &perf_compute_streams, &perf_compute_sync},
     64 << 10, perf_compute_send_fields, 0, 0},
    {"send_call", "host time of a stream-aware and of a plain send call",
     perf_send_call_run, NULL, 2, 0, {NULL},
     64 << 10, perf_send_call_fields, 0, 0},
    {"beside_kernel", "a message beside the sender's unrelated long kernel",
     perf_beside_kernel_run, NULL, 2, 0, {&perf_beside_kernel_length},
     1 << 20, perf_beside_kernel_fields, 0, 0},
    {"many_waiting", "the cost of sends that wait for their streams",
     perf_many_waiting_run, NULL, 2, 0,
     {&perf_waiting_streams, &perf_waiting_operations},
     0, perf_many_waiting_fields, 0, 0},
    {"ordered_hop", "ping-pong with a kernel, by a channel and by tags",
     perf_ordered_hop_run, NULL, 2, 0, {&perf_hop_kernel},
     1 << 20, perf_ordered_hop_fields, 0, 0},
    {"alloc_send_free", "both sides allocate and free for each message",
     perf_alloc_send_free_run, NULL, 2, 0, {&perf_alloc_kind, &perf_alloc_beside},
     64 << 10, perf_alloc_send_free_fields, 0, 0},
    {"one_process", "tag send and receive between two workers of one process",
     perf_one_process_run, NULL, 1, 8, {&perf_alloc_kind},
     64 << 20, perf_one_process_fields, 0, 0},
    {"host_memory", "put or get between a host buffer and the peer's GPU",
     perf_host_memory_run, NULL, 2, 0,
     {&perf_host_direction, &perf_host_kind, &perf_host_pages},
     64 << 20, perf_host_memory_fields, 0, 0},
    {"peer_frees", "the receiver runs kernels while the sender frees buffers",
     perf_peer_frees_run, NULL, 2, 0,
     {&perf_alloc_kind, &perf_frees_kernel, &perf_frees_period,
      &perf_frees_give_up},
     64 << 20, perf_peer_frees_fields, PERF_FLAG_FRESH, 0},
    {"both_ways", "both directions at once",
     perf_program_run, &perf_mutual_traffic, 2, 32,
     {&perf_program_op, &perf_traffic_batches},
     64 << 10, perf_traffic_fields, 0, 0},
    {"unaligned", "source and destination at different offsets",
     perf_program_run, &perf_one_way_traffic, 2, 32,
     {&perf_program_op, &perf_traffic_batches, &perf_source_offset,
      &perf_destination_offset},
     1 << 20, perf_unaligned_fields, 0, 0},
    {"mixed_sizes", "sizes from 1 byte to -s in one batch",
     perf_program_run, &perf_mixed_traffic, 2, 64,
     {&perf_program_op, &perf_traffic_batches},
     4 << 20, perf_traffic_fields, 0, 0},
    {"threads", "threads with a worker each",
     perf_program_run, &perf_one_way_traffic, 2, 32,
     {&perf_program_op, &perf_traffic_batches, &perf_compute_threads},
     64 << 10, perf_threads_fields, 0, 0},
    {"peer_kernel", "messages while the side that does not copy computes",
     perf_program_run, &perf_peer_kernel, 2, 64,
     {&perf_program_op, &perf_peer_kernel_length},
     4 << 10, perf_busy_gpu_fields, 0, 0},
    {"full_gpu", "copies beside a kernel that fills every SM",
     perf_program_run, &perf_full_gpu, 2, 32,
     {&perf_program_op, &perf_full_gpu_length},
     64 << 10, perf_busy_gpu_fields, 0, 0},
    {"lone_put", "a put, and then no progress",
     perf_program_run, &perf_lone_put, 2, 15, {&perf_lone_put_pause},
     4 << 10, perf_lone_put_fields, 0, 1},
    {"sleeper", "sleep until the first of many queued puts has ended",
     perf_program_run, &perf_sleeper, 2, 0, {&perf_sleeper_copies},
     1 << 30, perf_sleeper_fields, PERF_FLAG_SLEEP | PERF_FLAG_WAKEUP, 0},
    {"paged_put", "put scattered blocks, then flush",
     perf_program_run, &perf_paged_put, 2, 32768, {&perf_paged_blocks},
     32 << 10, perf_paged_fields, PERF_FLAG_PEER_ERRORS, 0},
    {"paged_get", "get scattered blocks, then flush",
     perf_program_run, &perf_paged_get, 2, 32768, {&perf_paged_blocks},
     32 << 10, perf_paged_fields, PERF_FLAG_PEER_ERRORS, 0},
    /* Last, so that all the others share their two processes */
    {"all_to_all", "8 processes, each to every other",
     perf_program_run, &perf_mutual_traffic, 8, 16,
     {&perf_program_op, &perf_traffic_batches},
     64 << 10, perf_traffic_fields, 0, 0},
    {NULL}
};
/* clang-format on */

const perf_test_t *perf_test_find(const char *name)
{
    const perf_test_t *test;

    for (test = perf_tests; test->name != NULL; ++test) {
        if (strcmp(test->name, name) == 0) {
            return test;
        }
    }

    return NULL;
}

uint64_t perf_case_option(const perf_case_t *params,
                          const perf_test_option_t *option, uint64_t absent)
{
    const perf_test_t *test = perf_test_find(params->test);
    unsigned i;

    for (i = 0; (test != NULL) && (i < PERF_MAX_TEST_OPTIONS); ++i) {
        if (test->options[i] == option) {
            return params->options[i];
        }
    }

    return absent;
}

int perf_case_is_over(const perf_case_t *params, uint64_t iterations,
                      uint64_t elapsed_ns)
{
    return (params->iterations != PERF_AUTO) ?
                   (iterations >= params->iterations) :
                   (elapsed_ns >= params->duration_ms * PERF_NSEC_PER_MSEC);
}

static int perf_in_range(uint64_t value, uint64_t min, uint64_t max)
{
    return (value >= min) && (value <= max);
}

static int perf_auto_or_in_range(uint64_t value, uint64_t min, uint64_t max)
{
    return (value == PERF_AUTO) || perf_in_range(value, min, max);
}

const char *perf_case_check(const perf_case_t *params)
{
    const perf_test_option_t *option;
    const perf_test_t *test;
    unsigned i;

    if ((params->test[PERF_NAME_MAX - 1] != '\0') ||
        ((test = perf_test_find(params->test)) == NULL)) {
        return "test";
    }

    if (!perf_in_range(params->size, 1, PERF_MAX_SIZE)) {
        return "size";
    }

    if (!perf_auto_or_in_range(params->iterations, 1, PERF_MAX_ITERATIONS)) {
        return "iterations";
    }

    if (!perf_auto_or_in_range(params->warmup, 0, PERF_MAX_ITERATIONS)) {
        return "warmup";
    }

    if (!perf_auto_or_in_range(params->window, 1, PERF_MAX_WINDOW)) {
        return "window";
    }

    if (!perf_in_range(params->duration_ms, 1, PERF_MAX_DURATION_MS)) {
        return "duration";
    }

    if (!perf_auto_or_in_range(params->chunk, 1, PERF_MAX_SIZE)) {
        return "chunk";
    }

    if ((params->flags & ~(uint64_t)PERF_FLAGS_ALL) ||
        ((params->flags & PERF_FLAG_SLEEP) &&
         !(params->flags & PERF_FLAG_WAKEUP))) {
        return "flags";
    }

    for (i = 0; i < PERF_MAX_TEST_OPTIONS; ++i) {
        option = test->options[i];
        if ((option != NULL) &&
            !perf_in_range(params->options[i], option->min, option->max)) {
            return option->name;
        }
    }

    return NULL;
}
