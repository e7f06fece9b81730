#!/usr/bin/env bash
# settings-tested.sh KLAMM-TABLES: each setting that has an effect must have a row in one of
# tests/unit/test_effects_*.c, or a line in settings-tested.txt that names its test.
set -euo pipefail
tables=$(realpath "$1")
cd "$(dirname "$0")/.."

status=0
tested=$(grep -ohP '^    \{"\K[a-z0-9.]+(?=", )' unit/test_effects_*.c)
while read -r file test keys; do
    grep -qw "$test" "$file" || { echo "$file has no $test" && status=1; }
    tested+=$'\n'${keys// /$'\n'}
done < <(grep -v '^#' lint/settings-tested.txt)

for key in $("$tables" honoured); do
    grep -qxF "$key" <<<"$tested" || { echo "$key has no test of its effect" && status=1; }
done
exit $status
