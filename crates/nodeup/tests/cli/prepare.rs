//! `prepare`, beneath a root and as a dry run.

use crate::releases::Releases;
use crate::workspace::{MINIMAL, TOKEN, Workspace};

const POOL: &str = "node: {cloud: aws, labels: {zone: $(zone)}}\nhooks: [{name: driver, run: touch ran}]";

#[test]
fn it_writes_the_programs_and_nothing_that_joins() {
    let releases = Releases::start();
    let workspace = Workspace::new(&releases.config());
    let before = workspace.snapshot();
    workspace
        .with(POOL, "prepare --dry-run")
        .exits(0)
        .says(&["pull the image", "start driver.service"])
        .hides("kubelet.conf");
    let predicted = workspace.with(POOL, "prepare --dry-run --root root -o json").exits(0);
    assert!(workspace.snapshot() == before && releases.requests().is_empty());

    let ran = workspace.with(POOL, "prepare --root root -o json").exits(0);
    assert_eq!(ran.changes(), predicted.changes());
    assert!(workspace.has("root/usr/local/bin/kubelet") && !workspace.has("ran"));
    let identity = |change: &&String| {
        ["kubelet.service", "/pki", "kubelet.conf", "config.yaml", "kubeadm"].iter().any(|part| change.contains(part))
    };
    assert_eq!(ran.changes().iter().find(identity), None);
    assert!(!workspace.read("root/var/lib/nodeup/state.json").contains(TOKEN));

    // The keys that say how to join are not needed, and change nothing.
    for lacking in ["cluster: null", "cluster: {bootstrapToken: null}"] {
        let layer = format!("{POOL}\n{lacking}");
        assert_eq!(workspace.with(&layer, "prepare --root root -o json").exits(0).json()["result"], "unchanged");
        workspace.with(&layer, "validate").exits(2);
    }
    let requests = releases.requests().len();
    workspace.with(POOL, "--root root").exits(0);
    assert!(workspace.has("root/etc/systemd/system/kubelet.service") && releases.requests().len() == requests);

    workspace.write("root/etc/kubernetes/kubelet.conf", "");
    workspace.with(POOL, "prepare --root root").exits(2).says(&["has joined", "nodeup reset"]);
    assert_eq!(workspace.with(POOL, "prepare --root root -o json").exits(2).json()["result"], "failed");
}

#[test]
fn nothing_is_left_that_would_start_the_agent_or_the_kubelet() {
    let layer = "rollout: {pool: a, every: 10m, kubeconfig: {file: /k}}\n\
                 hooks: [{name: indirect, requires: [late], manifest: ExecStart=/bin/true},\n\
                 {name: late, requires: [kubelet], manifest: ExecStart=/bin/true}]";
    let workspace = Workspace::new(MINIMAL);
    workspace.with(layer, "--dry-run --facts debian-13").exits(0).says(&["nodeup.timer", "indirect.service"]);
    workspace.with(layer, "prepare --dry-run").exits(0).hides("nodeup.timer").hides("late.service").hides("indirect");
}
