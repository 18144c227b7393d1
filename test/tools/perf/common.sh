# shellcheck shell=bash
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

# What the scripts that drive ucx_cuda_perftest share.
set -euo pipefail

work=$(mktemp -d)
out=$work/out
err=$work/err

clean_up()
{
    local job

    for job in $(jobs -pr); do
        kill "$job" || true
    done
    rm -rf "$work"
}
trap clean_up EXIT

fail()
{
    echo "FAILED: $*"
    tail -n 100 "$work"/*
    exit 1
}

# expect STATUS COMMAND...: its output is left in $out and $err.
expect()
{
    local expected=$1 status=0

    shift
    echo "+ $*"
    timeout 120 "$@" > "$out" 2> "$err" || status=$?
    ((status == expected)) || fail "exit status $status, not $expected"
}

# expect_text FILE REGEX
expect_text()
{
    grep -Eq -- "$2" "$1" || fail "no '$2' in $1"
}

require_jq()
{
    if ! command -v jq > /dev/null; then
        echo "SKIP: reading the results takes jq"
        exit 77
    fi
}

# expect_json FILTER: it must be true of the array of results.
expect_json()
{
    jq -e ".results | $1" "$out" > /dev/null || fail "not true: $1"
}

# eventually COMMAND...
eventually()
{
    local deadline=$((SECONDS + 60))

    until "$@"; do
        ((SECONDS < deadline)) || fail "never came true: $*"
        sleep 0.05
    done
}

has_ended()
{
    ! grep -Eqs '^State:\s+[^Z]\s' "/proc/$1/status"
}

# expect_exit STATUS PID, of a background job
expect_exit()
{
    local status=0

    eventually has_ended "$2"
    wait "$2" || status=$?
    ((status == $1)) || fail "process $2: exit status $status, not $1"
}

# Sets $server to its process id and $port; it logs to $work/server.
start_server()
{
    : > "$work/server"
    ucx_cuda_perftest --bind 127.0.0.1 -p 0 > "$work/server" 2>&1 &
    # shellcheck disable=SC2034
    server=$!
    eventually grep -q 'on port' "$work/server"
    # shellcheck disable=SC2034
    port=$(sed -En 's/.*on port ([0-9]+).*/\1/p' "$work/server")
}
