//! `nodeup doctor` on a real node.

use nodeup_testbed::{Authority, Node, RegistryOptions, sha256};
use serde_json::{Value, json};

use crate::world::{World, disk};

pub(crate) struct Findings {
    status: i32,
    checks: Vec<Value>,
}

pub(crate) fn doctor(node: &Node, arguments: &str) -> Findings {
    doctor_after("", node, arguments)
}

/// `setup` is a line of shell that runs first.
pub(crate) fn doctor_after(setup: &str, node: &Node, arguments: &str) -> Findings {
    let output = node.exec(&["sh", "-c", &format!("{setup}\nnodeup doctor --output json {arguments}")]).unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let (status, checks) = (output.status.code().unwrap(), report["checks"].as_array().unwrap().clone());
    assert_eq!(status, i32::from(checks.iter().any(|check| check["result"] == "failed")), "{report:#}");
    assert!(!report.to_string().contains("zq7"), "{report:#}");
    Findings { status, checks }
}

impl Findings {
    /// Asserts that some check has this result, and these words in its name, message or remedy.
    #[track_caller]
    pub(crate) fn assert(&self, result: &str, words: &str) {
        let text =
            |check: &Value| format!("{}: {} {}", check["name"], check["message"], check["remedy"]).replace('"', "");
        let found = self.checks.iter().find(|check| check["result"] == result && text(check).contains(words));
        let check = found.unwrap_or_else(|| panic!("no {result} check has {words:?}: {:#}", json!(self.checks)));
        assert_eq!(check["remedy"].is_string(), matches!(result, "failed" | "warning"), "{check}");
    }

    #[track_caller]
    pub(crate) fn assert_healthy(&self) {
        assert_eq!(self.status, 0, "{:#}", json!(self.checks));
    }
}

#[test]
#[ignore = "needs root on Linux"]
fn doctor_names_what_stops_a_join_and_its_bundle_holds_no_secret() {
    let world = World::bare();
    finds_each_fault(&world);
    examines_a_kops_node_that_gets_no_config(&world.node);
    bundles_no_secret(&world);
}

