#!/bin/sh
# lifecycle.sh [CHECKOUT]: removes the checkout, and then installs, upgrades, removes and purges
# /files/klamm.deb, with a node that holds a record throughout. Needs kcat.
set -eu
# shellcheck source=tests/packages/common.sh
. /files/common.sh
settings=/etc/klamm/server.properties
unit=/lib/systemd/system/klamm.service
[ $# = 0 ] || [ ! -d "$1" ] || mount -t tmpfs tmpfs "$1"

start_unit() {
    # shellcheck disable=SC2046 # The command's words.
    start "$(sed -n 's/^User=//p' $unit)" $(sed -n 's/^ExecStart=//p' $unit)
}

has_systemd() { command -v systemctl >/dev/null; }

# The next release, whose example settings have changed.
dpkg-deb --raw-extract /files/klamm.deb /tmp/next
sed -i 's/^Version: .*/&.1/' /tmp/next/DEBIAN/control
echo '# New.' >>/tmp/next$settings
dpkg-deb -Znone --build /tmp/next /tmp/next.deb >/dev/null

dpkg --no-triggers --install /files/klamm.deb
expect "the settings" "root:klamm 640" "$(stat -c '%U:%G %a' $settings)"
expect "the data" "klamm:klamm 750" "$(stat -c '%U:%G %a' /var/lib/klamm)"
if has_systemd; then
    objections=$(systemd-analyze verify --man=no $unit 2>&1) || fail "$objections"
    expect "systemd's warnings" "" "$(echo "$objections" | grep klamm)"
    expect "the unit" disabled "$(systemctl is-enabled klamm)"
    systemctl enable klamm
fi
start_unit
write one
expect "the records" one "$(records)"
simulate klamm-sim

dpkg --no-triggers --install /tmp/next.deb
expect "the upgraded settings" "root:klamm 640" "$(stat -c '%U:%G %a' $settings)"
! has_systemd || expect "the upgraded unit" enabled "$(systemctl is-enabled klamm)"
write two # To the node from before the upgrade.
stop

echo num.partitions=2 >>$settings
dpkg --no-triggers --remove klamm
[ ! -e /usr/bin/klamm ] || fail "the program is still there"
expect "links to the unit" "" "$(find /etc -name klamm.service)"
dpkg --no-triggers --install /tmp/next.deb
grep -q num.partitions=2 $settings || fail "the operator's settings are gone"

dpkg --no-triggers --purge klamm
[ ! -e /etc/klamm ] || fail "the settings are still there"
dpkg --no-triggers --install /files/klamm.deb
start_unit
expect "the records after a purge" "one two" "$(records)"
stop
echo "The package installs, serves, upgrades and leaves."
