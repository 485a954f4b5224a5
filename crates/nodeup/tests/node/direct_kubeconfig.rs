//! Joining by a kubeconfig that is the kubelet's own, and by k0s' join token.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nodeup_testbed::wait_for;
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, Issuer, KeyPair};
use serde_json::{Value, json};

use crate::doctor::doctor;
use crate::pool::allow_taints;
use crate::world::{CONTAINERD, KUBELET, TIMEOUT, World, layers};

const WATCHED: [&str; 2] = [CONTAINERD, KUBELET];
const CURRENT: &str = "readlink /var/lib/kubelet/pki/kubelet-client-current.pem";

fn kubeconfig(world: &World, user: &Value) -> String {
    let ca = STANDARD.encode(world.cluster.ca_pem());
    let cluster = json!({"server": world.cluster.api_server(), "certificate-authority-data": ca});
    json!({"clusters": [{"name": "c", "cluster": cluster}], "users": [{"name": "u", "user": user}]}).to_string()
}

fn layer(join_by: &str, source: impl Into<Value>) -> String {
    let cluster = json!({"apiServer": null, "caHash": null, "bootstrapToken": null, "joinBy": join_by, "kubeconfig": source.into()});
    format!("cluster: {cluster}")
}

/// A certificate of node1's that is near the end of its long life, so that a kubelet rotates it at once, and its key.
fn ageing_certificate(world: &World) -> [String; 2] {
    let (ca, mut params) = (world.cluster.authority(), CertificateParams::default());
    let issuer = Issuer::from_ca_cert_pem(&ca.pem(), KeyPair::from_pem(&ca.key_pem()).unwrap()).unwrap();
    params.distinguished_name.push(DnType::CommonName, "system:node:node1");
    params.distinguished_name.push(DnType::OrganizationName, "system:nodes");
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    params.not_after = time::OffsetDateTime::now_utc() + time::Duration::DAY;
    let key = KeyPair::generate().unwrap();
    [params.signed_by(&key, &issuer).unwrap().pem(), key.serialize_pem()]
}

/// The user of a kubeconfig whose plugin is this program.
fn plugin(command: &str) -> Value {
    let variables = json!([{"name": "KIND", "value": "ExecCredential"}]);
    let version = "client.authentication.k8s.io/v1";
    json!({"exec": {"apiVersion": version, "interactiveMode": "Never", "command": command, "env": variables}})
}

