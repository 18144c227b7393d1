#!/usr/bin/env bash
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

# The scenarios of real programs: their work, figures and data.

# jq, not the shell, expands the variables in single quotes.
# shellcheck disable=SC2016

# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

require_jq

expect 0 ucx_cuda_perftest --compare --verify --json -t programs -s 20001 -O 3 \
    -n 1 --batches 2 -T 2 --blocks 2,10 --copies 4 --peer-kernel 20 \
    --full-kernel 2 --pause 2
for variant in cuda_ipc cuda_rc; do
    expect_json 'map(select(.variant == "'$variant'") |
        [.test, .messages, .verified_messages]) == [
        ["both_ways", 12, 12], ["unaligned", 6, 6], ["mixed_sizes", 6, 6],
        ["threads", 12, 12], ["peer_kernel", 3, 6], ["full_gpu", 3, 6],
        ["lone_put", 3, 6], ["sleeper", 5, 2],
        ["paged_put", 2, 4], ["paged_put", 10, 6],
        ["paged_get", 2, 4], ["paged_get", 10, 6], ["all_to_all", 336, 336]]'
done
expect_json '[.[0].msg_rate, .[1].msg_rate, .[1].speedup] |
    .[1] / .[0] / .[2] - 1 | fabs < 1e-6'
expect_json 'all(.speedup > 0 and
    (.msg_rate * .latency_p50_us / 1e6 - 1 | fabs < 1e-6) and
    .peer_errors == (.test | startswith("paged")) and
    (.wait == "sleep") == (.test == "sleeper") and
    (.bytes_per_sec / .msg_rate < .size - 1) == (.test == "mixed_sizes") and
    (.transport == .variant or .test == "mixed_sizes"))'
expect_json 'map(select(.test == "sleeper")) |
    all(.latency_p50_us / .copy_p50_us / .wake_ratio - 1 | fabs < 1e-6)'

# The side that does not run the kernel is the one that copies.
expect 0 ucx_cuda_perftest --compare --verify --json -t peer_kernel -s 20001 \
    --op tag,put,get -O 2 --peer-kernel 5
expect_json 'map(select(.variant == "cuda_rc") |
    [.client_counters.bytes, .server_counters.bytes] | map(. > 0)) ==
    [[false, true], [true, false], [true, false]]'

expect 0 ucx_cuda_perftest --compare --verify -t unaligned,both_ways -s 1,4099 \
    --op put,get --source-offset 255 -O 2 -n 1 --batches 1
expect_text "$out" '^ +4099 +get +255 +6 .* cuda_rc +[0-9.]+x$'
expect_text "$out" '^both_ways$'

# The timed batch hides a lost block behind a later one; the last round cannot.
expect 1 env FAULT=lost FAULT_AT=8 ./faulty_perftest -l --verify -t paged_put \
    --blocks 6 -O 3 -n 1 -w 0
expect_text "$err" "server: wrong data: byte 0 of slot"

expect 1 env FAULT=long FAULT_AT=2 ./faulty_perftest -l --verify --op put \
    -t mixed_sizes -s 64k -O 3 -n 1 -w 0 --batches 1
expect_text "$err" "server: wrong data: .* of slot 1, outside any message"
