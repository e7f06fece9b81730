#!/bin/sh
# On a bare Debian with the sources in /files/src: runs the Dockerfile's first stage, installs from
# the same build, and uses both programs with the sources gone. Writes the package to descriptor 3.
set -eu
# shellcheck source=tests/packages/common.sh
. /files/common.sh

mv /files/src /src
sh -c "$(sed -n '1,/^$/s/^RUN //p' /src/Dockerfile)"
/src/build.sh install /opt/klamm
cat /src/build/package/*.deb >&3
rm -r /src
apt-get -qq install -y --no-install-recommends kcat iproute2 >/dev/null

cat >/tmp/use.sh <<'END'
. /files/common.sh
ip link set lo up
cd "$(mktemp -d)" && chown nobody .
start nobody /opt/klamm/bin/klamm serve
write one
expect "the records" one "$(records)"
stop
simulate /opt/klamm/bin/klamm-sim
END
unshare --net sh -eu /tmp/use.sh
echo "What build.sh installs works without its sources."
