#!/usr/bin/env bash
# Shows that the two checks on core/ accept what they should, and fail on each kind of fault.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# expect COMPLAINT COMMAND...: with no complaint, the command must pass.
expect() {
    local output status=0
    output=$("${@:2}") || status=$?
    if [[ -z $1 && $status -eq 0 ]] || [[ -n $1 && $status -ne 0 && $output == *"$1"* ]]; then
        return
    fi
    echo "${*:2}: expected '$1', got status $status and '$output'" >&2
    exit 1
}

include() {
    rm -rf "$work/core"
    mkdir -p "$work/core/$1"
    echo "#include $2" >"$work/core/$1/planted.c"
    "$here/include-order.sh" "$work/core"
}

symbols() {
    cc -c -fPIE -x c -o "$work/planted.o" - <<<"$1"
    ar rc "$work/planted.a" "$work/planted.o"
    "$here/symbols.sh" "$work/planted.a"
}

expect '' include log '"record/batch.h"'
expect '' include log '<isa-l/crc.h>'
expect 'comes after it' include log '"raft/raft.h"'
expect 'comes after it' include log '<raft/raft.h>'
expect 'not a header in a folder' include node '"io_real/real.h"'
expect 'not a header in a folder' include node '<io_sim/world.h>'
expect 'not a header in a folder' include log '"base/../node/node.h"'
expect 'not in the list' include stray '"base/base.h"'

expect '' symbols 'const char *const names[] = {"a"};'
expect '' symbols $'#include <string.h>\nsize_t size(char *text) { return strlen(text); }'
expect 'time is not in' symbols $'#include <time.h>\nlong now(void) { return time(0); }'
expect 'malloc is not in' symbols $'#include <stdlib.h>\nvoid *get(void) { return malloc(1); }'
expect 'writable global' symbols 'int count = 1;'
expect 'writable global' symbols 'int next(void) { static int count; return count++; }'
expect 'writable global' symbols '_Thread_local int count;'
expect 'writable global' symbols 'const char *names[] = {"a"};'
