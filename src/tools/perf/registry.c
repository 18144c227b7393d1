/**
 * Copyright (c) 2026, the ucx-cuda-rc authors.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "registry.h"

#include <string.h>

extern const perf_test_t perf_test_tag_lat, perf_test_tag_bw,
        perf_test_tag_sync_lat, perf_test_tag_sync_bw, perf_test_ucp_put_lat,
        perf_test_ucp_put_bw, perf_test_ucp_get, perf_test_ucp_am_lat,
        perf_test_ucp_am_bw, perf_test_stream_lat, perf_test_stream_bw,
        perf_test_compute_send, perf_test_send_call, perf_test_beside_kernel,
        perf_test_many_waiting, perf_test_ordered_hop,
        perf_test_alloc_send_free, perf_test_one_process, perf_test_host_memory,
        perf_test_peer_frees, perf_test_both_ways, perf_test_unaligned,
        perf_test_mixed_sizes, perf_test_threads, perf_test_peer_kernel,
        perf_test_full_gpu, perf_test_lone_put, perf_test_sleeper,
        perf_test_paged_put, perf_test_paged_get, perf_test_all_to_all;

/* all_to_all is last, so that the other programs share their two processes */
/* clang-format off */
const perf_test_t *const perf_tests[] = {
    &perf_test_tag_lat, &perf_test_tag_bw, &perf_test_tag_sync_lat,
    &perf_test_tag_sync_bw, &perf_test_ucp_put_lat, &perf_test_ucp_put_bw,
    &perf_test_ucp_get, &perf_test_ucp_am_lat, &perf_test_ucp_am_bw,
    &perf_test_stream_lat, &perf_test_stream_bw,

    &perf_test_compute_send, &perf_test_send_call, &perf_test_beside_kernel,
    &perf_test_many_waiting, &perf_test_ordered_hop,

    &perf_test_alloc_send_free, &perf_test_one_process, &perf_test_host_memory,
    &perf_test_peer_frees,

    &perf_test_both_ways, &perf_test_unaligned, &perf_test_mixed_sizes,
    &perf_test_threads, &perf_test_peer_kernel, &perf_test_full_gpu,
    &perf_test_lone_put, &perf_test_sleeper, &perf_test_paged_put,
    &perf_test_paged_get, &perf_test_all_to_all,
    NULL};
/* clang-format on */

const perf_test_t *perf_test_find(const char *name)
{
    const perf_test_t *const *test = perf_tests;

    while ((*test != NULL) && (strcmp((*test)->name, name) != 0)) {
        ++test;
    }

    return *test;
}
