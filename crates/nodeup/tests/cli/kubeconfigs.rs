//! `cluster.kubeconfig`, in the cases that need no node.

use serde_json::{Value, json};

use crate::root::{apply, set_up};
use crate::workspace::{MINIMAL, Workspace};

const BOOTSTRAP: &str = "node/etc/kubernetes/bootstrap-kubelet.conf";
const ENVIRONMENT: &str = "node/etc/kubernetes/kubelet.env";

fn kubeconfig(settings: Value) -> String {
    let mut cluster = json!({"server": "https://api.test:6443", "certificate-authority": "/etc/join/ca.pem"});
    cluster.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    json!({"clusters": [{"name": "c", "cluster": cluster}], "users": [{"name": "u", "user": {"token": "t"}}]})
        .to_string()
}

fn layer(source: impl Into<Value>, files: Value) -> String {
    let cluster = json!({"apiServer": null, "caHash": null, "bootstrapToken": null, "kubeconfig": source.into(), "dns": ["10.96.0.10"]});
    format!("cluster: {cluster}\nfiles: {files}\n")
}

fn ca() -> String {
    rcgen::generate_simple_self_signed([]).unwrap().cert.pem()
}

#[test]
fn its_ca_may_be_a_file_that_the_config_writes() {
    let ca = ca();
    let written = json!({"path": "/etc/join/ca.pem", "content": ca});
    let beside = json!({"path": "/etc/join/config", "content": kubeconfig(json!({"certificate-authority": "ca.pem"}))});
    for layer in [
        layer(kubeconfig(json!({"certificate-authority-data": ""})), json!([written])),
        layer(json!({"file": "/etc/join/config"}), json!([written, beside])),
    ] {
        let (_releases, workspace) = set_up();
        apply(&workspace, &layer);
        assert_eq!(workspace.read("node/etc/kubernetes/pki/ca.crt"), ca);
        assert_eq!(apply(&workspace, &layer).json()["result"], "unchanged");
    }
}

#[test]
fn the_kubelet_gets_its_server_name_and_its_proxy() {
    let ((_releases, workspace), files) = (set_up(), json!([{"path": "/etc/join/ca.pem", "content": ca()}]));
    let url = "http://nodes:hunter2@p.test:3128";
    let proxied = layer(kubeconfig(json!({"tls-server-name": "front.test", "proxy-url": url})), files.clone());
    let direct = layer(kubeconfig(json!({"tls-server-name": "", "proxy-url": ""})), files);
    workspace.with(&proxied, "--root node --dry-run").exits(0).hides("hunter2");
    apply(&workspace, &proxied).hides("hunter2");
    let written: Value = serde_saphyr::from_str(&workspace.read(BOOTSTRAP)).unwrap();
    assert_eq!(
        ["tls-server-name", "proxy-url"].map(|key| &written["clusters"][0]["cluster"][key]),
        ["front.test", url]
    );
    assert!(workspace.read(ENVIRONMENT).ends_with(&format!("HTTPS_PROXY=\"{url}\"\n")));
    assert_eq!(workspace.mode(ENVIRONMENT), 0o600);
    assert_eq!(apply(&workspace, &proxied).json()["result"], "unchanged");

    workspace.with(&direct, "--root node --dry-run").exits(0).says(&["kubelet.env"]).hides("hunter2");
    apply(&workspace, &direct).hides("hunter2");
    assert!(!(workspace.read(BOOTSTRAP) + &workspace.read(ENVIRONMENT)).contains("p.test"));

    // Beside a proxy for all of the kubelet's requests, the server must be no exception.
    apply(&workspace, &format!("{proxied}proxy: {{url: '{url}', for: [kubelet]}}")).hides("only one proxy");
    assert!(!workspace.read("node/etc/nodeup/proxy.env").contains("api.test"));
    apply(&workspace, &format!("{proxied}proxy: {{url: 'http://q.test', for: [kubelet]}}")).says(&["only one proxy"]);
}

#[test]
fn credential_providers_that_inherit_its_proxy_draw_a_warning_until_there_are_exclusions() {
    let ((_releases, workspace), files) = (set_up(), json!([{"path": "/etc/join/ca.pem", "content": ca()}]));
    let proxied = layer(kubeconfig(json!({"proxy-url": "http://p.test:3128"})), files);
    let providers = "credentialProviders: [{name: helper, matchImages: [r.test]}]";
    let run = |rest: &str| workspace.with(&format!("{proxied}{rest}"), "--root node").exits(0);
    run("").hides("as NO_PROXY");
    run(&format!("kubelet: {{{providers}}}")).says(&["as NO_PROXY"]);
    run(&format!("kubelet: {{{providers}, environment: {{no_proxy: r.test}}}}")).hides("as NO_PROXY");
    run(&format!("kubelet: {{{providers}}}\nproxy: {{url: 'http://p.test:3128', for: [kubelet]}}"))
        .hides("as NO_PROXY");
}

#[test]
fn a_kubeconfig_that_cannot_work_is_refused_offline() {
    let workspace = Workspace::new(MINIMAL);
    for (settings, cause) in [
        (json!({"insecure-skip-tls-verify": true}), "insecure-skip-tls-verify"),
        (json!({"server": "http://api.test"}), "no https server"),
        (json!({"certificate-authority": "ca.pem"}), "has no CA"),
        (json!({"proxy-url": "nodes:hunter2@p.test"}), "proxy-url"),
    ] {
        workspace.with(&layer(kubeconfig(settings), json!([])), "validate").exits(2).says(&[cause]).hides("hunter2");
    }
    let usable = kubeconfig(json!({"tls-server-name": "front.test", "proxy-url": "socks5://p.test:1080"}));
    workspace.with(&layer(usable, json!([])), "validate").exits(0);
}
