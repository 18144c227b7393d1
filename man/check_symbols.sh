#!/bin/bash
# Checks that the export list, the header, the library and the installed manual
# pages of each library all name the same calls.
set -euo pipefail

: "${srcdir:?}" "${PAGES:?}" "${NM:?}"
failed=0

# These are exported for UCX and for our other libraries, and not for programs.
entry_points='ucs_module_global_init|uct_query_components|ucx_cuda_num_parked'
entry_points+='|uct_cuda_ipc_rc_arm|uct_cuda_ipc_rc_take_pins|uct_cuda_ipc_rc_unpin'

listed()
{
    sed -nE 's/^\s*([a-z_0-9]+);.*/\1/p' "$srcdir/../$directory/$library.map" |
        grep -vxE "$entry_points"
}

declared()
{
    # shellcheck disable=SC2086 # a pattern
    grep -hvE '^\s*/?\*' "$srcdir/../$directory"/$header |
        grep -oE "\b$prefix\w+\(" | tr -d '('
}

# Type A is the name of a symbol version. A symbol without one stands out.
exported()
{
    $NM -D --defined-only "../$directory/.libs/$library.so" |
        awk '$2 != "A" { if (!sub(/@@.*/, "", $3)) $3 = $3 " (no version)"
                         print $3 }' | grep -vxE "$entry_points"
}

# A call counts if its page, or the one that this links to, has its prototype.
documented()
{
    local page target

    for page in $PAGES; do
        [[ $page == "$prefix"*.3 ]] || continue
        target=$(sed -n 's|^\.so man3/||p' "$srcdir/$page")
        if [[ " $PAGES " == *" ${target:=$page} "* ]] &&
            grep -qE "^\.BI .*\b${page%.3}\(" "$srcdir/$target"; then
            echo "${page%.3}"
        fi
    done
}

# compare NAME CALLS
compare()
{
    diff -U 0 --label "$library.map" --label "$1" \
        <(sort <<< "$expected") <(sort <<< "$2") || failed=1
}

# check DIRECTORY LIBRARY HEADERS PREFIX
check()
{
    local directory=$1 library=$2 header=$3 prefix=$4 expected

    expected=$(listed | grep .)
    compare "$header" "$(declared)"
    compare "$library.so" "$(exported)"
    compare "manual pages" "$(documented)"
}

check src/ucp_ext libucp_ext 'ucp_ext*.h' ucp_ext_
check src/uct/cuda_ipc_rc libuct_cudarc cuda_ipc_rc.h uct_cuda_ipc_rc_
((!failed))
