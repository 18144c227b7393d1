#!/bin/bash
# CUDA_RC_MODE amends the list of transports, wherever UCP gets that from.
set -euo pipefail

loader=$UCX_MODULE_DIR/libucx_cuda_rc_loader.so
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset UCX_MODULE_DIR UCX_TLS
export UCX_CONFIG_DIR=$work

# The loader comes before ASan's runtime, and replaces none of it
export ASAN_OPTIONS=verify_asan_link_order=0:$ASAN_OPTIONS

# expect LIST [VARIABLE=VALUE]... PROGRAM [ARGUMENT]
expect()
{
    local actual

    actual=$(env LD_PRELOAD="$loader ${LD_PRELOAD-}" "${@:2}" | sed -n 's/^UCX_TLS=//p')
    if [[ ${actual/gdr_copy,/} != "$1" ]]; then
        echo "FAIL: ${*:2}: the list is '$actual', not '$1'"
        exit 1
    fi
}

program=loader/print_settings

# The list, and what it becomes in each mode
# shellcheck disable=SC2034 # they are read by name
while read -r list on exclusive stock; do
    for mode in on exclusive stock; do
        : > "$work/ucx.conf"
        expect "${!mode}" CUDA_RC_MODE=$mode UCX_TLS="$list" $program
        expect "${!mode}" CUDA_RC_MODE=$mode $program "$list"
        echo "UCX_TLS=$list" > "$work/ucx.conf"
        expect "${!mode}" CUDA_RC_MODE=$mode $program
    done

    # Without a mode, the user's own list stays
    expect "$list" $program
    expect "$on" $program "$list"
done << 'EOF'
all          all                  ^cuda_ipc             all
sm,tcp       sm,tcp               sm,tcp                sm,tcp
rc,cuda_ipc  rc,cuda_ipc,cuda_rc  rc,cuda_rc            rc,cuda_ipc
\cuda_ipc,rc \cuda_ipc,rc,cuda_rc cuda_rc,rc            \cuda_ipc,rc
tcp,cuda     tcp,cuda,cuda_rc     tcp,cuda_copy,cuda_rc tcp,cuda
sm,cuda_rc   sm,cuda_rc           sm,cuda_rc            sm,cuda_ipc
^ib          ^ib                  ^ib,cuda_ipc          ^ib
^cuda_ipc    ^cuda_ipc            ^cuda_ipc             ^cuda_ipc
EOF
