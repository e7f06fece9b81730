#!/usr/bin/env bash
# Runs fuzz targets, two at a time, and prints a line for each. See docs/fuzzing.md.
set -euo pipefail
cd "$(dirname "$0")/.."

usage() {
    echo "usage: fuzz/run.sh [--smoke] SECONDS [TARGET...]" >&2
    exit 2
}

smoke=false
if [[ ${1:-} == --smoke ]]; then
    smoke=true
    shift
fi
[[ ${1:-} =~ ^[1-9][0-9]*$ ]] || usage
seconds=$1
shift

targets=("$@")
if ((${#targets[@]} == 0)); then
    for source in fuzz/*.c; do targets+=("$(basename "$source" .c)"); done
fi
for target in "${targets[@]}"; do
    if [[ ! -x build/fuzz/bin/fuzz-$target ]]; then
        echo "fuzz/run.sh: there is no build/fuzz/bin/fuzz-$target; ./build.sh fuzz builds it" >&2
        exit 2
    fi
done

# The share of the functions and of the lines that ran, in the files that the target aims at.
coverage() {
    local program=$1 work=$2 aims
    read -ra aims < <("$program" --aims)
    llvm-profdata merge -sparse -o "$work/profile" "$work/profile.raw"
    llvm-cov report -instr-profile="$work/profile" "$program" "${aims[@]}" >"$work/coverage"
    awk -v aims="${aims[*]}" '$1 == "TOTAL" {
        printf "%3.0f%% of functions and %3.0f%% of lines in %s", $7, $10, aims }' "$work/coverage"
}

report_failure() {
    local target=$1 program=$2 log=$3 input
    input=$(sed -n 's/.*Test unit written to //p' "$log" | tail -n 1)
    printf '%-11s FAILED; its output is in %s\n' "$target" "$log"
    grep -E -m 3 'FINDING|ERROR|runtime error|Assertion' "$log" || tail -n 5 "$log"
    if [[ -n $input ]]; then echo "Replay it with: KLAMM_TEST_LOG=1 $program $input"; fi
}

fuzz() {
    local target=$1
    local program=build/fuzz/bin/fuzz-$target work=build/fuzz/work/$target
    local corpus=$work/corpus seed=0 # libFuzzer picks one.
    if $smoke; then corpus=$work/smoke seed=1; fi
    rm -rf "$work/seeds" "$work/smoke"
    mkdir -p "$work/seeds" "$corpus" "$work/crashes"

    # libFuzzer stops in the second after max_total_time, and takes 0 to mean never.
    if ! LLVM_PROFILE_FILE=$work/profile.raw UBSAN_OPTIONS=print_stacktrace=1 "$program" \
        --seeds="$work/seeds" -seed="$seed" -max_total_time=$((seconds > 1 ? seconds - 1 : 1)) \
        -max_len=16384 -timeout=25 -malloc_limit_mb=512 -print_funcs=0 \
        -artifact_prefix="$work/crashes/" "$corpus" "$work/seeds" >"$work/log" 2>&1; then
        report_failure "$target" "$program" "$work/log"
        return 1
    fi
    local runs edges share
    read -r runs edges < <(awk '$2 == "DONE" { print substr($1, 2), $4 }' "$work/log")
    share=$(coverage "$program" "$work")
    printf '%-11s %8d runs %6d edges  %s\n' "$target" "$runs" "$edges" "$share"
}

status=0
running=0
for target in "${targets[@]}"; do
    if ((running == 2)); then wait -n || status=1; else running=$((running + 1)); fi
    fuzz "$target" &
done
for (( ; running > 0; running--)); do wait -n || status=1; done
exit "$status"
