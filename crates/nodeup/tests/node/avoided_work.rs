//! The work that a run avoids or overlaps. The benchmark measures how much time that saves.

use nodeup_testbed::{sha256, wait_for};

use crate::world::{CONTAINERD, KUBELET, RunResult, TIMEOUT, World};

const RUNC: &str = "/usr/local/sbin/runc";

fn steps(ran: &RunResult) -> Vec<&str> {
    ran.report["steps"].as_array().unwrap().iter().map(|step| step["name"].as_str().unwrap()).collect()
}

/// The calls of a run that start a program, open a file or connect to a server.
fn trace(world: &World, flags: &str) -> Vec<String> {
    let script = format!(
        "strace -f -o /run/trace -e trace=/^execve,/^open,connect nodeup --conf /run/node.yaml -o json {flags}"
    );
    assert!(world.node.sh(&script).unwrap().contains("unchanged"));
    world.node.read("/run/trace").unwrap().lines().map(str::to_owned).collect()
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_program_is_written_once_and_not_read_again_until_it_changes() {
    let world = World::bare();
    let (node, first) = (&world.node, world.apply(""));
    assert_eq!(steps(&first).iter().filter(|step| **step == "reload systemd").count(), 1, "{}", first.log);
    let blob = node.sh(&format!("find /var/cache/nodeup -samefile {RUNC}")).unwrap();
    assert_eq!(blob.lines().count(), 1);
    wait_for("the sandbox image, with no pod", TIMEOUT, || node.sh("ctr -n k8s.io images list -q | grep pause"))
        .unwrap();

    node.reboot().unwrap();
    world.apply("");
    // A name that only DNS could know is not looked up.
    node.sh("sed -i /node1/d /etc/hosts").unwrap();
    let is_asset = |call: &&String| ["bin/", "/var/cache/nodeup"].iter().any(|place| call.contains(place));
    let calls = trace(&world, "");
    let (started, opened): (Vec<_>, Vec<_>) = calls.iter().partition(|call| call.contains("execve"));
    assert_eq!(started.len(), 1, "{started:#?}");
    let read: Vec<_> = opened.iter().copied().filter(is_asset).filter(|call| !call.contains("O_DIRECTORY")).collect();
    let written: Vec<_> =
        opened.iter().filter(|call| call.contains("O_CREAT") && !call.contains("/run/nodeup")).collect();
    assert!(read.is_empty() && written.is_empty(), "{read:#?} {written:#?}");
    // The two requests for the cluster's settings race to connect, and the Node is read over the connection that stays.
    let count = |part: &str| calls.iter().filter(|call| call.contains(part)).count();
    assert_eq!(
        ["htons(6443)", "system_bus_socket", "containerd.sock", "kubernetes/kubelet.conf"].map(count),
        [2, 1, 4, 2]
    );
    let log = world.run("", &["--v=4"]).log;
    assert_eq!(["parsed the state", "encoded the state"].map(|line| log.matches(line).count()), [1, 1], "{log}");
    assert!(trace(&world, "--verify").iter().any(|call| call.contains(RUNC)));

    // The edit keeps the size and the modification time. It damages the cache's copy too, which is a hard link.
    let hash = format!("sha256sum {RUNC}");
    let before = node.sh(&hash).unwrap();
    node.sh(&format!("cp -p {RUNC} /run/runc; echo edit | dd of={RUNC} conv=notrunc; touch -r /run/runc {RUNC}"))
        .unwrap();
    assert_eq!(world.change("", &[CONTAINERD, KUBELET]).report["changes"][0]["path"], RUNC);
    assert_eq!(node.sh(&hash).unwrap(), before);

    // A plugin that an add-on has overwritten does not stop the others from being restored.
    world.cluster.stop_file_server();
    node.sh("echo theirs >/opt/cni/bin/portmap; rm /opt/cni/bin/ptp").unwrap();
    world.change("", &[CONTAINERD, KUBELET]);
    assert_eq!(node.sh("test -x /opt/cni/bin/ptp; cat /opt/cni/bin/portmap").unwrap(), "theirs\n");
}

#[test]
#[ignore = "needs root on Linux"]
fn a_new_node_gets_its_units_during_its_downloads_and_starts_nothing_without_them() {
    let world = World::bare();
    let hook = "hooks: [{name: early, manifest: ExecStart=/bin/sleep 1d}]";
    let never = format!("{{urls: ['https://files.test:1/runc'], sha256: '{}'}}", sha256("runc"));
    let failed = world.run(&format!("{hook}\nrunc: {{download: {never}}}\nwait: {{timeout: 8s}}"), &[]);
    failed.assert_fails(1, &["cannot download runc"]);
    assert!(steps(&failed).contains(&"reload systemd") && failed.units().is_empty(), "{}", failed.log);
    let shown = world.node.sh("systemctl show kubelet containerd early --value -p LoadState,ActiveState").unwrap();
    assert_eq!(shown.split_whitespace().collect::<Vec<_>>(), ["loaded", "inactive"].repeat(3));
    let written = failed.report["changes"].as_array().unwrap().iter().map(|change| change["path"].as_str().unwrap());
    assert!(
        written.clone().all(|path| path.starts_with("/etc/systemd/system/") && !path.contains(".wants/")),
        "{written:?}"
    );

    // What the abandoned config has left is removed like anything else that a config drops.
    let ran = world.apply("");
    assert_eq!(ran.units(), ["start containerd.service", "start kubelet.service"]);
    assert_eq!(world.node.sh("find /etc/systemd /run/systemd/system -name 'early*'").unwrap(), "");
    let shown = world.node.sh("systemctl show kubelet --value -p NeedDaemonReload -p WantedBy").unwrap();
    assert_eq!(shown, "multi-user.target\nno\n");
    assert_eq!(world.node.sh("find /run/systemd/system -name kubelet.service").unwrap(), "");
    world.cluster.wait_ready(&world.node).unwrap();
}
