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

# shellcheck source=test/common/perftest_pair.sh
. "${srcdir:?}/../common/perftest_pair.sh"

run()
{
    run_pair -m cuda -s 1048576 -t "$@"
    grep -q 'cuda_ipc/cuda' "$log" "$log.server" || fail "$*: no cuda_ipc"
    echo "ok: $*"
}

run tag_bw
run tag_lat
run ucp_put_bw
run ucp_get
run ucp_am_bw
run tag_lat -I -E sleep
