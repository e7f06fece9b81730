#!/bin/sh
# fresh.sh BASE: builds, installs and uses klamm on a bare Debian 12, which debootstrap puts into the
# directory BASE unless it is there. Needs root, and Debian's mirror.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
files=$(mktemp -d)
trap 'rm -rf "$files"' EXIT
chmod 755 "$files"

if [ ! -d "$1" ]; then
    rm -rf "$1.part"
    debootstrap --variant=minbase bookworm "$1.part" >/dev/null
    mv "$1.part" "$1"
fi
cp "$here"/*.sh "$files"
mkdir "$files/src"
(cd "$here/../.." && tar --anchored --exclude-from=.dockerignore -c -- *) | tar -C "$files/src" -x

export KEEP_NETWORK=1
"$here/enter.sh" "$1" "$files" /files/from-source.sh 3>"$files/klamm.deb"
"$here/enter.sh" "$1" "$files" /files/image.sh
# shellcheck disable=SC2016 # For the shell in there.
"$here/enter.sh" "$1" "$files" sh -ec '
    apt-get -qq update
    apt-get -qq satisfy -y --no-install-recommends kcat iproute2 systemd \
        "$(dpkg-deb --field /files/klamm.deb Depends)" >/dev/null
    unshare --net sh -ec "ip link set lo up; /files/lifecycle.sh"'
