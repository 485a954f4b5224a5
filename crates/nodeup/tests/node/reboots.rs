//! Reboots of nodes that are in service. A node of the testbed stays off after one, until the test turns it on.

use anyhow::{Context, ensure};
use nodeup_testbed::{Node, wait_for};
use serde_json::json;

use crate::pool::{Trio, fleet, run_daemon_set, view, wait_until};
use crate::world::{TIMEOUT, World, agent_result, layers};

fn is_off(node: &Node) -> bool {
    node.sh("true").is_err()
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_three_nodes_reboot_in_turn_and_each_keeps_its_slot_until_it_has_passed() {
    let pool = Trio::start("reboot: true, drain: {gracePeriod: 1s}, gate: {every: 1s, run: 'test ! -e /var/not-yet'}");
    let (cluster, nodes) = (&pool.cluster, &pool.nodes);
    run_daemon_set(cluster, &["node1", "node2", "node3"]);
    nodes
        .iter()
        .for_each(|node| cluster.run_pod(node, &format!("app-{}", node.name()), "images.test/pause:1").unwrap());
    let boots = nodes.each_ref().map(|node| node.boot_id().unwrap());
    nodes.iter().for_each(|node| _ = node.sh("touch /var/not-yet /run/reboot-required").unwrap());

    for _ in nodes {
        let node =
            wait_for("a reboot", 2 * TIMEOUT, || nodes.iter().find(|node| is_off(node)).context("all are up")).unwrap();
        let assert_holds_alone = || {
            let view = view(cluster);
            let cordoned = view["nodes"].as_array().unwrap().iter().filter(|it| it["cordoned"] == true);
            assert_eq!((&view["pools"][0]["holders"], cordoned.count()), (&json!([node.name()]), 1), "{view}");
        };
        assert_holds_alone();
        assert!(fleet(cluster, "").contains("/run/reboot-required exists"));
        let pod = cluster.kubectl(&["get", "pod", &format!("app-{}", node.name()), "-o=json"]);
        assert!(pod.ok().is_none_or(|pod| pod.contains("deletionTimestamp")));
        node.power_cut().unwrap();
        wait_for("the gates", TIMEOUT, || node.sh("nodeup status | grep 'pass the gates'")).unwrap();
        node.sh("systemctl kill --signal KILL nodeup; sleep 3").unwrap();
        assert_holds_alone();
        node.sh("rm /var/not-yet; systemctl restart --no-block nodeup").unwrap();
    }
    wait_until(cluster, ["done"; 3], |view| view["pools"][0]["holders"] == json!([]));
    assert!(nodes.iter().zip(boots).all(|(node, boot)| node.boot_id().unwrap() != boot));
    assert!(!fleet(cluster, "").contains("cordoned"));
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_setting_that_breaks_the_node_at_its_reboot_is_rolled_back_with_another() {
    let world = World::in_pool("reboot: true, gate: {every: 1s, timeout: 3s, run: '! grep -qs bad /run/booted-with'}");
    let (cluster, node) = (&world.cluster, &world.node);
    let unit =
        "[Service]\nType=oneshot\nExecStart=-cp /etc/setting /run/booted-with\n[Install]\nWantedBy=basic.target\n";
    node.write("/etc/systemd/system/booted.service", unit, 0o644)
        .and_then(|()| node.sh("systemctl enable booted"))
        .unwrap();
    let publish = |value: &str, more: &str| {
        let setting = format!("files: [{{path: /etc/setting, content: {value}, reboot: true}}]");
        cluster.publish("node.yaml", layers(&[&world.base, &setting, more]))
    };
    let reboots = || {
        wait_for("the reboot", TIMEOUT, || {
            is_off(node).then_some(()).context(node.journal("nodeup").unwrap_or_default())
        })
        .unwrap();
        assert_eq!(world.tally()[1..], [1, 0, 1]);
        node.power_cut_without_waiting().unwrap();
    };
    let run = || _ = node.sh("systemctl restart --no-block nodeup").unwrap();
    node.sh(&format!(
        "nodeup install --conf {}; nodeup status --wait",
        cluster.publish("node.yaml", world.base.clone())
    ))
    .unwrap();
    cluster.wait_ready(node).unwrap();

    let hook = "hooks: [{name: driver, reboot: true, run: 'true'}]";
    publish("good", hook);
    let preview = node.sh("nodeup --dry-run").unwrap();
    assert!(
        preview.contains("reboot, since the hook driver.service asks for it and /etc/setting has changed"),
        "{preview}"
    );
    run();
    reboots();
    assert_eq!(
        (agent_result(node), world.tally(), node.read("/run/booted-with").unwrap()),
        ("0".into(), [0; 4], "good".into())
    );

    publish("bad", hook);
    run();
    reboots();
    reboots();
    assert_eq!(
        (agent_result(node), world.tally(), node.read("/run/booted-with").unwrap()),
        ("2".into(), [1, 0, 0, 0], "good".into())
    );

    // An OS that asks at every boot gets one reboot.
    publish("good", hook);
    node.sh("echo 'f /run/reboot-required' >/etc/tmpfiles.d/always.conf; touch /run/reboot-required").unwrap();
    assert!(node.sh("nodeup status -o prometheus || true").unwrap().contains("nodeup_reboot_required 1"));
    run();
    reboots();
    assert_eq!(agent_result(node), "0");
    wait_for("a further run", TIMEOUT, || {
        let log = node.sh("nodeup 2>&1; journalctl -b -u nodeup")?;
        ensure!(log.contains("nothing changed") && log.contains("even after a reboot"), "{log}");
        Ok(())
    })
    .unwrap();
    assert_eq!(world.tally(), [1, 0, 0, 0]);
}
