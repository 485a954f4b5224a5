//! The agent replaces itself. Each new agent here is this build with a few bytes added, or a script.

use nodeup_testbed::sha256;
use serde_json::json;

use crate::pool::{fleet, give_slot_to_a_dead_node, run_daemon_set};
use crate::world::{NODEUP, World, layers, user_data};

const VERSION: &str = env!("CARGO_PKG_VERSION");

impl World {
    /// Gives the layer that asks for this agent, and its hash.
    fn offer(&self, content: Vec<u8>) -> (String, String) {
        let hash = sha256(&content);
        let url = self.cluster.publish(&hash, content);
        (format!("agent: {{version: {VERSION}, download: {{urls: ['{url}'], sha256: '{hash}'}}}}"), hash)
    }

    fn offer_build(&self, mark: &str) -> (String, String) {
        self.offer([std::fs::read(NODEUP).unwrap(), mark.into()].concat())
    }

    fn agent(&self) -> String {
        self.node.sh("sha256sum /usr/local/bin/nodeup").unwrap()[..64].into()
    }
}

#[test]
#[ignore = "needs root on Linux"]
fn a_new_agent_goes_live_once_it_has_passed_and_one_that_crashes_gives_way_to_the_old() {
    let crash = "grep -qs crash /etc/note && readlink /proc/$PPID/exe | grep -q next && kill -ABRT $PPID; true";
    let world = World::in_pool(&format!("gate: {{run: '{crash}'}}"));
    let (node, note) = (&world.node, |text: &str| format!("files: [{{path: /etc/note, content: {text}}}]"));
    world.apply(&note("first"));
    world.starts_a_pod("app");
    let (old, pods) = (world.agent(), world.pod_processes());

    // <https://github.com/gardener/gardener/issues/11025>
    let missing = format!(
        "agent: {{version: {VERSION}, download: {{urls: ['https://files.test/no'], sha256: {}}}}}",
        "ab".repeat(32)
    );
    world
        .run(&layers(&[&missing, &note("second"), "keyOfALaterRelease: 1"]), &[])
        .assert_fails(1, &["cannot download"]);
    let (picky, _) = world.offer(format!("#!/bin/sh\n[ $1 = --version ] && echo nodeup {VERSION} || exit 2\n").into());
    world.run(&layers(&[&picky, &note("second")]), &[]).assert_fails(1, &["does not accept the config"]);
    assert_eq!((world.tally(), node.read("/etc/note").unwrap()), ([1, 0, 0, 0], "first".into()));

    // This one crashes once it has applied the config.
    let (new, hash) = world.offer_build("new");
    let crashing = layers(&[&new, &note("crash")]);
    let ran = world.run(&crashing, &[]);
    ran.assert_fails(2, &["has crashed, with signal: 6"]);
    assert!(ran.report["rolledBackTo"] == 1 && node.read("/etc/note").unwrap() == "first", "{}", ran.log);
    assert_eq!((world.tally(), world.agent()), ([2, 0, 0, 0], old));
    assert!(!world.run(&crashing, &[]).log.contains("handing over"));

    let good = layers(&[&new, &note("second")]);
    let update = json!({"action": "update-agent", "version": VERSION});
    assert!(world.run(&good, &["--dry-run"]).report["effects"].as_array().unwrap().contains(&update));
    let ran = world.apply(&good);
    assert!(ran.report["effects"].as_array().unwrap().contains(&update), "{}", ran.log);
    assert_eq!((world.tally(), world.agent(), world.pod_processes()), ([2, 0, 0, 0], hash, pods));
    assert_eq!(node.sh("ls /usr/local/bin | grep nodeup; cat /etc/note").unwrap(), "nodeup\nsecond");
    assert_eq!(world.apply(&good).report["result"], "unchanged");
}

