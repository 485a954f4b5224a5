//! Which units `decide` starts, restarts and stops, in which order, and what that means for a pool.

use nodeup_engine::{Changeset, Impact, Intent, Purpose};
use nodeup_types::Mode;

use crate::plans::plan;
use crate::simulation::{Kill, Node, machine};

const AGENT: &str = "hooks: [{name: agent, manifest: \"Type=simple\\nExecStart=/opt/agent\"}]\n";
const MAX_PODS: &str = "kubelet: {config: {maxPods: 150}}";
const MIRROR: &str = "containerd: {registryMirrors: {docker.io: [https://one.test]}}";
const KUBELET_CONFIG: &str = "/var/lib/kubelet/config.yaml";

fn actions(changeset: &Changeset) -> String {
    let actions = changeset.units.actions.iter().map(|it| format!("{} {}", it.action, it.name.stem()));
    Vec::from_iter(actions).join(", ")
}

#[test]
fn a_changed_config_restarts_only_the_units_that_read_it() {
    let with_file = |rest: &str| format!("{AGENT}files: [{{path: /etc/agent.conf, {rest}}}]");
    let read = with_file("content: a, restarts: [agent.service]");
    let with_variables = |content| with_file(content).replace("Type=simple", "EnvironmentFile=/etc/agent.conf");
    let with_program = |content| with_file(content).replace("/etc/agent.conf", "/opt/agent, mode: '0755'");
    let cases: &[(&str, &str, &str, Impact)] = &[
        ("", "", "", Impact::Repair),
        ("", "wait: {timeout: 90s}", "", Impact::Repair),
        ("", MIRROR, "", Impact::Change),
        (MIRROR, "", "", Impact::Change),
        ("", "runc: {version: 1.3.4}", "", Impact::Change),
        ("", "sysctls: {vm.swappiness: 10}", "", Impact::Change),
        ("", MAX_PODS, "restart kubelet", Impact::Disruption),
        ("", "kubelet: {flags: {v: 2}}", "restart kubelet", Impact::Disruption),
        ("", "kubelet: {version: 1.34.4}", "restart kubelet", Impact::Disruption),
        ("", "containerd: {version: 2.1.5}", "restart containerd", Impact::Disruption),
        ("", "containerd: {config: \"[debug]\\nlevel = 'debug'\"}", "restart containerd", Impact::Disruption),
        (
            "",
            "{kubelet: {version: 1.34.4}, containerd: {version: 2.1.5}}",
            "restart containerd, restart kubelet",
            Impact::Disruption,
        ),
        ("", AGENT, "start agent", Impact::Change),
        (AGENT, "", "stop agent", Impact::Disruption),
        (AGENT, &AGENT.replace("/opt/agent", "/opt/agent -v"), "restart agent", Impact::Disruption),
        (AGENT, &with_file("content: a"), "", Impact::Change),
        (AGENT, &read, "restart agent", Impact::Disruption),
        (&read, &with_file("content: b, restarts: [agent.service]"), "restart agent", Impact::Disruption),
        (&read, &with_file("content: a, mode: '0600', restarts: [agent.service]"), "", Impact::Change),
        (&read, AGENT, "restart agent", Impact::Disruption),
        (&with_variables("content: A=1"), &with_variables("content: A=2"), "restart agent", Impact::Disruption),
        (&with_program("content: a"), &with_program("content: b"), "restart agent", Impact::Disruption),
    ];
    for (old, new, expected, impact) in cases {
        let changeset = Node::with(&plan(old)).decide(&plan(new));
        assert_eq!((actions(&changeset).as_str(), changeset.impact), (*expected, *impact), "from `{old}` to `{new}`");
    }
}

