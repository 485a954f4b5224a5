#!/bin/sh
set -- /run/nodeup/disks/0 array 0 agent
# shellcheck shell=sh
# Arguments: LINK, `array LEVEL` or `disk NUMBER`, and `agent` if nodeup runs at each boot.
# Makes LINK lead to an XFS file system on the instance's own disks. Only what is blank is written to.
set -eu
link=$1 kind=$2 number=$3 agent=${4-} label=

fail() {
  echo "$*" >&2
  exit 1
}

# Prints the kind of signature on a device, and nothing if it is blank. A device that cannot be read is an error.
signature() {
  head -c 1048576 "$1" >/dev/null || fail "cannot read $1"
  blkid -p -s TYPE -s PTTYPE -o value "$1" || [ $? = 2 ] || fail "cannot tell what is on $1"
}

# Prints the array that a disk is in, if the kernel has one.
holder() {
  for path in "/sys/class/block/${1##*/}"/holders/md*; do
    if [ -e "$path" ]; then echo "/dev/${path##*/}"; fi
  done
}

# The config may have changed while the instance was stopped, and early in a boot nodeup has not read it yet.
check_may_write() {
  if [ -n "$agent" ] && ! systemctl is-active --quiet local-fs.target; then
    fail "the disks are blank, and are left for nodeup to set up"
  fi
}

# Prints the first of these disks that has our label, or else is blank, or else has someone's XFS. Their names may
# change with a reboot, so only the label keeps a disk at its number.
choose() {
  blank='' other=''
  for disk; do
    name=$(blkid -p -s LABEL -o value "$disk" || true)
    if [ "$name" = "$label" ]; then echo "$disk" && return; fi
    case $name in k8s-disk-*) continue ;; esac
    if is_taken "$disk"; then continue; fi
    found=$(signature "$disk") || exit 1
    case $found in
      '') blank=${blank:-$disk} ;;
      xfs) other=${other:-$disk} ;;
    esac
  done
  echo "${blank:-$other}"
}

is_taken() {
  for other_link in "${link%/*}"/*; do
    if [ "$other_link" != "$link" ] && [ "$(readlink "$other_link")" = "$1" ]; then return 0; fi
  done
  findmnt --source "$1" >/dev/null
}

# The scripts of several disks run at once.
mkdir -p "${link%/*}"
exec 9>"${link%/*}.lock"
flock 9

udevadm settle --timeout=60 || true
disks=$(for path in /dev/disk/by-id/*NVMe_Instance_Storage_*; do
  case $path in *-part[0-9]*) ;; *) if [ -b "$path" ]; then readlink -f "$path"; fi ;; esac
done | sort -u)
# shellcheck disable=SC2086
set -- $disks
[ $# -gt 0 ] || fail "this instance has no local disk"

if [ "$kind" = disk ]; then
  label=k8s-disk-$number
  device=$(choose "$@")
  [ -n "$device" ] || fail "none of $* is free, and blank or XFS; erase one with wipefs, or remove localStorage"
else
  members=0
  for disk; do
    found=$(signature "$disk")
    case $found in
      '') ;;
      linux_raid_member) members=$((members + 1)) ;;
      *) fail "$disk holds $found, and only blank disks are put in an array; erase it, or remove localStorage" ;;
    esac
  done
  if [ "$members" = 0 ]; then
    check_may_write
    # An array of blank disks needs no first resync, which would take hours.
    mdadm --create /dev/md/kubernetes --run --force --assume-clean --name=kubernetes --level="$number" \
      --raid-devices=$# "$@" 9>&-
  elif [ "$members" != $# ]; then
    fail "only some of $* are in an array; erase them with wipefs, or remove localStorage"
  elif [ -z "$(holder "$1")" ]; then
    mdadm --assemble /dev/md/kubernetes --run "$@" 9>&-
  fi
  udevadm settle --timeout=60 || true
  device=$(holder "$1")
  [ -n "$device" ] || fail "the array of $* did not start; see /proc/mdstat"
  level=$(cat "/sys/class/block/${device##*/}/md/level")
  [ "$level" = "raid$number" ] || fail "$* are an array of $level, not raid$number; keep that, or stop the instance"
  # Without this file, nodeadm would make the array anew.
  if mkdir -p /.aws 2>/dev/null; then mdadm --detail --scan >/.aws/mdadm.conf; fi
fi

found=$(signature "$device")
case $found in
  # The disks come trimmed, and the array's stripe is too large for the log.
  '') check_may_write && mkfs.xfs -K -l su=8b ${label:+-L "$label"} "$device" ;;
  xfs) ;;
  *) fail "$device holds $found, and only a blank device is formatted; erase it, or remove localStorage" ;;
esac
ln -sfn "$device" "$link"
