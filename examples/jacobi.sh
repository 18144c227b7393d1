#!/bin/sh
# Runs the Jacobi example with a channel, and with no transport for one.
set -eu

# expect TRANSPORTS TEXT
expect()
{
    output=$(UCX_TLS=$1 ./jacobi)
    echo "$output"
    [ "$(echo "$output" | grep -c "$2")" = 2 ]
}

expect sm,cuda_copy,cuda_rc "as a graph"
expect sm,cuda_copy "by stream-aware calls"
