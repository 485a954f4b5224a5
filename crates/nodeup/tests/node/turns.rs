//! A node's turn in its pool, cut short by a kill or a reboot.

use std::path::Path;

use anyhow::{Context, ensure};
use nodeup_testbed::{DiskFile, NodeOptions, wait_for};
use serde_json::{Value, json};

use crate::pool::{KUBECONFIG, allow_taints, fleet, give_slot_to_a_dead_node, view};
use crate::world::{CONTAINERD, NODEUP, TIMEOUT, World, agent_result, is_slow_lane, kill_at_start_of, layers};

const APP: &str = "app.service";

/// Each version restarts one unit, which makes for a short turn.
fn good(version: usize) -> String {
    format!(r#"hooks: [{{name: app, manifest: "Environment=VERSION={version}\nExecStart=/bin/sleep infinity"}}]"#)
}

/// `good(0)` with a setting that breaks the node, so that it is rolled back.
fn bad(version: usize) -> String {
    format!("{}\ncontainerd: {{config: \"temp = '/proc/no{version}'\"}}", good(0))
}

impl World {
    fn draining() -> Self {
        let world = Self::in_pool("drain: {when: always, taint: 'leaving:NoSchedule'}");
        allow_taints(&world.cluster);
        world.apply(&good(0));
        world.cluster.wait_ready(&world.node).unwrap();
        world
    }

    fn runs(&self, version: usize) -> bool {
        self.node.sh(&format!("grep -zx VERSION={version} /proc/$(systemctl show -P MainPID {APP})/environ")).is_ok()
    }

    /// It leaves out the taint that the node controller derives from a cordon, which goes a moment after that.
    fn is_drained(&self) -> bool {
        !self.get("node/node1", "{.spec.unschedulable}{.spec.taints[?(@.key=='leaving')].key}").is_empty()
    }

    fn holders(&self) -> Value {
        view(&self.cluster)["pools"][0]["holders"].take()
    }

    fn marks(&self) -> usize {
        view(&self.cluster)["pools"][0]["failed"].as_object().unwrap().len()
    }

    #[track_caller]
    fn assert_turn_is_over(&self, context: &str) {
        let leases = self.cluster.kubectl(&["get", "leases", "--namespace=nodeup-system", "-o=name"]).unwrap();
        assert!(!self.is_drained() && !leases.contains("node1"), "{leases}{context}");
    }

    /// Kills a run as it enters its nth call of a kind. Returns false if it made fewer.
    fn kill_at(&self, call: &str, nth: usize, layer: &str) -> bool {
        self.configure(layer);
        let strace = format!("strace -qq -o /dev/null -e trace={call} -e inject={call}:signal=KILL:when={nth}");
        self.node.sh(&format!("{strace} nodeup --conf /run/node.yaml >&2 || echo $?")).unwrap() == "137\n"
    }

    /// Kills a run as it restarts the app, when it has its slot and is drained.
    fn kill_in_mid_turn(&self, layer: &str) {
        self.configure(layer);
        kill_at_start_of(&self.node, APP, "nodeup --conf /run/node.yaml");
        assert!(self.is_drained() && self.holders() == json!(["node1"]));
    }

    fn wait_until_queued(&self) {
        wait_for("the node to queue", TIMEOUT, || {
            let view = view(&self.cluster);
            ensure!(
                view["pools"][0]["waiting"] == json!(["node1"]) && view["nodes"][0]["result"] == "waiting",
                "{view}"
            );
            Ok(())
        })
        .unwrap();
    }
}

/// Goes through the renames, which end each write to the disk, and the writes to the API server's socket. `attempt`
/// gets the point and a new version, and says whether the run came that far.
fn at_each_point(strides: [usize; 2], mut attempt: impl FnMut(&str, usize, usize) -> bool) {
    let mut versions = 1..;
    for (call, stride) in ["/^rename", "writev"].into_iter().zip(strides) {
        let points = (stride.div_ceil(2)..).step_by(stride);
        let kills = points.zip(&mut versions).take_while(|&(nth, version)| attempt(call, nth, version)).count();
        eprintln!("{kills} kills at {call}");
        assert!(kills > 0, "no run was killed at {call}");
    }
}

#[test]
#[ignore = "needs root on Linux"]
fn a_turn_that_is_killed_anywhere_keeps_its_slot_and_is_finished_by_the_next_run() {
    let world = World::draining();
    at_each_point(if is_slow_lane() { [1, 1] } else { [12, 48] }, |call, nth, version| {
        let is_killed = world.kill_at(call, nth, &good(version));
        assert!(!world.is_drained() || world.holders() == json!(["node1"]), "drained without a slot at {call} {nth}");
        let context = format!("after {call} {nth}:\n{}", world.apply(&good(version)).log);
        world.assert_turn_is_over(&context);
        assert!(world.runs(version) && view(&world.cluster)["nodes"][0]["result"] == "done", "{context}");
        is_killed
    });
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_bad_turn_that_is_killed_anywhere_frees_its_slot_only_once_the_config_is_marked() {
    let world = World::draining();
    let containerd = || world.invocations(&[CONTAINERD]);
    // Each attempt waits for a crash loop, and one request is several writes.
    at_each_point([1, 5], |call, nth, version| {
        let before = containerd();
        let is_killed = world.kill_at(call, nth, &bad(version));
        let is_open = world.is_drained() || (containerd() != before && world.marks() == 0);
        assert!(!is_open || world.holders() == json!(["node1"]), "the slot was freed too early at {call} {nth}");
        let ran = world.run(&bad(version), &[]);
        let context = format!("after {call} {nth}:\n{}", ran.log);
        assert!(matches!(ran.status, 1 | 2) && world.marks() == 1, "{context}");
        world.assert_turn_is_over(&context);
        world.node.sh("! grep /proc/ /etc/containerd/config.toml && systemctl is-active containerd").expect(&context);
        fleet(&world.cluster, "clear");
        is_killed
    });
}

#[test]
#[ignore = "needs root on Linux"]
fn a_rebooted_node_comes_back_on_its_own_generation_and_queues_and_a_new_one_never_waits() {
    let world = World::draining();
    let (cluster, node) = (&world.cluster, &world.node);
    let publish = |layer: &str| cluster.publish("node.yaml", layers(&[&world.base, layer]));
    let scripts = |version: usize| {
        let script = |stage: &str| format!("{{name: {stage}, stage: {stage}, run: 'echo {version} >>/run/{stage}'}}");
        format!("{}\n---\nhooks: [{}, {}]", good(version), script("before-install"), script("after-ready"))
    };
    let have_run = || node.sh("cat /run/before-install /run/after-ready");
    let url = publish(&scripts(0));
    node.sh(&format!("nodeup install --conf {url}; nodeup status --wait")).unwrap();

    give_slot_to_a_dead_node(cluster);
    publish(&scripts(1));
    node.reboot_without_waiting().unwrap();
    world.wait_until_queued();
    cluster.run_pod(node, "app", "images.test/pause:1").unwrap();
    assert!(world.runs(0) && !world.is_drained());
    assert_eq!(have_run().unwrap(), "0\n0\n");
    node.sh("systemctl is-active multi-user.target").unwrap();
    fleet(cluster, "release dead");
    assert_eq!(agent_result(node), "0");
    world.assert_turn_is_over("");
    assert!(world.runs(1) && have_run().unwrap().starts_with("0\n1\n"));
    assert_eq!(cluster.kubectl(&["get", "pods", "-o=name"]).unwrap(), "");

    // The config is marked, the pool paused and its slot taken.
    node.sh("nodeup rollback").unwrap();
    give_slot_to_a_dead_node(cluster);
    fleet(cluster, "pause");
    let files = vec![
        DiskFile::new("/usr/local/bin/nodeup", Path::new(NODEUP), 0o755),
        DiskFile::new(KUBECONFIG, node.read(KUBECONFIG).unwrap(), 0o600),
    ];
    let new = cluster.boot(NodeOptions { files, ..NodeOptions::named("node2") }).unwrap();
    let log = new.sh(&format!("nodeup --conf {url} 2>&1")).unwrap();
    assert!(log.contains("a new node has no other config to take") && log.contains("by node1"), "{log}");
    cluster.wait_ready(&new).unwrap();
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_turn_ends_in_order_whatever_becomes_of_its_config() {
    let mut world = World::draining();
    // The credential still works when the source that it was written from is gone.
    world.base += &format!("\nfiles: [{{path: {KUBECONFIG}, secret: true, content: {{file: /run/credential}}}}]");
    world.node.sh(&format!("cp {KUBECONFIG} /run/credential")).unwrap();
    world.apply(&good(0));
    world.node.sh("rm /run/credential").unwrap();

    world.kill_in_mid_turn(&good(1));
    world.run("nonsense: true", &[]).assert_fails(2, &[]);
    world.assert_turn_is_over("");
    assert!(world.runs(1));

    // An operator assumes that the node is dead and gives its slot away, and then the config changes again.
    world.kill_in_mid_turn(&good(2));
    fleet(&world.cluster, "release node1");
    give_slot_to_a_dead_node(&world.cluster);
    world.configure(&good(3));
    world.node.sh("nodeup install --conf /run/node.yaml").unwrap();
    world.wait_until_queued();
    assert!(!world.runs(3));
    // The waiting run gives way to the operator's run, long before its own wait would end.
    world.node.sh("timeout 60 nodeup --conf /run/node.yaml --force").unwrap();
    assert_eq!(agent_result(&world.node), "0");
    world.assert_turn_is_over("");
    assert!(world.runs(3));
    fleet(&world.cluster, "release dead");

    // Only the kernel can refuse this, and by then the node is drained.
    let refused = format!("{}\nsysctls: {{net.ipv4.ip_default_ttl: abc}}", good(4));
    world.run(&refused, &[]).assert_fails(1, &["ip_default_ttl"]);
    world.assert_turn_is_over("");
    assert!(world.runs(3) && world.apply(&refused).warns("is marked as failed"));

    // A config that leaves the pool still takes its turn there, and is marked if it fails.
    world.base.truncate(world.base.rfind("\n---\nrollout").unwrap());
    world.run(&bad(1), &[]).assert_fails(1, &["back on generation"]);
    world.assert_turn_is_over("");
    assert!(view(&world.cluster)["pools"][0]["failed"]["without-rollout"].is_string());
}

#[test]
#[ignore = "needs root on Linux"]
fn only_a_fault_of_the_config_marks_it_and_no_failed_turn_keeps_anything() {
    let world = World::draining();
    let over_good = |layer: &str| layers(&[&good(0), layer]);
    let has_app = || world.cluster.kubectl(&["get", "pod", "app"]).is_ok();
    world.starts_a_pod("app");

    // It restarts nothing, so nothing is drained.
    let dead = "containerd: {registryMirrors: {images.test: ['http://registry.test:1']}}";
    world.assert_rolls_back(&over_good(dead), &["cannot be pulled"]);
    world.assert_turn_is_over("");
    assert!(has_app() && world.marks() == 1);
    fleet(&world.cluster, "clear");

    for (layer, name) in [("images: [{name: 'images.test/absent:1'}]", "absent:1"), ("packages: [absent]", "absent")] {
        let ran =
            world.run(&layers(&[&good(0), "kubelet: {config: {maxPods: 61}}", layer, "wait: {timeout: 3s}"]), &[]);
        ran.assert_fails(1, &[name]);
        assert!(!ran.log.contains("take a slot") && has_app() && world.marks() == 0, "{}", ran.log);
    }

    // The disk fills up while the node is drained.
    world.node.sh("mkdir /srv/small; mount -t tmpfs -o size=64k small /srv/small").unwrap();
    let budget = "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: all}, spec: {minAvailable: 1, selector: {}}}";
    crate::pool::create(&world.cluster, budget);
    let writing = layers(&[&good(1), "files: [{path: /srv/small/file, content: x}]"]);
    std::thread::scope(|scope| {
        let run = scope.spawn(|| world.run(&writing, &[]));
        wait_for("the drain", TIMEOUT, || world.is_drained().then_some(()).context("it has not begun")).unwrap();
        world.node.sh("cat /dev/zero >/srv/small/filler || true").unwrap();
        world.cluster.kubectl(&["delete", "poddisruptionbudget", "all"]).unwrap();
        run.join().unwrap().assert_fails(1, &["No space left"]);
    });
    world.assert_turn_is_over("");
    assert!(world.marks() == 0 && view(&world.cluster)["nodes"][0]["result"] == "failed");
    world.starts_a_pod("after");
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_the_mark_of_a_bad_secret_holds_back_that_secret_alone() {
    let world = World::in_pool("");
    let config = |inline: &str| {
        format!(
            "files: [{{path: /etc/inline, secret: true, content: {inline}, restarts: [kubelet]}}, \
                     {{path: /etc/sourced, secret: true, content: {{file: /run/secret}}, restarts: [kubelet]}}, \
                     {{path: /etc/systemd/system/kubelet.service.d/check.conf, content: \
                       \"[Service]\\nExecStartPre=/bin/sh -c '! grep -q zq7bad /etc/inline /etc/sourced'\"}}]"
        )
    };
    let give = |secret: &str| world.node.write("/run/secret", secret, 0o600).unwrap();
    give("first");
    world.apply(&config("first"));
    world.assert_rolls_back(&config("zq7bad"), &["kubelet.service"]);
    assert!(!world.apply(&config("second")).warns("marked"));
    give("zq7bad");
    world.assert_rolls_back(&config("second"), &["kubelet.service"]);
    give("second");
    assert!(!world.apply(&config("second")).warns("marked"));
    assert!(world.marks() == 2 && !fleet(&world.cluster, "").contains("zq7bad"));

    // This imitates another node, which has no hold of its own.
    give("zq7bad");
    for inline in ["second", "zq7bad"] {
        assert!(world.apply(&config(inline)).warns("is marked as failed"));
    }
    assert_eq!(world.node.sh("cat /etc/inline /etc/sourced").unwrap(), "secondsecond");
    world.starts_a_pod("after");
}
