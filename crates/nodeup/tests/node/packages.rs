//! Real apt and dpkg, against a repository on the cluster's file server.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use nodeup_testbed::program::Run;
use nodeup_testbed::{Cluster, sha256, wait_for};
use serde_json::json;

use crate::world::{CONTAINERD, KUBELET, TIMEOUT, World};

pub(crate) const SOURCES: &str = "{path: /etc/apt/sources.list, content: 'deb [trusted=yes] http://files.test/apt ./'}";

/// Each package is its name and its files, with those of `DEBIAN/`.
pub(crate) fn publish(cluster: &Cluster, packages: &[(&str, &[(&str, &str)])]) {
    let mut index = String::new();
    for (name, files) in packages {
        let directory = tempfile::tempdir().unwrap();
        let (tree, deb) = (directory.path().join("tree"), directory.path().join("package.deb"));
        let control = format!(
            "Package: {name}\nVersion: 1\nArchitecture: all\nMaintainer: a <a@a.test>\nProvides: any-{name}\nDescription: a\n"
        );
        for (path, text) in [("DEBIAN/control", control.as_str())].iter().chain(*files) {
            let path = tree.join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, text).unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(if text.starts_with("#!") { 0o755 } else { 0o644 }))
                .unwrap();
        }
        Command::new("dpkg-deb").args(["--root-owner-group", "--build"]).args([&tree, &deb]).text().unwrap();
        let bytes = fs::read(deb).unwrap();
        index += &format!("{control}Filename: {name}.deb\nSize: {}\nSHA256: {}\n\n", bytes.len(), sha256(&bytes));
        cluster.publish(&format!("apt/{name}.deb"), bytes);
    }
    // apt spells the index of a flat repository with its `./`.
    cluster.publish("apt/./Packages", index);
}

/// At a first boot another apt may hold the lock, and a killed install leaves dpkg broken
/// (<https://github.com/kubernetes/kops/issues/9180>).
#[test]
#[ignore = "needs root on Linux"]
fn packages_are_installed_only_when_missing_and_despite_a_lock_or_a_kill() {
    let world = World::bare();
    let node = &world.node;
    let slow = "#!/bin/sh\ntouch /run/configuring\nwhile [ -e /run/stall ]; do sleep 0.1; done\n";
    publish(
        &world.cluster,
        &[
            ("agent", &[("DEBIAN/postinst", "#!/bin/sh\nuseradd --system agent\n"), ("etc/agent.conf", "theirs")]),
            ("patient", &[]),
            ("slow", &[("DEBIAN/postinst", slow)]),
        ],
    );
    let layer = |packages: &str| {
        format!(
            "packages: [curl, {packages}]\nfiles:\n- {SOURCES}\n- {{path: /etc/agent.conf, content: ours, owner: agent}}"
        )
    };

    // The source is in place before the install, and the package's user and file before the config's file.
    let install = |package: &str| json!([{"action": "install", "package": package}]);
    assert_eq!(world.run(&layer("agent"), &["--dry-run"]).status, 0);
    assert_eq!(world.apply(&layer("agent")).report["effects"], install("agent"));
    assert_eq!(node.sh("stat -c %U /etc/agent.conf; cat /etc/agent.conf").unwrap(), "agent\nours");
    let traced = "strace -f -e trace=execve -o /run/trace nodeup --conf /run/node.yaml && cat /run/trace";
    world.configure(&layer("any-agent"));
    let trace = node.sh(traced).unwrap();
    assert!(trace.contains("nothing changed") && !trace.contains("apt-get") && !trace.contains("dpkg"), "{trace}");

    // A package that does not exist leaves a live node unchanged.
    let before = world.invocations(&[CONTAINERD, KUBELET]);
    let ran = world.run(&(layer("no-such") + "\nkubelet: {config: {maxPods: 9}}"), &[]);
    ran.assert_fails(1, &["cannot install no-such", "Unable to locate"]);
    assert_eq!((ran.report["changes"].clone(), world.invocations(&[CONTAINERD, KUBELET])), (json!([]), before));

    // Someone else's apt has the lock, until nodeup has said so.
    node.sh("touch /run/stall; systemd-run --unit theirs apt-get install -y slow").unwrap();
    wait_for("their install", TIMEOUT, || node.sh("rm /run/configuring")).unwrap();
    world.configure(&layer("patient"));
    node.sh("systemd-run --unit waiting -p RemainAfterExit=yes nodeup --conf /run/node.yaml").unwrap();
    let said = |words: &str| node.sh(&format!("journalctl -u waiting | grep \"{words}\""));
    wait_for("the reason", TIMEOUT, || said("has the package manager's lock.*process")).unwrap();
    node.sh("rm /run/stall").unwrap();
    wait_for("the install", TIMEOUT, || said("Done: 1 effect")).unwrap();

    // The agent, apt and dpkg are killed in the middle of an install.
    node.sh("dpkg --purge slow; touch /run/stall").unwrap();
    world.configure(&layer("slow"));
    node.sh("systemd-run --unit killed nodeup --conf /run/node.yaml").unwrap();
    wait_for("our install", TIMEOUT, || node.sh("rm /run/configuring")).unwrap();
    node.sh("systemctl kill --signal KILL killed; rm /run/stall").unwrap();
    assert!(node.sh("dpkg --audit || true").unwrap().contains("slow"));
    let ran = world.change(&layer("slow"), &[CONTAINERD, KUBELET]);
    assert!(ran.report["effects"].to_string().contains("repair-packages"), "{}", ran.log);
    assert_eq!(node.sh("dpkg --audit").unwrap(), "");

    // Packages stay, and the package's own file is restored.
    world.change("", &[CONTAINERD, KUBELET]);
    assert_eq!(node.sh("dpkg -s slow >/dev/null && cat /etc/agent.conf").unwrap(), "theirs");
}
