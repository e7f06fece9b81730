# shellcheck shell=sh
# For the scripts that enter.sh runs.

fail() {
    echo "FAILED: $*" >&2
    [ ! -f /tmp/node.log ] || cat /tmp/node.log >&2
    exit 1
}

[ -e /run/throwaway ] || fail "this changes the system: run it through enter.sh"

# expect WHAT EXPECTED ACTUAL
expect() { [ "$2" = "$3" ] || fail "$1: expected '$2', got '$3'"; }

# start USER COMMAND...: a node, with the privileges that the unit leaves it.
start() {
    user=$1
    shift
    : >/tmp/node.log
    setpriv --reuid "$user" --regid "$(id -g "$user")" --init-groups --no-new-privs "$@" \
        >>/tmp/node.log 2>&1 &
    node=$!
    for _ in $(seq 600); do
        ! grep -q 'is ready' /tmp/node.log || return 0
        kill -0 "$node" || break
        sleep 0.1
    done
    fail "the node did not get ready"
}

stop() {
    kill -TERM "$node"
    wait "$node" || fail "the node stopped with status $?"
}

write() { echo "$1" | timeout 60 kcat -b 127.0.0.1:9092 -t greetings -P; }

records() {
    timeout 60 kcat -b 127.0.0.1:9092 -t greetings -C -e -q -X fetch.wait.max.ms=10 | xargs
}

# simulate PROGRAM
simulate() {
    (cd /tmp && "$1" run single-node-crash --seed 1 >/dev/null) || fail "the simulator failed"
}
