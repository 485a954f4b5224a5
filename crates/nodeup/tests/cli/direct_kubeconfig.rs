//! `cluster.joinBy: kubeconfig`, and k0s' join token, in the cases that need no node.

use std::io::Write;
use std::os::unix::fs::symlink;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{CertificateParams, DnType, KeyPair, date_time_ymd};
use serde_json::{Value, json};

use crate::root::{apply, set_up};
use crate::workspace::{MINIMAL, Workspace};

const KUBECONFIG: &str = "node/etc/kubernetes/kubelet.conf";
const CONFIG: &str = "node/var/lib/kubelet/config.yaml";
const STORE: &str = "node/var/lib/kubelet/pki";
const NODE: &str = "system:node:a";
const SECRET: &str = "hunter2hunter2";

/// A certificate that is valid in these years, and its key.
fn certificate(user: &str, group: &str, (from, until): (i32, i32)) -> [String; 2] {
    let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    params.distinguished_name.push(DnType::CommonName, user);
    params.distinguished_name.push(DnType::OrganizationName, group);
    (params.not_before, params.not_after) = (date_time_ymd(from, 1, 1), date_time_ymd(until, 1, 1));
    [params.self_signed(&key).unwrap().pem(), key.serialize_pem()]
}

fn embedded([certificate, key]: &[String; 2]) -> Value {
    json!({"client-certificate-data": STANDARD.encode(certificate), "client-key-data": STANDARD.encode(key)})
}

fn kubeconfig(name: &str, user: &Value) -> String {
    let ca = STANDARD.encode(rcgen::generate_simple_self_signed([]).unwrap().cert.pem());
    let cluster = json!({"server": "https://api.test:6443", "certificate-authority-data": ca});
    json!({"clusters": [{"name": "c", "cluster": cluster}], "users": [{"name": name, "user": user}]}).to_string()
}

fn layer(join_by: &str, source: impl Into<Value>) -> String {
    let cluster = json!({
        "apiServer": null, "caHash": null, "bootstrapToken": null,
        "joinBy": join_by, "kubeconfig": source.into(), "dns": ["10.96.0.10"],
    });
    format!("cluster: {cluster}\nnode: {{name: a}}\n")
}

fn direct(user: &Value) -> String {
    layer("kubeconfig", kubeconfig("u", user))
}

fn k0s_token(user: &str) -> String {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    packed.write_all(kubeconfig(user, &json!({"token": SECRET})).as_bytes()).unwrap();
    STANDARD.encode(packed.finish().unwrap())
}

#[test]
fn a_certificate_goes_into_the_kubelets_store_and_only_a_newer_one_replaces_a_rotated_one() {
    let (_releases, workspace) = set_up();
    let current = workspace.path(&format!("{STORE}/kubelet-client-current.pem"));
    let target = || std::fs::read_link(&current).unwrap().file_name().unwrap().to_str().unwrap().to_owned();
    let has = |pair: &[String; 2]| workspace.read(&format!("{STORE}/{}", target())).contains(&pair[0]);
    let first = certificate(NODE, "system:nodes", (2020, 2100));
    let config = direct(&embedded(&first));
    apply(&workspace, &config);
    assert!(has(&first) && workspace.mode(&format!("{STORE}/{}", target())) == 0o600);
    assert!(workspace.read(KUBECONFIG).contains("client-key: /var/lib/kubelet/pki/kubelet-client-current.pem"));
    assert!(workspace.read(CONFIG).contains("rotateCertificates: true"));
    assert!(!workspace.has("node/etc/kubernetes/bootstrap-kubelet.conf"));
    assert!(!workspace.read("node/etc/systemd/system/kubelet.service").contains("bootstrap"));

    // The cluster's signer may give a shorter life than the first certificate had.
    let rotated = certificate(NODE, "system:nodes", (2022, 2090));
    workspace.write(&format!("{STORE}/kubelet-client-2022.pem"), rotated.concat());
    std::fs::remove_file(&current).unwrap();
    symlink("/var/lib/kubelet/pki/kubelet-client-2022.pem", &current).unwrap();
    assert_eq!(apply(&workspace, &config).json()["result"], "unchanged");
    apply(&workspace, &format!("{config}kubelet: {{config: {{rotateCertificates: false}}}}"));
    apply(&workspace, &direct(&embedded(&certificate(NODE, "system:nodes", (2001, 2002)))));
    assert!(has(&rotated) && workspace.read(KUBECONFIG).contains("kubelet-client-current.pem"));

    let newer = certificate(NODE, "system:nodes", (2024, 2110));
    apply(&workspace, &direct(&embedded(&newer)));
    assert!(has(&newer));
    workspace.run("reset --yes --root node").exits(0);
    assert!(!workspace.has(STORE) && !workspace.has(KUBECONFIG));
}

