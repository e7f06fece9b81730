#!/usr/bin/env bash
# include-order.sh CORE: a folder of CORE may include only itself and the folders before it in this
# list. That also keeps out the backends, the simulator and the tests.
set -euo pipefail

order='base protocol record config log net purgatory metadata raft security controller replica coordinator monitor node'
order+=' inspect'

cd "$1"
# shellcheck disable=SC2016 # The dollars are awk's.
find . -name '*.[ch]' -printf '%P\0' | sort -z | xargs -0 awk -v order="$order" '
    function refuse(why) {
        printf "core/%s:%d: %s\n", FILENAME, FNR, why
        failed = 1
    }
    BEGIN { for (i = split(order, folders); i > 0; i--) rank[folders[i]] = i }
    FNR == 1 {
        own = FILENAME
        sub(/\/.*/, "", own)
        if (!(own in rank)) refuse("its folder is not in the list in include-order.sh")
    }
    /^[ \t]*#[ \t]*include/ {
        split($0, parts, /["<>]/)
        path = folder = parts[2]
        sub(/\/.*/, "", folder)
        is_ours = /include[ \t]*"/ || folder in rank || folder ~ /^(core|io_.*|sim|tests|fuzz|tools)$/
        if (path ~ /\.\./ || (is_ours && !(folder in rank)))
            refuse(path " is not a header in a folder of core/")
        else if (is_ours && own in rank && rank[folder] > rank[own])
            refuse(own "/ may not include " path ", which comes after it")
    }
    END { exit failed }'
