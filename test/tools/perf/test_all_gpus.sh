#!/usr/bin/env bash
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

# --all-gpus reports on every pair, whatever happens to one of them.

# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

unset UCX_TLS
check=(./faulty_perftest --check --all-gpus)
figures='[0-9.]+x \([0-9.]+\)'

# Any cell may be slow: these timings mean nothing unless a fault sets them.
cells="( $figures( SLOW)? \|){5}"

# expect_row GPUS MEMORY REGEX
expect_row()
{
    expect_text "$out" "^\| $1 \| $2 \|$3"
}

visible=${CUDA_VISIBLE_DEVICES:-0}
export CUDA_VISIBLE_DEVICES=${visible%%,*}
expect 0 env UCX_CUDA_IPC_RC_NUM_STREAMS=4 "${check[@]}"
expect_text "$out" '^Transfer +cuda_rc moved'
expect_text "$out" '^- ucx-cuda-rc [0-9.]+, UCX 1\.'
expect_text "$out" '^- Driver .*, for CUDA [0-9]'
expect_text "$out" '^- GPU 0: .+, at [0-9A-Fa-f]+:'
expect_text "$out" '^- .UCX_CUDA_IPC_RC_NUM_STREAMS=4.$'
for memory in plain vmm pool; do
    expect_row "0, 0" $memory "$cells \|\$"
done
expect_text "$out" '^Summary: 15 cells measured, .* 0 indirect, 0 failed'
expect_text "$out" '^Result +OK'

# A failure ends its row, and the next gets new processes.
expect 1 env FAULT_PAIR=crash "${check[@]}"
expect_row "0, 0" plain " FAILED .* over cuda_rc: lost the client: signal 9"
expect_row "0, 0" pool " FAILED .* signal 9"
expect_text "$out" '^Result +FAILED'

export FAULT=plain-only
expect 0 env SLOW_RUNS=3 "${check[@]}"
expect_row "0, 0" plain ' 0.50x \(2.00\) SLOW \| 1.00x \(1.00\) \|'
expect_row "0, 0" vmm ".* skipped: a GPU lacks this allocator"
expect_text "$out" '^Summary: 5 cells measured, 1 over 15% .*skipped: 2$'
expect_text "$out" '^Warning .*SLOW'

# A cell that recovers in its third measurement is not slow.
expect 0 env SLOW_RUNS=2 "${check[@]}"
expect_row "0, 0" plain ' 1.00x \(1.00\) \|'

expect 1 env UCX_RNDV_THRESH=64k "${check[@]}"
expect_text "$out" '^Summary: .* 1 indirect, 0 failed'
expect_row "0, 0" plain "[^|]*\|[^|]* INDIRECT \(.*host\)"

# The timeout also has to cover the start of a real driver.
expect 1 env FAULT_PAIR=hang "${check[@]}" -E sleep --timeout 8
expect_row "0, 0" plain " FAILED .* no progress for 8 s"

# Only the emulator is sure to have two GPUs.
[[ $CUDA_RC_TEST_DRIVER == emulator ]] || exit 0
unset CUDA_VISIBLE_DEVICES
export CUDA_EMULATOR_DEVICES=2

expect 1 env FAULT_PAIR=short "${check[@]}"
expect_row "0, 0" plain " FAILED .* server: wrong data: byte 4095"
expect_row "0, 1" plain " FAILED .* wrong data"
expect_row "1, 1" plain "$cells \|\$"
expect_text "$out" '^Summary: 5 cells measured, .* 2 failed'

# Without NVLink, the receiver has the sender write what the sender expected it to read.
expect 0 "${check[@]}"
expect_row "0, 1" plain "$cells \|\$"

expect 0 env CUDA_EMULATOR_PEER_ACCESS=0 "${check[@]}"
expect_row "0, 1" plain "$cells no peer access \|\$"
expect_text "$out" '^Summary: 15 cells .* without peer access: 1 of 3'
