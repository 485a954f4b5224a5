//! What holds for any sequence of configs, kills, boots and rollbacks.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use nodeup_engine::Purpose;
use nodeup_engine::state::Phase;
use nodeup_plan::{File, Plan};
use nodeup_types::{Mode, NodePath};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::plans::plan;
use crate::simulation::{Kill, Node};
use crate::tree;

/// In the simulation, a kubelet that has read this setting does not work.
const BAD_SETTING: &str = "maxPods: 13";
const GOOD: usize = 6;

/// The good ones come first.
static PLANS: LazyLock<[Plan; GOOD + 2]> = LazyLock::new(|| {
    [
        "",
        "kubelet: {version: 1.34.4, config: {maxPods: 150}}",
        "containerd: {version: 2.1.5, registryMirrors: {docker.io: [https://one.test]}}",
        "hooks: [{name: agent, manifest: \"Type=simple\\nExecStart=/opt/agent\"}]",
        "files: [{path: /etc/motd, content: a, restarts: [kubelet.service]}]",
        "{files: [{path: /etc/motd, content: b}], kubelet: {flags: {v: 2}}}",
        "kubelet: {config: {maxPods: 13}}",
        "{kubelet: {config: {maxPods: 13}}, containerd: {version: 2.1.5}, files: [{path: /etc/motd, content: c}]}",
    ]
    .map(plan)
});

#[derive(Clone, Debug)]
enum Event {
    /// The run, and the rollback that it may lead to, can each be killed.
    Apply {
        config: usize,
        kill: Option<Kill>,
        kill_of_rollback: Option<Kill>,
    },
    Rollback(Option<Kill>),
    /// A boot at which the config cannot be fetched.
    Boot(Option<Kill>),
}

fn event() -> impl Strategy<Value = Event> {
    let kill = || {
        let points = vec![Kill::Recorded, Kill::Written, Kill::Restarted];
        prop::option::weighted(0.4, prop::sample::select(points))
    };
    let apply = |(config, kill, kill_of_rollback)| Event::Apply { config, kill, kill_of_rollback };
    prop_oneof![
        4 => (0..PLANS.len(), kill(), kill()).prop_map(apply),
        1 => kill().prop_map(Event::Rollback),
        1 => kill().prop_map(Event::Boot),
    ]
}

fn works(node: &Node) -> bool {
    node.kubelet_config_in_force().is_some_and(|config| !config.contains(BAD_SETTING))
}

/// A whole run, as the agent makes it: a generation that fails on trial is rolled back.
fn run(node: &mut Node, plan: &Plan, purpose: Purpose, kill: Option<Kill>, kill_of_rollback: Option<Kill>) {
    node.converge(plan, purpose, kill);
    if kill.is_some() {
        return;
    }
    if works(node) {
        node.state.approve();
    } else if node.state.history.phase.is_on_trial() {
        roll_back(node, Some("the kubelet fails".into()), kill_of_rollback);
    }
}

fn roll_back(node: &mut Node, cause: Option<String>, kill: Option<Kill>) {
    if node.state.begin_rollback(cause, |_, _| String::new(), &|_| true).is_some() {
        reconcile(node, kill);
    }
}

fn reconcile(node: &mut Node, kill: Option<Kill>) {
    let (plan, purpose) = (node.state.target_plan().unwrap().clone(), node.state.target_purpose());
    run(node, &plan, purpose, kill, None);
}

fn happen(node: &mut Node, event: &Event) {
    match *event {
        Event::Apply { config, kill, .. } if node.state.is_held_against(&PLANS[config]) => reconcile(node, kill),
        Event::Apply { config, kill, kill_of_rollback } => {
            run(node, &PLANS[config], Purpose::Apply, kill, kill_of_rollback);
        }
        Event::Rollback(kill) => roll_back(node, None, kill),
        Event::Boot(kill) => {
            node.reboot();
            reconcile(node, kill);
        }
    }
}

/// Files, links and directories at a few paths that lie above and beneath one another.
fn entries() -> impl Strategy<Value = BTreeMap<&'static str, u8>> {
    let paths = vec!["/etc/theirs", "/srv/a", "/srv/a/b", "/srv/a/b/c", "/srv/d/e"];
    prop::collection::btree_map(prop::sample::select(paths), 0..5_u8, 0..4)
}

fn tree_plan(entries: &BTreeMap<&'static str, u8>) -> Plan {
    let mut plan = Plan::new("1s".parse().unwrap());
    for (name, kind) in entries {
        let path = NodePath::fixed(name);
        match kind {
            _ if entries.keys().any(|other| other != name && path.beneath(other).is_some()) => {}
            0 if *name != "/etc/theirs" => _ = plan.directories.insert(path),
            1 => _ = plan.links.insert(path, NodePath::fixed("/etc/elsewhere")),
            2 => _ = plan.files.insert(path, File::text("one").mode(Mode::PRIVATE)),
            3 => _ = plan.files.insert(path, File::text("one")),
            _ => _ = plan.files.insert(path, File::text("two")),
        }
    }
    plan
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn after_a_changeset_is_applied_the_next_one_is_empty(
        history in prop::collection::vec(event(), 0..4),
        config in 0..PLANS.len(),
    ) {
        let mut node = Node::with(&PLANS[0]);
        history.iter().for_each(|event| happen(&mut node, event));
        node.converge(&PLANS[config], Purpose::Apply, None);
        let again = node.decide(&PLANS[config]);
        prop_assert!(again.difference().is_empty() && !again.is_change, "{:#?}", again.difference());
        prop_assert_eq!(node.kubelet_config_in_force(), node.read("/var/lib/kubelet/config.yaml"));
    }

    #[test]
    fn any_sequence_of_configs_boots_and_rollbacks_ends_on_a_good_generation(
        events in prop::collection::vec(event(), 1..10),
    ) {
        let mut node = Node::with(&PLANS[0]);
        let is_good = |plan: &Plan| PLANS[..GOOD].iter().any(|good| good.files == plan.files);
        for event in &events {
            happen(&mut node, event);
            prop_assert!(node.state.history.previous.iter().all(|previous| is_good(&previous.plan)));
        }
        reconcile(&mut node, None);
        let current = node.state.plan.as_ref().unwrap();
        prop_assert_eq!(&node.state.history.phase, &Phase::Good);
        prop_assert!(is_good(current) && works(&node) && node.decide(current).difference().is_empty());
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    /// With the real `observe` and `apply`.
    #[test]
    fn any_tree_becomes_any_other_and_ends_as_it_began(trees in prop::collection::vec(entries(), 1..5)) {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path();
        let theirs = ["etc/theirs", "etc/elsewhere/b"].map(|path| root.join(path));
        std::fs::create_dir_all(root.join("etc/elsewhere"))?;
        theirs.iter().try_for_each(|path| std::fs::write(path, "one"))?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        for plan in trees.iter().chain([&BTreeMap::new()]).map(tree_plan) {
            runtime.block_on(tree::apply(root, &plan))?;
            let again = runtime.block_on(tree::preview(root, &plan));
            prop_assert!(again.is_empty(), "{again:?}");
        }
        prop_assert!(theirs.iter().all(|path| std::fs::read(path).is_ok_and(|bytes| bytes == b"one")));
        prop_assert_eq!(std::fs::read_dir(root.join("etc/elsewhere"))?.count(), 1);
        prop_assert!(!root.join("srv").exists());
    }
}
