#!/bin/bash
# Compares our declarations of UCX's private types with libuct's debug
# information: each member's offset and size, and the constants that it has.
set -euo pipefail

skip()
{
    echo "SKIP: $*"
    exit 77
}

# "name offset size" for each member of a struct or a typedef
members()
{
    pahole -C "$1" "$2" 2> /dev/null |
        sed -nE 's/\(\*([a-z_0-9]+)\)\(.*\);/ \1;/; s/\[[0-9]+\];/;/
                 s/.*[ *]([a-z_0-9]+);[ \t]+\/\* +([0-9]+) +([0-9]+) \*\/$/\1 \2 \3/p' |
        grep -v '^unused_' | sort -u
}

# "NAME value" for each enumerator
constants()
{
    readelf --debug-dump=info "$1" |
        awk '/DW_TAG_/ { name = "" }
             /DW_AT_name.* UCT_/ { name = $NF }
             /DW_AT_const_value/ && name { print name, $NF }' | sort -u
}

command -v pahole > /dev/null || skip "pahole is not installed"
ours=./private_layouts.o
theirs=$(ldd abi/test_module | awk '$1 == "libuct.so.0" { print $3 }')
[ -n "$(members uct_md "$theirs")" ] || skip "$theirs has no debug information"

# UCX reads all of the first kind, so ours may not stop short
whole="uct_component uct_tl uct_md uct_am_handler uct_worker_progress"
partial="uct_base_iface uct_md_attr_v2_t uct_md_mem_reg_params
         uct_md_mem_dereg_params uct_perf_attr_t uct_rkey_unpack_params
         uct_iface_is_reachable_params uct_ep_is_connected_params"
failures=0
for type in $whole $partial uct_md_ops; do
    columns=-23
    [[ " $whole " == *" $type "* ]] && columns=-3
    [[ $type == uct_md_ops ]] && columns=-13 # Ours is that of the newest version
    declared=$(members "$type" "$ours")
    difference=$(comm "$columns" <(echo "$declared") <(members "$type" "$theirs"))
    if [ -z "$declared" ]; then
        echo "$type is not in our debug information"
        failures=$((failures + 1))
    elif [ -n "$difference" ]; then
        printf '%s differs in (member offset size):\n%s\n' "$type" "$difference"
        failures=$((failures + 1))
    fi
done

# The table of slots has a row for this UCX. test_module checks that it is chosen.
declared=$(sed -nE 's/^ *\[UCT_CUDA_RC_OPS_[0-9_]+\] = \{([^}]*)\}.*/\1/p' \
    "${srcdir:?}/../../src/uct/cuda_ipc_rc/abi/internal_ops.h" | tr -d ' ')
actual=$(members uct_iface_internal_ops "$theirs" |
    awk '{ slot[$1] = $2 / 8 }
         function at(name) { return (name in slot) ? slot[name] : "NONE" }
         END { print at("iface_query_v2") "," at("iface_estimate_perf") "," \
                     at("iface_is_reachable_v2") "," at("ep_is_connected") "," \
                     at("ep_put_sgl_zcopy") "," at("ep_get_sgl_zcopy") }')
# 1.22 shares its row with 1.23, which appended the get.
actual=${actual/%,9,NONE/,9,10}
if ! grep -qxF "$actual" <<< "$declared"; then
    echo "the internal operations are at $actual, and internal_ops.h has no such row"
    failures=$((failures + 1))
fi

compared=$(join <(constants "$ours") <(constants "$theirs"))
grep -q '^UCT_PERF_ATTR_FIELD_BANDWIDTH ' <<< "$compared"
if awk '$2 != $3 { print; found = 1 } END { exit !found }' <<< "$compared"; then
    echo "these constants differ (name ours theirs)"
    failures=$((failures + 1))
fi

[ "$failures" -eq 0 ]
