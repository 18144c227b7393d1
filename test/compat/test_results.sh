#!/usr/bin/env bash
# Copyright (c) 2026, the ucx-cuda-rc authors.
# SPDX-License-Identifier: BSD-3-Clause

# A file that the release's stock_table.py wrote still gives its table. Drawing
# takes matplotlib, so test/bench/test_release_results.py tests that.

# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2> /dev/null; then
    echo "SKIP: the plot scripts take Python 3.10"
    exit 77
fi

expect 0 python3 -B "$(dirname "$0")/../../contrib/bench/stock_table.py" \
    --from "$RELEASE/results/stock_table.json"
expect_text "$out" 'ucp_put_bw -O 128 .*0\.12.*0\.37'
expect_text "$out" 'tag_bw -O 128 .*3\.57.*0\.09'
