#!/bin/bash
# keeper.sh DIR ADDRESS...
# PID 1 of a cluster's namespaces. It sets them up, prints its pid and waits for its input to end, which happens
# however the owner goes. The kernel then kills everything else in the namespaces, nodes included.
set -euo pipefail
[[ $$ == 1 ]]
dir=$1
shift

mount -t tmpfs tmpfs "$dir/memory"
ip link set lo up
# Left to itself, a bridge changes its MAC address as ports come and go.
ip link add bridge0 address 02:77:00:00:01:00 up type bridge
for address; do
  ip address add "$address/24" dev bridge0
done
# Pods on different nodes can then meet, and a packet for the outside is refused instead of dropped.
echo 1 >/proc/sys/net/ipv4/ip_forward

# /proc is still the host's, so this is the pid as the owner sees it.
read -r pid _ </proc/self/stat
echo "$pid"
# Unlike `cat`, a shell reaps the orphans that it inherits.
while read -r _; do :; done
