#!/usr/bin/env bash
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

# --check names each trap, and what it says to set gets a user out of it.

# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

module=$UCX_MODULE_DIR/libuct_cudarc.so.0
check=(ucx_cuda_perftest --check)
unset UCX_TLS

# No advice may name a list of transports, or turn on sm's error handling.
expect_harmless()
{
    ! grep -E '^Fix .*(UCX_TLS=|ERROR_HANDLING=)' "$out" |
        grep -Evq '=(all|n)$' || fail "harmful advice"
}

# expect_fix COMMAND: it is the only one.
expect_fix()
{
    [[ $(sed -n 's/^Fix  *//p' "$out") == "$1" ]] || fail "the fix is not '$1'"
}

# fails REGEX [ARGUMENT-OF-ENV...]
fails()
{
    expect 1 env "${@:2}" "${check[@]}"
    expect_text "$out" "^Problem +.*$1"
    expect_text "$out" '^Fix '
    expect_text "$out" '^Result +FAILED'
    expect_harmless
}

# advice_works [ARGUMENT-OF-ENV...]: the last run's commands leave no complaint.
advice_works()
{
    local commands

    commands=$(sed -En 's/^Fix +((export|unset) [^ ]+)$/\1/p' "$out")
    [[ -n $commands ]] || fail "no command to run"
    expect 0 env "$@" bash -c "$commands; exec ${check[*]}"
    ! grep -Eq '^(Problem|Warning|Fix)' "$out" || fail "a complaint is left"
}

# cured REGEX [ARGUMENT-OF-ENV...]
cured()
{
    fails "$@"
    advice_works "${@:2}"
}

# warns REGEX [ARGUMENT-OF-ENV...]
warns()
{
    expect 0 env "${@:2}" "${check[@]}"
    expect_text "$out" "^Warning +$1"
    expect_harmless
    advice_works "${@:2}"
}

expect 0 "${check[@]}"
expect_text "$out" '^UCX +1\.[0-9]+\.[0-9]+ in /'
expect_text "$out" '^GPU +0 of [0-9]+: .+, driver for CUDA'
expect_text "$out" "^Module +$module\$"
expect_text "$out" '^Transfer +cuda_rc moved'
expect_text "$out" '^Result +OK'
(($(wc -l < "$out") == 6)) || fail "not six lines"
read -r _ _ _ libraries < "$out"
expect 0 "${check[@]}" -e -E sleep

# test/install follows this advice in an installation.
fails "did not load libuct_cudarc" -u LD_PRELOAD -u UCX_MODULE_DIR
expect_text "$out" '^Fix +export LD_PRELOAD=/.*/ucx/libucx_cuda_rc_loader.so'
fails "did not load libuct_cudarc" -u UCX_MODULE_DIR \
    LD_PRELOAD="$work/libucx_cuda_rc_loader.so"
expect_fix "see the loader's error on stderr"
fails "no device for cuda_copy" UCX_MODULES=^cma,cuda
expect_text "$out" "^Fix .*UCX_MODULES"

cured "lacks cuda_copy.*crash" UCX_TLS=sm,tcp,cuda_rc
fails "excludes cuda_copy" UCX_TLS=^cuda
expect_fix "unset UCX_TLS"
cured "lacks cuda_rc: the alias cuda" UCX_TLS=sm,tcp,cuda
fails "lacks cuda_rc\$" UCX_TLS=sm,tcp,cuda_copy,cuda_ipc
cured "excludes cuda_rc" UCX_TLS=^cuda_rc
no_messages=UCX_CUDA_IPC_RC_ACTIVE_MESSAGES=n
fails "control messages" UCX_TLS=^sm,tcp,ib "$no_messages"
expect_fix "unset UCX_TLS"
fails "control messages" UCX_TLS=nonsense
fails "control messages" UCX_TLS=
fails "no device for cuda_copy" UCX_ACC_DEVICES=none
fails "no device for cuda_rc" UCX_SHM_DEVICES=memory
cured "for tag_bw of 1 MiB, UCP chose" UCX_RNDV_THRESH=inf

