//! `cluster.joinBy: kubeadm`, in the cases that need no node.

use crate::root::{apply, set_up};
use crate::workspace::{MINIMAL, Workspace};

const BY_KUBEADM: &str = "cluster: {joinBy: kubeadm, apiServer: null, caHash: null, bootstrapToken: null}\n";
const KUBEADMS: [&str; 5] = [
    "node/etc/kubernetes/kubelet.conf",
    "node/etc/kubernetes/pki/ca.crt",
    "node/var/lib/kubelet/config.yaml",
    "node/var/lib/kubelet/instance-config.yaml",
    "node/var/lib/kubelet/kubeadm-flags.env",
];

#[test]
fn kubeadms_files_are_left_alone_until_a_reset_and_a_control_plane_is_left_to_kubeadm() {
    let (releases, workspace) = set_up();
    let layer = format!("{BY_KUBEADM}{}", releases.layer("kubeadm", "kubeadm"));
    apply(&workspace, &layer);
    assert_eq!(workspace.read("node/usr/local/bin/kubeadm"), "kubeadm");
    assert!(!KUBEADMS.iter().any(|path| workspace.has(path)));

    KUBEADMS.iter().for_each(|path| workspace.write(path, "kubeadm's"));
    let changed = apply(&workspace, &format!("{layer}kubelet: {{config: {{maxPods: 50}}}}"));
    assert_eq!(changed.changes(), ["update /etc/kubernetes/kubelet.conf.d/00-nodeup.conf"]);
    workspace.run("rollback --root node").exits(0);
    assert!(KUBEADMS.iter().all(|path| workspace.read(path) == "kubeadm's"));

    let manifest = "node/etc/kubernetes/manifests/kube-apiserver.yaml";
    workspace.write(manifest, "kind: Pod");
    workspace.run("reset --yes --root node").exits(2).says(&["run `kubeadm reset` first"]);
    std::fs::remove_file(workspace.path(manifest)).unwrap();
    workspace.run("reset --yes --root node").exits(0);
    assert!(!KUBEADMS.iter().any(|path| workspace.has(path)));
}

#[test]
fn what_is_kubeadms_to_say_is_refused() {
    let workspace = Workspace::new(MINIMAL);
    workspace.with("cluster: {joinBy: kubeadm}", "validate").exits(2).says(&["nodeup joins nothing", "bootstrapToken"]);
    for (more, words) in [
        ("node: {name: a}", "nodeRegistration.name"),
        ("node: {taints: ['a:NoSchedule']}", "nodeRegistration.taints"),
        ("kubelet: {version: 1.29.0}", "use 1.30 or later"),
        ("kubelet: {flags: {config-dir: relative}}", "write its path from /"),
    ] {
        workspace.with(&format!("{BY_KUBEADM}{more}"), "validate").exits(2).says(&[words]);
    }
}

#[test]
fn a_control_plane_that_has_a_workers_config_is_not_reset() {
    let (_releases, workspace) = set_up();
    apply(&workspace, "");
    workspace.write("node/etc/kubernetes/manifests/kube-apiserver.yaml", "kind: Pod");
    let before = workspace.snapshot();
    for flag in ["--dry-run", "--yes"] {
        workspace.run(&format!("reset {flag} --root node")).exits(2).says(&["run `kubeadm reset` first"]);
    }
    assert!(workspace.snapshot() == before);
}
