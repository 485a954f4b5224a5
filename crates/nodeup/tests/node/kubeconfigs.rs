//! Joining by a kubeconfig that says more than where the server is.

use serde_json::json;

use crate::doctor::doctor;
use crate::proxy::start_proxy;
use crate::world::{CONTAINERD, KUBELET, World};

const KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";

/// The credential is an X.509 version 1 certificate. The kubeconfig names it and the CA by paths that the config
/// writes.
fn layer(world: &World, mut cluster: serde_json::Value, more: &str) -> String {
    let group = "system:bootstrappers:kubeadm:default-node-token";
    let [certificate, key] = world.cluster.authority().client_of_version_1("joiner", group).unwrap();
    cluster["certificate-authority"] = "/etc/join/ca.pem".into();
    let kubeconfig = json!({
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": {"client-certificate": "/etc/join/crt", "client-key": "/etc/join/key"}}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "x",
    });
    let config = json!({
        "cluster": {"apiServer": null, "caHash": null, "bootstrapToken": null, "kubeconfig": kubeconfig.to_string()},
        "files": [
            {"path": "/etc/join/ca.pem", "content": world.cluster.ca_pem()},
            {"path": "/etc/join/crt", "content": certificate},
            {"path": "/etc/join/key", "content": key},
        ],
    });
    crate::world::layers(&[&config.to_string(), more])
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_kubelet_keeps_the_server_name_that_it_joined_with() {
    for more in ["{}", "kubelet: {config: {rotateCertificates: false}}"] {
        let world = World::bare();
        // The server's certificate does not have this name.
        world.node.sh("echo 10.77.0.1 balancer.test >>/etc/hosts").unwrap();
        let cluster = json!({"server": "https://balancer.test:6443", "tls-server-name": "api.test"});
        let layer = layer(&world, cluster, more);
        world.apply(&layer);
        assert!(world.node.read(KUBECONFIG).unwrap().contains("tls-server-name: api.test"));
        world.assert_idempotent(&layer, &[CONTAINERD, KUBELET]);
        world.node.sh("systemctl restart kubelet").unwrap();
        world.starts_a_pod("after");
        doctor(&world.node, "").assert("ok", "accepts the kubelet's certificate");
    }
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_node_joins_through_the_proxy_of_its_kubeconfig() {
    let world = World::bare();
    let proxy = start_proxy(&world.cluster);
    // Only the proxy knows this name.
    proxy.sh("echo 10.77.0.1 inner.test >>/etc/hosts").unwrap();
    let url = format!("http://nodes:hunter2@{}:3128", proxy.address());
    let cluster = json!({"server": "https://inner.test:6443", "tls-server-name": "api.test", "proxy-url": url});
    let proxied = layer(&world, cluster, "{}");
    assert!(!world.apply(&proxied).log.contains("hunter2"));
    world.assert_idempotent(&proxied, &[CONTAINERD, KUBELET]);
    world.node.sh("systemctl restart kubelet").unwrap();
    world.starts_a_pod("proxied");
    assert_eq!(world.node.sh("grep -rl hunter2 /etc | xargs stat -c %a | sort -u").unwrap(), "600\n");
    doctor(&world.node, "").assert("ok", "accepts the kubelet's certificate");

    let direct = layer(&world, json!({"server": world.cluster.api_server()}), "{}");
    let ran = world.change(&direct, &[CONTAINERD, KUBELET]);
    assert_eq!(ran.units(), ["restart kubelet.service"]);
    assert!(!ran.report.to_string().contains("hunter2"));
    world.node.sh(&format!("! grep -i proxy {KUBECONFIG} /etc/kubernetes/kubelet.env")).unwrap();
}
