//! What a node learns of itself from its cloud and its OS.

use std::thread;

use anyhow::ensure;
use nodeup_testbed::clouds::{Cloud, Fault, Machine, MockCloud};
use nodeup_testbed::wait_for;

use crate::world::{TIMEOUT, World, agent_result, disk};

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_node_of_a_pool_takes_its_identity_from_the_cloud_and_reboots_without_it() {
    let world = World::bare();
    let cloud = MockCloud::in_cluster(&world.cluster, Cloud::Aws, Machine::example(Cloud::Aws)).unwrap();
    let variables: String = cloud.environment().iter().map(|(name, value)| format!("{name}={value}\n")).collect();
    world.node.write("/etc/nodeup/env", variables, 0o600).unwrap();
    let nodeup = |arguments: &str| world.node.sh(&format!("exec 2>&1; set -a; . /etc/nodeup/env; nodeup {arguments}"));
    world.configure("node: {cloud: aws, labels: {example.com/type: $(instanceType)}}");
    world.node.sh("cp /run/node.yaml /etc/node.yaml").unwrap();

    assert!(nodeup("--conf /etc/node.yaml --dry-run").unwrap().contains("aws:///unknown-zone/unknown-instance-id"));
    let refusal = nodeup("--conf /etc/node.yaml --facts debian-13 || echo status $?").unwrap();
    assert!(refusal.contains("nodeup facts --cloud") && refusal.contains("status 2"), "{refusal}");
    assert!(cloud.requests("").is_empty(), "the cloud was asked on a machine that nodeup does not manage");
    assert!(nodeup("facts --cloud aws").unwrap().contains("zone: eu-west-1b"));

    cloud.inject("", Fault::Status(404), 3);
    nodeup("install --conf /etc/node.yaml").unwrap();
    assert_eq!(agent_result(&world.node), "0");
    let fields = "{.spec.providerID} {.metadata.labels.example\\.com/type} {.spec.taints[*].key}";
    let node = world.get("node/i-0123456789abcdef0", fields);
    assert!(node.starts_with("aws:///eu-west-1b/i-0123456789abcdef0 m5.large "), "{node}");
    assert!(node.contains("node.cloudprovider.kubernetes.io/uninitialized"), "{node}");
    nodeup("--conf /etc/node.yaml --dry-run --exit-code").unwrap();

    cloud.inject("", Fault::Status(403), usize::MAX);
    world.node.reboot().unwrap();
    assert_eq!(agent_result(&world.node), "0");
    assert!(world.node.journal("nodeup.service").unwrap().contains("keeping the stored generation"));
}

/// A kubelet that starts while the host name is still `localhost` keeps that as its node name.
#[test]
#[ignore = "needs root on Linux"]
fn a_node_waits_for_its_name_and_addresses_and_can_delay_a_shutdown() {
    let world = World::bare();
    // unattended-upgrades does the same.
    let vendors = "[Login]\nInhibitDelayMaxSec=30\n";
    world.node.write("/usr/lib/systemd/logind.conf.d/unattended-upgrades.conf", vendors, 0o644).unwrap();
    world.node.sh("systemctl restart systemd-logind; hostname localhost").unwrap();
    let before = disk(&world.node);
    world.run("wait: {timeout: 1s}", &[]).assert_fails(1, &["the host name is still `localhost`"]);
    assert_eq!(disk(&world.node), before);

    world.configure(
        "cluster: {networks: [10.96.0.0/12, 'fd00:96::/108']}\nnode: {interface: eth0}\n\
         kubelet: {config: {shutdownGracePeriod: 45s}}",
    );
    thread::scope(|scope| {
        let run = scope.spawn(|| {
            world.node.sh("nodeup --conf /run/node.yaml 2>/run/agent.log || { cat /run/agent.log >&2; false; }")
        });
        let logs = |words: &str| wait_for(words, TIMEOUT, || world.node.sh(&format!("grep '{words}' /run/agent.log")));
        logs("waiting for a host name").unwrap();
        world.node.sh("hostname Node-A").unwrap();
        logs("waiting for the address of eth0").unwrap();
        // The kernel lists the newer address first, and it is deprecated.
        world
            .node
            .sh("ip address add fd00::a/64 dev eth0 nodad; ip address add fd00::b/64 dev eth0 preferred_lft 0")
            .unwrap();
        run.join().unwrap().unwrap();
    });
    let addresses = world.get("node/node-a", "{.status.addresses[?(@.type=='InternalIP')].address}");
    assert_eq!(addresses, format!("{} fd00::a", world.node.address()));
    assert_eq!(world.node.read("/proc/sys/net/ipv6/conf/all/forwarding").unwrap(), "1\n");

    wait_for("the kubelet's lock on shutdown", TIMEOUT, || {
        let manager = "org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager";
        let shown =
            world.node.sh(&format!("busctl get-property {manager} InhibitDelayMaxUSec; systemd-inhibit --list"))?;
        ensure!(shown.contains("t 45000000") && shown.contains("kubelet"), "{shown}");
        Ok(())
    })
    .unwrap();
}
