#!/bin/sh
# enter.sh BASE FILES COMMAND...: runs the command as root in a throwaway copy of the system under
# BASE, which may be /. The directory FILES appears there as /files. Changes stay in memory, and end
# with the command, as do its processes. It has a network of its own unless KEEP_NETWORK is set.
set -eu
if [ "$$" != 1 ]; then
    scratch=$(mktemp -d)
    trap 'rmdir "$scratch"' EXIT
    set -- --mount --pid --kill-child env ROOM="$scratch" "$0" "$@"
    [ -n "${KEEP_NETWORK-}" ] || set -- --net "$@"
    unshare "$@"
    exit
fi

root=$ROOM/root
mount -t tmpfs tmpfs "$ROOM"
mkdir "$ROOM/upper" "$ROOM/work" "$root"
mount -t overlay overlay -o "lowerdir=$1,upperdir=$ROOM/upper,workdir=$ROOM/work" "$root"
mount -t proc proc "$root/proc"
mount -t tmpfs tmpfs "$root/run"
mount -t tmpfs -o mode=755 tmpfs "$root/dev"
for device in null zero random urandom; do
    touch "$root/dev/$device"
    mount --bind "/dev/$device" "$root/dev/$device"
done
ln -s /proc/self/fd "$root/dev/fd"
cp -R "$2" "$root/files"
touch "$root/run/throwaway"
[ -n "${KEEP_NETWORK-}" ] || ip link set lo up
shift 2
chroot "$root" env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    DEBIAN_FRONTEND=noninteractive "$@"
