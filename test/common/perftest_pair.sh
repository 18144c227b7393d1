# shellcheck shell=sh
# Runs UCX's own ucx_perftest in two processes, on loopback.

log=$(mktemp)
trap 'rm -f "$log" "$log.server" "$log.pid"' EXIT

fail()
{
    cat "$log.server" "$log"
    echo "FAIL: $*"
    exit 1
}

# Sets $port once the server listens. The kernel chooses it, and ucx_perftest
# does not tell.
find_port()
{
    [ -s "$log.pid" ] || return 1
    port=$(find "/proc/$(cat "$log.pid")/fd" -lname 'socket:*' -printf '%l\n' |
        awk 'NR == FNR { is_own[$0]; next }
             $4 == "0A" && ("socket:[" $10 "]") in is_own {
                 print "0x" substr($2, index($2, ":") + 1)
             }' - /proc/net/tcp)
    [ -n "$port" ] && port=$((port))
}

# run_pair ARGUMENT...
# The client's output is then in $log, and the server's in $log.server.
run_pair()
{
    : > "$log.pid"
    # shellcheck disable=SC2016 # for the inner shell
    timeout 60 sh -c 'echo $$ > "$0"; exec ucx_perftest -p 0 "$@"' "$log.pid" "$@" \
        > "$log.server" 2>&1 &
    server=$!
    until find_port; do
        kill -0 "$server" || fail "$*: the server did not start"
        sleep 0.05
    done

    if ! timeout 60 ucx_perftest 127.0.0.1 -p "$port" -n 20 -w 2 "$@" > "$log" 2>&1; then
        kill "$server" || true
        fail "$*: the client failed"
    fi
    wait "$server" || fail "$*: the server failed"
    ! grep -qE 'UCX +(WARN|ERROR)' "$log" "$log.server" ||
        fail "$*: UCX complained"
}
