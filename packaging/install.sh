#!/bin/sh
# install.sh PROGRAMS PREFIX: copies the programs from that directory, with their manual pages, the
# docs and an example configuration.
set -eu
umask 022
here=$(cd "$(dirname "$0")" && pwd)

install -D --target-directory="$2/bin" "$1/klamm" "$1/klamm-sim"
install -D --mode=644 --target-directory="$2/share/man/man1" "$here"/*.1
install -D --mode=644 --target-directory="$2/share/doc/klamm" "$here/../README.md" \
    "$here/server.properties"
cp -R "$here/../docs" "$here/../scenarios" "$2/share/doc/klamm"
