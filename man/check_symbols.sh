#!/bin/bash
# Checks that the export list, the header, the library and the installed manual
# pages of libucp_ext all name the same calls.
set -euo pipefail

: "${srcdir:?}" "${PAGES:?}" "${NM:?}"
sources=$srcdir/../src/ucp_ext
failed=0

listed()
{
    sed -nE 's/^\s*([a-z_0-9]+);.*/\1/p' "$sources/libucp_ext.map"
}

declared()
{
    grep -vE '^\s*/?\*' "$sources/ucp_ext.h" | grep -oE '\bucp_ext_\w+\(' |
        tr -d '('
}

# Type A is the name of a symbol version. A symbol without one stands out.
exported()
{
    $NM -D --defined-only ../src/ucp_ext/.libs/libucp_ext.so |
        awk '$2 != "A" { if (!sub(/@@.*/, "", $3)) $3 = $3 " (no version)"
                         print $3 }'
}

# A call counts if its page, or the one that this links to, has its prototype.
documented()
{
    local page target

    for page in $PAGES; do
        [[ $page == *.3 ]] || continue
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
    diff -U 0 --label libucp_ext.map --label "$1" \
        <(sort <<< "$expected") <(sort <<< "$2") || failed=1
}

expected=$(listed | grep .)
compare ucp_ext.h "$(declared)"
compare libucp_ext.so "$(exported)"
compare "manual pages" "$(documented)"
((!failed))
