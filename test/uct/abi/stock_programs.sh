#!/bin/bash
# UCX's own programs see the module, and ucx_perftest moves its data by it.
set -euo pipefail

fail()
{
    echo "FAIL: $*"
    exit 1
}

settings=$(ucx_info -f)
grep -q '^UCX_CUDA_IPC_RC_BATCH_SIZE=64$' <<< "$settings" ||
    fail "ucx_info -f lacks the transport's settings"
grep -q '^UCX_CUDA_IPC_RC_CLOSE_MAPPINGS=y$' <<< "$settings" ||
    fail "ucx_info -f lacks the memory domain's settings"

devices=$(ucx_info -d)
grep -q 'Transport: cuda_rc$' <<< "$devices" || fail "ucx_info -d lacks cuda_rc"

devices=$(CUDA_VISIBLE_DEVICES='' ucx_info -d 2>&1)
grep -q 'Transport: posix$' <<< "$devices" || fail "UCX broke without a GPU"
if grep -E 'cuda_rc|WARN|ERROR' <<< "$devices"; then
    fail "cuda_rc made itself heard without a GPU"
fi

# In loopback, ucx_perftest opens no port
export UCX_TLS=self,sm,cuda_copy,cuda_rc UCX_CUDA_IPC_RC_PRINT_COUNTERS=y
for test in tag_bw ucp_put_bw ucp_get; do
    output=$(timeout 60 ucx_perftest -l -t "$test" -m cuda -s 1048576 -n 20 -w 2 2>&1) ||
        fail "$test: $output"
    grep -qE '^cuda_rc: .* copies=0 .* ifaces_opened=[1-9]' <<< "$output" ||
        fail "$test did not leave loopback to cuda_copy: $output"
done

# UCT's own tests, without UCP
for test in put_bw get; do
    output=$(timeout 60 ucx_perftest -l -x cuda_rc -d cuda -t "$test" -D zcopy \
        -m cuda -s 4096 -O 16 -n 100 -w 2 2>&1) || fail "$test: $output"
    grep -qE '^cuda_rc: .* copies=[1-9][0-9][0-9].* errors=0' <<< "$output" ||
        fail "$test did not use cuda_rc: $output"
done
