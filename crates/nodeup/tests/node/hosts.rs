//! The testbed on a host with only cgroup v2, which is a virtual machine. `cargo xtask test --vm` runs this.

use std::path::Path;

use nodeup_testbed::VmHost;

use crate::world::NODEUP;

/// What a cluster must leave as it found it.
const HOST_STATE: &str = "swapon --show=NAME
    sysctl kernel.panic vm.overcommit_memory net.ipv4.ip_forward
    ip -brief link
    find /sys/fs/cgroup -name '*nodeup-testbed*'
    ls /var/cache/nodeup-testbed/clusters 2>/dev/null || true";

/// Boots a host that has this program and nodeup.
fn boot(program: &Path) -> VmHost {
    let host = VmHost::boot(&[program, Path::new(NODEUP)]).unwrap();
    assert_eq!(host.sh("findmnt -nt cgroup,cgroup2 -o FSTYPE; cat /proc/1/comm").unwrap(), "cgroup2\nsystemd\n");
    host.sh("modprobe br_netfilter").unwrap();
    host
}

#[test]
#[ignore = "needs root on Linux, and minutes"]
fn in_a_vm_the_demo_runs_on_a_host_with_only_cgroup_v2() {
    // Cargo builds it for the tests of its own package, which `--workspace --test node` leaves out.
    let xtask = nodeup_testbed::cargo::build("xtask").unwrap();
    let host = boot(&xtask);
    let before = host.sh(HOST_STATE).unwrap();

    let output = host.sh_as_user(&format!("'{}' demo --agent '{NODEUP}'", xtask.display())).unwrap();
    eprintln!("{output}");
    for line in ["containerd.service: the same invocation", "kubelet.service: a new invocation", "room for 200 pods"] {
        assert!(output.contains(line), "no {line:?}");
    }
    let (_, last_pods) = output.rsplit_once("RESTARTS").unwrap();
    assert_eq!(last_pods.matches(" Running ").count(), 2);
    assert_eq!(host.sh(HOST_STATE).unwrap(), before);
}

#[test]
#[ignore = "needs root on Linux, and minutes"]
fn in_a_vm_a_node_test_passes_on_a_host_with_only_cgroup_v2() {
    let (tests, name) =
        (std::env::current_exe().unwrap(), "restarts::containerd_and_the_kubelet_restart_alone_and_pods_live_on");
    let output =
        boot(&tests).sh_as_user(&format!("sudo --preserve-env '{}' --ignored --exact {name}", tests.display()));
    assert!(output.as_ref().unwrap().contains("ok. 1 passed"), "{output:?}");
}
