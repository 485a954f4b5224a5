//! A changed config reaches a pool in turns, and a bad one stops.

use std::collections::BTreeSet;
use std::fs::File;

use nodeup_testbed::{Cluster, Node, wait_for};
use serde_json::{Value, json};

use crate::pool::{Trio, allow_taints, create, fleet, give_slot_to_a_dead_node, wait_until};
use crate::world::{CONTAINERD, KUBELET, TIMEOUT, World, layers};

const CRASHING: &str = "kubelet: {config: {authentication: {x509: {clientCAFile: /missing.crt}}}}";

fn run_app(cluster: &Cluster, node: &Node, name: &str) {
    cluster.run_pod(node, name, "images.test/pause:1").unwrap();
    cluster.kubectl(&["label", "pod", name, "app=web"]).unwrap();
}

#[test]
#[ignore = "needs root on Linux"]
fn a_good_change_reaches_three_nodes_one_at_a_time_and_a_bad_one_stops_at_the_first() {
    let pool = Trio::start("drain: {when: always, gracePeriod: 1s}");
    let (cluster, nodes, publish) = (&pool.cluster, &pool.nodes, |layer: &str| pool.publish(layer));
    nodes.iter().for_each(|node| run_app(cluster, node, &format!("app-{}", node.name())));
    create(
        cluster,
        "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {minAvailable: 2, selector: {matchLabels: {app: web}}}}",
    );
    let first = wait_until(cluster, ["done"; 3], |_| true).0["nodes"][0]["config"].clone();
    let log = cluster.dir().join("cordons");
    let mut watch = cluster.kubectl_command();
    watch.args(["get", "nodes", "--watch", "-o", r#"jsonpath={.metadata.name} {.spec.unschedulable}{"\n"}"#]);
    let mut watch = watch.stdout(File::create(&log).unwrap()).spawn().unwrap();

    // No scheduler runs, so the PodDisruptionBudget blocks each drain until the test has replaced the last evicted pod.
    // <https://github.com/bottlerocket-os/bottlerocket-update-operator/issues/650>
    let good = "kubelet: {config: {maxPods: 77}}";
    let has_it = |node: &Node| node.read("/var/lib/kubelet/config.yaml").unwrap().contains("maxPods: 77");
    publish(good);
    let (_, [done, draining, _]) = wait_until(cluster, ["done", "draining", "waiting"], |_| nodes.iter().any(has_it));
    let stuck = &nodes[draining];
    wait_for("the refusal", TIMEOUT, || {
        stuck.sh("journalctl -u nodeup | grep 'keeps the pod default/app-node.*budget web'")
    })
    .unwrap();
    // A node that dies keeps its slot, and its next run goes on from there.
    // <https://github.com/kubereboot/kured/issues/822>
    stuck.sh("systemctl kill --signal KILL nodeup; systemctl stop nodeup.timer nodeup").unwrap();
    run_app(cluster, &nodes[done], "second");
    assert!(
        fleet(cluster, "").contains("1 slot taken, 1 waiting") && nodes.iter().filter(|node| has_it(node)).count() == 1
    );
    stuck.sh("systemctl start --no-block nodeup").unwrap();
    wait_until(cluster, ["done", "done", "draining"], |_| true);
    run_app(cluster, &nodes[done], "third");
    let (view, _) = wait_until(cluster, ["done"; 3], |_| nodes.iter().all(has_it));
    let second = view["nodes"][0]["config"].clone();
    let is_on_second = |view: &Value| {
        view["nodes"].as_array().unwrap().iter().all(|node| node["config"] == second && node["cordoned"] == false)
    };
    assert!(first != second && is_on_second(&view), "{view}");

    cluster.kubectl(&["delete", "pdb/web"]).unwrap();
    let kubelets = || nodes.each_ref().map(|node| node.invocation_id(KUBELET).unwrap());
    let before = kubelets();
    publish(&layers(&[good, CRASHING]));
    let (view, [failed, ..]) = wait_until(cluster, ["failed", "held", "held"], is_on_second);
    assert_eq!([0, 1, 2].map(|index| kubelets()[index] != before[index]), [0, 1, 2].map(|index| index == failed));
    assert!(
        view["pools"][0]["failed"]
            .to_string()
            .contains(&format!("{}: kubelet.service keeps failing", nodes[failed].name())),
        "{view}"
    );
    assert!(cluster.kubectl(&["events", "--types=Warning"]).unwrap().contains("ConfigFailed"));
    publish(good);
    nodes[failed].sh("systemctl restart --no-block nodeup").unwrap();
    wait_until(cluster, ["done"; 3], |view| view["pools"][0]["holders"] == json!([]));

    watch.kill().and_then(|()| watch.wait()).unwrap();
    let (text, mut cordoned, mut ever) = (std::fs::read_to_string(log).unwrap(), BTreeSet::new(), BTreeSet::new());
    for (name, state) in text.lines().filter_map(|line| line.split_once(' ')) {
        _ = if state == "true" { ever.insert(name) | cordoned.insert(name) } else { cordoned.remove(name) };
        assert!(cordoned.len() <= 1, "{text}");
    }
    assert_eq!(ever.len(), 3);
    assert!(
        cluster
            .file_server_log()
            .iter()
            .any(|request| request.path == "/node.yaml" && request.header("if-none-match").is_some())
    );
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_node_obeys_its_pool_and_keeps_what_others_did_to_it() {
    let world = World::in_pool("maxUnavailable: 10%, drain: {when: always}");
    let (world, watched) = (&world, [CONTAINERD, KUBELET]);
    let (cluster, node) = (&world.cluster, &world.node);
    assert!(!world.apply("").log.contains("warning"));
    cluster.run_pod(node, "app", "images.test/pause:1").unwrap();
    let template = "{metadata: {labels: {a: b}}, spec: {nodeName: node1, containers: [{name: main, image: 'images.test/pause:1'}]}}";
    create(
        cluster,
        &format!(
            "{{apiVersion: apps/v1, kind: DaemonSet, metadata: {{name: agent}}, spec: {{selector: {{matchLabels: {{a: b}}}}, template: {template}}}}}"
        ),
    );
    let pods = || cluster.kubectl(&["get", "pods", "-o=name"]).unwrap();
    let (harmless, restarting) = ("files: [{path: /etc/note, content: x}]", "kubelet: {config: {maxPods: 77}}");

    let ran = world.change(harmless, &watched);
    assert_eq!(ran.report["effects"], json!([{"action": "take-slot", "pool": "web"}]));

    give_slot_to_a_dead_node(cluster);
    world.configure(restarting);
    let before = world.invocations(&watched);
    node.sh("nodeup install --conf /run/node.yaml").unwrap();
    wait_for("the wait", TIMEOUT, || node.sh("nodeup status | grep 'running at \"wait for a slot\"'")).unwrap();
    // <https://github.com/rancher/system-upgrade-controller/issues/341>
    cluster.kubectl(&["cordon", "node1"]).unwrap();
    assert!(world.invocations(&watched) == before && pods().contains("pod/app"));
    assert!(fleet(cluster, "release dead").contains("Done"));
    node.sh("nodeup status --wait").unwrap();
    assert_ne!(world.invocations(&watched), before);
    // A drain waits for a pod to end, and the kubelet may restart before it has deleted the object.
    wait_for("only the DaemonSet's pod to be left", TIMEOUT, || {
        let left = pods();
        anyhow::ensure!(!left.contains("pod/app") && left.contains("pod/agent-"), "{left}");
        Ok(())
    })
    .unwrap();
    assert_eq!(world.get("node/node1", "{.spec.unschedulable}"), "true");
    cluster.kubectl(&["uncordon", "node1"]).unwrap();

    let answer = json!({"status": {"token": cluster.rollout_token().unwrap()}}).to_string();
    let user = json!({"exec": {"command": "sh", "args": ["-c", "echo $ANSWER"], "env": [{"name": "ANSWER", "value": answer}]}});
    let place = json!({"server": cluster.api_server(), "certificate-authority": "../etc/kubernetes/pki/ca.crt"});
    let with_plugin = json!({"clusters": [{"name": "c", "cluster": place}], "users": [{"name": "u", "user": user}]});
    node.write("/run/plugin.conf", with_plugin.to_string(), 0o600).unwrap();
    node.sh("nodeup fleet pause --kubeconfig /run/plugin.conf").unwrap();
    let held = world.apply(harmless);
    assert!(held.warns("the pool web is paused") && held.report["result"] == "unchanged", "{}", held.log);
    let before = world.invocations(&watched);
    node.sh("echo '# drift' >> /etc/containerd/config.toml; systemctl restart containerd").unwrap();
    let drifted = world.invocations(&watched);
    assert!(world.apply(harmless).warns("is put off") && world.invocations(&watched) == drifted && drifted != before);
    fleet(cluster, "resume");
    world.apply(restarting);
    cluster.stop_api_server();
    world.run(&format!("{harmless}\nwait: {{timeout: 2s}}"), &[]).assert_fails(1, &["the node stays as it is"]);
    cluster.start_api_server().unwrap();
    assert!(node.read("/etc/note").is_err());

    // The smallest role is enough for all of that, and not for the Node itself.
    let refused = node.exec(&["nodeup", "reset", "--yes", "--drain"]).unwrap();
    assert!(refused.status.code() == Some(2) && node.sh("systemctl is-active kubelet").is_ok(), "{refused:?}");
    let too_early = "rollout: {drain: {taint: 'early:NoSchedule'}}";
    world.run(too_early, &[]).assert_fails(1, &["forbidden"]);
    assert!(world.get("node/node1", "{.spec.unschedulable}").is_empty() && fleet(cluster, "").contains(" 0 slots"));
    world.run(too_early, &[]).assert_fails(1, &["the node rests"]);
    allow_taints(cluster);
    let tainting = "rollout: {drain: {taint: 'leaving:NoSchedule'}}";
    let taints = cluster.dir().join("taints");
    let mut watch = cluster.kubectl_command();
    watch.args(["get", "node/node1", "--watch", "-o=jsonpath={.spec.taints[*].key}"]);
    let mut watch = watch.stdout(File::create(&taints).unwrap()).spawn().unwrap();
    assert_eq!(world.change(tainting, &watched).report["effects"].as_array().unwrap().len(), 2);
    watch.kill().and_then(|()| watch.wait()).unwrap();
    assert!(std::fs::read_to_string(taints).unwrap().contains("leaving"));
    assert!(
        !world.get("node/node1", "{.spec}").contains("leaving")
            && world.get("node/node1", "{.spec.unschedulable}").is_empty()
    );

    node.sh("nodeup rollback").unwrap();
    assert!(fleet(cluster, "").contains("failed on node1: rolled back by request"));
    assert!(fleet(cluster, "clear").contains("Done") && !fleet(cluster, "").contains("failed on"));

    node.sh("nodeup reset --drain --yes").unwrap();
    assert_eq!(cluster.kubectl(&["get", "nodes", "-o=name"]).unwrap(), "");
}
