//! `status`, `rollback` and `reset`, on a tree that is not running.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::releases::Releases;
use crate::workspace::{TOKEN, Workspace};

const ROOT: &str = "--root node -o json";
const KUBELET: &str = "node/usr/local/bin/kubelet";

fn applied() -> (Releases, Workspace) {
    let releases = Releases::start();
    let workspace = Workspace::new(&releases.config());
    workspace.write("node/etc/motd", "the OS's");
    workspace.with("", ROOT).exits(0);
    (releases, workspace)
}

#[test]
fn a_rollback_needs_no_server_and_holds_until_the_config_changes() {
    let (releases, workspace) = applied();
    workspace.run("rollback --root node").exits(2).says(&["no earlier good generation"]);
    // The installed file is then the only copy of the old kubelet.
    fs::remove_dir_all(workspace.path("node/var/cache")).unwrap();
    let hook = "hooks: [{name: once, manifest: ExecStart=/bin/true}]\nfiles: [{path: /etc/motd, content: new}]";
    let upgrade = format!("{}{hook}", releases.layer("kubelet", "newer"));
    workspace.with(&upgrade, ROOT).exits(0);

    let (requests, before) = (releases.requests(), workspace.snapshot());
    let predicted = workspace.run(&format!("rollback {ROOT} --dry-run")).exits(0);
    assert!(workspace.snapshot() == before);
    let ran = workspace
        .run(&format!("rollback {ROOT}"))
        .exits(0)
        .says(&["does not undo whatever these hooks did: once.service"]);
    assert_eq!((predicted.changes(), releases.requests()), (ran.changes(), requests));
    assert_eq!([KUBELET, "node/etc/motd"].map(|path| workspace.read(path)), ["kubelet", "the OS's"]);

    let new_token = format!("{upgrade}\ncluster: {{bootstrapToken: zzzzzz.0123456789abcdef}}");
    for (layer, flags) in [(&upgrade, ""), (&upgrade, "--dry-run"), (&new_token, "")] {
        let held = workspace.with(layer, &format!("{ROOT} {flags}")).exits(0).says(&["rolled back by request"]);
        assert_eq!(held.json()["result"], "unchanged");
    }
    let generation = workspace.run(&format!("status {ROOT}")).exits(0).json()["generation"].clone();
    assert_eq!((&generation["number"], &generation["rolledBackFrom"]), (&json!(1), &json!(2)));

    workspace.with(&upgrade, &format!("{ROOT} --force")).exits(0);
    assert_eq!(workspace.read(KUBELET), "newer");
    workspace
        .run("status --root node")
        .exits(0)
        .says(&["Generation    3, from base.yaml + -", "goes back to 1"])
        .hides("rolled back");
}

#[test]
fn a_rollback_needs_none_of_the_sources_that_the_earlier_generation_had() {
    let (releases, workspace) = applied();
    let layer = |name: &str| {
        let (url, hash) = releases.publish(name, name);
        workspace.write(&format!("node/run/{name}"), name);
        format!(
            "proxy: {{url: {{file: /run/{name}.url}}, for: [kubelet]}}\n\
             files: [{{path: /etc/fetched, secret: true, content: {{urls: ['{url}'], sha256: '{hash}'}}}},\n\
             {{path: /etc/copied, content: {{file: /run/{name}}}}}]"
        )
    };
    for name in ["first", "second"] {
        workspace.write(&format!("node/run/{name}.url"), format!("http://{name}.test"));
        workspace.with(&layer(name), ROOT).exits(0);
    }
    fs::remove_dir_all(workspace.path("node/run")).unwrap();

    let requests = releases.requests();
    workspace.run(&format!("rollback {ROOT}")).exits(0);
    assert_eq!(["node/etc/fetched", "node/etc/copied"].map(|path| workspace.read(path)), ["first"; 2]);
    assert!(workspace.read("node/etc/nodeup/proxy.env").contains("first.test") && releases.requests() == requests);
}

#[test]
fn a_rollback_does_not_take_a_secret_for_what_a_missing_source_had_given() {
    let (_releases, workspace) = applied();
    workspace.with("files: [{path: /a, content: {file: /absent}}, {path: /b, content: b}]", ROOT).exits(0);
    workspace.with("files: [{path: /a, secret: true, content: hunter2}]", ROOT).exits(0);
    workspace.run(&format!("rollback {ROOT}")).exits(0).hides("hunter2");
    assert_eq!(workspace.mode("node/a"), 0o600);
}

