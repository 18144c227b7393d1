#!/usr/bin/env bash
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

# The benchmark keeps the release's options, tests and result fields.

# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

require_jq

# Prints the tests that the help lists, and each option after its test's name.
list_tests()
{
    awk '/^Tests/ { in_tests = 1 }
         in_tests && /^  [a-z]/ { print test = $1 }
         in_tests && match($0, /--[a-z-]+ LIST/) {
             print test, substr($0, RSTART, RLENGTH - length(" LIST")) }' "$1"
}

# Turns each line "TEST FIELD..." into one line for each field.
split_fields()
{
    awk '{ for (i = 2; i <= NF; ++i) print $1, $i }' "$1"
}

expect 0 ucx_cuda_perftest --help
expect_kept "tests and options" "$(< "$RELEASE/lists/tests.txt")" "$(list_tests "$out")"

# Neither form starts anything.
while read -r option value; do
    if [[ -n $value ]]; then
        expect 2 ucx_cuda_perftest "$option"
        expect_text "$err" "$option needs a value"
    else
        expect 0 ucx_cuda_perftest "$option" --help
    fi
done < "$RELEASE/lists/options.txt"

# The paged tests run in peer error mode, which takes tcp.
UCX_TLS+=,tcp
mapfile -t commands < "$RELEASE/lists/commands.txt"
for command in "${commands[@]}"; do
    read -ra arguments <<< "$command"
    expect 0 ucx_cuda_perftest "${arguments[@]}"
    cat "$out" >> "$work/results"
done

expect 0 jq -r '"document " + (keys | join(" ")),
    (.results[] | .test + " " + (keys | join(" ")),
                  (to_entries[] | select(.value | type == "object") |
                   .key + " " + (.value | keys | join(" "))))' "$work/results"
expect_kept "result fields" "$(split_fields "$RELEASE/lists/fields.txt")" \
    "$(split_fields "$out")"
