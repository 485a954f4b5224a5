//! A rollback leads to the last generation that passed verification, and leaves the OS as it was found.

use crate::world::{World, agent_result};

const CONFIG: &str = "/var/lib/kubelet/config.yaml";

#[test]
#[ignore = "needs root on Linux"]
fn a_bad_config_that_arrives_at_a_boot_is_rolled_back_and_held() {
    let world = World::with_a_pod();
    let node = &world.node;
    node.sh("cp /run/node.yaml /etc/node.yaml; nodeup install --conf /etc/node.yaml; nodeup status --wait").unwrap();
    for bad in [
        "kubelet: {config: {tlsCertFile: /etc/hostname, tlsPrivateKeyFile: /etc/hostname}}",
        "hooks: [{name: early, stage: before-install, run: 'exit 3'}]",
    ] {
        world.configure(bad);
        node.sh("cp /run/node.yaml /etc/node.yaml").unwrap();
        node.reboot().unwrap();
        assert_ne!(agent_result(node), "0");
        assert!(
            node.journal("nodeup.service").unwrap().contains("which is back on generation 1"),
            "{}",
            node.diagnostics()
        );
        world.run(bad, &[]).assert_fails(2, &["was rolled back because"]);
    }
    assert!(!node.read(CONFIG).unwrap().contains("tlsCertFile"));
    world.starts_a_pod("after");
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_rollback_skips_a_generation_that_was_never_verified() {
    let world = World::joined("kubelet: {config: {maxPods: 61}}");
    world.cluster.stop_api_server();
    world.run("kubelet: {config: {maxPods: 62}}\nwait: {timeout: 3s}", &[]).assert_fails(1, &["API server"]);
    world.cluster.start_api_server().unwrap();
    world.apply("kubelet: {config: {maxPods: 63}}");
    world.node.sh(&format!("nodeup rollback && grep 'maxPods: 61' {CONFIG}")).unwrap();

    let unit = |name: &str, more: &str| {
        let text = format!("[Unit]\n{more}\n[Service]\nExecStart=/bin/sleep infinity\n");
        world.node.write(&format!("/usr/lib/systemd/system/{name}.service"), text, 0o644).unwrap();
    };
    unit("theirs", "");
    unit("dependent", "Requires=theirs.service");
    unit("idle", "");
    world.node.sh("systemctl daemon-reload; systemctl start dependent").unwrap();
    let look = || {
        world
            .node
            .sh("systemctl is-active theirs dependent idle || true; cat /proc/sys/net/ipv4/ip_default_ttl")
            .unwrap()
    };
    let (before, masks) = (look(), "{name: theirs, masked: true}, {name: idle, masked: true}");
    let change = format!("sysctls: {{net.ipv4.ip_default_ttl: 77}}\nhooks: [{masks}, {{name: check, run: 'exit 1'}}]");
    world.assert_rolls_back(&change, &["check.service failed"]);
    assert_eq!(look(), before);

    // The same holds for a config that merely drops them.
    world.apply(&change.replace("exit 1", "exit 0"));
    assert_eq!(look(), "inactive\ninactive\ninactive\n77\n");
    world.change("", &[]);
    assert_eq!(look(), before);
    world.starts_a_pod("after");
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_the_installed_config_is_the_default_and_bad_usage_leaves_the_status_alone() {
    let world = World::joined("");
    let node = &world.node;
    node.sh("cp /run/node.yaml /etc/node.yaml; nodeup install --conf /etc/node.yaml; nodeup status --wait").unwrap();
    let status = node.read("/run/nodeup/status.json").unwrap();
    for usage in ["--no-such-flag", "apply --against /etc/node.yaml", "--conf /etc/node.yaml --facts /dev/null"] {
        node.sh(&format!("nodeup {usage} && exit 1 || test $? = 2")).unwrap();
        assert_eq!(node.read("/run/nodeup/status.json").unwrap(), status, "{usage}");
    }
    node.sh("cd /; nodeup reset --yes").unwrap();
    world.cluster.kubectl(&["delete", "node", "node1"]).unwrap();
    node.sh("cd /; nodeup; nodeup status").unwrap();
    world.starts_a_pod("after");
}
