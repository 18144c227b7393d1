#!/usr/bin/env bash
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

# A bad command line is named and refused before anything starts.

# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

# refused REGEX ARGUMENT...
refused()
{
    expect 2 ucx_cuda_perftest "${@:2}"
    expect_text "$err" "$1"
    [[ ! -s $out ]] || fail "a refusal printed on stdout"
}

refused "-t .*'tag_latt': no such test" -l -t tag_bw,tag_latt
refused "-t .*'ucp_fadd'" -t ucp_fadd
refused "choose a test" -l
refused "-s .*'4q': unknown unit" -l -t tag_bw -s 4q
refused "-s .*'-4': must not be negative" -l -t tag_bw -s -4
refused "-s needs -t" --compare -s 4k
refused "-n .*'0': must be at least 1" -l -t tag_bw -n 0
refused "-w .*'ten'" -l -t tag_bw -w ten
refused "-O .*must be at most" -l -t tag_bw -O 99999999999999999999
refused "-p .*'65536'" -p 65536
refused "-E .*'spin': expected poll or sleep" -E spin
refused "-m .*'host'" -m host
refused "--repeat '0'" --compare --repeat 0
refused "--duration '2x': unknown unit" --compare --duration 2x
refused "--timeout '500ms': must be a multiple of 1s" --compare --timeout 500ms
refused "--pause '1s,2h': must be at most" -l -t lone_put --pause 1s,2h
refused "--alloc 'vm': expected plain, vmm, .* or managed" --compare --alloc vm
refused "--alloc applies to none" -l -t both_ways --alloc vmm
refused "--chunk '2m,4m': expected one value" --compare --alloc vmm --chunk 2m,4m
refused "--chunk needs --alloc vmm" --compare --alloc pool --chunk 2m
refused "--gpu '0,x'" --compare --gpu 0,x
refused "-H .*must be at most" -l -t ucp_am_lat -H 5000
refused "-H .*'1g': must be at most 4 KiB" -l -t ucp_am_lat -H 1g
refused "-H .*'4q': unknown unit" -l -t ucp_am_lat -H 4q
refused "-H .*unexpected ':8'" -l -t ucp_am_lat -H 1:8
refused "offset '1k': must be at most 255 B" -l -t unaligned --source-offset 1k
refused "--blocks '10k': .*without a unit" -l -t paged_put --blocks 10k
refused "-n .*'4K': .*without a unit" -l -t tag_bw -n 4K
refused "--gpu '1g': .*without a unit" --compare --gpu 1g
refused "--am-header applies to none" -l -t tag_lat -H 8
refused "-T .*'1,0': must be at least 1" -l -t compute_send -T 1,0
refused "--sync 'device,': expected device, stream or aware" \
    -l -t compute_send --sync device,
refused "--streams 'per': expected legacy or per-thread" \
    -l -t compute_send --streams per
refused "--operations applies to none" -l -t compute_send --operations 5
refused "--blocks .0.: must be at least 1" -l -t paged_put --blocks 0
refused "--op .am.: expected tag, put or get" -l -t programs --op am
refused "--source-offset .*must be at most" -l -t unaligned --source-offset 256
refused "-t lone_put runs only with --local" 127.0.0.1 -t lone_put
refused "-t peer_frees runs only with --local" 127.0.0.1 -t peer_frees
refused "-t one_process runs only with --local" 127.0.0.1 -t one_process
refused "-n needs a value" -l -t tag_bw -n
refused "option --frobnicate" --frobnicate
refused "--verify=yes: this option takes no value" --verify=yes
refused "unknown option -j" -j
refused "option -D is not supported" -D iov
refused "option -a .*--gpu" -a cuda:0
refused "--json and --csv" --compare --json -v
refused "--compare .*takes no host" 127.0.0.1 --compare
refused "--check does not take --test" --check -t tag_bw
refused "--check does not take --compare" --compare --check
refused "--check .*takes no host" --check 127.0.0.1
refused "--all-gpus needs --check" --all-gpus
refused "--all-gpus needs --check" --compare --all-gpus
refused "--all-gpus and --gpu exclude each other" --check --all-gpus --gpu 0,1
refused "--bind is for a server" --compare --bind 127.0.0.1
refused "unexpected argument 'extra'" 127.0.0.1 extra -t tag_bw

expect 0 ucx_cuda_perftest --help
expect_text "$out" '^  tag_lat '
expect_text "$out" '^ +--all-gpus '
expect_text "$out" '-H, --am-header'
