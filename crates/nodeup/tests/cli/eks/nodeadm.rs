//! The binary under nodeadm's name, on a tree: its two phases, and the edits between them.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::Value;

use super::{USER_DATA, node_config};
use crate::workspace::{RunResult, Workspace, finish};

const CONFIG: &str = "node/etc/kubernetes/kubelet/config.json";
const TOML: &str = "node/etc/containerd/config.toml";
const MARKER: &str = "node/run/nodeadm/init";

fn nodeadm(workspace: &Workspace, arguments: &str) -> RunResult {
    finish(workspace.command(arguments).arg0("nodeadm"), "")
}

fn init(workspace: &Workspace, arguments: &str) -> RunResult {
    let usual = "--root node --facts eks-al2023 --config-cache /run/eks/nodeadm/config.json";
    nodeadm(workspace, &format!("init {usual} -c file://base.yaml -c file://drop-ins {arguments}"))
}

/// A tree after the phase `config`, and a script that has edited two of its files.
fn edited() -> Workspace {
    let workspace = Workspace::new(USER_DATA);
    workspace.write("drop-ins/README", "");
    fs::create_dir(workspace.path("node")).unwrap();
    init(&workspace, "--skip run").exits(0);
    assert!(!workspace.has(MARKER));
    workspace.write(CONFIG, workspace.read(CONFIG).replace("\"verbosity\": 2", "\"verbosity\": 6"));
    fs::set_permissions(workspace.path(TOML), fs::Permissions::from_mode(0o600)).unwrap();
    workspace
}

fn has_edits(workspace: &Workspace) -> [bool; 2] {
    [workspace.read(CONFIG).contains("\"verbosity\": 6"), workspace.mode(TOML) == 0o600]
}

#[test]
fn edits_between_the_phases_last_and_later_ones_are_drift() {
    let workspace = edited();
    init(&workspace, "--skip config").exits(0);
    assert!(workspace.has(MARKER));
    let same = "--root node --facts eks-al2023 --conf base.yaml -o json";
    assert_eq!(workspace.run(&format!("{same} --dry-run")).exits(0).changes(), [""; 0]);
    workspace.write(CONFIG, "{}");
    assert_eq!(workspace.run(same).exits(0).changes(), ["update /etc/kubernetes/kubelet/config.json"]);
    assert_eq!(has_edits(&workspace), [true, true]);

    init(&workspace, "--skip run").exits(0);
    init(&workspace, "--skip config").exits(0);
    assert_eq!(has_edits(&workspace), [false, false]);
}

#[test]
fn a_drop_in_replaces_only_the_files_that_it_changes_and_says_so() {
    let workspace = edited();
    workspace.write("drop-ins/A.YAML", node_config("{kubelet: {maxPodsExpression: '7'}}"));
    init(&workspace, "--skip config").exits(0).says(&["kubelet/config.json was edited, but the config now gives it"]);
    assert_eq!(has_edits(&workspace), [false, true]);
    // What nodeup itself has written since is no edit.
    fs::remove_file(workspace.path("drop-ins/A.YAML")).unwrap();
    init(&workspace, "--skip config").exits(0);
    assert!(workspace.read(CONFIG).contains("\"maxPods\": 29"));
}

#[test]
fn a_rollback_brings_back_the_edits_of_its_generation() {
    let workspace = edited();
    init(&workspace, "--skip config").exits(0);
    workspace.write("drop-ins/a.yaml", node_config("{kubelet: {maxPodsExpression: '7'}}"));
    init(&workspace, "--skip config").exits(0);
    workspace.run("rollback --root node").exits(0);
    assert_eq!(has_edits(&workspace), [true, true]);
}

#[test]
fn a_scripts_own_call_of_nodeadm_is_an_edit() {
    let workspace = edited();
    workspace
        .write("extra.yaml", node_config("{instance: {environment: {kubelet: {A: b}}}, kubelet: {flags: [--v=7]}}"));
    nodeadm(&workspace, "init --root node --facts eks-al2023 -s run -c file://base.yaml,file://extra.yaml").exits(0);
    init(&workspace, "--skip config").exits(0);
    assert!(workspace.read("node/etc/eks/kubelet/environment").contains("--v=7"));
    assert!(workspace.has("node/etc/systemd/system/kubelet.service.d/environment.conf"));
}

#[test]
fn the_cache_stands_in_for_sources_that_have_no_config() {
    let workspace = edited();
    let cache: Value = serde_json::from_str(&workspace.read("node/run/eks/nodeadm/config.json")).unwrap();
    assert_eq!([&cache["spec"]["cluster"]["name"], &cache["status"]["kubeletVersion"]], ["prod", "v1.34.3"]);
    let only_drop_ins = "init --root node --facts eks-al2023 -s config -c file://drop-ins";
    nodeadm(&workspace, only_drop_ins).exits(1).says(&["there is no NodeConfig in drop-ins"]);
    nodeadm(&workspace, &format!("{only_drop_ins} --config-cache /run/eks/nodeadm/config.json")).exits(0);
    assert_eq!(has_edits(&workspace), [true, true]);
}