/// A plugin that needs a variable of its kubeconfig's, and one of the kubelet's.
fn script(status: &Value) -> String {
    let answer = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "$KIND", "status": status});
    format!("#!/bin/sh -eu\ntest \"$REGION\" = north\ncat <<END\n{answer}\nEND\n")
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_given_certificate_leads_to_a_pod_and_never_replaces_the_one_that_it_is_rotated_for() {
    let world = World::bare();
    let [certificate, key] = ageing_certificate(&world).map(|pem| STANDARD.encode(pem));
    let user = json!({"client-certificate-data": certificate, "client-key-data": key});
    world.node.write("/run/given.conf", kubeconfig(&world, &user), 0o600).unwrap();
    let direct = layer("kubeconfig", json!({"file": "/run/given.conf"}));
    let renamed = layers(&[&direct, "node: {name: other}"]);
    world.run(&renamed, &[]).assert_fails(2, &["\"system:node:node1\", and has to be for system:node:other"]);

    world.apply(&direct);
    let rotated = wait_for("a rotation", TIMEOUT, || world.node.sh(&format!("{CURRENT} | grep -v config"))).unwrap();
    world.starts_a_pod("app");
    world.assert_idempotent(&direct, &WATCHED);
    assert_eq!(world.node.sh(CURRENT).unwrap(), rotated);

    world.node.sh("rm /run/given.conf").unwrap();
    world.assert_idempotent(&direct, &WATCHED);
    doctor(&world.node, "").assert("ok", "accepts the kubelet's certificate");
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_plugin_that_the_config_installs_serves_the_kubelet_and_nodeup_in_a_pool() {
    let world = World::in_pool("drain: {when: always}");
    let patch = r#"{"data": {"kubelet": "{maxPods: 77, rotateCertificates: true}"}}"#;
    world.cluster.kubectl(&["patch", "configmap/kubelet-config", "-n=kube-system", "-p", patch]).unwrap();
    let [certificate, key] = ageing_certificate(&world);
    let good = script(&json!({"clientCertificateData": certificate, "clientKeyData": key}));
    world.node.write("/run/given.conf", kubeconfig(&world, &plugin("log-in")), 0o600).unwrap();
    let with = |script: &str, more: &str| {
        let files = json!({"files": [{"path": "/usr/local/bin/log-in", "mode": "0700", "content": script}]});
        let source = layer("kubeconfig", json!({"file": "/run/given.conf"}));
        layers(&[&source, &files.to_string(), "kubelet: {environment: {REGION: north}}", more])
    };
    world.run(&with(&good, ""), &[]).assert_fails(1, &["exec plugin log-in", "also set `cluster.dns`"]);

    let dns = "cluster: {dns: [10.96.0.10]}";
    world.apply(&with(&good, dns));
    let config = world.node.read("/var/lib/kubelet/config.yaml").unwrap();
    assert!(config.contains("maxPods: 77") && config.contains("rotateCertificates: false"), "{config}");
    world.assert_idempotent(&with(&good, dns), &WATCHED);
    world.starts_a_pod("app");
    doctor(&world.node, "").assert("ok", "accepts what the kubelet's exec plugin gives");
    assert!(world.node.sh("nodeup status").unwrap().contains("done"));

    let drained = world.change(&with(&good, &format!("{dns}\nkubelet: {{config: {{maxPods: 78}}}}")), &WATCHED);
    assert!(drained.report["effects"].to_string().contains("drain"), "{}", drained.log);
    assert_eq!(world.cluster.kubectl(&["get", "pods", "-o=name"]).unwrap(), "");

    // A working node is given no credential that fails, or that is someone else's.
    let bootstrapper = script(&json!({"token": world.token}));
    world.node.write("/usr/local/bin/other", bootstrapper, 0o700).unwrap();
    for (command, status, words) in [("missing", 1, "name it in the next"), ("other", 2, "system:bootstrap:")] {
        let other = format!("{dns}\n---\n{}", layer("kubeconfig", kubeconfig(&world, &plugin(command))));
        world.run(&with(&good, &other), &[]).assert_fails(status, &[words]);
    }
    let broken = with("#!/bin/sh\necho no login >&2; exit 3", &format!("{dns}\nwait: {{timeout: 10s}}"));
    world.assert_rolls_back(&broken, &["no login"]);

    world.node.reboot().unwrap();
    world.apply(&with(&good, &format!("{dns}\nkubelet: {{config: {{maxPods: 78}}}}")));
    world.starts_a_pod("rebooted");
    allow_taints(&world.cluster);
    world.node.sh("nodeup reset --drain --yes; ! test -e /etc/kubernetes/kubelet.conf").unwrap();
    assert_eq!(world.cluster.kubectl(&["get", "nodes", "-o=name"]).unwrap(), "");
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_token_of_k0s_shape_leads_to_a_pod() {
    let world = World::bare();
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    packed.write_all(kubeconfig(&world, &json!({"token": world.token})).as_bytes()).unwrap();
    let token = STANDARD.encode(packed.finish().unwrap());
    world.run(&layer("kubeconfig", &*token), &[]).assert_fails(2, &["system:bootstrap:", "remove `cluster.joinBy`"]);

    world.apply(&layer("bootstrap", &*token));
    world.starts_a_pod("app");
    world.assert_idempotent(&layer("bootstrap", token), &WATCHED);
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_nodes_own_token_leads_to_a_pod_as_it_is_and_from_a_plugin() {
    let mut world = World::bare();
    // Each run is checked not to print it.
    world.token = world.cluster.node_token().unwrap();
    let given = layer("kubeconfig", kubeconfig(&world, &json!({"token": world.token})));
    world.run(&layers(&[&given, "node: {name: other}"]), &[]).assert_fails(2, &["has to be for system:node:other"]);
    world.apply(&given);
    world.starts_a_pod("app");
    doctor(&world.node, "").assert("ok", "accepts the kubelet's token");
    world.run(&layers(&[&given, "node: {name: other}"]), &[]).assert_fails(2, &["joined as node1"]);
    let wrong = layer("kubeconfig", kubeconfig(&world, &json!({"token": "wrong"})));
    world.run(&wrong, &[]).assert_fails(1, &["refuses the token for the kubelet"]);

    world.node.write("/usr/local/bin/log-in", script(&json!({"token": world.token})), 0o700).unwrap();
    let by_plugin = layer("kubeconfig", kubeconfig(&world, &plugin("/usr/local/bin/log-in")));
    let ran = world.change(&layers(&[&by_plugin, "kubelet: {environment: {REGION: north}}"]), &WATCHED);
    assert_eq!(ran.units(), ["restart kubelet.service"]);
    world.starts_a_pod("by-plugin");
}
