#!/bin/bash
# Runs as PID 1 of a node's new namespaces: wires the network, assembles the root and becomes systemd.
set -euo pipefail
[[ $$ == 1 ]]
umask 022
boot=$1 rootfs=$2 disk=$3 memory=$4 cluster_net=$5 port=$6 mac=$7 address=$8 gateway=$9 pod_subnet=${10}
dropped_capabilities=${11} in_memory=(containerd kubelet "${@:12}")
root=$disk/root

join_cgroups() {
  local cgroup
  while read -r _ cgroup; do
    echo $$ >"$cgroup/cgroup.procs"
  done <"$boot/cgroups"
}

connect() {
  local cluster=(nsenter "--net=$cluster_net" ip)
  # The kernel takes its time over the last boot's link.
  "${cluster[@]}" link delete "$port" 2>/dev/null || true
  ip link add eth0 address "$mac" type veth peer name "$port" netns "$cluster_net"
  "${cluster[@]}" link set "$port" master bridge0 up
  "${cluster[@]}" route replace "$pod_subnet" via "$address"
  ip link set lo up
  ip link set eth0 up
  ip address add "$address/24" dev eth0
  ip route add default via "$gateway"
  # A new namespace copies the host's setting, where a new machine has it off.
  echo 0 >/proc/sys/net/ipv4/ip_forward
}

mount_disk() {
  mkdir -p "$disk"/{upper,work} "$root"
  mount -t overlay overlay -o "lowerdir=$rootfs,upperdir=$disk/upper,workdir=$disk/work" "$root"
  # containerd cannot stack overlays on an overlay, and the kubelet evicts pods if its disk looks full.
  # etcd waits for the disk at every write.
  local name
  for name in "${in_memory[@]}"; do
    mkdir -p "$memory/$name" "$root/var/lib/$name"
    mount --bind "$memory/$name" "$root/var/lib/$name"
  done
  mount -t tmpfs -o mode=755 tmpfs "$root/run"
  mount -t tmpfs -o mode=1777 tmpfs "$root/tmp"
  if [[ -e $disk/first-boot.tar ]]; then
    chroot "$root" tar -xm <"$disk/first-boot.tar"
    rm "$disk/first-boot.tar"
  fi
}

mount_dev() {
  mount -t tmpfs -o mode=755 tmpfs "$root/dev"
  cp -a /dev/{full,null,random,tty,urandom,zero} "$root/dev"
  # The kubelet will not start without it, and the host's log is none of its business.
  cp -a /dev/null "$root/dev/kmsg"
  mkdir "$root"/dev/{pts,shm}
  mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts "$root/dev/pts"
  ln -s pts/ptmx "$root/dev/ptmx"
}

# stand_in KEY [VALUE]: covers a host-wide sysctl with a plain file, which holds the host's value by default.
stand_in() {
  local key=$root/proc/sys/${1//./\/} file=$root/run/testbed/$1
  [[ -e $key ]] || return 0
  echo "${2-$(<"$key")}" >"$file"
  mount --bind "$file" "$key"
}

mount_proc() {
  local path key
  mount -t proc proc "$root/proc"
  # Only net/ belongs to the node; the rest would change the host.
  for path in sys bus fs irq sysrq-trigger; do
    [[ ! -e $root/proc/$path ]] || mount --bind -o ro "$root/proc/$path" "$root/proc/$path"
  done
  mount --bind /proc/sys/net "$root/proc/sys/net"
  mount -o remount,bind,rw "$root/proc/sys/net"

  mkdir "$root/run/testbed"
  # The host's swap would stop the kubelet, and a `swapoff --all` in the node would turn it off.
  if [[ -e /proc/swaps ]]; then
    head -n 1 /proc/swaps >"$root/run/testbed/swaps"
    mount --bind "$root/run/testbed/swaps" "$root/proc/swaps"
  fi
  stand_in kernel.random.boot_id "$(<"$boot/id")"
  # The kubelet checks these six. Each boot starts from the kernel's defaults, as a real machine does.
  for key in kernel.panic kernel.panic_on_oops vm.overcommit_memory vm.panic_on_oom; do
    stand_in "$key" 0
  done
  stand_in kernel.keys.root_maxbytes 25000000
  stand_in kernel.keys.root_maxkeys 1000000
  stand_in vm.max_map_count 65530
  for key in fs.file-max fs.inotify.max_user_{instances,watches} net.core.{r,w}mem_max vm.swappiness \
    kernel.{core_pattern,pid_max,softlockup_all_cpu_backtrace,softlockup_panic}; do
    stand_in "$key"
  done
}

mount_sys() {
  local name cgroup controller
  mount -t sysfs -o ro sysfs "$root/sys"
  mount -t tmpfs -o mode=755 tmpfs "$root/sys/fs/cgroup"
  # The one hierarchy of cgroup v2 is named ".", and covers the tmpfs.
  while read -r name cgroup; do
    mkdir -p "$root/sys/fs/cgroup/$name"
    mount --bind "$cgroup" "$root/sys/fs/cgroup/$name"
    [[ $name == *,* ]] || continue
    for controller in ${name//,/ }; do
      ln -s "$name" "$root/sys/fs/cgroup/$controller"
    done
  done <"$boot/cgroups"
}

join_cgroups
connect
mount_disk
mount_dev
mount_proc
mount_sys

systemd=(/lib/systemd/systemd)
if [[ ! -e $root/sys/fs/cgroup/cgroup.controllers ]]; then
  systemd+=(systemd.unified_cgroup_hierarchy=0 SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1)
fi

# /proc is still the host's, so this is the pid as the owner sees it.
read -r pid _ </proc/self/stat
echo "$pid" >"$boot/init.pid"

cd "$root"
pivot_root . .
hash -r
umount --lazy .
cd /
mount --make-rshared /
exec unshare --cgroup setpriv "--bounding-set=$dropped_capabilities" env -i container=testbed "${systemd[@]}"
