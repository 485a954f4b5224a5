//! `--root DIR`: the engine on a tree that is not running.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::releases::{Releases, archive};
use crate::workspace::{RunResult, TOKEN, Workspace};

pub(crate) fn set_up() -> (Releases, Workspace) {
    let releases = Releases::start();
    let workspace = Workspace::new(&releases.config());
    (releases, workspace)
}

/// Applies a layer, and checks that the dry run predicted it and that a second run writes nothing.
#[track_caller]
pub(crate) fn apply(workspace: &Workspace, layer: &str) -> RunResult {
    let before = workspace.snapshot();
    let predicted = workspace.with(layer, "--root node --output json --dry-run").exits(0);
    assert!(workspace.snapshot() == before);
    let ran = workspace.with(layer, "--root node --output json").exits(0).hides(TOKEN);
    assert_eq!(predicted.changes(), ran.changes());
    assert_eq!(ran.json()["units"], serde_json::json!([]));

    let after = workspace.snapshot();
    assert_eq!(workspace.with(layer, "--root node --output json").exits(0).json()["result"], "unchanged");
    assert!(workspace.snapshot() == after);
    ran
}

#[test]
fn it_downloads_everything_at_once_writes_and_enables() {
    let (releases, workspace) = set_up();
    releases.answer_only_when_asked(4);
    apply(&workspace, "").says(&["--root joins nothing"]);

    assert_eq!(releases.requests().len(), 4);
    for (path, content) in
        [("usr/local/bin/containerd", "daemon"), ("usr/local/sbin/runc", "runc"), ("opt/cni/bin/ptp", "ptp 1")]
    {
        assert_eq!(
            (workspace.read(&format!("node/{path}")), workspace.mode(&format!("node/{path}"))),
            (content.into(), 0o755)
        );
    }
    let link =
        fs::read_link(workspace.path("node/etc/systemd/system/multi-user.target.wants/kubelet.service")).unwrap();
    assert_eq!(link.to_str(), Some("/etc/systemd/system/kubelet.service"));
    assert_eq!(
        (workspace.mode("node/var/lib/nodeup"), workspace.mode("node/var/lib/nodeup/state.json")),
        (0o700, 0o600)
    );
    assert!(!workspace.has("node/etc/kubernetes/bootstrap-kubelet.conf"));

    // Drift is repaired from the cache.
    fs::remove_file(workspace.path("node/usr/local/bin/ctr")).unwrap();
    workspace.write("node/etc/containerd/config.toml", "edited");
    assert_eq!(apply(&workspace, "").changes(), ["update /etc/containerd/config.toml", "create /usr/local/bin/ctr"]);
    assert_eq!(releases.requests().len(), 4);

    // A wrong mode is repaired without the cache.
    fs::remove_dir_all(workspace.path("node/var/cache")).unwrap();
    fs::set_permissions(workspace.path("node/usr/local/bin/kubelet"), fs::Permissions::from_mode(0o700)).unwrap();
    assert_eq!(apply(&workspace, "").changes(), ["update /usr/local/bin/kubelet"]);
    assert_eq!(releases.requests().len(), 4);
}

#[test]
fn with_the_ca_and_the_dns_at_hand_it_writes_the_bootstrap_kubeconfig() {
    let (_releases, workspace) = set_up();
    let key = rcgen::KeyPair::generate().unwrap();
    let ca = rcgen::CertificateParams::default().self_signed(&key).unwrap().pem();
    workspace.write("node/etc/ca.pem", &ca);
    let cluster = "cluster: {caHash: null, ca: {file: /etc/ca.pem}, dns: [10.0.0.10]}";
    apply(&workspace, cluster).hides("joins nothing");

    let kubeconfig = "node/etc/kubernetes/bootstrap-kubelet.conf";
    assert!(workspace.read(kubeconfig).contains(TOKEN) && workspace.mode(kubeconfig) == 0o600);
    assert_eq!(workspace.read("node/etc/kubernetes/pki/ca.crt"), ca);
    // Each machine that is made from the tree joins under its own name.
    assert!(!workspace.read("node/etc/systemd/system/kubelet.service").contains("hostname-override"));

    for unknown in ["name: $(hostname)-a", "interface: eth0", "cloud: aws"] {
        fs::remove_file(workspace.path(kubeconfig)).unwrap_or_default();
        apply(&workspace, &format!("{cluster}\nnode: {{{unknown}}}")).says(&["joins nothing"]);
        assert!(!workspace.has(kubeconfig));
    }
}

#[test]
fn a_wrong_hash_or_a_wrong_archive_installs_nothing() {
    let (releases, workspace) = set_up();
    releases.publish("runc", "tampered");
    workspace.with("", "--root node").exits(2).says(&["cannot download runc", "SHA-256"]);
    let layer = releases.layer("runc", "runc") + &releases.layer("containerd", archive(&[("bin/ctr", "")]));
    workspace.with(&layer, "--root node").exits(1).says(&["has no bin/containerd"]);
    assert!(
        !workspace.has("node/usr") && !workspace.has("node/etc") && !workspace.has("node/var/lib/nodeup/state.json")
    );
}

