#!/bin/sh
# UCX's own ucx_perftest sends its active messages by cuda_rc, through UCT and UCP.
set -eu

export UCX_TLS=cuda_copy,cuda_rc UCX_CUDA_IPC_RC_PRINT_COUNTERS=y

# shellcheck source=test/common/perftest_pair.sh
. "${srcdir:?}/../common/perftest_pair.sh"

run()
{
    run_pair "$@"
    grep -qE '^cuda_rc: .* errors=0 .* active_messages=[1-9][0-9]' "$log" "$log.server" ||
        fail "$*: cuda_rc did not carry the messages"
    echo "ok: $*"
}

run -x cuda_rc -d memory -t am_lat -D short
run -x cuda_rc -d memory -t am_bw -D bcopy -s 16640 -n 200
run -e -t tag_bw -m cuda -s 4096
run -e -t tag_lat -m cuda -s 512 -I -E sleep

# These processes have no context, and UCX's cuda_copy then leaks.
export ASAN_OPTIONS="${ASAN_OPTIONS-}:detect_leaks=0"
run -e -t ucp_am_bw -s 100000
run -e -t ucp_get -s 1000
