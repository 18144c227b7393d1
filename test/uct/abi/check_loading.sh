#!/bin/bash
# Each way to load the module registers it once, and none does in an unknown UCX.
set -euo pipefail

cd abi
directory=$UCX_MODULE_DIR
loader=$directory/libucx_cuda_rc_loader.so
libuct=$(ldd ./list_components | awk '$1 == "libuct.so.0" { print $3 }')
own_minor=$(ucx_info -v | sed -nE 's/.*Library version: 1\.([0-9]+).*/\1/p')
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset UCX_MODULE_DIR LD_PRELOAD

# What is preloaded here comes before ASan's runtime, and replaces none of it
export ASAN_OPTIONS=verify_asan_link_order=0:$ASAN_OPTIONS

fail()
{
    echo "FAIL: $*"
    echo "$output"
    exit 1
}

# expect COUNT [VARIABLE=VALUE]... PROGRAM [ARGUMENT...]
expect()
{
    output=$(env "${@:2}" 2>&1) || fail "${*:2}: it failed"
    [[ $(grep -cx cuda_ipc_rc <<< "$output") == "$1" ]] ||
        fail "${*:2}: cuda_ipc_rc is not listed $1 time(s)"
}

expect_one_warning()
{
    [[ $(grep -c "^cuda_rc stays out: $1" <<< "$output") == 1 ]] ||
        fail "it did not say once: $1"
}

expect 0 ./list_components
expect 1 LD_PRELOAD="$loader" ./list_components
expect 1 LD_PRELOAD="$loader" UCX_MODULE_DIR="$directory" ./list_components

if ((own_minor < 22)); then
    expect 0 UCX_MODULE_DIR="$directory" ./list_components
else
    expect 1 UCX_MODULE_DIR="$directory" ./list_components
fi

# As in Python, where UCX comes later and stays out of the global scope. The second
# libuct is another file with the same soname, as in the libucx wheel.
cp "$libuct" "${libuct%/*}/libucp.so.0" "$work"
plugin=./.libs/liblist_components.so
expect 1 LD_PRELOAD="$loader" ./open_libraries "$plugin"
expect 1 LD_PRELOAD="$loader" ./open_libraries "$libuct" "$work/libuct.so.0" "$plugin"

# As when MPI starts after NIXL: a caller keeps the UCX that it is bound to.
other=./.libs/libother_uct.so
expect 1 LD_PRELOAD="$loader" ./open_libraries "$plugin" +$other
expect 0 LD_PRELOAD="$loader" ./open_libraries +$other "$plugin"

for minor in 18 24; do
    expect 0 UCP_MINOR=$minor LD_PRELOAD="./.libs/libucp.so.0 $loader" ./list_components
    expect_one_warning "it serves UCX 1.19 to 1.23, and .* is 1.$minor.1"
done

# Master names the next version months before its table of operations changes
if ((own_minor < 23)); then
    output=$(UCP_MINOR=$((own_minor + 1)) LD_PRELOAD="./.libs/libucp.so.0 $loader" \
        CK_RUN_CASE=operations ./test_module 2>&1) || fail "as a build from master"
fi

# No build of that version has had this table
expect 0 UCP_MINOR=$((own_minor < 22 ? 23 : 21)) LD_PRELOAD="./.libs/libucp.so.0 $loader" \
    ./list_components
expect_one_warning "the functions of .* fit no known build of UCX 1.2[13]"

mkdir "$work/driver"
: > "$work/driver/libcuda.so.1"
expect 0 LD_LIBRARY_PATH="$work/driver:$LD_LIBRARY_PATH" LD_PRELOAD="$loader" \
    ./list_components
expect_one_warning ".*libcuda.so.1"
