#!/bin/sh
# make-deb.sh PROGRAMS OUTPUT: builds a Debian package in the directory OUTPUT, and prints its path.
set -eu
umask 022
here=$(cd "$(dirname "$0")" && pwd)
version=$("$1/klamm" --version | cut -d ' ' -f 2)
maintainer="${DEBFULLNAME:-The klamm maintainers} <${DEBEMAIL:-klamm@example.org}>"
architecture=$(dpkg --print-architecture)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tree=$work/debian/klamm

"$here/install.sh" "$1" "$tree/usr"
strip --strip-debug "$tree"/usr/bin/*
gzip -9n "$tree"/usr/share/man/man1/*
install -D --mode=644 --target-directory="$tree/etc/klamm" "$here/server.properties"
install -D --mode=644 --target-directory="$tree/lib/systemd/system" "$here/klamm.service"
install -D --target-directory="$tree/DEBIAN" "$here/postinst" "$here/prerm" "$here/postrm"
echo /etc/klamm/server.properties >"$tree/DEBIAN/conffiles"
install --mode=644 "$here/copyright" "$tree/usr/share/doc/klamm"
install -D --mode=644 "$here/lintian-overrides" "$tree/usr/share/lintian/overrides/klamm"
gzip -9n >"$tree/usr/share/doc/klamm/changelog.gz" <<END
klamm ($version) unstable; urgency=medium

  * Built from the sources, whose commits tell what has changed.

 -- $maintainer  $(date --rfc-email ${SOURCE_DATE_EPOCH:+"--date=@$SOURCE_DATE_EPOCH"})
END
(cd "$tree" && find lib usr -type f -exec md5sum {} + | sort -k 2 >DEBIAN/md5sums)

# dpkg-shlibdeps insists on a source package.
echo 'Source: klamm' >"$work/debian/control"
libraries=$(cd "$work" && dpkg-shlibdeps -O "$tree"/usr/bin/*)
cat >"$tree/DEBIAN/control" <<END
Package: klamm
Version: $version
Architecture: $architecture
Maintainer: $maintainer
Installed-Size: $(du -sk "$tree" | cut -f 1)
Depends: adduser, ${libraries#shlibs:Depends=}
Section: net
Priority: optional
Description: Kafka broker with a seeded simulator
 Kafka's clients and tools use klamm unchanged. klamm-sim runs the same code as
 a virtual cluster under crashes, partitions and disk faults.
END

mkdir -p "$2"
package=$2/klamm_${version}_$architecture.deb
dpkg-deb --root-owner-group -Zgzip --build "$tree" "$package" >/dev/null
echo "$package"
