#!/usr/bin/env bash
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

# Whatever goes wrong ends all sides, with a message and status 1.

# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

children_of()
{
    { grep -ls "^PPid:\s$1\$" /proc/[0-9]*/status || true; } | cut -d/ -f3
}

# Sets $client and $children, and returns once the timed loop reports progress.
start_endless_run()
{
    echo "+ endless run: $*"
    : > "$err"
    ucx_cuda_perftest -t tag_lat -s 4k -n 1000000000 -w 1 "$@" \
        > "$out" 2> "$err" &
    client=$!
    eventually grep -q 'iteration [0-9]* of 1000000000' "$err"
    mapfile -t children < <(children_of "$client" | sort -n)
}

expect_no_orphan()
{
    local child

    ((${#children[@]} == $1)) || fail "${#children[@]} children, not $1"
    for child in "${children[@]}"; do
        eventually has_ended "$child"
    done
}

# caught FAULT FAULT_AT REGEX; the first 8 puts are timed.
caught()
{
    expect 1 env FAULT="$1" FAULT_AT="$2" ./faulty_perftest -l --verify --json \
        -t ucp_put_bw -s 5000 -O 4 -n 8 -w 0
    expect_text "$err" "server: wrong data: $3"
    [[ ! -s $out ]] || fail "a failed run printed results"
}

caught lost 11 'byte 0 of slot 2 is'
caught short 16 'byte 4999 of slot 3 is'
caught long 1 'byte 5000 of slot 0, outside any message'
caught misplaced 6 'byte 0 of slot 1 is'

expect 1 env -u LD_PRELOAD UCX_MODULE_DIR="$work" ucx_cuda_perftest --compare
expect_text "$err" "UCP has no cuda_rc here; see --check"
expect 1 env UCX_CUDA_IPC_RC_CLOSE_MAPPINGS=4QQ ucx_cuda_perftest --compare
expect_text "$err" "CLOSE_MAPPINGS: '4QQ'"
expect 1 env UCX_TLS=sm ucx_cuda_perftest -l -t tag_bw
expect_text "$err" "UCX_TLS must not leave out cuda_copy"
expect 1 ucx_cuda_perftest -l -t tag_bw --gpu 0,1000
expect_text "$err" "server: --gpu: there is no GPU 1000"
expect 1 ucx_cuda_perftest -l -t tag_bw -s 1t
expect_text "$err" "tag_bw 1 TiB: .*does not fit"

start_server
expect 1 ucx_cuda_perftest --bind 127.0.0.1 -p "$port"
expect_text "$err" "cannot listen on port $port"
echo "some other program's greeting" > "/dev/tcp/127.0.0.1/$port"
expect_exit 1 "$server"
expect_text "$work/server" "not this version of ucx_cuda_perftest"

start_endless_run -l
kill -KILL "${children[1]}"
expect_exit 1 "$client"
expect_text "$err" "lost the (server|client): signal 9"
expect_no_orphan 2

# The timeout also has to cover the start of a real driver.
start_endless_run -l -E sleep --timeout 8
kill -STOP "${children[1]}"
expect_exit 1 "$client"
expect_text "$err" "no progress for 8 s"
expect_no_orphan 2

start_server
start_endless_run 127.0.0.1 -p "$port" -E sleep
kill -KILL "$server"
expect_exit 1 "$client"
expect_text "$err" "lost the server"
expect_no_orphan 1

start_server
start_endless_run 127.0.0.1 -p "$port" -E sleep
kill -KILL "$client"
expect_exit 1 "$server"
expect_text "$work/server" "lost the client"
expect_no_orphan 1
