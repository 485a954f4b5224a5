#!/bin/bash
# janitor.sh DIR
# Waits for its input to end, then removes DIR (a cluster's, or one boot's) and the cgroups recorded in it.
# It kills nothing: the processes are already dying with their PID namespace.
set -u
shopt -s nullglob
trap '' HUP INT TERM PIPE
dir=${1:?}

retry() {
  local deadline=$((SECONDS + 30))
  until "$@" 2>/dev/null; do
    ((SECONDS < deadline)) || { "$@"; return; }
    sleep 0.05
  done
}

remove_cgroup() {
  [[ -d $1 ]] || return 0
  # On cgroup v1 a process that runc had frozen cannot die until it is thawed.
  local state
  while IFS= read -r state; do
    echo THAWED >"$state"
  done < <(find "$1" -name freezer.state)
  find "$1" -depth -type d -delete
}

remove_cgroups() {
  local list cgroup status=0
  for list in "$dir"/cgroups "$dir"/boots/*/cgroups; do
    [[ -f $list ]] || continue
    while read -r _ cgroup; do
      [[ $cgroup == /sys/fs/cgroup/*nodeup-testbed-* ]] || continue
      remove_cgroup "$cgroup" || status=1
    done <"$list"
  done
  return "$status"
}

while read -r _; do :; done
retry remove_cgroups && retry rm -rf --one-file-system "$dir"
