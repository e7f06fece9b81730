#!/usr/bin/env bash
# Builds, runs and tests klamm. Each command first installs the Debian packages that it lacks.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
readonly root build=$root/build
readonly python=/usr/bin/python3 # The one that sees Debian's modules.

usage() {
    cat <<'END'
Usage: ./build.sh [COMMAND]

(none)             Build build/bin/klamm and build/bin/klamm-sim.
serve [ARGS]       Build, then run klamm serve ARGS.
cluster [ARGS]     Build, then run klamm cluster ARGS: three nodes on this machine.
sim [ARGS]         Build, then run klamm-sim ARGS; with none, a short run of every scenario.
test [STAGE]...    Run these stages, or all: lint unit threads scenarios bugs fuzz clients bench.
conformance [STAGE]...
                   Run the slow tests, most of which need Java, Go, Node.js or Apache Kafka: java
                   oracle differential explainers soak. Only when named: whole-oracle franz-go
                   old-differential packages migrations.
bugs               Measure how soon the simulator catches each known bug, for docs/known-bugs.md.
coverage [SEEDS]   Report what that many seeds of each scenario (20) reach of core/.
docs               Bring the generated tables in docs/ up to date.
fuzz [SECONDS]     Run each fuzz target for that long (60).
soak [MINUTES]     Kill, pause and cut off real nodes under checked load for that long (30).
bench [NAME]...    Measure klamm, Apache Kafka and a floor under the same loads, and the simulator.
install PREFIX     Build, then copy the programs, manual pages and docs under PREFIX.
package            Build a Debian package in build/package/.
END
}

# Standard output belongs to the program that is run in the end.
say() { printf 'build.sh: %s\n' "$*" >&2; }

bad_usage() {
    say "$*"
    usage >&2
    exit 2
}

# --- Packages. A need is PACKAGE=PROOF: a command, /path, <header>, (module) or clang-rt.

