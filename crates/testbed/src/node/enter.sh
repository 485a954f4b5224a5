#!/bin/bash
# enter.sh BOOT_DIR DROPPED_CAPABILITIES COMMAND...
# Runs a command in a node. It counts against the node's limits, and dies with the node or with this process.
set -euo pipefail
boot=$1 dropped_capabilities=$2
shift 2

read -r init <"$boot/init.pid"
# If the node has halted, its pid may be one of the host's processes by now.
if ! cmp -s "/proc/$init/root/run/testbed/kernel.random.boot_id" "$boot/id"; then
  echo "the node ${boot##*/} has halted" >&2
  exit 125
fi
while read -r _ cgroup; do
  # On cgroup v2 only a leaf takes processes, so go where systemd has put itself.
  [[ ! -d $cgroup/init.scope ]] || cgroup+=/init.scope
  echo $$ >"$cgroup/cgroup.procs"
done <"$boot/cgroups"

# bash does the forking. nsenter would stop itself for good when its child is stopped, as a shutdown does to all.
exec nsenter --no-fork --target "$init" --mount --uts --ipc --net --pid --cgroup --root --wd \
  bash -c '"$@"; exit' enter \
  setpriv --pdeathsig=KILL "--bounding-set=$dropped_capabilities" -- "$@"
