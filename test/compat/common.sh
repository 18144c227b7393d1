# shellcheck shell=bash
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

# What the checks against an earlier release share. The directory $RELEASE holds
# that release's public headers and examples, lists of what its build offered,
# and results that it wrote on the emulator (whose times mean nothing). They are
# frozen: a failure asks for the lost name back, not for a shorter list.

# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../tools/perf/common.sh"

: "${RELEASE:?}"
export UCX_TLS=sm,cuda_copy,cuda_rc

# expect_kept WHAT THEN NOW: each line of the text THEN is a line of NOW.
expect_kept()
{
    local lost

    [[ -n $2 ]] || fail "$RELEASE lists no $1"
    lost=$(comm -23 <(sort -u <<< "$2") <(sort -u <<< "$3"))
    [[ -z $lost ]] || fail "these $1 of ${RELEASE##*/} are gone:"$'\n'"$lost"
}

# The last command has to have printed its counters.
expect_data_by_cuda_rc()
{
    expect_text "$err" '^cuda_rc: .* bytes=[1-9].* errors=0'
}
