//! Files whose sources only a running node has, and what they restart.

use nodeup_testbed::sha256;

use crate::world::{CONTAINERD, KUBELET, World};

#[test]
#[ignore = "needs root on Linux"]
fn a_commands_output_and_an_archive_restart_their_reader_when_they_change() {
    let world = World::bare();
    let layer = |version: &str| {
        let mut archive = tar::Builder::new(Vec::new());
        let mut header = tar::Header::new_gnu();
        header.set_size(version.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, "share/version", version.as_bytes()).unwrap();
        let archive = archive.into_inner().unwrap();
        let (hash, url) = (sha256(&archive), world.cluster.publish(version, archive));
        format!(
            "hooks: [{{name: reader, manifest: 'ExecStart=/bin/sleep infinity'}}]\nfiles:\n\
             - {{path: /etc/token, owner: nobody, restarts: [reader], content: {{exec: [cat, /run/token]}}}}\n\
             - {{path: /opt/tools, unpack: true, restarts: [reader], content: {{urls: ['{url}'], sha256: '{hash}'}}}}"
        )
    };
    world.run(&layer("one"), &[]).assert_fails(1, &["/etc/token", "cat failed"]);
    world.node.write("/run/token", "hunter2", 0o600).unwrap();
    assert!(!world.apply(&layer("one")).log.contains("hunter2"));
    assert_eq!(world.node.sh("stat -c '%a %U' /etc/token; cat /etc/token").unwrap(), "600 nobody\nhunter2");

    let watched = [CONTAINERD, KUBELET, "reader.service"];
    assert_eq!(world.change(&layer("two"), &watched).units(), ["restart reader.service"]);
    world.node.write("/run/token", "rotated", 0o600).unwrap();
    assert_eq!(world.apply(&layer("two")).units(), ["restart reader.service"]);
    world.node.sh("rm /run/token").unwrap();
    assert!(world.apply(&layer("two")).warns("keeping /etc/token"));
    assert_eq!(world.node.read("/etc/token").unwrap(), "rotated");
}
