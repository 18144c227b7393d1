#!/usr/bin/env bash
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

# Each library keeps the release's soname, and its symbols with their versions.

# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

# An old program needs a symbol's version, which need not stay the default one.
list_symbols()
{
    local soname

    soname=$($OBJDUMP -p "$1" | awk '$1 == "SONAME" { print $2 }')
    $NM -D --defined-only "$1" |
        awk -v soname="$soname" 'sub(/@+/, "@", $3) { print soname, $3 }'
}

{
    list_symbols ../../src/ucp_ext/.libs/libucp_ext.so
    list_symbols "$UCX_MODULE_DIR/libuct_cudarc.so"
} > "$out"
expect_kept symbols "$(< "$RELEASE/lists/symbols.txt")" "$(< "$out")"