#[test]
fn a_bad_config_makes_nothing_at_all() {
    let (releases, workspace) = set_up();
    let ran = workspace.with("hoks: []", "--root node --output json").exits(2);
    assert_eq!((&ran.json()["result"], &ran.json()["diagnostics"][0]["line"]), (&"failed".into(), &1.into()));
    assert!(!workspace.has("node") && releases.requests().is_empty());
}

#[test]
fn what_is_no_longer_wanted_goes_and_what_it_replaced_comes_back() {
    let (_releases, workspace) = set_up();
    workspace.write("node/etc/motd", "the OS's");
    fs::set_permissions(workspace.path("node/etc/motd"), fs::Permissions::from_mode(0o604)).unwrap();
    symlink("../run/resolv.conf", workspace.path("node/etc/resolv.conf")).unwrap();
    let files = ["/etc/motd", "/etc/resolv.conf", "/srv/a/b/c", "/srv/shared/ours"]
        .map(|path| format!("{{path: {path}, content: ours}}"));
    apply(&workspace, &format!("files: [{}]\ncontainerd: {{registryMirrors: {{a.test: [m.test]}}}}", files.join(", ")));
    assert_eq!(workspace.read("node/etc/resolv.conf"), "ours");
    workspace.write("node/srv/shared/theirs", "");

    apply(&workspace, "");
    assert_eq!((workspace.read("node/etc/motd"), workspace.mode("node/etc/motd")), ("the OS's".into(), 0o604));
    assert!(workspace.path("node/etc/resolv.conf").is_symlink() && workspace.has("node/srv/shared/theirs"));
    // An empty directory would hide `_default` from containerd.
    assert!(!workspace.has("node/srv/a") && !workspace.has("node/etc/containerd/certs.d/a.test"));
    assert!(!workspace.has(&format!("node/var/lib/nodeup/originals/{}", nodeup_types::Sha256Digest::of("the OS's"))));
}

#[test]
fn a_file_can_give_way_to_a_directory_and_back() {
    let (_releases, workspace) = set_up();
    for path in ["/etc/thing", "/etc/thing/deep/inside", "/etc/thing"] {
        apply(&workspace, &format!("files: [{{path: {path}, content: x}}]"));
        assert_eq!(workspace.read(&format!("node{path}")), "x");
    }
    workspace.write("node/etc/theirs/file", "");
    workspace
        .with("files: [{path: /etc/theirs, content: x}]", "--root node")
        .exits(1)
        .says(&["/etc/theirs", "directory"]);
}

#[test]
fn cni_plugins_that_an_add_on_has_replaced_are_left_alone() {
    let (releases, workspace) = set_up();
    apply(&workspace, "");
    workspace.write("node/opt/cni/bin/bridge", "the add-on's");
    assert!(apply(&workspace, "").changes().is_empty());

    let newer = releases.layer("cni", archive(&[("./ptp", "ptp 2"), ("./bridge", "bridge 2")]));
    assert_eq!(apply(&workspace, &newer).changes(), ["update /opt/cni/bin/*"]);
    assert_eq!(
        (workspace.read("node/opt/cni/bin/ptp"), workspace.has("node/opt/cni/bin/old")),
        ("ptp 2".into(), false)
    );

    apply(&workspace, "cni: {download: null, install: false}");
    assert_eq!(
        (workspace.read("node/opt/cni/bin/bridge"), workspace.has("node/opt/cni/bin/ptp")),
        ("the add-on's".into(), false)
    );
}

#[test]
fn a_link_in_the_tree_cannot_lead_a_write_outside_it() {
    let (_releases, workspace) = set_up();
    workspace.write("outside/untouched", "");
    fs::create_dir_all(workspace.path("node/var/cache/nodeup")).unwrap();
    symlink(workspace.path("outside"), workspace.path("node/var/cache/nodeup/v1")).unwrap();
    symlink(workspace.path("outside"), workspace.path("node/absolute")).unwrap();
    symlink("../outside", workspace.path("node/relative")).unwrap();
    apply(&workspace, "files: [{path: /absolute/a, content: x}, {path: /relative/b, content: x}]");
    assert_eq!(fs::read_dir(workspace.path("outside")).unwrap().count(), 1);
    assert!(workspace.has("node/outside/b"));
}

#[test]
fn a_secret_is_in_no_diff_whether_it_comes_goes_or_was_there() {
    let (_releases, workspace) = set_up();
    workspace.write("node/etc/key", "hunter1");
    fs::set_permissions(workspace.path("node/etc/key"), fs::Permissions::from_mode(0o600)).unwrap();
    let secret = |content| format!("files: [{{path: /etc/key, content: {content}, secret: true}}]");
    for layer in
        [secret("hunter2"), secret("hunter3"), "files: [{path: /etc/key, content: public}]".into(), String::new()]
    {
        for form in ["text", "json"] {
            let hash = nodeup_types::Sha256Digest::of("hunter2").to_string();
            workspace.with(&layer, &format!("--root node --dry-run -o {form}")).exits(0).hides("hunter").hides(&hash);
        }
        apply(&workspace, &layer).hides("hunter");
    }
    assert_eq!(workspace.read("node/etc/key"), "hunter1");
}

