#!/usr/bin/env bash
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

# Whole runs: every test, the comparison, a server, and the three formats.

# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

require_jq

all_tests=tag_lat,tag_bw,tag_sync_lat,tag_sync_bw,ucp_put_lat,ucp_put_bw,ucp_get
all_tests+=,ucp_am_lat,ucp_am_bw,stream_lat,stream_bw
consistent='all(
    .verified_messages > 0 and .msg_rate > 0 and
    (.client_gpu | length > 0) and (.server_gpu | length > 0) and
    (.bytes_per_sec / .msg_rate / .size - 1 | fabs < 1e-6) and
    (.msg_rate * .seconds / .iterations -
     (if .test | endswith("_lat") then 2 else 1 end) | fabs < 1e-6) and
    ([.latency_min_us, .latency_p50_us, .latency_p90_us, .latency_p99_us,
      .latency_max_us] | . == sort))'

for mode in -Epoll -Esleep -e; do
    expect 0 ucx_cuda_perftest --compare --verify --json "$mode" -m cuda \
        -t "$all_tests" -s 70001 -n 7 -w 1 -O 3 -H 16
    expect_json "length == 22 and $consistent"
    expect_json 'all(.iterations == 7 and .warmup == 1 and
        .window == if .test | endswith("_lat") then 1 else 3 end)'
    expect_json 'map(select(.test | startswith("stream") | not)) |
        all(.transport == .variant and .path == "zero-copy")'
    expect_json 'map(select(.test | startswith("stream"))) |
        all(.path == "host" and .transport != .variant)'
    expect_json 'all((.client_counters.bytes + .server_counters.bytes >=
        .size * .iterations) == (.transport == "cuda_rc"))'
    expect_json '(.[1].msg_rate / .[0].msg_rate / .[1].speedup - 1) |
        fabs < 1e-6'
done

# UCX_TLS names cuda_ipc, but eager messages never get there.
expect 0 env UCX_TLS=sm,cuda_copy,cuda_ipc UCX_RNDV_THRESH=inf \
    ucx_cuda_perftest -l --verify --json -t tag_bw,ucp_am_lat -s 1:20k:200 \
    -n 5 -w 0
expect_json "map(.size) == [1, 200, 20480, 1, 200, 20480] and $consistent"
expect_json 'all(.path == "host" and (.transport | test("cuda") | not))'

# A server serves several cases and repetitions, of a length chosen at run time.
start_server
expect 0 ucx_cuda_perftest 127.0.0.1 -p "$port" --verify --json -E sleep \
    -t ucp_get,tag_lat -s 4k --duration 0.02s --repeat 3
expect_exit 0 "$server"
expect_json "length == 2 and $consistent"
expect_json 'all(.repeat == 3 and .msg_rate_min <= .msg_rate and
    .msg_rate <= .msg_rate_max)'

expect 0 ucx_cuda_perftest -l -v -t ucp_put_bw -s 1,4KiB -n 3 -w 0
expect_text "$out" '^test,size,.*,msg_rate,.*,transport,'
expect_text "$out" '^ucp_put_bw,4096,poll,false,false,'
[[ $(wc -l < "$out") == 3 ]] || fail "not a header and two rows"
[[ $(sed 's/"[^"]*"//g; s/[^,]//g' "$out" | sort -u | wc -l) == 1 ]] ||
    fail "rows differ in their number of columns"

expect 0 ucx_cuda_perftest --compare --verify -t ucp_put_bw -s 4k -n 3 -w 0
expect_text "$out" '^Client: GPU 0, .'
expect_text "$out" '^ucp_put_bw +4 KiB +32 .*[0-9]x  cuda_ipc / cuda_rc$'
expect_text "$out" '^Data verified'
