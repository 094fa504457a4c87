#!/bin/sh
# The machines of the cloud emulators: processes, files and a host name of their own, with this machine's programs.
# It needs root. Nothing that happens inside is written to this machine's disk.
#
#   sandbox.sh boot [--own-network] NAME COMMAND...   runs COMMAND as process 1; killing this process ends all inside
#   sandbox.sh enter BOOT_PID COMMAND...              runs COMMAND inside, in /, once the boot has got that far
set -eu
mode=$1
shift

case $mode in
boot)
    network=
    if [ "$1" = --own-network ]; then
        network=--net
        shift
    fi
    exec setpriv --pdeathsig KILL unshare --mount --pid --uts --ipc $network --kill-child sh "$0" furnish "$network" "$@"
    ;;
furnish)
    [ -z "$1" ] || busybox ip link set lo up
    echo "$2" >/proc/sys/kernel/hostname
    shift 2
    mount -t tmpfs -o mode=755 sandbox /mnt
    cd /mnt
    mkdir -p .changes/usr .changes/etc .work/usr .work/etc .old usr etc proc dev/pts root home run var/log
    mkdir -m 1777 tmp var/tmp dev/shm
    for directory in usr etc; do
        mount -t overlay -o "lowerdir=/$directory,upperdir=.changes/$directory,workdir=.work/$directory" sandbox $directory
    done
    cp -a /bin /sbin /lib /lib64 .
    cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/fd /dev/stdin /dev/stdout /dev/stderr dev
    mount -t devpts -o newinstance,ptmxmode=666 sandbox dev/pts
    ln -s pts/ptmx dev/ptmx
    mount -t proc sandbox proc
    pivot_root . .old
    umount -l /.old
    : >/.booted
    exec "$@"
    ;;
enter)
    boot=$1
    shift
    # The list has no newline, so `read` always reports a failure.
    until { read -r init <"/proc/$boot/task/$boot/children" || :; } && [ -e "/proc/${init:-0}/root/.booted" ]; do
        [ -e "/proc/$boot/exe" ] || exit 125
        sleep 0.01
    done
    exec nsenter --target "$init" --mount --pid --uts --ipc --net --root --wd "$@"
    ;;
esac
