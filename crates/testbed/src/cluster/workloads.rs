//! Waiting for nodes, and running pods on them.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::Cluster;
use crate::node::Node;
use crate::wait::{TIMEOUT, wait_for};

impl Cluster {
    /// Waits until `node` is Ready, and returns the name it registered under.
    ///
    /// The Node object is found by boot ID, so a Ready that is left over from before a reboot does not count.
    pub fn wait_ready(&self, node: &Node) -> Result<String> {
        let boot_id = node.boot_id()?;
        wait_for(&format!("{} to be Ready", node.name()), TIMEOUT, || {
            let nodes = self.api.get("/api/v1/nodes")?;
            let object = elements(&nodes["items"])
                .find(|object| object["status"]["nodeInfo"]["bootID"] == boot_id.as_str())
                .context("its kubelet has not reported since it booted")?;
            ensure!(is_ready(object), "its conditions are {}", object["status"]["conditions"]);
            object["metadata"]["name"].as_str().map(String::from).context("its Node object has no name")
        })
    }

    /// Makes or changes a Node that has no machine, with this status of its Ready condition.
    /// After 50 seconds the controller manager turns that to `Unknown`.
    pub fn set_node(&self, name: &str, labels: &Value, ready: &str) -> Result<()> {
        self.api.apply(&[json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}})])?;
        let patch = json!({"status": {"conditions": [{"type": "Ready", "status": ready}]}}).to_string();
        self.kubectl(&["patch", "node", name, "--subresource=status", "--patch", &patch]).map(drop)
    }

    /// Runs a one-container pod on `node`, in the default namespace, and waits until it is Ready.
    /// The image is always pulled.
    pub fn run_pod(&self, node: &Node, name: &str, image: &str) -> Result<()> {
        // A new control plane admits no pod until it has made this.
        let account = "/api/v1/namespaces/default/serviceaccounts/default";
        wait_for("the default service account", TIMEOUT, || self.api.get(account))?;
        self.api.apply(&[json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name},
            "spec": {
                "nodeName": self.wait_ready(node)?,
                "terminationGracePeriodSeconds": 1,
                "tolerations": [{"operator": "Exists"}],
                "containers": [{"name": "main", "image": image, "imagePullPolicy": "Always"}],
            },
        })])?;
        wait_for(&format!("the pod {name} to be Ready"), TIMEOUT, || {
            let pod = self.api.get(&format!("/api/v1/namespaces/default/pods/{name}"))?;
            ensure!(is_ready(&pod), "its containers are {}", pod["status"]["containerStatuses"]);
            Ok(())
        })
        .with_context(|| {
            let events = self.kubectl(&["events", &format!("--for=pod/{name}")]).unwrap_or_default();
            format!("{name} did not start:\n{events}")
        })
    }
}

fn elements(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn is_ready(object: &Value) -> bool {
    elements(&object["status"]["conditions"]).any(|entry| entry["type"] == "Ready" && entry["status"] == "True")
}