#[test]
fn a_daemon_that_is_not_named_keeps_its_files() {
    let workspace = Workspace::new(USER_DATA);
    workspace.write("drop-ins/README", "");
    workspace.write(CONFIG, "{}");
    for phases in ["--skip run", ""] {
        init(&workspace, &format!("--daemon containerd {phases}")).exits(0);
        assert_eq!((workspace.has(TOML), workspace.read(CONFIG).as_str()), (true, "{}"));
    }
    init(&workspace, "--daemon docker").exits(1).says(&["write containerd or kubelet"]);
}

#[test]
fn config_check_and_dump_merge_the_sources() {
    let workspace = Workspace::new(USER_DATA);
    workspace.write(
        "more.json",
        r#"{"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": {"kubelet": {"flags": ["--v=1"]}}}"#,
    );
    let dumped = nodeadm(&workspace, "config dump -c file://base.yaml -c file://more.json").exits(0);
    assert_eq!(dumped.json()["spec"]["kubelet"]["flags"][1], "--v=1");
    nodeadm(&workspace, "--development config dump -c file://base.yaml -c file://more.json -o out/a.json").exits(0);
    assert_eq!(workspace.read("out/a.json"), dumped.stdout);
    nodeadm(&workspace, "config check -c file://out/a.json").exits(0);
    nodeadm(&workspace, "config check -c file://more.json").exits(1).says(&["`spec.cluster.name` is missing"]);
    for usage in ["config check -c file://absent", "config check -c https://a.test", "nothing"] {
        nodeadm(&workspace, usage).exits(1);
    }
}

#[test]
fn install_takes_nodeadms_place_and_keeps_a_way_back() {
    let workspace = Workspace::new("");
    let unit = "node/etc/systemd/system/nodeadm-run.service";
    workspace.write("node/usr/bin/nodeadm", "theirs");
    workspace.write(unit, "their unit");
    fs::create_dir_all(workspace.path("node/etc/systemd/system/multi-user.target.wants")).unwrap();
    symlink(
        "../nodeadm-run.service",
        workspace.path("node/etc/systemd/system/multi-user.target.wants/nodeadm-run.service"),
    )
    .unwrap();
    workspace.run("install --nodeadm --root node").exits(0);
    assert_eq!(workspace.run("install --nodeadm --root node -o json").exits(0).json()["result"], "unchanged");
    assert_eq!(fs::read_link(workspace.path("node/usr/bin/nodeadm")).unwrap().to_str(), Some("/usr/local/bin/nodeup"));
    assert_eq!(
        [workspace.read("node/usr/bin/nodeadm.orig"), workspace.read(&format!("{unit}.orig"))],
        ["theirs", "their unit"]
    );
    assert!(workspace.read(unit).contains("ExecStart=/usr/bin/nodeadm init --skip config"));
}

#[test]
fn a_token_is_a_signed_url_that_names_no_cluster() {
    let workspace = Workspace::new("");
    let mut command = workspace.command("eks get-token --cluster-name prod --region cn-north-1");
    command.envs([
        ("AWS_ACCESS_KEY_ID", "AKID"),
        ("AWS_SECRET_ACCESS_KEY", "hunter22"),
        ("AWS_SESSION_TOKEN", "a/b+c="),
    ]);
    command.env("KUBERNETES_EXEC_INFO", r#"{"apiVersion": "client.authentication.k8s.io/v1"}"#);
    let credential = finish(&mut command, "").exits(0).json();
    assert_eq!(credential["apiVersion"], "client.authentication.k8s.io/v1");
    let token = credential["status"]["token"].as_str().unwrap().strip_prefix("k8s-aws-v1.").unwrap();
    let url = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token).unwrap()).unwrap();
    assert!(
        url.starts_with("https://sts.cn-north-1.amazonaws.com.cn/?Action=GetCallerIdentity&Version=2011-06-15&"),
        "{url}"
    );
    assert!(
        url.contains("&X-Amz-Expires=60&X-Amz-SignedHeaders=host%3Bx-k8s-aws-id&X-Amz-Security-Token=a%2Fb%2Bc%3D&"),
        "{url}"
    );
    assert!(!url.contains("prod") && !url.contains("hunter22"));
}

/// Runs a phase on the EKS image with one more fact.
fn init_with(workspace: &Workspace, (fact, value): (&str, Value), arguments: &str) -> RunResult {
    let mut facts = workspace.run("facts --facts eks-al2023 -o json").json();
    facts[fact] = value;
    (facts["zone"], facts["privateIpv4"], facts["privateDnsName"]) = ("z".into(), "10.0.0.7".into(), "a.test".into());
    workspace.write("facts.json", facts.to_string());
    nodeadm(workspace, &format!("init --root node --facts facts.json -c file://base.yaml {arguments}"))
}

#[test]
fn an_edit_outlasts_a_fact_that_the_script_has_changed() {
    let workspace = edited();
    for _ in 0..2 {
        init_with(&workspace, ("nvidiaRuntime", true.into()), "--skip config").exits(0);
        assert_eq!(has_edits(&workspace), [true, true]);
    }
}

#[test]
fn a_copy_of_a_nodes_disk_has_no_way_back_to_that_node() {
    let workspace = edited();
    for instance in ["i-1", "i-2"] {
        init_with(&workspace, ("instanceId", instance.into()), "--skip run").exits(0);
        init_with(&workspace, ("instanceId", instance.into()), "--skip config").exits(0);
    }
    workspace.run("rollback --root node").exits(2);
    assert!(workspace.read(CONFIG).contains("aws:///z/i-2"));
}
