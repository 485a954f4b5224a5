//! Checks whether a pod runs on a joined node with settings that pass the kubelet's own validation.

use std::time::Duration;

use anyhow::ensure;
use nodeup_testbed::{Cluster, Node, wait_for};
use serde_json::json;

use crate::case::{self, Case, Verdict};
use crate::kubelet_process::CONFIG;
use crate::{attempt, boot, text_of};

const IMAGE: &str = "registry.k8s.io/busybox:1";
const TIME_LIMIT: Duration = Duration::from_secs(120);

fn join(cluster: &Cluster, node: &Node) {
    let config = json!({
        "apiVersion": "nodeup/v1",
        "kind": "NodeConfig",
        "cluster": {
            "apiServer": cluster.api_server(),
            "caHash": cluster.ca_hash(),
            "bootstrapToken": cluster.create_token().unwrap(),
        },
        "kubelet": {"version": cluster.prerequisites().kubelet.version},
        "containerd": {"sandboxImage": "registry.k8s.io/pause:3.10"},
    });
    node.install(env!("CARGO_BIN_EXE_nodeup"), "/usr/local/bin/nodeup").unwrap();
    node.write("/root/node.yaml", config.to_string(), 0o600).unwrap();
    node.sh("nodeup --conf /root/node.yaml").unwrap();
    cluster.wait_ready(node).unwrap();

    let version = if attempt(node, "test -e /sys/fs/cgroup/cgroup.controllers").0 { 2 } else { 1 };
    let facts = node.sh("nodeup facts").unwrap();
    assert!(facts.contains(&format!("cgroupVersion: {version}")), "{facts}");
}

/// Writes the files and restarts the kubelet without nodeup, which refuses most of these cases.
fn restart_with(node: &Node, case: &Case) {
    let settings = case.settings();
    let facts = nodeup_plan::Facts { systemd_resolved: false, ..case.facts() };
    node.write(CONFIG, text_of(&case::render_for(&settings, &facts).0, CONFIG), 0o644).unwrap();
    let flags: Vec<_> = settings.kubelet.flags.iter().map(|pair| format!("--{}={}", pair.0, pair.1)).collect();
    let environment = format!("KUBELET_REGISTRATION_ARGS=\"{}\"\n", flags.join(" "));
    node.write("/etc/kubernetes/kubelet-registration.env", environment, 0o644).unwrap();
    node.sh(
        "systemctl stop kubelet; journalctl --sync --rotate; journalctl --vacuum-time=1us; systemctl start kubelet",
    )
    .unwrap();
}

fn shows_its_symptom(cluster: &Cluster, node: &Node, pod: &str, case: &Case) {
    let overrides = json!({"spec": {"nodeName": node.name(), "terminationGracePeriodSeconds": 0}});
    let (image, overrides) = (format!("--image={IMAGE}"), format!("--overrides={overrides}"));
    cluster.kubectl(&["run", pod, &image, "--image-pull-policy=Always", &overrides]).unwrap();
    let look = || {
        let events = cluster.kubectl(&["events", &format!("--for=pod/{pod}")])?;
        let status = cluster.kubectl(&["get", "pod", pod, "--output=jsonpath={.status}"])?;
        let room = cluster.kubectl(&["get", "node", node.name(), "--output=jsonpath={.status.allocatable}"])?;
        let signs = [events, status, room, node.journal("kubelet")?];
        ensure!(signs.iter().any(|text| text.contains(&case.symptom)), "{}\n{}", signs[0], signs[1]);
        Ok(())
    };
    wait_for(&format!("the symptom of {case:?}"), TIME_LIMIT, look).unwrap();
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_no_pod_runs_with_what_is_refused_for_the_pods_sake() {
    let (cluster, node) = boot();
    join(&cluster, &node);
    for (index, case) in case::read(case::KUBELET_PODS).iter().enumerate() {
        let pod = format!("p{index}");
        if case.is == Verdict::Error || !case.symptom.is_empty() {
            assert!(!case.symptom.is_empty(), "{case:?} has no symptom");
            restart_with(&node, case);
            shows_its_symptom(&cluster, &node, &pod, case);
        } else if case.really == Some(Verdict::Ok) {
            restart_with(&node, case);
            cluster.run_pod(&node, &pod, IMAGE).unwrap();
        }
        cluster.kubectl(&["delete", "pod", &pod, "--force", "--ignore-not-found"]).unwrap();
    }
}