fn finds_each_fault(world: &World) {
    let (node, cluster, before) = (&world.node, &world.cluster, disk(&world.node));
    let with = |layer: &str| {
        world.configure(layer);
        doctor(node, "--conf /run/node.yaml")
    };
    let found = doctor(node, "");
    found.assert("failed", "--conf");
    found.assert("ok", "10250 is free");
    let found = with("");
    found.assert_healthy();
    for words in
        ["dns: api.test is", "the CA vouches", "accepts the bootstrap token", "clock:", "has images.test/pause:1"]
    {
        found.assert("ok", words);
    }
    assert_eq!(disk(node), before);
    node.sh("test ! -e /var/lib/nodeup").unwrap();

    with("kubelet: {versoin: 1}").assert("failed", "did you mean");
    with("cluster: {apiServer: 'nowhere.test:6443'}").assert("failed", "dns: cannot look up nowhere.test");
    with("cluster: {apiServer: 'api.test:6444'}").assert("failed", "api-server: cannot reach");
    with(&format!("cluster: {{caHash: '{}'}}", sha256("other"))).assert("failed", &cluster.ca_hash());
    let stranger = Authority::new("stranger", &rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    with(&json!({"cluster": {"caHash": null, "ca": stranger.pem()}}).to_string()).assert("failed", "cannot trust");
    with("kubelet: {version: 1.29.0}").assert("failed", "version: kubelet 1.29.0");
    let token = cluster.create_token().unwrap();
    cluster.expire_token(&token).unwrap();
    with(&format!("cluster: {{bootstrapToken: {token}}}")).assert("failed", "kubeadm token create");

    let status = json!({"conditions": [{"type": "Ready", "status": "True"}], "nodeInfo": {"bootID": "other"}});
    let twin = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "twin"}, "status": status});
    std::fs::write(cluster.dir().join("twin.json"), twin.to_string()).unwrap();
    cluster.kubectl(&["create", "-f", cluster.dir().join("twin.json").to_str().unwrap()]).unwrap();
    with("node: {name: twin}").assert("failed", "another machine is Ready as twin");

    let private =
        cluster.start_registry(5001, RegistryOptions { authority: Some(&stranger), ..Default::default() }).unwrap();
    let registry = cluster.registry_url();
    let endpoints = ["/mirror/images", "/mirror/other/v2", "/v2/absent/deeper"].map(|path| format!("{registry}{path}"));
    let mirrors = json!({
        "images.test": endpoints, "a.test": ["files.test"], "b.test": ["registry.test:5000"],
        "c.test": [&registry], "d.test": [&private.host],
    });
    let found = with(&json!({"containerd": {"registryMirrors": mirrors}}).to_string());
    found.assert("failed", &format!("write the endpoint as {registry}/v2/mirror/images"));
    found.assert("failed", &format!("write the endpoint as {registry}/v2/mirror/other"));
    found.assert("failed", "/v2/absent/deeper is the wrong path");
    found.assert("failed", "files.test/v2 answers 404 Not Found, and not as a registry");
    found.assert("failed", "write http://");
    found.assert("failed", "give its CA as `ca` of registry.test:5001");
    found.assert("warning", "--image");
    doctor(node, "--conf /run/node.yaml --image c.test/typo:1").assert("failed", "does not have c.test/typo:1");

    // The node's clock is the host's, so the skew comes from a server that reports another time. That server also
    // occupies the kubelet's port.
    let identity = stranger.server("localhost", vec!["localhost".into()]).unwrap();
    node.write("/run/server.pem", identity.certificate.pem() + &identity.key.serialize_pem(), 0o600).unwrap();
    node.write("/run/version", "HTTP/1.0 200 OK\r\nDate: Mon, 01 Jan 2024 00:00:00 GMT\r\n\r\n", 0o644).unwrap();
    node.write("/run/swaps", "Filename Type Size Used Priority\n/swapfile file 1024 0 -2\n", 0o644).unwrap();
    node.sh("systemd-run -u squatter -p WorkingDirectory=/run openssl s_server -HTTP -cert server.pem -accept 10250
        mount --bind /run/swaps /proc/swaps
        mount -t tmpfs -o size=1m full /var/lib/containerd && head -c 950k /dev/zero >/var/lib/containerd/filler
        timeout 60 sh -c 'until ss -ltn | grep -q :10250; do sleep 0.1; done'")
        .unwrap();
    let found = with("cluster: {apiServer: 'localhost:10250'}");
    for words in ["s ahead of the cluster's", "10250, which openssl (process", "swap is on, in /swapfile", "below 15%"]
    {
        found.assert("failed", words);
    }
    let text = String::from_utf8(node.exec(&["nodeup", "doctor", "--conf", "/run/node.yaml"]).unwrap().stdout).unwrap();
    assert!(text.contains("FAIL  swap") && text.contains("remedy: run `swapoff -a`"), "{text}");
    node.sh("systemctl stop squatter && umount /proc/swaps /var/lib/containerd").unwrap();
}

/// With no `--conf` and no generation, the config is the one that the unit names.
fn examines_a_kops_node_that_gets_no_config(node: &Node) {
    let ca = Authority::new("kubernetes-ca", &rcgen::PKCS_ECDSA_P256_SHA256).unwrap().pem();
    let boot = json!({
        "CloudProvider": "metal", "ClusterName": "c.test", "InstanceGroupName": "nodes", "InstanceGroupRole": "Node",
        "ConfigServer": {"servers": ["https://kops-controller.internal.c.test:3988/"], "CACertificates": ca},
    });
    node.write("/run/kube_env.yaml", boot.to_string(), 0o600).unwrap();
    let unit = "/run/systemd/system/kops-configuration.service";
    node.write(unit, "[Service]\nExecStart=/usr/local/bin/nodeup --conf=/run/kube_env.yaml --v=8\n", 0o644).unwrap();
    doctor(node, "").assert("failed", "cannot look up kops-controller.internal.c.test");
    node.sh(&format!("rm {unit}")).unwrap();
}