fails "no device for cuda_rc" UCX_CUDA_IPC_RC_FIRST_USE_MAX_SIZE=4QQ
expect_text "$err" "FIRST_USE_MAX_SIZE: '4QQ'"
fails "no device for cuda_rc" UCX_CUDA_IPC_RC_BW=4QQ
expect_text "$err" "BW: '4QQ'"
fails "excludes cuda_ipc, which must stay" UCX_CUDA_IPC_RC_BATCH_SIZE=0 \
    UCX_TLS=^cuda_ipc
expect_text "$err" "BATCH_SIZE must be"
expect_text "$out" "^Fix +unset UCX_TLS"

warns "UCX_TLS excludes tcp, .*other machines" UCX_TLS=^tcp
expect 0 env UCX_TLS=cuda_copy,cuda_rc "${check[@]}" -e
! grep -q "control messages" "$out" || fail "cuda_rc's own messages are overlooked"
expect 0 env UCX_TLS=sm,cuda_copy,cuda_rc "$no_messages" "${check[@]}"
expect_text "$out" "^Warning +no transport .*peer error mode"
expect_text "$out" "^Warning +UCX_TLS lacks tcp"
expect_fix "unset UCX_TLS"
expect 0 env UCX_TLS=^cuda_ipc "${check[@]}"
! grep -Eq '^(Warning|Fix)' "$out" || fail "a complaint about ^cuda_ipc"
expect 0 env UCX_TLS=^tcp UCX_NET_DEVICES=none "$no_messages" "${check[@]}"
expect_text "$out" "^Fix +let UCX_NET_DEVICES"
! grep -Eq '^(Warning|Fix) .*UCX_TLS' "$out" || fail "UCX_TLS is blamed"

warns "UCX_MM_ERROR_HANDLING is on: .*kill -9.* hang" UCX_MM_ERROR_HANDLING=y

# Unsetting UCX_TLS would only uncover the file's.
printf '%s\n' UCX_TLS=sm,tcp,cuda UCX_SYSV_ERROR_HANDLING=yes > "$work/ucx.conf"
fails "the alias cuda" UCX_CONFIG_DIR="$work"
expect_text "$out" "^Warning +UCX_SYSV_ERROR_HANDLING is on"
advice_works UCX_CONFIG_DIR="$work"
fails "excludes cuda_rc" UCX_CONFIG_DIR="$work" UCX_TLS=^cuda_rc
expect_text "$out" "^Fix +export UCX_TLS=all"

# UCX looks for its CUDA modules beside its libraries.
mkdir "$work/.ucx"
cp "$libraries"/libuc[mstp].so.0 "$work/.ucx"
fails "no device for cuda_copy" LD_LIBRARY_PATH="$work/.ucx:$LD_LIBRARY_PATH"

fails "no GPU works" CUDA_VISIBLE_DEVICES=
expect_text "$out" "^Fix +unset CUDA_VISIBLE_DEVICES"
expect 1 "${check[@]}" --gpu 0,1000
expect_text "$out" "^Problem +there is no GPU 1000"

mkdir "$work/.driver"
: > "$work/.driver/libcuda.so.1"
expect 1 env -u LD_PRELOAD LD_LIBRARY_PATH="$work/.driver" \
    ../../../src/tools/perf/start/ucx_cuda_perftest --check
expect_text "$err" "^Problem +no CUDA driver"

check=(./faulty_perftest --check)
expect 0 env FAULT=infiniband UCX_TLS=sm,tcp,cuda_copy,cuda_rc "${check[@]}"
expect_text "$out" "^Warning +UCX_TLS lacks rc_mlx5,gdr_copy, "
expect_fix "unset UCX_TLS"
fails "UCX and CUDA crashed" FAULT=crash
fails "the transfer failed" FAULT=short FAULT_AT=5
check+=(--timeout 1)
fails "did not end within 1 s" FAULT=hang
