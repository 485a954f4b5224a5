set -- /run/nodeup/disks/0 array 0
# shellcheck shell=sh
# Arguments: LINK, and then `array LEVEL` or `disk NUMBER`.
# Makes LINK lead to an XFS file system on the instance's own disks. Only what is blank is written to.
set -eu
link=$1 kind=$2 number=$3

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

udevadm settle --timeout=60 || true
disks=$(for path in /dev/disk/by-id/*NVMe_Instance_Storage_*; do
  case $path in *-part[0-9]*) ;; *) if [ -b "$path" ]; then readlink -f "$path"; fi ;; esac
done | sort -u)
# shellcheck disable=SC2086
set -- $disks
[ $# -gt 0 ] || fail "this instance has no local disk"

if [ "$kind" = disk ]; then
  [ "$number" -le $# ] || fail "this instance has no local disk number $number"
  shift $((number - 1))
  device=$1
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
    # An array of blank disks needs no first resync, which would take hours.
    mdadm --create /dev/md/kubernetes --run --force --assume-clean --name=kubernetes --level="$number" \
      --raid-devices=$# "$@"
  elif [ "$members" != $# ]; then
    fail "only some of $* are in an array; erase them with wipefs, or remove localStorage"
  elif [ -z "$(holder "$1")" ]; then
    mdadm --assemble /dev/md/kubernetes --run "$@"
  fi
  udevadm settle --timeout=60 || true
  device=$(holder "$1")
  [ -n "$device" ] || fail "the array of $* did not start; see /proc/mdstat"
  # Without this file, nodeadm would make the array anew.
  if mkdir -p /.aws 2>/dev/null; then mdadm --detail --scan >/.aws/mdadm.conf; fi
fi

found=$(signature "$device")
case $found in
  # The disks come trimmed, and the array's stripe is too large for the log.
  '') mkfs.xfs -K -l su=8b "$device" ;;
  xfs) ;;
  *) fail "$device holds $found, and only a blank device is formatted; erase it, or remove localStorage" ;;
esac
mkdir -p "${link%/*}"
ln -sfn "$device" "$link"