/// Every secret has `zq7` in it, and a hook prints them all to the journal.
fn bundles_no_secret(world: &World) {
    let node = &world.node;
    let client = Authority::new("a", &rcgen::PKCS_ECDSA_P256_SHA256).unwrap().client("n", "").unwrap();
    let (key, note) = (client.key.serialize_pem(), world.cluster.publish("note", "note"));
    node.write("/run/password", "zq7 \"from\" a file\n", 0o600).unwrap();
    node.write("/etc/nodeup/env", "HEADER=zq7variable\n", 0o600).unwrap();
    let tell = "cat /etc/planted-* /etc/nodeup/env /run/password /etc/containerd/config.toml /etc/kubernetes/*.conf \
        /etc/containerd/certs.d/*/hosts.toml /etc/containerd/certs.d/*/client.key /etc/kubernetes/kubelet.env \
        /etc/kubernetes/credential-providers.yaml /etc/nodeup/proxy.env /var/lib/kubelet/pki/kubelet.key
        printf '\\n%s\\n' \"$DB_PASSWORD\" zq7inline zq7proxy zq7kubelet told-all";
    let layer = json!({
        "containerd": {"registries": {"registry.test:5000": {
            "insecure": true,
            "auth": {"username": "nodes", "password": {"file": "/run/password"}},
            "client": {"cert": client.certificate.pem(), "key": key},
            "headers": {
                "X-Pool": {"env": "HEADER"}, "X-Api-Key": "zq7inline", "X-Run": {"exec": ["echo", "zq7command"]},
            },
        }}},
        "kubelet": {
            "environment": {"AWS_SECRET_ACCESS_KEY": "zq7kubelet"},
            "credentialProviders": [{
                "name": "idle", "matchImages": ["none.test"], "env": [{"name": "API_TOKEN", "value": "zq7provider"}],
                "download": {"urls": [format!("{note}?sig=zq7signature")], "sha256": sha256("note")},
            }],
        },
        "proxy": {"url": "http://me:zq7proxy@proxy.test:3128", "for": ["kubelet"], "noProxy": [".test"]},
        "files": [
            {"path": "/etc/planted-inline", "content": "\nfirst zq7 line\nuser: zq7second\n", "secret": true},
            {"path": "/etc/planted-output", "content": {"exec": ["echo", "zq7output"]}},
            {"path": "/etc/unmarked", "content": "zq7unmarked"},
            {"path": "/etc/tell", "content": tell},
        ],
        "hooks": [{
            "name": "tell",
            "manifest": "Type=oneshot\nEnvironment=DB_PASSWORD=zq7database\nExecStart=/bin/sh /etc/tell\n",
        }],
    });
    world.apply(&layer.to_string());
    world.cluster.wait_ready(node).unwrap();
    node.sh("systemctl restart tell && journalctl --sync && rm /run/password").unwrap();
    let journal = node.sh("journalctl --no-pager -u tell").unwrap();
    assert!(journal.contains("zq7command") && journal.contains(&world.token), "{journal}");

    let found = doctor(node, "--bundle /run/support.tar.gz");
    found.assert_healthy();
    for words in
        ["last applied", "the kubelet's certificate", "is this machine, and is Ready", "10250 is the kubelet's"]
    {
        found.assert("ok", words);
    }
    assert_eq!(node.sh("stat -c %a /run/support.tar.gz").unwrap(), "600\n");
    let all = node.sh("tar -tf /run/support.tar.gz && tar -xOf /run/support.tar.gz").unwrap();
    for wanted in
        ["journal/kubelet.service.log", "plan/var/lib/kubelet/config.yaml", "checks.json", "told-all", "X-Pool"]
    {
        assert!(all.contains(wanted), "the bundle lacks {wanted}");
    }
    let kubelets_key = node.read("/var/lib/kubelet/pki/kubelet.key").unwrap();
    let keys = [&key, &kubelets_key].map(|pem| pem.lines().nth(2).unwrap());
    for secret in ["zq7", &world.token[7..]].into_iter().chain(keys) {
        assert_eq!(all.lines().filter(|line| line.contains(secret)).collect::<Vec<_>>(), [""; 0]);
    }

    node.sh("systemctl stop kubelet").unwrap();
    doctor(node, "").assert("failed", "journalctl -u kubelet.service");
}