#[test]
fn a_token_turns_rotation_off_and_a_joined_node_does_without_its_source() {
    let (_releases, workspace) = set_up();
    workspace.write("node/etc/given.conf", kubeconfig("u", &json!({"token": SECRET})));
    let config = layer("kubeconfig", json!({"file": "/etc/given.conf"}));
    workspace.with(&config, "--root node --dry-run").exits(0).says(&["rotateCertificates: false"]).hides(SECRET);
    apply(&workspace, &config).hides(SECRET);
    assert!(workspace.read(KUBECONFIG).contains(SECRET) && workspace.mode(KUBECONFIG) == 0o600);
    assert!(workspace.read(CONFIG).contains("rotateCertificates: false"));

    std::fs::remove_file(workspace.path("node/etc/given.conf")).unwrap();
    assert_eq!(apply(&workspace, &config).json()["result"], "unchanged");
}

#[test]
fn a_credential_that_is_not_this_nodes_is_refused_before_anything_is_written() {
    let (_releases, workspace) = set_up();
    for (user, group, years, words) in [
        ("system:node:b", "system:nodes", (2020, 2100), "has to be for system:node:a"),
        ("admin", "system:masters", (2020, 2100), "remove `cluster.joinBy`"),
        (NODE, "nodes", (2020, 2100), "not in the group system:nodes"),
        (NODE, "system:nodes", (2001, 2002), "has expired"),
    ] {
        workspace.with(&direct(&embedded(&certificate(user, group, years))), "--root node").exits(2).says(&[words]);
        assert!(!workspace.has("node/etc/kubernetes"));
    }
}

#[test]
fn a_kubeconfig_that_the_kubelet_could_not_use_is_refused_offline() {
    let workspace = Workspace::new(MINIMAL);
    let plugin = |version: &str| json!({"exec": {"command": "login", "apiVersion": version}});
    let rotating = direct(&json!({"token": SECRET})) + "kubelet: {config: {rotateCertificates: true}}";
    for (layer, words) in [
        (direct(&json!({})), "has no credential"),
        (direct(&json!({"client-certificate": "/etc/crt"})), "only one of a client certificate and its key"),
        (direct(&plugin("v1")), "no known apiVersion"),
        (direct(&plugin("client.authentication.k8s.io/v1")), "interactiveMode: Never"),
        (rotating, "drops the token or the plugin"),
        (layer("kubeconfig", Value::Null), "add the one that the kubelet is to use"),
        (layer("kubeconfg", Value::Null), "did you mean `kubeconfig`?"),
        (layer("bootstrap", k0s_token("controller-bootstrap")), "for a controller"),
        (layer("bootstrap", &k0s_token("kubelet-bootstrap")[..400]), "cut short"),
    ] {
        workspace.with(&layer, "validate").exits(2).says(&[words]).hides(SECRET).hides("H4sI");
    }
    workspace.with(&direct(&plugin("client.authentication.k8s.io/v1beta1")), "validate").exits(0);
}

#[test]
fn k0s_join_token_is_a_bootstrap_kubeconfig() {
    let ((_releases, workspace), token) = (set_up(), k0s_token("kubelet-bootstrap"));
    workspace.write("node/etc/k0s-token", format!("{token}\n"));
    apply(&workspace, &layer("bootstrap", token)).hides(SECRET);
    assert!(workspace.read("node/etc/kubernetes/bootstrap-kubelet.conf").contains(SECRET));
    assert!(apply(&workspace, &layer("bootstrap", json!({"file": "/etc/k0s-token"}))).changes().is_empty());
}
