#!/bin/sh
set -- /var/log/pods /mnt/k8s-disks/0/pods kubelet.service
# shellcheck shell=sh
# Arguments: DIRECTORY COPY SERVICE.
# Copies a directory to the array once, before the copy is mounted over it. SERVICE has files open there.
set -eu
directory=$1 copy=$2 service=$3

if [ -d "$copy" ]; then exit 0; fi
if systemctl is-active --quiet "$service"; then systemctl stop "$service"; fi
mkdir -p "$directory"
rm -rf "$copy.partial"
# A pod's volume may be mounted in it.
cp -a --one-file-system "$directory" "$copy.partial"
sync -f "$copy.partial"
mv "$copy.partial" "$copy"
