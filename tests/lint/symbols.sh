#!/usr/bin/env bash
# symbols.sh LIBRARY: core/ replays in the simulator only if it keeps no state outside a node and
# reaches the world through io.h alone. So its library may have no writable data, and may call only
# what allowed-symbols.txt lists.
set -euo pipefail

# shellcheck disable=SC2016 # The dollars are awk's.
objdump --syms "$1" | awk '
    FILENAME != "-" {
        sub(/#.*/, "")
        for (i = 1; i <= NF; i++) allowed[$i] = 1
        next
    }
    / file format / { object = $1 }
    /\t/ {
        split($0, halves, "\t")
        section = halves[1]
        sub(/.* /, "", section)
        flags = substr(halves[1], length($1) + 2, 7)
        if (section == "*UND*") {
            wanted[$NF] = object
            next
        }
        if (flags !~ /^l/) defined[$NF] = 1
        is_writable = section ~ /^(\.[st]?(data|bss)|\*COM\*)/ && section !~ /^\.data\.rel\.ro/
        # Section names are symbols too, and so are the $d and .LANCHOR marks of Arm.
        if (is_writable && $NF !~ /^[.$]/) {
            print object, $NF, "is a writable global"
            failed = 1
        }
    }
    END {
        for (name in wanted) {
            if (name in defined || name in allowed) continue
            print wanted[name], name, "is not in allowed-symbols.txt"
            failed = 1
        }
        exit failed
    }' "$(dirname "$0")/allowed-symbols.txt" -
