#!/bin/sh
# Stock ucx_perftest moves CUDA memory through stock cuda_ipc on the emulator.
set -eu

if [ "$CUDA_RC_TEST_DRIVER" != emulator ]; then
    echo "SKIP: stock_perftest: needs the emulator"
    exit 77
fi

export UCX_TLS=sm,cuda_copy,cuda_ipc
export UCX_CUDA_IPC_ENABLE_GET_ZCOPY=on
export UCX_PROTO_INFO=y

log=$(mktemp)
trap 'rm -f "$log" "$log.server" "$log.pid"' EXIT

fail()
{
    cat "$log.server" "$log"
    echo "FAIL: $*"
    exit 1
}

# Sets $port once the server listens. The kernel chooses it, and ucx_perftest
# does not tell.
find_port()
{
    [ -s "$log.pid" ] || return 1
    port=$(find "/proc/$(cat "$log.pid")/fd" -lname 'socket:*' -printf '%l\n' |
        awk 'NR == FNR { is_own[$0]; next }
             $4 == "0A" && ("socket:[" $10 "]") in is_own {
                 print "0x" substr($2, index($2, ":") + 1)
             }' - /proc/net/tcp)
    [ -n "$port" ] && port=$((port))
}

run()
{
    : > "$log.pid"
    # shellcheck disable=SC2016 # for the inner shell
    timeout 60 sh -c 'echo $$ > "$0"; exec ucx_perftest -p 0' "$log.pid" \
        > "$log.server" 2>&1 &
    server=$!
    until find_port; do
        kill -0 "$server" || fail "$*: the server did not start"
        sleep 0.05
    done

    if ! timeout 60 ucx_perftest 127.0.0.1 -p "$port" -m cuda -s 1048576 \
        -n 20 -w 2 -t "$@" > "$log" 2>&1; then
        kill "$server" || true
        fail "$*: the client failed"
    fi
    wait "$server" || fail "$*: the server failed"

    grep -q 'cuda_ipc/cuda' "$log" "$log.server" || fail "$*: no cuda_ipc"
    ! grep -qE 'UCX +(WARN|ERROR)' "$log" "$log.server" ||
        fail "$*: UCX complained"
    echo "ok: $*"
}

run tag_bw
run tag_lat
run ucp_put_bw
run ucp_get
run ucp_am_bw
run tag_lat -I -E sleep