is_present() {
    case $1 in
    \<*) cc -E -o /dev/null -x c - <<<"#include $1" ;;
    \(*) "$python" -c "import ${1//[()]/}" ;;
    /*) [[ -e $1 ]] ;;
    clang-rt) compgen -G "$(clang -print-runtime-dir)/libclang_rt.asan*" ;;
    *) command -v "$1" ;;
    esac >/dev/null 2>&1
}

apt_get() {
    local as_root=()
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq -o DPkg::Lock::Timeout=300 "$@" </dev/null >&2
}

need() {
    local each packages=() proofs=()
    for each; do
        is_present "${each#*=}" && continue
        packages+=("${each%%=*}")
        proofs+=("${each#*=}")
    done
    ((${#packages[@]} > 0)) || return 0

    if is_present apt-get && { ((EUID == 0)) || is_present sudo; }; then
        say "installing ${packages[*]}"
        # One unreachable source fails an update, and need not fail the installation.
        apt_get update || true
        apt_get install -y --no-install-recommends "${packages[@]}" && return
    fi
    say "missing: ${proofs[*]}"
    say "install what provides them, and run this again. Debian's packages are: ${packages[*]}"
    exit 1
}

need_compiler() {
    need gcc=cc cmake=cmake ninja-build=ninja
    need 'libc6-dev=<stdio.h>' 'libzstd-dev=<zstd.h>' 'liblz4-dev=<lz4frame.h>' \
        'libsnappy-dev=<snappy-c.h>' 'zlib1g-dev=<zlib.h>' 'libxxhash-dev=<xxhash.h>' \
        'libisal-dev=<isa-l/crc.h>' libpcre2-dev=pcre2-config 'libssl-dev=<openssl/ssl.h>'
}

need_sanitizers() {
    need clang=clang llvm=llvm-symbolizer
    need libclang-rt-dev=clang-rt
}

need_clients() {
    need kcat=kcat openssl=openssl strace=strace 'python3-pytest=(pytest)' \
        'python3-confluent-kafka=(confluent_kafka)' 'python3-kafka=(kafka)' 'python3-lz4=(lz4)' \
        'python3-snappy=(snappy)' 'python3-xxhash=(xxhash)'
}

# Installing Debian's prometheus would start a server, so promtool is only unpacked from it.
need_promtool() {
    local tools=$build/tools
    if is_present promtool || [[ -x $tools/promtool ]]; then return; fi
    say "unpacking promtool from Debian's prometheus into $tools"
    rm -rf "$tools/prometheus"
    mkdir -p "$tools/prometheus"
    (
        cd "$tools/prometheus"
        apt-get -qq download prometheus 2>/dev/null || {
            apt_get update || true
            apt-get -qq download prometheus
        }
        dpkg-deb --extract prometheus_*.deb .
    ) >&2
    mv "$tools/prometheus/usr/bin/promtool" "$tools/promtool"
    rm -rf "$tools/prometheus"
}

need_kafka() {
    need default-jdk-headless=javac maven=mvn "python3=$python"
    "$root/tests/interop/fetch-kafka.sh"
}

# Debian's Go is too old for the clients, so install.sh can only say that it is missing.
need_members() {
    need nodejs=node 'python3-venv=(ensurepip)'
    need npm=npm golang-github-shopify-sarama-dev=/usr/share/gocode/src/github.com/Shopify/sarama
    "$root/tests/interop/members/install.sh"
}

# Layout and findings change between releases of LLVM, so take release 14 wherever it can be had.
need_linters() {
    local suffix=
    if is_present clang-tidy-14 || apt-cache show clang-tidy-14 >/dev/null 2>&1; then suffix=-14; fi
    export CLANG_FORMAT=clang-format$suffix CLANG_TIDY=clang-tidy$suffix
    need "$CLANG_FORMAT=$CLANG_FORMAT" "$CLANG_TIDY=$CLANG_TIDY" shellcheck=shellcheck \
        binutils=objdump 'python3-venv=(ensurepip)'

    local pins=$root/tests/lint/requirements.txt venv=$build/venv
    cmp -s "$pins" "$venv/requirements.txt" && return
    "$python" -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$pins" >&2
    cp "$pins" "$venv/requirements.txt"
}

# --- Builds.

# compile DIRECTORY 'CMAKE OPTIONS' [TARGET]...
compile() {
    local directory=$1 options
    read -ra options <<<"$2"
    need_compiler
    mkdir -p "$directory"
    {
        flock 9 # The nodes of a cluster may well be started at the same moment.
        if [[ ! -f $directory/build.ninja ]] ||
            ! grep -qxF "CMAKE_HOME_DIRECTORY:INTERNAL=$root" "$directory/CMakeCache.txt"; then
            rm -f "$directory/CMakeCache.txt"
            cmake -S "$root" -B "$directory" -G Ninja --log-level=WARNING "${options[@]}"
        fi
        ninja -C "$directory" -j "$(nproc)" "${@:3}"
    } 9>"$directory/.lock" >&2
}

compile_plain() { compile "$build" -DKLAMM_TESTS=OFF "$@"; }

# compile_flavour FLAVOUR [TARGET]...
compile_flavour() {
    need_compiler
    need_sanitizers
    [[ $1 == fuzz ]] || need 'libcmocka-dev=<cmocka_pbc.h>'
    compile "$build/$1" "-DKLAMM_FLAVOUR=$1 -DCMAKE_C_COMPILER=clang" "${@:2}"
}

# --- Tests.

# Older sanitizers crash at random under the address randomization of newer kernels.
sanitized() {
    if setarch -R true 2>/dev/null; then setarch -R "$@"; else "$@"; fi
}

scenario_files() {
    find "$root/scenarios" -maxdepth 1 -type f ! -name '*.md' | sort
}

interop() { sanitized "$python" -m pytest -q "$root/tests/interop" "$@"; }

stage_lint() {
    compile_plain core klamm-tables
    compile_flavour asan codecs
    need_linters
    "$root/tests/lint/run.sh"
}

stage_unit() {
    compile_flavour asan unit-tests
    sanitized ctest --test-dir "$build/asan" --output-on-failure --no-tests=error -j "$(nproc)"
}

stage_threads() {
    compile_flavour tsan klamm contract-alone
    need_clients
    export TSAN_OPTIONS=halt_on_error=1
    sanitized "$build/tsan/bin/contract-alone"
    interop --klamm="$build/tsan/bin/klamm" -m 'not java' -k 'test_produce or test_replication'
}

digests_of() {
    "$@" --json | grep -oE '"(scenario|seed|digest)": ?[^,}]*' | paste - - - | sort
}

# Under ASan, and then twice from the other compiler at another level of optimisation.
stage_scenarios() {
    compile_plain klamm-sim
    compile_flavour asan klamm-sim
    local files expected actual attempt
    mapfile -t files < <(scenario_files)
    local run=(run "${files[@]}" --seeds 1..3 --jobs "$(nproc)")
    if ! expected=$(digests_of sanitized "$build/asan/bin/klamm-sim" "${run[@]}"); then
        sanitized "$build/asan/bin/klamm-sim" "${run[@]}" # Once more, for the report.
        return 1
    fi
    for attempt in first second; do
        actual=$(digests_of "$build/bin/klamm-sim" "${run[@]}")
        diff <(echo "$expected") <(echo "$actual") && continue
        say "the $attempt run of the release build has other digests than the ASan build"
        return 1
    done
    say "$(wc -l <<<"$expected") runs passed, with the same digests in both builds and in a rerun"
    "$build/bin/klamm-sim" run "$root"/scenarios/regressions/* # Each under its own seeds.
}

stage_bugs() {
    compile_plain klamm-sim
    need "python3=$python"
    "$python" "$root/tools/known_bugs.py" "$build/bin/klamm-sim" "$@"
}

stage_fuzz() {
    compile_flavour fuzz
    sanitized fuzz/run.sh --smoke 2
}

stage_clients() {
    compile_plain
    need_clients
    need_promtool
    need dpkg-dev=dpkg-shlibdeps adduser=adduser iproute2=ip
    interop -m 'not java'
    KLAMM_SIM=$build/bin/klamm-sim "$python" -m pytest -q "$root/examples/pytest"
    "$python" -m pytest -q "$root/tests/simulator" -m 'not heavy'
}

# Whether the loads run and verify, never how fast.
stage_bench() {
    compile_plain klamm klamm-load klamm-floor
    need_clients
    "$python" -m pytest -q "$root/tests/bench/test_bench.py"
}

# --- Conformance.

need_oracle() {
    compile_plain klamm
    need_clients
    need_kafka
}

conformance_java() {
    need_oracle
    need_members
    interop -m java
}

# These two test the tests: what Apache Kafka fails is no fair demand.
conformance_oracle() {
    need_oracle
    interop --broker=kafka -k killed_under_load
}

conformance_whole-oracle() {
    need_oracle
    need_members
    interop --broker=kafka
}

conformance_differential() {
    need_oracle
    "$python" -m pytest -q "$root/tests/differential"
}

conformance_old-differential() {
    need_oracle
    "$python" -m pytest -q "$root/tests/differential" --old
}

conformance_packages() {
    need debootstrap=debootstrap
    tests/packages/fresh.sh "$build/bare-debian"
}

conformance_franz-go() {
    need_oracle
    need_members
    "$python" -m pytest -q "$root/tests/interop/franz_go_suite.py"
}

conformance_explainers() {
    compile_plain klamm-sim
    need_clients
    need chromium=chromium gdb=gdb
    "$python" -m pytest -q "$root/tests/simulator" -m heavy
}

conformance_migrations() {
    need_oracle
    "$python" -m pytest -q "$root/tests/interop/migration.py" "$root/tests/interop/release_matrix.py"
}

conformance_soak() { command_soak 1; }

# --- Commands.

command_serve() {
    compile_plain klamm
    exec "$build/bin/klamm" serve "$@"
}

command_cluster() {
    compile_plain klamm
    exec "$build/bin/klamm" cluster "$@"
}

command_sim() {
    compile_plain klamm-sim
    if (($# == 0)); then
        local files
        mapfile -t files < <(scenario_files)
        set -- run "${files[@]}" --seeds 1..3
    fi
    exec "$build/bin/klamm-sim" "$@"
}

# run_stages FAMILY STAGE...
run_stages() {
    local family=$1 stage began
    shift
    for stage; do
        declare -F "${family}_$stage" >/dev/null || bad_usage "$stage is not a stage"
    done
    cd "$root"
    for stage; do
        began=$SECONDS
        say "$stage"
        "${family}_$stage"
        say "$stage passed in $((SECONDS - began)) s"
    done
}

command_test() {
    if (($# > 0)); then
        run_stages stage "$@"
        return
    fi
    run_stages stage unit scenarios bugs fuzz
    # Tests of real processes mostly wait, so the lint takes the time that they leave.
    need_linters
    nice -n 19 "$root/build.sh" test lint &
    local lint=$!
    trap wait EXIT
    run_stages stage threads clients bench
    wait "$lint"
}

command_conformance() {
    (($# > 0)) || set -- java oracle differential explainers soak
    run_stages conformance "$@"
}

command_bugs() {
    (($# == 0)) || bad_usage "bugs takes no arguments"
    stage_bugs --table
}

command_coverage() {
    local seeds=${1-20} directory=$build/coverage files
    [[ $# -le 1 && $seeds =~ ^[1-9][0-9]*$ ]] || bad_usage "coverage takes a number of seeds"
    need gcc=gcov "python3=$python"
    compile "$directory" "-DKLAMM_FLAVOUR=coverage -DKLAMM_TESTS=OFF -DCMAKE_C_COMPILER=gcc" klamm-sim
    find "$directory" -name '*.gcda' -delete
    mapfile -t files < <(scenario_files)
    "$directory/bin/klamm-sim" run "${files[@]}" --seeds "1..$seeds" --probes
    "$directory/bin/klamm-sim" run "$root"/scenarios/regressions/* >/dev/null
    "$python" "$root/tools/coverage.py" "$directory"
}

command_docs() {
    (($# == 0)) || bad_usage "docs takes no arguments"
    compile_plain klamm-tables
    need "python3=$python"
    "$python" "$root/tools/update_docs.py" "$build/bin/klamm-tables"
}

command_fuzz() {
    local seconds=${1-60}
    [[ $# -le 1 && $seconds =~ ^[1-9][0-9]*$ ]] || bad_usage "fuzz takes a number of seconds"
    cd "$root"
    compile_flavour fuzz
    sanitized fuzz/run.sh "$seconds"
}

command_soak() {
    local minutes=${1-30}
    [[ $# -le 1 && $minutes =~ ^[1-9][0-9]{0,2}$ ]] || bad_usage "soak takes 1 to 999 minutes"
    compile_plain klamm klamm-history
    need_clients
    "$python" -m pytest -q -s "$root/tests/interop/soak.py" --soak-seconds=$((minutes * 60))
}

command_bench() {
    if [[ ${1-} == simulator || $# -eq 0 ]]; then
        compile_plain klamm-sim
        need "python3=$python"
        "$python" "$root/tests/bench/simulator.py" "$build/bin/klamm-sim" "${@:2}"
        (($# == 0)) || return 0
    fi
    compile_plain klamm klamm-load klamm-floor
    need "python3=$python" kcat=kcat openssl=openssl
    [[ " $* " =~ \ --against[=\ ](floor|none)\  ]] || need default-jdk-headless=javac maven=mvn
    [[ " $* " != *" --profile "* ]] || need linux-perf=perf
    exec "$python" "$root/tests/bench/bench.py" "$@"
}

command_install() {
    [[ $# -eq 1 && -n $1 ]] || bad_usage "install takes one PREFIX"
    compile_plain
    "$root/packaging/install.sh" "$build/bin" "$1"
    say "installed klamm and klamm-sim in $1/bin"
}

command_package() {
    (($# == 0)) || bad_usage "package takes no arguments"
    compile_plain
    need dpkg-dev=dpkg-shlibdeps
    "$root/packaging/make-deb.sh" "$build/bin" "$build/package"
}

if (($# == 0)); then
    compile_plain
elif [[ $1 == help || $1 == --help || $1 == -h ]]; then
    usage
elif declare -F "command_$1" >/dev/null; then
    "command_$1" "${@:2}"
else
    bad_usage "$1 is not a command"
fi
