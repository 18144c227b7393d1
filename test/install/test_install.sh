#!/usr/bin/env bash
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

# usage: test_install.sh [ARGUMENT-OF-CONFIGURE...]
# Installs the last commit from a clone and from its tarball, deletes the source
# and the build, and uses what is left on the emulator.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd -P)
if [[ ! -e $root/.git ]]; then
    echo "SKIP: there is no git checkout to clone"
    exit 77
fi

arguments=(CFLAGS=-O0 CXXFLAGS=-O0 NVCC_ARCH_FLAGS=-arch=sm_90 "$@")
work=$(cd "$(mktemp -d)" && pwd -P)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT

# Everything under it is deleted before an installation is used.
trees=$work/trees

unset LD_LIBRARY_PATH LD_PRELOAD "${!UCX_@}"
export UCX_NET_DEVICES=lo UCX_TLS=sm,tcp,cuda_copy,cuda_rc

fail()
{
    echo "FAILED: $*" >&2
    exit 1
}

# Shows a command's output only if it fails, and leaves it in $work/log.
quietly()
{
    "$@" > "$work/log" 2>&1 && return
    tail -n 50 "$work/log" >&2
    fail "$*"
}

# expect_none DESCRIPTION LIST
expect_none()
{
    [[ -z $2 ]] || fail "$1:"$'\n'"$2"
}

files_in()
{
    find "$1" ! -type d -printf '%P\n' | sort
}

# install_from SOURCE BUILD PREFIX
install_from()
{
    mkdir -p "$2"
    quietly env -C "$2" "$1/configure" --prefix="$3" "${arguments[@]}"
    quietly make -C "$2" -j "$(nproc)"

    quietly make -C "$2" install
    quietly make -C "$2" uninstall
    expect_none "make uninstall left" "$(files_in "$3")"

    quietly make -C "$2" install DESTDIR="$trees/staged"
    expect_none "make install ignored DESTDIR for" "$(files_in "$3")"
    quietly make -C "$2" install
    diff <(files_in "$trees/staged$3") <(files_in "$3") ||
        fail "DESTDIR changes what is installed"
}

# Stands in for building the whole test suite from the tarball.
expect_whole_tarball()
{
    git -C "$trees/clone" ls-files | grep -v '^\.' | sort > "$work/tracked"
    expect_none "make dist left out" \
        "$(files_in "$trees/tarball" | comm -13 - "$work/tracked")"
}

expect_files()
{
    local prefix=$1 file

    for file in bin/ucx_cuda_perftest lib/ucx/libuct_cudarc.so.0 \
        lib/libucp_ext.so lib/pkgconfig/ucx-ucp-ext.pc \
        include/ucp_ext/ucp_ext{,_list}.h include/uct/cuda_ipc_rc/cuda_ipc_rc.h; do
        [[ -f $prefix/$file ]] || fail "no $prefix/$file"
    done

    for file in "${pages[@]}"; do
        [[ -f $prefix/share/man/man${file##*.}/$file ]] || fail "no page $file"
    done

    expect_none "these text files name the source or the build" \
        "$(grep -rlIF "$trees" "$prefix")"
    quietly readelf --dynamic "$prefix"/{bin/*,libexec/*/*,lib/*.so,lib/ucx/*.so}
    expect_none "run paths into the source or the build" \
        "$(grep -F "$trees" "$work/log")"
}

use_installation()
(
    prefix=$1
    export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
    export LD_LIBRARY_PATH=$work/emulator

    # Do as it says: preload the loader.
    advice=$("$prefix/bin/ucx_cuda_perftest" --check |
        sed -n 's/^Fix *export //p') && fail "--check passed without the module"
    [[ $advice == *=$prefix/lib/ucx* ]] || fail "--check advised '$advice'"
    quietly env "$advice" "$prefix/bin/ucx_cuda_perftest" --check
    quietly env "$advice" "$prefix/bin/ucx_cuda_perftest" --compare --verify \
        -t tag_bw -s 1m -O 1 -n 2 -w 1

    flags=$(pkg-config --cflags --libs ucx-ucp-ext)
    # shellcheck disable=SC2086 # a list of words
    quietly "${CC:-cc}" -o "$work/example" "$work/send_after_gpu_work.c" \
        -include uct/cuda_ipc_rc/cuda_ipc_rc.h $flags -L"$work/emulator" -lcuda
    quietly env "$advice" UCX_CUDA_IPC_RC_PRINT_COUNTERS=y \
        timeout 60 "$work/example"
    grep -Eq 'bytes[ =:]+[1-9]' "$work/log" ||
        fail "cuda_rc did not carry the example's data"

    # This one calls no UCX itself, and needs no setting.
    # shellcheck disable=SC2086 # a list of words
    quietly "${CC:-cc}" -o "$work/example" "$work/send_list.c" -Wl,--as-needed \
        $flags -L"$work/emulator" -lcuda
    quietly env -u UCX_TLS UCX_CUDA_IPC_RC_PRINT_COUNTERS=y \
        timeout 60 "$work/example"
    grep -Eq 'bytes[ =:]+[1-9]' "$work/log" ||
        fail "cuda_rc did not carry the list"
)

echo "installing from a clone"
quietly git clone "$root" "$trees/clone"
quietly "$trees/clone/autogen.sh"
install_from "$trees/clone" "$trees/clone" "$work/from-clone"

mkdir "$work/emulator"
cp -P "$trees"/clone/test/emulator/.libs/*.so* "$work/emulator"
cp "$trees"/clone/examples/send_{after_gpu_work,list}.c "$work"
pages=("$trees"/clone/man/*.[1-8])
pages=("${pages[@]##*/}")

echo "installing from the tarball, whose source is read-only"
quietly make -C "$trees/clone" dist
mkdir "$trees/tarball"
tar -x -f "$trees"/clone/*.tar.gz -C "$trees/tarball" --strip-components 1
expect_whole_tarball
rm -rf "$trees/clone"
files_in "$trees/tarball" > "$work/unpacked"
chmod -R a-w "$trees/tarball"
install_from "$trees/tarball" "$trees/build" "$work/from-tarball"
quietly make -C "$trees/build" distclean
expect_none "make distclean left" "$(files_in "$trees/build")"

# Root may write there all the same.
files_in "$trees/tarball" | diff "$work/unpacked" - ||
    fail "the build wrote into the source"
chmod -R u+w "$trees"
rm -rf "$trees"

for prefix in "$work/from-clone" "$work/from-tarball"; do
    echo "using the installation ${prefix##*/}"
    expect_files "$prefix"
    use_installation "$prefix"
done
