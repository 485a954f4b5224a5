//! A real systemd-networkd, and a routing rule that another program has made.

use crate::world::World;

/// By default, networkd removes the CNI's routing rules when it restarts
/// (<https://github.com/kubernetes/kops/issues/17433>).
#[test]
#[ignore = "needs root on Linux"]
fn a_restart_of_networkd_keeps_the_rules_of_the_network_add_on() {
    let world = World::bare();
    let node = &world.node;
    let network = "[Match]\nName=side0\n[Network]\nAddress=192.0.2.1/24\nLinkLocalAddressing=no\nIPv6AcceptRA=no\n";
    node.write("/etc/systemd/network/side.network", network, 0o644).unwrap();
    node.sh("ip link add side0 type veth peer name side1; ip link set side1 up; systemctl start systemd-networkd")
        .unwrap();
    let rule_survives = || {
        node.sh("ip rule add from 198.51.100.7 lookup 99; systemctl restart systemd-networkd
             /usr/lib/systemd/systemd-networkd-wait-online --interface side0 --timeout 60; ip rule")
            .unwrap()
            .contains("198.51.100.7")
    };
    assert!(!rule_survives());

    let before = node.invocation_id("systemd-networkd").unwrap();
    world.apply("");
    assert_ne!(node.invocation_id("systemd-networkd").unwrap(), before);
    let started = |unit: &str| {
        node.sh(&format!("systemctl show -P ActiveEnterTimestampMonotonic {unit}"))
            .unwrap()
            .trim()
            .parse::<u64>()
            .unwrap()
    };
    assert!(started("systemd-networkd") < started("kubelet"));
    assert!(rule_survives());
}
