#!/bin/bash
# On a bare Debian: does what the last stage of /files/src/Dockerfile says, with /files/klamm.deb for
# the first stage's result, and uses the node that its entry point starts.
set -eu
# shellcheck source=tests/packages/common.sh
. /files/common.sh

if [[ ${1-} == use ]]; then
    ip link set lo up
    for word in one two; do # The second start finds its volume formatted.
        start "${@:2}"
        write $word
        kept=$(records)
        stop
    done
    expect "the records" "one two" "$kept"
    exit
fi

echo '127.0.0.1 localhost' >/etc/hosts # A container engine provides this file.
mkdir -p /src/build/package
cp /files/klamm.deb /src/build/package
variables=()
# shellcheck disable=SC2162 # A backslash continues a line.
while read instruction rest; do
    read -ra words <<<"$rest"
    case $instruction in
    FROM | VOLUME | EXPOSE | "" | \#*) ;;
    COPY) (cd /files/src && cp -R "${words[@]: -2}") ;;
    RUN) sh -c "$rest" </dev/null >/dev/null ;;
    ENV) variables+=("${words[@]}") ;;
    USER) user=$rest ;;
    ENTRYPOINT) entry=${rest//[]\"[]/} ;;
    *) fail "the instruction $instruction is not imitated" ;;
    esac
done < <(sed '1,/^$/d' /files/src/Dockerfile)
rm -r /src /files/src
simulate klamm-sim # Before kcat brings libraries that the package may have forgotten.

apt-get -qq update
apt-get -qq install -y --no-install-recommends kcat iproute2 >/dev/null
unshare --net "$0" use "$user" env "${variables[@]}" "$entry"
rm -r /var/lib/klamm/*
unshare --net "$0" use "$user" env "${variables[@]}" CLUSTER_ID=a2xhbW0taW4tYW4taW1hZw "$entry"
echo "The Dockerfile's steps give a node that serves."
