//! The oldest system that nodeup is tested on: Debian 11, with glibc 2.31, systemd 247 and cloud-init 20.4.

use std::path::PathBuf;
use std::process::Command;

use nodeup_testbed::program::Run;
use nodeup_testbed::{Cluster, ClusterOptions, NodeOptions, sha256_file};

use crate::release::build_release;
use crate::world::{CONTAINERD, KUBELET, World, agent_result, layers, minimal, mirror};

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_debian_11_boots_to_a_pod_takes_a_change_and_rolls_a_bad_one_back() {
    // A debug build needs the glibc of the machine that built it. The slow lane names a released one.
    let agent = option_env!("NODEUP_BINARY").map_or_else(|| build_release().binary, PathBuf::from);
    let cluster = Cluster::start_for_debian_11(ClusterOptions::default()).unwrap();
    let token = cluster.create_token().unwrap();
    let base = layers(&[&minimal(&cluster, &token), &mirror(&cluster, "mirror/images"), "wait: {timeout: 90s}"]);
    let mut generate = Command::new(&agent);
    generate.args(["userdata", "--conf", "-", "--format", "cloud-init"]);
    generate.args([
        "--agent-url",
        &cluster.publish("nodeup", &*agent),
        "--agent-sha256",
        &sha256_file(&agent).unwrap(),
    ]);
    let user_data = Some(generate.feed(base.as_bytes()).unwrap());
    let node = cluster.boot(NodeOptions { user_data, ..NodeOptions::default() }).unwrap();
    let world = World { node, cluster, token, base };

    let versions = "getconf GNU_LIBC_VERSION; systemctl --version | awk 'NR == 1 {print $1, $2}'";
    assert_eq!(world.node.sh(versions).unwrap(), "glibc 2.31\nsystemd 247\n");
    assert_eq!(agent_result(&world.node), "0");
    world.starts_a_pod("first");
    assert!(world.cluster.file_server_log().iter().any(|request| request.path.contains("/containerd-static-")));

    let pods = world.pod_processes();
    let change = "kubelet: {config: {maxPods: 50}}";
    assert_eq!(world.change(change, &[CONTAINERD, KUBELET]).units(), ["restart kubelet.service"]);
    world.assert_rolls_back(
        &layers(&[change, "containerd: {sandboxImage: images.test/pause:absent}"]),
        &["pause:absent"],
    );
    assert_eq!(world.pod_processes(), pods);

    world.node.reboot().unwrap();
    assert_eq!(agent_result(&world.node), "0");
    world.starts_a_pod("second");
    // systemd names a unit's file and line when it ignores a setting that is too new for it.
    let complaints = "journalctl --output=cat _PID=1 | grep -E '(nodeup|kubelet|containerd)[^ ]*:[0-9]+: ' || true";
    assert_eq!(world.node.sh(complaints).unwrap(), "");
}
