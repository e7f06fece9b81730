#!/bin/sh
# Installs the pinned client libraries and builds the drivers into build/members, unless that has
# been done for these sources. Needs a JDK, Maven, Go, Node.js with npm, and Python's venv.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
build=$(cd "$here/../../.." && pwd)/build
out=$build/members
go_version=$(sed -n 's/^go //p' "$here/go.mod")

# step NAME FILE...: runs install_NAME unless it has succeeded for these files.
step() {
    name=$1
    shift
    sum=$(cd "$here" && { echo "$out"; cat "$@"; } | cksum)
    [ "$(cat "$out/$name.sum" 2>/dev/null)" != "$sum" ] || return 0
    echo "Installing the $name clients into build/members" >&2
    "install_$name" >&2
    echo "$sum" >"$out/$name.sum"
}

need() {
    command -v "$1" >/dev/null && return
    echo "members/install.sh: $1 is missing. Install $2, and run this again." >&2
    exit 1
}

install_java() {
    need javac "a JDK (17 or later)"
    javac -proc:none -cp "$build/kafka/libs/*" -d "$out" "$here/Member.java"
}

install_python() {
    /usr/bin/python3 -m venv --clear "$out/venv"
    "$out/venv/bin/pip" install --quiet --disable-pip-version-check -r "$here/requirements.txt"
}

install_node() {
    need npm "Node.js and npm"
    cp "$here/package.json" "$here/package-lock.json" "$out"
    (cd "$out" && npm ci --silent --ignore-scripts --no-audit --no-fund)
}

# Without optimisation, which would take most of the time.
install_go() {
    need go "Go $go_version or later (Debian 12's is too old)"
    (cd "$here" && GOMODCACHE=$out/go go build -modcacherw -buildvcs=false -gcflags='all=-N -l' \
        -o "$out/go-member" .) && return
    echo "members/install.sh: the Go clients need Go $go_version or later; this is $(go version)."
    exit 1
}

mkdir -p "$out"
"$here/../fetch-kafka.sh"
step java Member.java ../pom.xml
step python requirements.txt
step node package.json package-lock.json
step go go.mod go.sum main.go franz.go sarama.go security.go
