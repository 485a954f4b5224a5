#!/bin/sh
# Written by nodeup, which undoes edits. Runs a hook if it is due, and keeps its markers.
# Usage: runner.sh NAME once|on-change|every-boot|always [reboot]
set -eu

# The hook's variables are in this environment too, so ours have a prefix.
hook_path=$PATH
PATH=/usr/bin:/bin
hook_source=/etc/nodeup/hooks/$1
hook_lasting=/var/lib/nodeup-hooks/$1
hook_now=/run/nodeup-hooks/$1
hook_boot=$(cat /proc/sys/kernel/random/boot_id)
hook_sums=$(sha256sum "$hook_source.run" "$hook_source.env")

holds() { [ "$(cat "$1" 2>/dev/null)" = "$2" ]; }

keep() {
  printf '%s\n' "$2" >"$1.new"
  sync "$1.new"
  mv -f "$1.new" "$1"
  sync "${1%/*}"
}

is_due() {
  case $1 in
    once) [ ! -e "$hook_lasting.done" ] ;;
    on-change) ! holds "$hook_lasting.done" "$hook_sums" ;;
    every-boot) ! holds "$hook_now.done" "$hook_sums" ;;
  esac
}

# A hook gets one reboot, and only a new version of an on-change hook gets another.
may_reboot() {
  [ ! -e "$hook_lasting.reboot" ] || [ "$1" = on-change ]
}

kubelet_has_run() {
  [ "$(systemctl show --value --property ExecMainStartTimestampMonotonic kubelet.service)" != 0 ]
}

(umask 077 && mkdir -p "${hook_lasting%/*}" "${hook_now%/*}")
if is_due "$2"; then
  rm -f "$hook_now.passed"
  keep "$hook_now.started" "$hook_sums"
  PATH=$hook_path "$hook_source.run"
  if [ "${3-}" = reboot ] && may_reboot "$2"; then
    # The boot that has to end before the kubelet may start.
    if kubelet_has_run; then keep "$hook_lasting.reboot" none; else keep "$hook_lasting.reboot" "$hook_boot"; fi
  fi
  keep "$hook_lasting.done" "$hook_sums"
  keep "$hook_now.done" "$hook_sums"
else
  echo "$1 has already run"
fi

if [ "${3-}" = reboot ] && holds "$hook_lasting.reboot" "$hook_boot"; then
  echo "$1 waits for a reboot"
else
  : >"$hook_now.passed"
fi
