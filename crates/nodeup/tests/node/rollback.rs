//! A change that breaks a healthy node is rolled back, and one that does not is kept.

use crate::world::{CONTAINERD, KUBELET, World, agent_result, is_slow_lane};

const CRASHING: &str = "kubelet: {config: {authentication: {x509: {clientCAFile: /missing.crt}}}}";
const CONFIG: &str = "/var/lib/kubelet/config.yaml";

/// A unit that systemd has started may still crash-loop, so a finished job does not mean success.
#[test]
#[ignore = "needs root on Linux"]
fn a_kubelet_or_a_runtime_that_does_not_work_is_rolled_back_and_the_pods_live_on() {
    let world = World::with_a_pod();
    let look = || (world.pod_processes(), world.node.sh(&format!("cat {CONFIG} /etc/containerd/config.toml")).unwrap());
    let before = look();
    let broken_binary = world.cluster.publish("broken", "#!/bin/sh\nexit 1\n");
    let broken_binary = format!(
        "kubelet: {{download: {{urls: ['{broken_binary}'], sha256: '{}'}}}}",
        nodeup_testbed::sha256(b"#!/bin/sh\nexit 1\n")
    );
    world.node.sh("rm -r /var/cache/nodeup").unwrap();

    let without_cri = "containerd: {config: \"plugins.'io.containerd.cri.v1.images'.snapshotter = 'btrfs'\"}";
    for (layer, words) in [
        (broken_binary.as_str(), ["kubelet.service", "status=1"]),
        ("containerd: {config: \"temp = '/proc/containerd'\"}", ["containerd.service", "/proc/containerd"]),
        (without_cri, ["containerd.service", "without its CRI plugin"]),
        // The Node reads Ready all through this.
        (CRASHING, ["kubelet.service keeps failing", "/missing.crt"]),
    ] {
        let ran = world.run(layer, &[]);
        ran.assert_fails(1, &[words[0], words[1], "back on generation 1"]);
        assert_eq!(ran.report["rolledBackTo"], 1);
        world.cluster.stop_file_server();
        world.cluster.wait_ready(&world.node).unwrap();
        assert!(look() == before, "{layer}");
    }

    let invocations = world.invocations(&[CONTAINERD, KUBELET]);
    world.run(CRASHING, &[]).assert_fails(2, &["was rolled back because kubelet.service keeps failing", "--force"]);
    assert_eq!(world.invocations(&[CONTAINERD, KUBELET]), invocations);
    assert!(world.apply("").units().is_empty());

    // Nothing has changed here, so there is nothing to roll back.
    world.node.sh("rm /etc/cni/net.d/*; systemctl restart containerd kubelet").unwrap();
    let ran = world.run("wait: {ready: true, timeout: 8s}", &[]);
    ran.assert_fails(1, &["its Node is not Ready", "cni"]);
    assert!(ran.report["rolledBackTo"].is_null());
    if !is_slow_lane() {
        return;
    }

    // A change is not rolled back for that either, but it still is if it breaks the kubelet.
    let waiting = "wait: {ready: true, timeout: 20s}";
    world.run(&format!("{waiting}\n{CRASHING}"), &[]).assert_fails(1, &["the new config broke the node"]);
    assert_eq!(world.node.sh(&format!("grep -c missing.crt {CONFIG} || :")).unwrap(), "0\n");
    let ran = world.run("wait: {ready: true, timeout: 4s}\nfiles: [{path: /etc/a, content: a}]", &[]);
    assert!(ran.status == 1 && world.node.read("/etc/a").is_ok(), "{}", ran.log);
}

#[test]
#[ignore = "needs root on Linux"]
fn an_api_outage_reverts_nothing_and_a_rollback_on_request_survives_a_reboot() {
    let world = World::joined("");
    let has_change = || world.node.read(CONFIG).unwrap().contains("maxPods: 7");
    let change = "kubelet: {config: {maxPods: 7}}";

    world.cluster.stop_api_server();
    let ran = world.run(&format!("{change}\nwait: {{timeout: 6s}}"), &[]);
    ran.assert_fails(1, &["cannot reach the API server"]);
    assert!(has_change() && ran.report["rolledBackTo"].is_null(), "{}", ran.log);
    world.cluster.start_api_server().unwrap();
    assert!(world.apply(change).units().is_empty());

    world
        .node
        .sh("cp /run/node.yaml /etc/node.yaml; nodeup install --conf /etc/node.yaml; nodeup status --wait")
        .unwrap();
    assert!(world.node.sh("nodeup rollback").unwrap().contains("1 unit restarted") && !has_change());
    world.node.reboot().unwrap();
    assert_eq!(agent_result(&world.node), "0");
    assert!(!has_change() && world.node.sh("nodeup status").unwrap().contains("rolled back from 2, by request"));
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_take_over_that_breaks_the_node_puts_back_what_was_on_the_disk() {
    let world = World::with_a_pod();
    world
        .node
        .sh(&format!("rm -r /var/lib/nodeup; echo '# theirs' | tee -a {CONFIG} /etc/containerd/config.toml"))
        .unwrap();
    let look = || (world.pod_processes(), world.node.read(CONFIG).unwrap());
    let before = look();
    let layer = format!("{CRASHING}\nhooks: [{{name: idle, manifest: ExecStart=/bin/sleep 1d}}]");
    world.run(&layer, &[]).assert_fails(1, &["back on generation 0"]);
    assert!(look() == before);
    assert_eq!(world.node.sh("systemctl is-active kubelet idle || true").unwrap(), "active\ninactive\n");
    world.apply("");
}
