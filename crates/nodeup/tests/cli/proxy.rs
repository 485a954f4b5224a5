//! `proxy` and `trust`, in the cases that need no node.

use crate::root::{apply, set_up};
use crate::workspace::{MINIMAL, Workspace, finish};

/// The config's proxy works with an empty environment, and repeated runs add it to no file
/// (<https://github.com/k0sproject/k0sctl/issues/400>).
#[test]
fn a_proxy_for_downloads_serves_them_and_is_written_nowhere() {
    let (releases, workspace) = set_up();
    // A proxy is asked for a whole URL.
    let (_, hash) = releases.publish("http://files.invalid/runc", "proxied");
    let layer = format!(
        "proxy: {{url: '{}', for: [downloads]}}\nrunc: {{download: {{urls: ['http://files.invalid/runc'], sha256: '{hash}'}}}}",
        releases.url
    );
    apply(&workspace, &layer);
    assert_eq!(workspace.read("node/usr/local/sbin/runc"), "proxied");
    assert_eq!(apply(&workspace, &layer).json()["result"], "unchanged");
    let written = workspace.snapshot().into_keys().filter(|path| path.starts_with(workspace.path("node/etc")));
    assert!(written.filter_map(|path| std::fs::read_to_string(path).ok()).all(|text| !text.contains("PROXY")));
}

#[test]
fn a_change_restarts_only_the_services_that_use_the_proxy() {
    let workspace = Workspace::new(MINIMAL);
    let layer = "proxy: {url: 'http://proxy.test:3128', noProxy: ['*.Corp.test'], for: [containerd]}\n\
                 cluster: {apiServer: 'https://[fd00::1]:6443', networks: [10.96.0.0/12]}\n";
    workspace.write("old.yaml", format!("{MINIMAL}---\n{}", layer.replace("3128", "80")));
    workspace.with(layer, "render").exits(0).says(&["internal,10.96.0.0/12,fd00::1,.svc,.cluster.local,.corp.test\""]);
    let report = workspace.with(layer, "--dry-run --against old.yaml -o json").exits(0);
    assert_eq!(report.changes(), ["update /etc/nodeup/proxy.env"]);
    let because = ["/etc/nodeup/proxy.env"];
    assert_eq!(
        report.json()["units"],
        serde_json::json!([{"name": "containerd.service", "action": "restart", "because": because}])
    );
}

#[test]
fn a_proxys_login_is_a_secret_wherever_it_comes_from() {
    let (_releases, workspace) = set_up();
    let url = "http://user:hunter2@proxy.test:3128";
    let inline = format!("proxy: {{url: '{url}'}}");
    for command in ["render", "render --merged", "render -o json", "--dry-run"] {
        workspace.with(&inline, command).exits(0).hides("hunter2");
    }
    workspace.with(&inline, "userdata --agent-path /bin/nodeup").exits(2).says(&["proxy.url"]).hides("hunter2");
    for layer in [inline.as_str(), "proxy: {url: {env: URL}}"] {
        _ = std::fs::remove_dir_all(workspace.path("node"));
        finish(workspace.command("--root node --conf base.yaml --conf -").env("URL", url), layer)
            .exits(0)
            .hides("hunter2");
        assert!(workspace.read("node/etc/nodeup/proxy.env").contains(&format!("https_proxy=\"{url}\"\n")));
        assert_eq!(workspace.mode("node/etc/nodeup/proxy.env"), 0o600);
    }
}

#[test]
fn a_ca_goes_where_each_os_looks_for_it() {
    let workspace = Workspace::new(MINIMAL);
    for (os, path) in [
        ("ubuntu", "/usr/local/share/ca-certificates/nodeup-1.crt"),
        ("amzn", "/etc/pki/ca-trust/source/anchors/nodeup-1.crt"),
        ("flatcar", "/etc/ssl/certs/nodeup-1.pem"),
    ] {
        workspace.with(&format!("node: {{os: {os}}}\ntrust: {{ca: [{{file: /a}}]}}"), "render").exits(0).says(&[path]);
    }
}

#[test]
fn what_cannot_work_is_refused_offline() {
    let workspace = Workspace::new(MINIMAL);
    for (layer, cause) in [
        ("proxy: {url: 'http://user:hunter2$@proxy.test'}", "percent escape"),
        ("proxy: {url: proxy.test}", "http://HOST:PORT"),
        ("proxy: {for: [kubelet]}", "add the proxy's URL"),
        ("proxy: {url: 'http://proxy.test', for: [docker]}", "downloads, packages"),
        ("proxy: {url: 'http://proxy.test', noProxy: ['a,b']}", "one for each entry"),
        ("trust: {ca: [/etc/ca.crt]}", "PEM"),
        ("trust: {ca: ['-----BEGIN PRIVATE KEY-----']}", "private key"),
    ] {
        workspace.with(layer, "validate").exits(2).says(&[cause]).hides("hunter2");
    }
}

#[test]
fn the_api_server_of_a_kubeconfig_goes_around_the_proxy() {
    let (_releases, workspace) = set_up();
    let ca = rcgen::generate_simple_self_signed([]).unwrap().cert.pem();
    let cluster = serde_json::json!({"server": "https://api.corp.test:6443", "certificate-authority": "/etc/ca.crt"});
    let kubeconfig =
        format!("{{clusters: [{{name: c, cluster: {cluster}}}], users: [{{name: u, user: {{token: t}}}}]}}");
    workspace.write("node/etc/ca.crt", ca);
    workspace.write("node/etc/join.conf", kubeconfig);
    for url in ["'http://proxy.test'", "'http://a:b@proxy.test'", "{file: /etc/url}"] {
        workspace.write("node/etc/url", "http://other.test");
        let cluster = "{apiServer: null, caHash: null, bootstrapToken: null, kubeconfig: {file: /etc/join.conf}}";
        apply(&workspace, &format!("proxy: {{url: {url}, for: [kubelet]}}\ncluster: {cluster}"));
        assert_eq!(workspace.read("node/etc/nodeup/proxy.env").matches(",api.corp.test\"\n").count(), 2, "{url}");
    }
}