#[test]
fn drift_that_cannot_be_looked_for_is_not_shown_as_none() {
    let (_releases, workspace) = applied();
    workspace.run("status --root node -o prometheus").says(&["nodeup_drift_unknown 0\n"]);
    fs::remove_file(workspace.path("node/etc/containerd/config.toml")).unwrap();
    workspace.write("node/etc/containerd/config.toml/in-the-way", "");
    workspace.run("status --root node").says(&["Drift         unknown: cannot write /etc/containerd/config.toml"]);
    workspace.run("status --root node -o prometheus").says(&["nodeup_drift_unknown 1\n"]);
    assert!(workspace.run(&format!("status {ROOT}")).json()["drift"]["error"].is_string());
}

#[test]
fn status_shows_drift_in_every_form_and_changes_nothing() {
    let (_releases, workspace) = applied();
    workspace.run("status --root node").exits(0).says(&["Run           done", "Drift         none"]);
    workspace.write("node/etc/containerd/config.toml", "edited");
    let before = workspace.snapshot();

    workspace.run("status --root node").exits(0).says(&["a run would update /etc/containerd/config.toml"]);
    let status = workspace.run(&format!("status --wait {ROOT}")).exits(0).hides(TOKEN).json();
    assert_eq!(status["drift"]["changes"], json!([{"path": "/etc/containerd/config.toml", "action": "update"}]));
    let metrics = workspace.run("status --root node -o prometheus").exits(0);
    let metrics = metrics.says(&["nodeup_drift{kind=\"changes\"} 1\n", "nodeup_run_state{state=\"done\"} 1\n"]).stdout;
    assert!(workspace.snapshot() == before);

    workspace.run("status --root node --textfile nodeup.prom").exits(0);
    assert_eq!(workspace.read("nodeup.prom"), metrics);
    workspace.run("status --root elsewhere").exits(1).says(&["has not run here"]);
    workspace.run("validate --conf base.yaml -o prometheus").exits(2);
}

#[test]
fn a_reset_leaves_only_what_was_there_and_what_is_not_the_kubelets() {
    let (_releases, workspace) = applied();
    workspace.with("files: [{path: /etc/motd, content: ours}]", ROOT).exits(0);
    for path in ["var/lib/kubelet/pki/key.pem", "etc/kubernetes/kubelet.conf", "var/lib/kubelet/notes", "data/precious"]
    {
        workspace.write(&format!("node/{path}"), "x");
    }
    fs::create_dir(workspace.path("node/var/lib/kubelet/pods")).unwrap();
    symlink(workspace.path("node/data"), workspace.path("node/var/lib/kubelet/pods/link")).unwrap();

    let before = workspace.snapshot();
    let predicted = workspace.run(&format!("reset {ROOT} --dry-run")).exits(0);
    assert!(workspace.snapshot() == before);
    assert_eq!(workspace.run(&format!("reset --yes {ROOT}")).exits(0).changes(), predicted.changes());

    let files = workspace.snapshot().into_iter().filter_map(|(path, file)| file.and(Some(path)));
    let expected = ["base.yaml", "node/data/precious", "node/etc/motd", "node/var/lib/kubelet/notes"];
    assert_eq!(files.collect::<Vec<_>>(), expected.map(|path| workspace.path(path)));
    assert_eq!(workspace.read("node/etc/motd"), "the OS's");
    assert_eq!(workspace.run(&format!("reset --yes {ROOT}")).exits(0).json()["result"], "unchanged");
    workspace.with("", ROOT).exits(0);
    assert_eq!(workspace.read(KUBELET), "kubelet");
}

#[test]
fn the_alert_rules_name_only_gauges_that_exist() {
    let metrics = crate::workspace::Workspace::new("").run("status --root node --output prometheus").stdout;
    let rules: serde_json::Value = serde_saphyr::from_str(include_str!("../../../../deploy/alerts.yaml")).unwrap();
    let expressions = rules["groups"][0]["rules"].as_array().unwrap().iter().map(|rule| rule["expr"].as_str().unwrap());
    let words = expressions.flat_map(|text| text.split(|letter: char| !letter.is_alphanumeric() && letter != '_'));
    let gauges = Vec::from_iter(words.filter(|word| word.starts_with("nodeup_")));
    assert!(
        gauges.len() > 5 && gauges.iter().all(|name| metrics.contains(&format!("# TYPE {name} gauge"))),
        "{metrics}"
    );
}
