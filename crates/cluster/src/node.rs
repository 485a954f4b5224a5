//! Reads this node's Node, its heartbeat Lease and its pods.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use nodeup_plan::Taint;
use nodeup_types::Version;
use serde_json::{Value, json};

use crate::json::{items, text, time};
use crate::{Api, Error, selectors};

pub(crate) const RUN_CONDITION: &str = "NodeupSucceeded";

#[derive(Clone, Debug)]
pub struct Node {
    pub uid: String,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub is_cordoned: bool,
    pub boot_id: String,
    pub kubelet_version: Option<Version>,
    /// The message of its Ready condition, or None if it is Ready.
    pub why_not_ready: Option<String>,
    /// When nodeup last reported on it.
    pub last_run: Option<SystemTime>,
}

/// The kubelet's heartbeat.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    renewed: Option<SystemTime>,
}

impl Lease {
    /// Returns the time since the last renewal, or None if this machine's clock has been set back since.
    pub fn age(&self) -> Option<Duration> {
        self.renewed?.elapsed().ok()
    }
}

#[derive(Clone, Debug, derive_more::Display)]
#[display("{namespace}/{name}")]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    /// Whether it has been deleted, and is within its grace period.
    pub is_terminating: bool,
}

impl Node {
    /// Whether it can take a pod.
    pub fn is_available(&self) -> bool {
        self.why_not_ready.is_none() && !self.is_cordoned
    }

    pub(crate) fn of(node: &Value) -> Self {
        let (spec, status) = (&node["spec"], &node["status"]);
        let condition = |name: &str| items(&status["conditions"]).find(|it| it["type"] == name).unwrap_or(&Value::Null);
        let ready = condition("Ready");
        let message = ready["message"].as_str().unwrap_or("it has reported no condition");
        Self {
            uid: text(&node["metadata"]["uid"]),
            labels: serde_json::from_value(node["metadata"]["labels"].clone()).unwrap_or_default(),
            taints: serde_json::from_value(spec["taints"].clone()).unwrap_or_default(),
            is_cordoned: spec["unschedulable"] == true,
            boot_id: text(&status["nodeInfo"]["bootID"]),
            kubelet_version: status["nodeInfo"]["kubeletVersion"].as_str().and_then(Version::find_in),
            why_not_ready: (ready["status"] != "True").then(|| message.to_owned()),
            last_run: time(&condition(RUN_CONDITION)["lastHeartbeatTime"]),
        }
    }
}

impl Api {
    pub async fn node(&self, name: &str) -> Result<Node, Error> {
        Ok(Node::of(&self.get(&node_path(name)).await?))
    }

    pub async fn lease(&self, name: &str) -> Result<Lease, Error> {
        let lease: Value =
            self.get(&format!("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{name}")).await?;
        Ok(Lease { renewed: time(&lease["spec"]["renewTime"]) })
    }

    /// Sets labels; None removes one.
    pub async fn patch_labels(&self, name: &str, labels: &BTreeMap<String, Option<String>>) -> Result<(), Error> {
        self.merge_patch(&node_path(name), &json!({"metadata": {"labels": labels}})).await.map(drop)
    }

    /// The pods that a drain would evict: not finished, not static, and not a DaemonSet's.
    pub async fn evictable_pods(&self, name: &str) -> Result<Vec<Pod>, Error> {
        self.evictable_pods_that(name, |_| true).await
    }

    /// Returns the evictable pods whose selector or affinity matches the `old` labels, but not the `new` ones.
    pub async fn pods_rejected_by_labels(
        &self,
        name: &str,
        old: &BTreeMap<String, String>,
        new: &BTreeMap<String, String>,
    ) -> Result<Vec<Pod>, Error> {
        self.evictable_pods_that(name, |pod| selectors::admits(pod, old) && !selectors::admits(pod, new)).await
    }

    /// Returns the evictable pods that set such a sysctl.
    pub async fn pods_with_sysctl(&self, name: &str, counts: impl Fn(&str) -> bool) -> Result<Vec<Pod>, Error> {
        let sets_one =
            |pod: &Value| items(&pod["spec"]["securityContext"]["sysctls"]).any(|it| counts(&text(&it["name"])));
        self.evictable_pods_that(name, sets_one).await
    }

    async fn evictable_pods_that(&self, name: &str, is_selected: impl Fn(&Value) -> bool) -> Result<Vec<Pod>, Error> {
        let is_evictable = |pod: &&Value| {
            !items(&pod["metadata"]["ownerReferences"])
                .any(|owner| owner["kind"] == "DaemonSet" || owner["kind"] == "Node")
        };
        let summary = |pod: &Value| Pod {
            namespace: text(&pod["metadata"]["namespace"]),
            name: text(&pod["metadata"]["name"]),
            is_terminating: !pod["metadata"]["deletionTimestamp"].is_null(),
        };
        let pods = self.unfinished_pods(name).await?;
        Ok(pods.iter().filter(is_evictable).filter(|pod| is_selected(pod)).map(summary).collect())
    }

    async fn unfinished_pods(&self, name: &str) -> Result<Vec<Value>, Error> {
        let mut list: Value = self.get(&format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{name}")).await?;
        let Some(Value::Array(mut pods)) = list.get_mut("items").map(Value::take) else { return Ok(Vec::new()) };
        pods.retain(|pod| !matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed")));
        Ok(pods)
    }

    /// How much of a resource the Node has, and what each container on it requests.
    pub async fn capacity_and_requests(&self, name: &str, resource: &str) -> Result<(String, Vec<String>), Error> {
        let node: Value = self.get(&node_path(name)).await?;
        let pods = self.unfinished_pods(name).await?;
        let containers = pods.iter().flat_map(|pod| {
            let sidecars = items(&pod["spec"]["initContainers"]).filter(|it| it["restartPolicy"] == "Always");
            items(&pod["spec"]["containers"]).chain(sidecars)
        });
        let requests = containers.filter_map(|container| container["resources"]["requests"][resource].as_str());
        Ok((text(&node["status"]["capacity"][resource]), requests.map(str::to_owned).collect()))
    }
}

pub(crate) fn node_path(name: &str) -> String {
    format!("/api/v1/nodes/{name}")
}