/// A swap has to be repeatable (<https://github.com/k0sproject/k0s/issues/7703>).
#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_an_update_waits_for_its_turn_and_is_finished_wherever_it_is_killed() {
    let world = World::in_pool("soak: 1s");
    let (cluster, node) = (&world.cluster, &world.node);
    let (layer, hash) = world.offer_build("at the first boot");
    world.apply(&layer);
    cluster.wait_ready(node).unwrap();
    assert_eq!(world.agent(), hash);

    // <https://github.com/gardener/gardener/issues/11194>
    node.write(
        "/run/user-data",
        user_data(cluster, "", &["--conf", "https://files.test/x", "--format", "shell"]),
        0o700,
    )
    .unwrap();
    node.sh("sed -i /^exec/d /run/user-data; /run/user-data").unwrap();
    assert_eq!(world.agent(), hash);

    give_slot_to_a_dead_node(cluster);
    world.kill_when("waiting", &world.offer_build("waits").0);
    assert!(world.agent() == hash && !node.journal("killed").unwrap().contains("handing over"));
    fleet(cluster, "release dead");
    world.kill_when("soaking", &layers(&[&world.offer_build("withdrawn").0, "rollout: {soak: 1h}"]));
    world.apply(&layer);
    assert_eq!(
        (world.agent(), world.tally(), node.sh("ls /usr/local/bin | grep nodeup").unwrap()),
        (hash, [0; 4], "nodeup\n".into())
    );

    // A slip in a later config is no fault of the new agent's.
    let (kept, hash) = world.offer_build("kept");
    let kept = layers(&[&kept, "rollout: {soak: 5s}"]);
    world.kill_when("soaking", &kept);
    world.run(&layers(&[&kept, "kubelett: 1"]), &[]).assert_fails(2, &["kubelett"]);
    world.apply(&kept);
    assert_eq!((world.agent(), world.tally()), (hash, [0; 4]));

    // strace counts for each process, so this kills the old agent, and then the new one, at each of its renames.
    for (follows, first) in [("", 1), ("-f", 12)] {
        for nth in first.. {
            let (layer, hash) = world.offer_build(&format!("{follows}{nth}"));
            world.configure(&layer);
            let strace =
                format!("strace {follows} -o /run/trace -e trace=/^rename -e inject=/^rename:signal=KILL:when={nth}");
            let is_killed =
                node.sh(&format!("{strace} nodeup --conf /run/node.yaml >&2 || true; grep SIGKILL /run/trace")).is_ok();
            let ran = world.apply(&layer);
            assert_eq!((world.agent(), world.tally()), (hash, [0; 4]), "at {follows} {nth}: {}", ran.log);
            node.sh("test ! -e /var/lib/nodeup/agent.json").unwrap();
            if !is_killed {
                eprintln!("{} kills with {follows:?}", nth - first);
                assert!(nth > first);
                break;
            }
        }
    }
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_the_old_agent_gets_its_state_back_and_a_broken_unit_holds_no_update_up() {
    let world = World::in_pool("every: 20s");
    let node = &world.node;
    world.apply("");
    world.cluster.wait_ready(node).unwrap();
    let stored = || node.sh("grep -A2 '^  \"history\"' /var/lib/nodeup/state.json").unwrap();
    let before = stored();
    for state in [r#"{"format": 99}"#, r#"{"format": 1, "history": "of a later release"}"#] {
        let script = format!(
            "#!/bin/sh\ncase $* in --version) echo nodeup {VERSION}; exit ;; *--dry-run) exit ;; esac\n\
             for path in $(find /var/lib/nodeup* -name state.json); do echo '{state}' >$path; done; kill -ABRT $$\n"
        );
        world.run(&world.offer(script.into()).0, &[]).assert_fails(2, &["has crashed"]);
        assert_eq!(stored(), before);
        assert_eq!(world.apply("").report["result"], "unchanged");
    }

    // A gate that cannot be judged is no fault of the new agent's.
    let cluster = &world.cluster;
    run_daemon_set(cluster, &["node1"]);
    let (layer, hash) = world.offer_build("undecided");
    let soaked = layers(&[&layer, "rollout: {soak: 5s, gate: {every: 1s, timeout: 5s, run: 'true'}}"]);
    world.kill_when("soaking", &soaked);
    let allow = |verb: &str| {
        let patch = json!([{"op": "replace", "path": "/rules/1/verbs/0", "value": verb}]).to_string();
        cluster.kubectl(&["patch", "clusterrole/nodeup-count-nodes", "--type=json", "-p", &patch]).unwrap();
    };
    allow("watch");
    cluster.kubectl(&["delete", "daemonset/node1"]).unwrap();
    for _ in 0..2 {
        world.run(&soaked, &[]).assert_fails(1, &["rollout-rbac.yaml"]);
    }
    allow("get");
    world.apply(&soaked);
    assert_eq!(world.agent(), hash);

    // <https://github.com/gardener/gardener/issues/15116>
    node.sh("kubelet=$(command -v kubelet); rm $kubelet; cp /bin/false $kubelet; systemctl restart kubelet || true")
        .unwrap();
    let (layer, hash) = world.offer_build("mends");
    world.apply(&layer);
    assert_eq!(world.agent(), hash);
    world.starts_a_pod("app");
}
