//! A node inherits the settings that the cluster gives its other nodes.

use std::path::Path;

use nodeup_testbed::{DiskFile, NodeOptions};
use serde_json::json;

use crate::doctor::doctor;
use crate::world::{KUBELET, NODEUP, World};

const CONFIG: &str = "/var/lib/kubelet/config.yaml";

fn publish(world: &World, name: &str, key: &str, text: &str) {
    let patch = json!({"data": {key: text}}).to_string();
    world.cluster.kubectl(&["patch", "configmap", name, "--namespace=kube-system", "--patch", &patch]).unwrap();
}

#[test]
#[ignore = "needs root on Linux"]
fn the_config_overrides_the_clusters_settings_and_a_change_of_those_is_applied() {
    let mut world = World::bare();
    world.base = world.base.replace("  sandboxImage: images.test/pause:1\n", "");
    let usual =
        world.cluster.kubectl(&["get", "configmap/kubelet-config", "-n=kube-system", "-o=jsonpath={.data.kubelet}"]);
    let usual = usual.unwrap().replace("/etc/kubernetes/", "/etc/theirs/");
    let give = |more: &str| publish(&world, "kubelet-config", "kubelet", &format!("{usual}{more}"));
    give("maxPods: 47\nseccompDefault: true\nserverTLSBootstrap: true\npodPidsLimit: 999\n");
    publish(
        &world,
        "kubeadm-config",
        "ClusterConfiguration",
        "{imageRepository: images.test, kubernetesVersion: v1.33.1}",
    );

    let (node, layer) = (&world.node, "kubelet: {config: {podPidsLimit: 500}}");
    world.apply(layer);
    world.starts_a_pod("app");
    let config = node.read(CONFIG).unwrap();
    let has = |line: &&str| config.lines().any(|written| written == *line);
    assert!(["seccompDefault: true", "serverTLSBootstrap: true", "podPidsLimit: 500"].iter().all(has), "{config}");
    assert!(!config.contains("theirs") && world.get("node/node1", "{.status.capacity.pods}") == "47");
    node.sh("ctr -n k8s.io containers list | grep images.test/pause:3.10").unwrap();
    doctor(node, "").assert("warning", "kubectl certificate approve csr-");

    world.cluster.stop_api_server();
    assert_eq!(world.apply(layer).report["result"], "unchanged");
    world.cluster.start_api_server().unwrap();

    let role = "kubeadm:kubelet-config";
    let binding = world.cluster.kubectl(&["get", "rolebinding", role, "-n=kube-system", "-o=json"]).unwrap();
    world.cluster.kubectl(&["delete", "rolebinding", role, "-n=kube-system"]).unwrap();
    assert_eq!(world.apply(layer).report["result"], "unchanged");
    crate::pool::create(&world.cluster, &binding.replace("resourceVersion", "generateName"));

    give("maxPods: 48\n");
    assert_eq!(world.change(layer, &[KUBELET]).units(), [format!("restart {KUBELET}")]);
    give("tlsCertFile: /etc/hostname\ntlsPrivateKeyFile: /etc/hostname\n");
    world.assert_rolls_back(layer, &["kubelet.service keeps failing"]);
    world.run(layer, &[]).assert_fails(2, &["the cluster's kubelet-config"]);
    give("maxPods: 49\n");
    world.apply(layer);
    assert!(node.read(CONFIG).unwrap().contains("maxPods: 49"));
    world.starts_a_pod("after");
}

#[test]
#[ignore = "needs root on Linux"]
fn a_second_machine_takes_no_ready_nodes_name_and_doctor_names_a_request_that_nobody_approves() {
    let world = World::joined("");
    let files = vec![
        DiskFile::new("/usr/local/bin/nodeup", Path::new(NODEUP), 0o755),
        DiskFile::new("/etc/node.yaml", world.base.clone(), 0o600),
    ];
    let second = world.cluster.boot(NodeOptions { files, ..NodeOptions::named("node2") }).unwrap();
    let run = |layer: &str| {
        second.sh(&format!("echo '{layer}' | nodeup --conf /etc/node.yaml --conf - 2>&1 || echo $?")).unwrap()
    };
    let refused = run("node: {name: node1}");
    assert!(refused.contains("another machine is Ready as node1") && refused.ends_with("\n1\n"), "{refused}");
    assert!(second.sh("systemctl is-active kubelet").is_err());

    world.cluster.kubectl(&["delete", "clusterrolebinding", "kubeadm:node-autoapprove-bootstrap"]).unwrap();
    assert!(run("wait: {timeout: 8s}").contains("no client certificate"));
    let found = second.sh("nodeup doctor --conf /etc/node.yaml || true").unwrap();
    let (_, command) = found.split_once("run `kubectl ").expect(&found);
    world.cluster.kubectl(&command.split('`').next().unwrap().split(' ').collect::<Vec<_>>()).unwrap();
    second.sh("nodeup --conf /etc/node.yaml").unwrap();
    world.cluster.run_pod(&second, "after", "images.test/pause:1").unwrap();
}
