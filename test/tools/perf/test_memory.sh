#!/usr/bin/env bash
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

# Each kind of memory, and the tests that allocate and free as they run.

# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

require_jq

expect 0 ucx_cuda_perftest --compare --verify --json -s 20001 -O 2 -n 3 -w 1 \
    -t tag_bw,ucp_get,alloc_send_free --chunk 3m \
    --alloc plain,vmm,vmm-private,pool,default-pool,managed
expect_json 'length == 36 and all(.iterations == 3 and .verified_messages > 0 and
    (.msg_rate * .seconds / .iterations - 1 | fabs < 1e-6) and
    .chunk == (if .alloc | startswith("vmm") then 4194304 else 0 end) and
    .transport != "unknown")'
expect_json 'map(select(.alloc == "plain")) |
    all(.transport == .variant and .path == "zero-copy")'
# CUDA cannot share these, whatever the sender had planned.
expect_json 'map(select(.alloc | test("private|default|managed"))) |
    all(.path != "zero-copy")'

# Nor does a message of several fragments pass for a direct copy.
expect 0 ucx_cuda_perftest --compare --json -t tag_bw,alloc_send_free -s 5m \
    -O 1 -n 1 -w 0 --alloc vmm-private --chunk 2m
expect_json 'all(.path == "staged" or .path == "host")'

# Between GPUs without NVLink, such a message is written whether it is staged or not.
if [[ $CUDA_RC_TEST_DRIVER == emulator ]]; then
    expect 0 env CUDA_EMULATOR_DEVICES=2 ucx_cuda_perftest -l --json --gpu 0,1 -t tag_bw \
        -s 128k,1m -O 1 -n 1 -w 0 --alloc plain,vmm-private
    expect_json 'length == 4 and all((.path == "zero-copy") == (.alloc == "plain"))'
fi

for mode in -Esleep -e; do
    expect 0 ucx_cuda_perftest --compare --verify --json "$mode" -s 70001 -O 3 \
        -t one_process --alloc plain,vmm --duration 10ms
    expect_json 'all(.iterations > 0 and .verified_messages == 3 and
        .server_gpu == null) and map(.chunk) == [0, 0, 20971520, 20971520] and
        .[1].transport == "cuda_rc"'
done

# On UCX 1.19, UCP emulates these puts and gets.
expect 0 ucx_cuda_perftest -l --verify --json -t host_memory -s 3m --pages 1,33 -n 1
expect_json 'length == 8 and all(.verified_messages == 2 * .pages and
    (.transport == "cuda_rc") != (.ucx_version | startswith("1.19.")) and
    .memcpy_bytes_per_sec > 0)'

# Other programs move the GPU's free memory too, so either verdict may come.
expect 0 ucx_cuda_perftest --compare --verify --json -t peer_frees -s 4m -n 2 \
    --busy-kernel 1ms --period 50ms --give-up 0.1s
expect_json 'all(.iterations == 2 and .verified_messages == 2 and
    .give_up_ms == 100 and .launch_max_us > 0 and .transport == .variant and
    (.kernels_per_sec * .seconds - .kernels | fabs < 1e-3) and
    .memory_returned == (.memory_return_ms != null) and
    .memory_returned == (.memory_held_bytes <= .size / 2))'

# Nobody maps this kind, so nobody can hold it.
if [[ $CUDA_RC_TEST_DRIVER == emulator ]]; then
    expect 0 ucx_cuda_perftest -l -t peer_frees -s 4m -n 1 --period 1ms \
        --alloc vmm-private
    expect_text "$out" ' vmm-private .* yes +[0-9.]+ '
fi

expect 0 ucx_cuda_perftest -l -t one_process,tag_bw -s 4k -n 1 --alloc managed
expect_text "$out" '^ +4096 +managed +8 +1 '
expect_text "$out" '^tag_bw .*, from managed memory$'
