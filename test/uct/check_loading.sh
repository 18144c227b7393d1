#!/bin/bash
# Each way to load the module registers it once, and none does in another UCX.
set -euo pipefail

directory=$UCX_MODULE_DIR
module=$directory/libuct_cudarc.so.0
unset UCX_MODULE_DIR LD_PRELOAD

# What is preloaded here comes before ASan's runtime, and replaces none of it
export ASAN_OPTIONS=verify_asan_link_order=0:$ASAN_OPTIONS

fail()
{
    echo "FAIL: $*"
    echo "$output"
    exit 1
}

# expect COUNT [VARIABLE=VALUE]... PROGRAM
expect()
{
    output=$(env "${@:2}" 2>&1) || fail "${*:2}: it failed"
    [[ $(grep -cx cuda_ipc_rc <<< "$output") == "$1" ]] ||
        fail "${*:2}: cuda_ipc_rc is not listed $1 time(s)"
}

expect 0 ./list_components
expect 1 LD_PRELOAD="$module" ./list_components
expect 1 LD_PRELOAD="$module" UCX_MODULE_DIR="$directory" ./list_components
expect 1 ./list_components_linked

if [[ $(ucx_info -v) == *"version: 1."@(19|20|21).* ]]; then
    expect 0 UCX_MODULE_DIR="$directory" ./list_components
else
    expect 1 UCX_MODULE_DIR="$directory" ./list_components
fi

expect 0 LD_PRELOAD="old_ucp/.libs/libucp.so.0 $module" ./list_components
[[ $output == *"cuda_rc stays out: it was built for UCX 1."* ]] ||
    fail "it stayed out of another UCX without a word"
