#!/usr/bin/env bash
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

# The tests of the stream-aware calls: their sweeps, figures and data.

# jq, not the shell, expands the variables in single quotes.
# shellcheck disable=SC2016

# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

require_jq

expect 0 ucx_cuda_perftest -l --verify --json -t compute_send -T 1,3 -s 20001 \
    --streams legacy,per-thread --kernel 500 --uneven 4 -O 2 -n 3 -w 0
expect_json 'map([.threads, .streams, .sync]) == [[1, 3][] as $threads |
    ["legacy", "per-thread"][] as $streams |
    ["device", "stream", "aware"][] | [$threads, $streams, .]]'
expect_json 'all(.messages == 3 * .threads and .window == 2 and
    .verified_messages == 6 * .threads and
    (.msg_rate * .seconds / .messages - 1 | fabs < 1e-6))'
# A message cannot be quicker than its kernel, or than a part of its own way.
expect_json 'all(.latency_min_us >= .kernel_us and .transfer_min_us >= 0 and
    .latency_max_us >= .stream_wait_max_us and
    .latency_max_us >= .transfer_max_us)'
expect_json 'map(select(.threads > 1)) |
    all(.latency_max_us >= .kernel_us * .uneven)'

expect 0 ucx_cuda_perftest --compare --verify --json -E sleep -t compute_send \
    -T 2 -O 2 --duration 30 --sync stream,aware
expect_json 'length == 4 and all(.size == 65536 and .messages > 0 and
    .verified_messages >= 8 and .transport == .variant)'

# The run fails as soon as the data arrives, so the longest kernel costs nothing.
expect 1 env FAULT=no-wait ./faulty_perftest -l --verify -t compute_send -T 1 \
    --sync aware --kernel 10000000 -O 1 -n 1 -w 0
expect_text "$err" "server: wrong data: byte .* of a kernel's output"

expect 0 ucx_cuda_perftest -l --verify --json -n 2 -w 0 -s 20001 \
    -t send_call,beside_kernel,many_waiting --long-kernel 50 \
    --operations 4,10 --busy-streams 4
expect_json '.[0] as $call |
    ["idle_synced", "idle_per_thread", "idle_launched", "busy",
     "busy_progress"] | all(
    $call[. + "_iterations"] == 2 and $call[. + "_plain_us"] > 0 and
    ($call[. + "_aware_us"] - $call[. + "_plain_us"] - $call[. + "_added_us"] |
     fabs < 1e-2) and
    ($call[. + "_stream_sync_us"] != null) == startswith("idle"))'
expect_json '.[1] | .verified_messages == 6 and
    (.device_p50_us / .aware_p50_us / .times_sooner - 1 | fabs < 1e-6)'
expect_json '.[2:] | map(.operations) == [4, 10] and all(
    .verified_messages >= 2 * .operations and .post_p50_us > 0 and
    .drain_p50_us > 0 and .empty_progress_p50_us > 0)'

expect 0 ucx_cuda_perftest -l -t tag_bw,compute_send,send_call -T 2 -n 1 -w 0
expect_text "$out" '^tag_bw +8 B '
expect_text "$out" ' sync +msg_rate '
expect_text "$out" '^ +65536 +2 +200 +1 per-thread +aware +[0-9]'
expect_text "$out" '^  busy_progress_aware_us +[0-9]'

# More rounds than a channel's ring holds. No hop is quicker than its kernel.
expect 0 env UCX_TLS=sm,cuda_copy,cuda_rc ucx_cuda_perftest -l --json \
    -t ordered_hop -s 20001 --hop-kernel 100 -n 70 -w 1
expect_json 'length == 1 and all(.iterations == 70 and
    .verified_messages == 24 and .transport == "cuda_rc" and
    .ordered_hop_us >= .hop_kernel_us and .sync_hop_us >= .hop_kernel_us and
    .aware_hop_us > 0 and .ordered_host_us > 0 and
    .ordered_both_hosts_us > .ordered_host_us)'

expect 1 env UCX_TLS=sm,cuda_copy ucx_cuda_perftest -l -t ordered_hop -n 1
expect_text "$err" "no channel reaches the peer"
