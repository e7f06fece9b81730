#!/usr/bin/env bash
# Every static check. `./build.sh test lint` first makes what this needs: the tools, the release
# library, klamm-tables and the compile commands of the ASan build. All checks run, whichever fail.
set -uo pipefail
cd "$(dirname "$0")/../.." || exit

# sources PATTERN: the project's own files, each followed by a NUL.
sources() {
    find . \( -path ./build -o -path './.*' -o -path './klamm-*' \) -prune -o \
        -type f -name "$1" -printf '%P\0'
}

check_layout() { sources '*.[ch]' | xargs -0 "${CLANG_FORMAT:-clang-format}" --dry-run --Werror; }

check_scripts() { sources '*.sh' | xargs -0 shellcheck .ci/run packaging/p*rm packaging/postinst; }

check_python() {
    sources '*.py' | xargs -0 build/venv/bin/ruff check --quiet &&
        sources '*.py' | xargs -0 build/venv/bin/ruff format --check &&
        build/venv/bin/mypy --strict --cache-dir build/mypy tests/bench/*.py \
            tools/coverage.py tools/known_bugs.py &&
        build/venv/bin/mypy --strict --ignore-missing-imports --allow-untyped-decorators \
            --cache-dir build/mypy examples/pytest/*.py
}

check_structure() {
    tests/lint/planted-faults.sh && tests/lint/include-order.sh core &&
        tests/lint/symbols.sh build/libklamm.a
}

check_docs() { build/venv/bin/python tools/update_docs.py --check build/bin/klamm-tables; }

check_settings() { tests/lint/settings-tested.sh build/bin/klamm-tables; }

# core/ is compiled twice, and clang-tidy would read it twice: keep the build that has the probes.
check_tidy() {
    mkdir -p build/tidy
    build/venv/bin/python - <<'END' || return
import json
commands = json.load(open("build/asan/compile_commands.json"))
kept = [each for each in commands if "/core.dir/" not in each["command"]]
json.dump(kept, open("build/tidy/compile_commands.json", "w"))
END
    sources '*.c' | xargs -0 -n 1 -P "$(nproc)" "${CLANG_TIDY:-clang-tidy}" --quiet -p build/tidy \
        --extra-arg=-fno-caret-diagnostics
}

(($# > 0)) || set -- layout scripts python structure docs settings tidy
failed=()
for name; do "check_$name" || failed+=("$name"); done
if ((${#failed[@]} > 0)); then
    echo "lint failed: ${failed[*]}. To repeat one check: tests/lint/run.sh NAME" >&2
    exit 1
fi
