//! A node that takes only signed configs, from its unit and by hand.

use std::process::Command;

use nodeup_testbed::host_tools::{MINISIGN, require};
use nodeup_testbed::program::Run;

use crate::world::{World, agent_result, layers};

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_no_command_takes_an_altered_config_of_a_node_that_has_a_key() {
    require(&[MINISIGN]).unwrap();
    let world = World::bare();
    let (cluster, node, directory) = (&world.cluster, &world.node, world.cluster.dir());
    let minisign =
        |arguments: &str| Command::new("minisign").args(arguments.split(' ')).current_dir(directory).text().unwrap();
    let sign = |name: &str, text: &str| {
        std::fs::write(directory.join(name), text).unwrap();
        minisign(&format!("-S -s key -m {name}"));
        std::fs::read(directory.join(format!("{name}.minisig"))).unwrap()
    };
    minisign("-G -W -p key.pub -s key");
    node.install(directory.join("key.pub"), "/run/key.pub").unwrap();
    node.write("/var/own/node.yaml", "{}", 0o600).unwrap();
    node.write("/var/own/node.yaml.minisig", sign("node.yaml", "{}"), 0o600).unwrap();
    cluster.publish("pool.yaml.minisig", sign("pool.yaml", &world.base));
    let url = cluster.publish("pool.yaml", world.base.clone());
    let both = |local: &str| format!("--conf {url} --conf {local}");
    node.sh(&format!("nodeup install {} --conf-key /run/key.pub; nodeup status --wait", both("/var/own/node.yaml")))
        .unwrap();

    let attack = "cluster: {ca: {exec: [touch, /var/taken]}}";
    node.write("/var/own/node.yaml", attack, 0o600).unwrap();
    for command in
        ["apply --conf ../own/node.yaml", "validate", &format!("doctor {}", both("file:///var/own/node.yaml"))]
    {
        let said = node.sh(&format!("cd /var/own; ! nodeup {command} 2>&1")).unwrap();
        assert!(said.contains("has changed since it was signed"), "{command}: {said}");
    }
    node.write("/var/own/node.yaml", "{}", 0o600).unwrap();
    cluster.publish("pool.yaml", layers(&[&world.base, attack]));
    node.reboot().unwrap();
    assert!(agent_result(node) == "2" && node.read("/var/taken").is_err());
    world.starts_a_pod("app");
}