#[test]
fn a_newer_state_is_refused_and_a_damaged_one_is_replaced() {
    let (_releases, workspace) = set_up();
    apply(&workspace, "");
    workspace.write("node/var/lib/nodeup/state.json", r#"{"format": 99}"#);
    workspace.with("", "--root node").exits(1).says(&["format 99"]);
    assert_eq!(workspace.read("node/var/lib/nodeup/state.json"), r#"{"format": 99}"#);

    workspace.write("node/var/lib/nodeup/state.json", r#"{"format": 1, "fil"#);
    assert!(workspace.with("", "--root node -o json").exits(0).says(&["damaged"]).changes().is_empty());
    workspace.with("", "--root node").exits(0).hides("damaged");
}

#[test]
fn two_runs_at_once_take_turns() {
    let (releases, workspace) = set_up();
    let results = std::thread::scope(|scope| {
        let runs = [(); 2]
            .map(|()| scope.spawn(|| workspace.with("", "--root node -o json").exits(0).json()["result"].to_string()));
        std::collections::BTreeSet::from(runs.map(|run| run.join().unwrap()))
    });
    assert_eq!((results.len(), releases.requests().len()), (2, 4));
}

#[test]
fn the_state_of_every_format_still_opens() {
    let saved = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../testdata/state");
    let states: Vec<Vec<u8>> =
        (1..).map_while(|format| fs::read(saved.join(format!("format-{format}.json"))).ok()).collect();
    assert!(!states.is_empty());
    for state in states {
        let (_releases, workspace) = set_up();
        workspace.write("node/var/lib/nodeup/state.json", state);
        workspace.write("node/etc/saved.conf", "the config of that state had this file");
        let changes = apply(&workspace, "").hides("damaged").changes();
        assert!(changes.contains(&"delete /etc/saved.conf".into()), "{changes:?}");
    }
}

#[test]
fn without_a_state_what_is_on_a_node_is_its_first_generation() {
    let (releases, workspace) = set_up();
    let hook = "hooks: [{name: a, manifest: ExecStart=/bin/true}]";
    apply(&workspace, hook);
    fs::remove_dir_all(workspace.path("node/var/lib/nodeup")).unwrap();
    assert!(apply(&workspace, hook).changes().is_empty());
    apply(&workspace, &releases.layer("cni", archive(&[("./ptp", "ptp 2")])));
    assert!(!workspace.has("node/etc/systemd/system/a.service") && workspace.read("node/opt/cni/bin/ptp") == "ptp 2");
}

#[test]
fn on_a_new_machine_a_file_that_happens_to_match_is_not_taken() {
    let (_releases, workspace) = set_up();
    workspace.write("node/etc/motd", "same");
    fs::set_permissions(workspace.path("node/etc/motd"), fs::Permissions::from_mode(0o644)).unwrap();
    apply(&workspace, "files: [{path: /etc/motd, content: same}]");
    assert!(apply(&workspace, "").changes().is_empty());
}

#[test]
fn a_file_of_the_config_over_a_cni_plugin_is_maintained_and_the_plugin_then_restored() {
    let (_releases, workspace) = set_up();
    apply(&workspace, "");
    for content in ["one", "two"] {
        apply(&workspace, &format!("files: [{{path: /opt/cni/bin/bridge, content: {content}}}]"));
        assert_eq!(workspace.read("node/opt/cni/bin/bridge"), content);
    }
    apply(&workspace, "");
    assert_eq!(workspace.read("node/opt/cni/bin/bridge"), "bridge 1");
}

#[test]
fn respelling_a_path_through_a_link_keeps_the_file() {
    let (_releases, workspace) = set_up();
    fs::create_dir_all(workspace.path("node/usr/lib")).unwrap();
    symlink("usr/lib", workspace.path("node/lib")).unwrap();
    apply(&workspace, "files: [{path: /lib/a, content: x}]");
    assert!(apply(&workspace, "files: [{path: /usr/lib/a, content: x}]").changes().is_empty());
    assert_eq!(apply(&workspace, "").changes(), ["delete /usr/lib/a"]);
}

#[test]
fn a_new_version_with_the_old_hash_is_refused() {
    let (_releases, workspace) = set_up();
    apply(&workspace, "");
    for flags in ["--dry-run", ""] {
        let ran = workspace.with("kubelet: {version: 1.34.4}", &format!("--root node {flags}"));
        ran.exits(2).says(&["kubelet goes from 1.34.3 to 1.34.4 and keeps its sha256"]);
    }
    workspace.with("kubelet: {version: 1.34.4}", "--root node --force").exits(0);
}
