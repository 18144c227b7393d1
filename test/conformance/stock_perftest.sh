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
trap 'rm -f "$log" "$log.server"' EXIT

# Below the ephemeral ports, and apart from another run's
port=$((20000 + $$ % 1000 * 10))

fail()
{
    cat "$log.server" "$log"
    echo "FAIL: $*"
    exit 1
}

is_listening()
{
    grep -q ":$(printf %04X "$port") [0-9A-F:]* 0A" /proc/net/tcp
}

run()
{
    port=$((port + 1))
    timeout 60 ucx_perftest -p "$port" > "$log.server" 2>&1 &
    server=$!
    until is_listening; do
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
