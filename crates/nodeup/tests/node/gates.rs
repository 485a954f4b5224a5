//! Gates, canaries and windows.

use nodeup_testbed::wait_for;
use serde_json::json;

use crate::pool::{Trio, create, fleet, give_slot_to_a_dead_node, run_daemon_set, view, wait_until};
use crate::world::{KUBELET, TIMEOUT, World, agent_result, layers};

/// It fails some seconds after a change that has written `late`.
const GATE: &str = "gate: {every: 1s, timeout: 4s, run: 'echo checking $NODE_NAME; ! grep -qs bad /etc/note || exit 7; \
                    ! grep -qs late /etc/note || test $(($(date +%s) - $(stat -c %Y /etc/note))) -lt 8'}";

fn note(content: &str) -> String {
    format!("files: [{{path: /etc/note, content: {content}}}]")
}

#[test]
#[ignore = "needs root on Linux"]
fn a_canary_that_fails_its_gates_goes_back_and_a_withdrawn_change_frees_it() {
    let world = World::in_pool(&format!("drain: {{}}, soak: 1s, {GATE}"));
    let (cluster, node) = (&world.cluster, &world.node);
    let condition = || world.get("node/node1", "{.status.conditions[?(@.type=='NodeupSucceeded')].status}");
    world.apply(&note("first"));
    world.starts_a_pod("app");
    run_daemon_set(cluster, &["node1"]);

    // Running pods survive this restart, so none is evicted.
    let good = layers(&[&note("good"), "kubelet: {config: {maxPods: 77}}"]);
    world.configure(&good);
    assert!(node.sh("nodeup --conf /run/node.yaml --dry-run").unwrap().contains("Drain     no"));
    let ran = world.change(&good, &[KUBELET]);
    assert_eq!(ran.report["effects"], json!([{"action": "take-slot", "pool": "web"}]));
    assert!(ran.log.contains("this canary soaks") && cluster.kubectl(&["get", "pod/app"]).is_ok(), "{}", ran.log);
    assert_eq!((world.tally(), condition()), ([0; 4], "True".into()));

    world.assert_rolls_back(&layers(&[&good, &note("bad")]), &["the gate fails", "checking node1"]);
    assert_eq!(
        (world.tally(), condition(), node.read("/etc/note").unwrap()),
        ([1, 0, 0, 0], "False".into(), "good".into())
    );
    let poison = "rollout: {soak: 1m}\nfiles: [{path: /etc/poison, content: x}]";
    world.assert_rolls_back(&layers(&[&good, poison]), &["the DaemonSet's pod default/node1-"]);
    assert!(world.tally() == [2, 0, 0, 0] && node.read("/etc/poison").is_err());
    cluster.kubectl(&["rollout", "status", "daemonset/node1"]).unwrap();

    // <https://github.com/openshift/machine-config-operator/issues/1443>
    world.kill_when("soaking", &layers(&[&good, &note("other"), "rollout: {soak: 1h}"]));
    assert_eq!(world.tally(), [2, 0, 1, 0]);
    assert!(fleet(cluster, "").contains("The pool waits for the soak of node1"));
    fleet(cluster, "pause");
    assert!(world.apply(&good).warns("is paused") && world.tally() == [2, 0, 1, 0]);
    fleet(cluster, "resume");
    let ran = world.apply(&good);
    assert!(
        world.tally() == [2, 0, 0, 0] && node.read("/etc/note").unwrap() == "good" && !ran.log.contains("soaks"),
        "{}",
        ran.log
    );
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_change_that_fails_only_in_the_soak_stops_at_the_canary_even_if_that_is_killed() {
    let pool = Trio::start(&format!("maxUnavailable: 3, soak: 20s, {GATE}"));
    let (cluster, nodes) = (&pool.cluster, &pool.nodes);
    let notes = || nodes.each_ref().map(|node| node.read("/etc/note").unwrap_or_default());
    wait_until(cluster, ["done"; 3], |_| true);

    pool.publish(&note("good"));
    let (_, [canary, ..]) = wait_until(cluster, ["soaking", "waiting", "waiting"], |_| true);
    nodes[canary].power_cut().unwrap();
    let (status, log) = pool.follow("1s");
    assert!(status == 3 && log.contains("it waits for the soak of") && notes().concat() == "good", "{log}");
    let (status, log) = pool.follow("4m");
    assert!(status == 0 && log.ends_with("web: 3 of 3 done\n") && notes() == ["good"; 3], "{log}");
    let soaked = nodes.iter().filter(|node| node.journal("nodeup").unwrap().contains("this canary soaks"));
    assert_eq!(soaked.count(), 1);

    let written = || nodes.each_ref().map(|node| node.sh("stat -c %i.%Y /etc/note").unwrap());
    let before = written();
    pool.publish(&note("late"));
    let canary = wait_for("a canary", TIMEOUT, || {
        let name = view(cluster)["pools"][0]["soaking"][0].clone();
        nodes.iter().position(|node| name == node.name()).ok_or(anyhow::anyhow!("none soaks"))
    });
    let canary = canary.unwrap();
    nodes[canary].sh("systemctl kill --signal KILL nodeup; sleep 1; systemctl restart --no-block nodeup").unwrap();
    let (status, log) = pool.follow("4m");
    assert!(status == 1 && log.contains("during the soak, the gate fails"), "{log}");
    wait_until(cluster, ["failed", "held", "held"], |view| view["pools"][0]["soaking"] == json!([]));
    assert_eq!(notes(), ["good"; 3]);
    assert_eq!([0, 1, 2].map(|index| written()[index] != before[index]), [0, 1, 2].map(|index| index == canary));

    // The nodes have taken different numbers of changes, and the wait goes by content.
    // <https://github.com/siderolabs/talos/issues/14258>
    pool.publish(&note("good"));
    assert_eq!(pool.follow("2m").0, 0);
    assert!(view(cluster)["nodes"].as_array().unwrap().iter().all(|node| node["lastSeen"].is_u64()));
}

/// <https://github.com/rancher/system-upgrade-controller/issues/335>
#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_window_that_closes_during_the_wait_holds_the_change_back() {
    let world = World::in_pool("every: 20s");
    let (cluster, node) = (&world.cluster, &world.node);
    world.apply(&note("first"));
    cluster.wait_ready(node).unwrap();
    node.write("/usr/share/zoneinfo/Asia/Tokyo", std::fs::read("/usr/share/zoneinfo/Asia/Tokyo").unwrap(), 0o644)
        .unwrap();
    // It closes at the end of this minute in Tokyo, which is at least 20 s away.
    let hours = node
        .sh("while [ $(date +%-S) -gt 35 ]; do sleep 1; done; export TZ=Asia/Tokyo
                         echo -n $(date -d '-1 hour' +%H:%M)-$(date -d '+1 minute' +%H:%M)")
        .unwrap();
    let change =
        layers(&[&note("second"), &format!("rollout: {{window: {{hours: '{hours}', timeZone: Asia/Tokyo}}}}")]);
    give_slot_to_a_dead_node(cluster);
    let ran = std::thread::scope(|scope| {
        let run = scope.spawn(|| world.apply(&change));
        node.sh("sleep 2; while [ $(date +%-S) -ne 1 ]; do sleep 0.2; done").unwrap();
        fleet(cluster, "release dead");
        run.join().unwrap()
    });
    assert!(ran.log.contains("waiting for a slot") && ran.warns("the window is closed"), "{}", ran.log);
    assert_eq!((world.tally(), node.read("/etc/note").unwrap()), ([0; 4], "first".into()));
    assert!(fleet(cluster, "").contains("The pool waits for its window"));
    assert_eq!(world.run(&change, &["--force"]).status, 0);
    assert_eq!(node.read("/etc/note").unwrap(), "second");
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_good_config_is_not_blamed_for_a_sick_node_an_outage_or_a_blocked_reboot() {
    let world = World::in_pool(
        "soak: 1s, reboot: true, drain: {timeout: 3s}, gate: {every: 1s, timeout: 20s, run: 'test ! -e /run/sick'}",
    );
    let (cluster, node) = (&world.cluster, &world.node);
    world.configure("");
    node.sh("nodeup install --conf /run/node.yaml; nodeup status --wait; touch /run/sick").unwrap();
    world.starts_a_pod("app");
    world.assert_rolls_back(&note("first"), &["had failed before the change too"]);
    assert_eq!(world.tally(), [0; 4]);
    node.sh("rm /run/sick").unwrap();

    // A shorter soak takes the place of the one that is under way.
    world.kill_when("soaking", &layers(&[&note("second"), "rollout: {soak: 1h}"]));
    assert_eq!(world.get("node/node1", "{.status.conditions[?(@.type=='NodeupSucceeded')].status}"), "Unknown");
    let second = layers(&[&note("second"), "rollout: {soak: 8s}"]);
    cluster.kubectl(&["annotate", "node/node1", "nodeup/result-"]).unwrap();
    world.kill_when("soaking", &second);
    // This is how the Node is left by an outage.
    node.sh("pkill -STOP -x kubelet").unwrap();
    cluster.set_node("node1", &json!({"nodeup/pool": "web"}), "Unknown").unwrap();
    node.sh("systemd-run --on-active=6 --timer-property=AccuracySec=1 pkill -CONT -x kubelet").unwrap();
    world.apply(&second);
    assert_eq!(world.tally(), [0; 4]);

    // dnf's plugin is a script here.
    node.write(
        "/usr/bin/needs-restarting",
        "#!/bin/sh\necho Reboot is required to fully utilize these updates.; exit 1",
        0o755,
    )
    .unwrap();
    create(
        cluster,
        "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: all}, spec: {minAvailable: 1, selector: {}}}",
    );
    world.run(&note("third"), &[]).assert_fails(1, &["default/app", "budget all"]);
    assert_eq!((world.tally(), node.read("/etc/note").unwrap()), ([0; 4], "third".into()));
    world.run(&note("third"), &[]).assert_fails(1, &["the node rests"]);

    world.kill_when("soaking", &layers(&[&note("fourth"), "rollout: {soak: 1h}"]));
    node.sh("nodeup reset --yes").unwrap();
    assert_eq!(world.tally(), [0; 4]);
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_canary_that_fails_at_a_boot_with_no_config_says_so() {
    let world = World::in_pool("soak: 1h, gate: {every: 1s, timeout: 10s, run: 'test ! -e /var/sick'}");
    let node = &world.node;
    world.configure(&note("first"));
    node.sh("nodeup install --conf /run/node.yaml; nodeup status --wait").unwrap();
    world.cluster.wait_ready(node).unwrap();
    world.kill_when("soaking", &note("second"));
    node.sh("touch /var/sick").and_then(|_| node.reboot()).unwrap();
    assert_eq!(
        (agent_result(node), world.tally(), node.read("/etc/note").unwrap()),
        ("1".into(), [1, 0, 0, 0], "first".into())
    );
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_daemon_set_that_gets_no_pod_back_fails_a_canary_and_a_deleted_one_does_not() {
    let world = World::in_pool("soak: 1h, gate: {every: 1s, timeout: 8s, run: 'true'}");
    let (cluster, node) = (&world.cluster, &world.node);
    world.apply(&note("first"));
    cluster.wait_ready(node).unwrap();
    run_daemon_set(cluster, &["node1"]);
    // The pod stays through these updates, and its DaemonSet still counts.
    cluster
        .kubectl(&["patch", "daemonset/node1", "-p", r#"{"spec": {"updateStrategy": {"type": "OnDelete"}}}"#])
        .unwrap();
    for variable in ["A=1", "A-", "A=2"] {
        cluster.kubectl(&["set", "env", "daemonset/node1", variable]).unwrap();
    }

    // No scheduler runs, so a quota stands in for one that finds no room on the node.
    world.kill_when("soaking", &note("second"));
    create(cluster, "{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {pods: 0}}}");
    cluster.kubectl(&["delete", "pods", "--all", "--now"]).unwrap();
    world.run(&note("second"), &[]).assert_fails(1, &["the DaemonSet default/node1 has no pod on this node"]);
    assert_eq!((world.tally(), node.read("/etc/note").unwrap()), ([1, 0, 0, 0], "first".into()));

    cluster.kubectl(&["delete", "quota/none", "daemonset/node1"]).unwrap();
    run_daemon_set(cluster, &["node1"]);
    let third = layers(&[&note("third"), "rollout: {soak: 12s}"]);
    world.kill_when("soaking", &third);
    cluster.kubectl(&["delete", "daemonset/node1"]).unwrap();
    world.apply(&third);
    assert_eq!((world.tally(), node.read("/etc/note").unwrap()), ([1, 0, 0, 0], "third".into()));
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_pod_that_is_slow_to_restart_passes_a_soak_and_one_that_never_ends_fails_it() {
    let world = World::in_pool("soak: 12s, gate: {every: 1s, timeout: 12s, run: 'true'}");
    let (cluster, node) = (&world.cluster, &world.node);
    world.apply(&note("first"));
    cluster.wait_ready(node).unwrap();
    run_daemon_set(cluster, &["node1"]);
    std::thread::scope(|scope| {
        scope.spawn(|| world.apply(&note("second")));
        node.sh("until grep -qs second /etc/note; do sleep 0.1; done; sleep 5; touch /etc/poison").unwrap();
        cluster.kubectl(&["delete", "pods", "--all", "--force"]).unwrap();
        node.sh("sleep 6; rm /etc/poison").unwrap();
    });

    world.kill_when("soaking", &note("third"));
    let pod = cluster.kubectl(&["get", "pods", "--output=name"]).unwrap();
    cluster.kubectl(&["patch", pod.trim(), "-p", r#"{"metadata": {"finalizers": ["a.test/stuck"]}}"#]).unwrap();
    create(cluster, "{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {pods: 0}}}");
    cluster.kubectl(&["delete", pod.trim(), "--now", "--wait=false"]).unwrap();
    world.run(&note("third"), &[]).assert_fails(1, &["does not finish terminating"]);
    assert_eq!((world.tally(), node.read("/etc/note").unwrap()), ([1, 0, 0, 0], "second".into()));
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_pod_that_is_replaced_again_and_again_fails_a_soak() {
    let world = World::in_pool("soak: 3m, gate: {every: 1s, timeout: 30s, run: 'touch /run/passed'}");
    let (cluster, node) = (&world.cluster, &world.node);
    world.apply(&note("first"));
    cluster.wait_ready(node).unwrap();
    run_daemon_set(cluster, &["node1"]);
    std::thread::scope(|scope| {
        let run = scope.spawn(|| world.run(&note("second"), &[]));
        node.sh("until grep -qs second /etc/note; do sleep 0.1; done").unwrap();
        for _ in 0..3 {
            // The gate runs only while the pod is Ready.
            node.sh("for _ in 1 2; do rm -f /run/passed; until test -e /run/passed; do sleep 0.1; done; done").unwrap();
            node.sh("touch /etc/poison").unwrap();
            cluster.kubectl(&["delete", "pods", "--all", "--force"]).unwrap();
            node.sh("sleep 4; rm /etc/poison").unwrap();
        }
        run.join().unwrap().assert_fails(1, &["pods keep being replaced"]);
    });
    assert_eq!((world.tally(), node.read("/etc/note").unwrap()), ([1, 0, 0, 0], "first".into()));
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_canary_that_breaks_while_it_waits_for_a_newer_config_goes_back() {
    let world = World::in_pool("every: 20s, soak: 1h, gate: {every: 1s, timeout: 3s, run: 'test ! -e /run/sick'}");
    let node = &world.node;
    world.apply(&note("first"));
    world.cluster.wait_ready(node).unwrap();
    world.kill_when("soaking", &note("second"));
    give_slot_to_a_dead_node(&world.cluster);
    node.sh("touch /run/sick").unwrap();
    world.run(&note("third"), &[]).assert_fails(1, &["the gate fails"]);
    assert_eq!((world.tally(), node.read("/etc/note").unwrap()), ([1, 1, 0, 0], "first".into()));
}
