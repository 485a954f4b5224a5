//! This node's own objects.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use nodeup_plan::Taint;
use nodeup_types::Version;
use serde_json::{Value, json};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::{Api, Error, selectors};

#[derive(Clone, Debug)]
pub struct Node {
    pub uid: String,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub is_cordoned: bool,
    pub boot_id: String,
    pub kubelet_version: Option<Version>,
    /// None if it is Ready.
    pub why_not_ready: Option<String>,
}

/// The kubelet's heartbeat.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    renewed: Option<SystemTime>,
}

impl Lease {
    /// The kubelet stamps it with this machine's clock. None if that has gone back since.
    pub fn age(&self) -> Option<Duration> {
        self.renewed?.elapsed().ok()
    }
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    /// It has been deleted, and is within its grace period.
    pub is_ending: bool,
}

impl std::fmt::Display for Pod {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}

impl Node {
    /// Whether it can take a pod.
    pub fn is_available(&self) -> bool {
        self.why_not_ready.is_none() && !self.is_cordoned
    }

    pub(crate) fn of(node: &Value) -> Self {
        let (spec, status) = (&node["spec"], &node["status"]);
        let ready = items(&status["conditions"]).find(|condition| condition["type"] == "Ready").unwrap_or(&Value::Null);
        let message = ready["message"].as_str().unwrap_or("it has reported no condition");
        Self {
            uid: node["metadata"]["uid"].as_str().unwrap_or_default().to_owned(),
            labels: serde_json::from_value(node["metadata"]["labels"].clone()).unwrap_or_default(),
            taints: serde_json::from_value(spec["taints"].clone()).unwrap_or_default(),
            is_cordoned: spec["unschedulable"] == true,
            boot_id: status["nodeInfo"]["bootID"].as_str().unwrap_or_default().to_owned(),
            kubelet_version: status["nodeInfo"]["kubeletVersion"].as_str().and_then(Version::find_in),
            why_not_ready: (ready["status"] != "True").then(|| message.to_owned()),
        }
    }
}

impl Api {
    pub async fn node(&self, name: &str) -> Result<Node, Error> {
        Ok(Node::of(&self.get(&format!("/api/v1/nodes/{name}")).await?))
    }

    pub async fn lease(&self, name: &str) -> Result<Lease, Error> {
        let lease: Value =
            self.get(&format!("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{name}")).await?;
        let renewed = lease["spec"]["renewTime"].as_str().and_then(|time| OffsetDateTime::parse(time, &Rfc3339).ok());
        Ok(Lease { renewed: renewed.map(Into::into) })
    }

    /// Sets labels; None removes one.
    pub async fn patch_labels(&self, name: &str, labels: &BTreeMap<String, Option<String>>) -> Result<(), Error> {
        self.merge_patch(&format!("/api/v1/nodes/{name}"), &json!({"metadata": {"labels": labels}})).await.map(drop)
    }

    /// The pods that a drain would evict: not finished, not static, and not a DaemonSet's.
    pub async fn evictable_pods(&self, name: &str) -> Result<Vec<Pod>, Error> {
        self.evictable_pods_that(name, |_| true).await
    }

    /// Those of them that ask for labels which are among the `old` ones, and not among the `new`.
    pub async fn pods_ousted_by_labels(
        &self,
        name: &str,
        old: &BTreeMap<String, String>,
        new: &BTreeMap<String, String>,
    ) -> Result<Vec<Pod>, Error> {
        self.evictable_pods_that(name, |pod| selectors::admits(pod, old) && !selectors::admits(pod, new)).await
    }

    async fn evictable_pods_that(&self, name: &str, is_meant: impl Fn(&Value) -> bool) -> Result<Vec<Pod>, Error> {
        let pods: Value = self.get(&format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{name}")).await?;
        let evictable = items(&pods["items"]).filter(|pod| {
            let stays = items(&pod["metadata"]["ownerReferences"])
                .any(|owner| owner["kind"] == "DaemonSet" || owner["kind"] == "Node");
            !stays && is_meant(pod) && !matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
        });
        let pod = |metadata: &Value| {
            let [namespace, name] =
                ["namespace", "name"].map(|key| metadata[key].as_str().unwrap_or_default().to_owned());
            Pod { namespace, name, is_ending: !metadata["deletionTimestamp"].is_null() }
        };
        Ok(evictable.map(|object| pod(&object["metadata"])).collect())
    }

    /// How much of a resource the Node has, and what each container on it requests.
    pub async fn capacity_and_requests(&self, name: &str, resource: &str) -> Result<(String, Vec<String>), Error> {
        let node: Value = self.get(&format!("/api/v1/nodes/{name}")).await?;
        let pods: Value = self.get(&format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{name}")).await?;
        let live = items(&pods["items"])
            .filter(|pod| !matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed")));
        let containers = live.flat_map(|pod| {
            let sidecars = items(&pod["spec"]["initContainers"]).filter(|it| it["restartPolicy"] == "Always");
            items(&pod["spec"]["containers"]).chain(sidecars)
        });
        let requests = containers.filter_map(|container| container["resources"]["requests"][resource].as_str());
        let capacity = node["status"]["capacity"][resource].as_str().unwrap_or_default();
        Ok((capacity.to_owned(), requests.map(str::to_owned).collect()))
    }
}

pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