#[test]
fn stops_come_first_and_each_unit_follows_those_that_it_is_ordered_after() {
    let ordered = "hooks:
      - {name: a-last, manifest: \"[Unit]\\nAfter=kubelet.service\\n[Service]\\nExecStart=/opt/a\", useRawManifest: true}
      - {name: z-first, before: [containerd.service], manifest: \"Type=simple\\nExecStart=/opt/z\"}";
    assert_eq!(
        actions(&Node::default().decide(&plan(ordered))),
        "start z-first, start containerd, start kubelet, start a-last"
    );
    let new = plan(&format!("{ordered}\n{MAX_PODS}"));
    assert_eq!(
        actions(&Node::with(&plan(&AGENT.replace("name: agent", "name: old"))).decide(&new)),
        "stop old, start z-first, restart kubelet, start a-last"
    );
}

#[test]
fn drift_restarts_only_a_unit_that_runs_on_other_content_than_it_should() {
    type Drift = fn(&mut Node);
    let cases: &[(&str, Drift, &str)] = &[
        ("a stopped kubelet", |node| node.stop("kubelet.service"), "start kubelet"),
        ("a restart by hand", |node| node.start("kubelet.service"), ""),
        ("a reboot", Node::reboot, ""),
        ("an edited config", |node| node.write(KUBELET_CONFIG, "{}", Mode::PUBLIC), "restart kubelet"),
        ("a lost program", |node| node.remove("/usr/local/bin/kubelet"), "restart kubelet"),
        ("another mode", |node| node.write(KUBELET_CONFIG, &node.read(KUBELET_CONFIG).unwrap(), Mode::EXECUTABLE), ""),
        (
            "someone else's drop-in",
            |node| node.write("/etc/systemd/system/containerd.service.d/a.conf", "[Service]\nNice=1", Mode::PUBLIC),
            "restart containerd",
        ),
        ("a new program for a hook", |node| node.write("/opt/agent", "new", Mode::EXECUTABLE), "restart agent"),
        (
            "a new program that the hook has been restarted with",
            |node| {
                node.write("/opt/agent", "new", Mode::EXECUTABLE);
                node.start("agent.service");
            },
            "",
        ),
    ];
    let plan = plan(AGENT);
    for (what, drift, expected) in cases {
        let mut node = Node::with(&plan);
        drift(&mut node);
        assert_eq!(actions(&node.decide(&plan)), *expected, "{what}");
    }
}

#[test]
fn a_unit_of_the_os_restarts_only_if_it_runs() {
    let drop_in = plan("files: [{path: /etc/systemd/system/cron.service.d/a.conf, content: \"[Service]\\nNice=1\"}]");
    let mut node = Node::with(&plan(""));
    let changeset = node.decide(&drop_in);
    assert_eq!((actions(&changeset).as_str(), changeset.units.restarts.needs_reload), ("", true));
    node.start("cron.service");
    assert_eq!(actions(&node.decide(&drop_in)), "restart cron");
    assert_eq!(actions(&node.decide(&plan("hooks: [{name: cron.service, enabled: false}]"))), "stop cron");
}

#[test]
fn a_kill_loses_no_restart_even_if_someone_else_starts_the_unit_meanwhile() {
    let (old, new) = (plan(""), plan(MAX_PODS));
    let cases = [(Kill::Recorded, "restart kubelet"), (Kill::Written, "restart kubelet"), (Kill::Restarted, "")];
    for (kill, expected) in cases {
        let mut node = Node::with(&old);
        node.converge(&new, Purpose::Apply, Some(kill));
        assert_eq!(actions(&node.decide(&new)), expected, "{kill:?}");
        node.start("kubelet.service");
        assert_eq!(actions(&node.decide(&new)), expected, "{kill:?}");
    }
}

#[test]
fn the_unit_that_runs_nodeup_is_not_restarted_while_it_starts() {
    let (node, new) = (Node::with(&plan(AGENT)), plan(&AGENT.replace("/opt/agent", "/opt/agent -v")));
    let changeset = node.decide_with(&new, Intent::to(Purpose::Apply), |observed| {
        let (units, agent) = (&mut machine(observed).units, "agent.service".parse().unwrap());
        units.statuses.get_mut(&agent).unwrap().has_job = true;
        units.own = Some(agent);
    });
    let changeset = changeset.unwrap();
    assert_eq!(actions(&changeset), "");
    assert!(changeset.warnings.iter().any(|it| it.starts_with("agent.service is running nodeup")));
}

#[test]
fn containerd_is_not_restarted_if_that_would_kill_every_pod() {
    let node = Node::with(&plan(""));
    let decide = |layer| {
        node.decide_with(&plan(layer), Intent::to(Purpose::Apply), |observed| {
            machine(observed).units.fatal_kill_mode = Some("mixed".into());
        })
    };
    assert_eq!(actions(&decide(MAX_PODS).unwrap()), "restart kubelet");
    assert!(decide("containerd: {version: 2.1.5}").err().unwrap().to_string().contains("KillMode=mixed"));
}

#[test]
fn a_pool_gives_a_turn_to_each_change_and_drains_only_for_a_disruption() {
    let pool = "rollout: {pool: web, kubeconfig: {file: /etc/pool.conf}, drain: {when: always}}\n";
    let mut current = plan(pool);
    let mut node = Node::with(&current);
    let turn = |node: &Node, plan: &_, allowed| {
        let changeset = node.decide_with(plan, Intent::to(Purpose::Apply).up_to(allowed), |_| {}).unwrap();
        changeset.turn.map(|turn| turn.drains)
    };
    let cases = [
        (MIRROR, Impact::Repair, Some(false)),
        (MIRROR, Impact::Change, None),
        (MAX_PODS, Impact::Repair, Some(true)),
        (MAX_PODS, Impact::Change, Some(true)),
        (MAX_PODS, Impact::Disruption, None),
    ];
    for (layer, allowed, expected) in cases {
        assert_eq!(turn(&node, &plan(&format!("{pool}{layer}")), allowed), expected, "{layer} up to {allowed:?}");
    }

    // A repair that restarts nothing waits for no one.
    current = plan(&format!("{pool}{MIRROR}"));
    node.apply(&current);
    node.remove("/etc/containerd/certs.d/docker.io/hosts.toml");
    assert_eq!((node.decide(&current).files.edits.len(), turn(&node, &current, Impact::Repair)), (1, None));
}
