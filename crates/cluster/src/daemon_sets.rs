//! The pods that DaemonSets have on a node, and those that they want there.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use nodeup_plan::Taint;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::{items, text, time};
use crate::{Api, Error, Node, selectors};

/// A DaemonSet with one version of its template. A pod that replaces another has the same, unless that has changed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "camelCase")]
#[display("{namespace}/{name}")]
pub struct DaemonSetRevision {
    namespace: String,
    name: String,
    uid: String,
    hash: String,
}

pub struct DaemonSet {
    /// It changes with each edit of the template.
    pub template_generation: String,
    /// It replaces pods by itself, and some node still has one of an earlier template.
    is_updating: bool,
    template: Value,
}

pub struct DaemonSetPod {
    /// `NAMESPACE/NAME`.
    pub name: String,
    pub revision: DaemonSetRevision,
    template_generation: String,
    pub is_ready: bool,
    pub created: Option<SystemTime>,
    /// The end of its grace period, if it has been deleted.
    pub due_to_end: Option<SystemTime>,
    /// The runtime's IDs of its containers, as the kubelet last reported them.
    pub containers: Vec<String>,
}

/// The images that DaemonSets will run on a node.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct DaemonSetImages {
    /// Of the pods that start before the node has a network. The network add-on's is one of them.
    pub host_network: BTreeSet<String>,
    pub pod_network: BTreeSet<String>,
}

impl DaemonSet {
    pub fn wants_pod_on(&self, node: &Node) -> bool {
        fits(&self.template, &node.labels, &node.taints)
    }

    /// Whether an update is under way that has yet to reach this pod.
    pub fn will_replace(&self, pod: &DaemonSetPod) -> bool {
        self.is_updating && pod.template_generation != self.template_generation
    }
}

impl DaemonSetPod {
    /// Whether it is of another revision of this DaemonSet.
    pub fn supersedes(&self, revision: &DaemonSetRevision) -> bool {
        self.revision.uid == revision.uid && self.revision != *revision
    }
}

impl Api {
    pub async fn daemon_set_pods(&self, node: &str) -> Result<Vec<DaemonSetPod>, Error> {
        let summary = |pod: &Value| {
            let (metadata, status) = (&pod["metadata"], &pod["status"]);
            let owner = items(&metadata["ownerReferences"]).find(|owner| owner["kind"] == "DaemonSet")?;
            let id = |container: &Value| text(&container["containerID"]).rsplit('/').next().map(str::to_owned);
            Some(DaemonSetPod {
                name: format!("{}/{}", text(&metadata["namespace"]), text(&metadata["name"])),
                revision: DaemonSetRevision {
                    namespace: text(&metadata["namespace"]),
                    name: text(&owner["name"]),
                    uid: text(&owner["uid"]),
                    hash: text(&metadata["labels"]["controller-revision-hash"]),
                },
                template_generation: text(&metadata["labels"]["pod-template-generation"]),
                is_ready: items(&status["conditions"]).any(|it| it["type"] == "Ready" && it["status"] == "True"),
                created: time(&metadata["creationTimestamp"]),
                due_to_end: time(&metadata["deletionTimestamp"]),
                containers: items(&status["containerStatuses"]).filter_map(id).collect(),
            })
        };
        let list: Value = self.get(&format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{node}")).await?;
        Ok(items(&list["items"]).filter_map(summary).collect())
    }

    /// None if it has been deleted. A kubelet may not ask this.
    pub async fn daemon_set(&self, revision: &DaemonSetRevision) -> Result<Option<DaemonSet>, Error> {
        let DaemonSetRevision { namespace, name, uid, .. } = revision;
        let object: Value = match self.get(&format!("/apis/apps/v1/namespaces/{namespace}/daemonsets/{name}")).await {
            Err(error) if error.is_not_found() => return Ok(None),
            object => object?,
        };
        let (metadata, template) = (&object["metadata"], object["spec"]["template"].clone());
        let is_there = metadata["uid"] == *uid && metadata["deletionTimestamp"].is_null();
        let template_generation = text(&metadata["annotations"]["deprecated.daemonset.template.generation"]);
        let count = |field: &str| object["status"][field].as_u64().unwrap_or_default();
        let is_updating = object["spec"]["updateStrategy"]["type"] != "OnDelete"
            && count("updatedNumberScheduled") < count("currentNumberScheduled");
        Ok(is_there.then_some(DaemonSet { template_generation, is_updating, template }))
    }

    /// For a node that is yet to register with these labels and taints.
    pub async fn daemon_set_images(
        &self,
        labels: &BTreeMap<String, String>,
        taints: &[Taint],
    ) -> Result<DaemonSetImages, Error> {
        Ok(images_of(&self.get("/apis/apps/v1/daemonsets?resourceVersion=0").await?, labels, taints))
    }
}

/// Leaves out the images that a pod pulls with a login of its own, or never pulls.
fn images_of(list: &Value, labels: &BTreeMap<String, String>, taints: &[Taint]) -> DaemonSetImages {
    let mut images = DaemonSetImages::default();
    let templates = items(&list["items"]).map(|daemon_set| &daemon_set["spec"]["template"]);
    for spec in templates.filter(|template| fits(template, labels, taints)).map(|template| &template["spec"]) {
        if items(&spec["imagePullSecrets"]).next().is_some() {
            continue;
        }
        let containers = items(&spec["initContainers"]).chain(items(&spec["containers"]));
        let names = containers.filter(|it| it["imagePullPolicy"] != "Never").map(|it| text(&it["image"]));
        if spec["hostNetwork"] == true { &mut images.host_network } else { &mut images.pod_network }.extend(names);
    }
    images
}

fn fits(pod: &Value, labels: &BTreeMap<String, String>, taints: &[Taint]) -> bool {
    // The node's own conditions make such taints, and they are no sign that anyone wants the pod away.
    let mut taints = taints.iter().filter(|taint| !taint.key.starts_with("node.kubernetes.io/"));
    selectors::admits(pod, labels) && taints.all(|taint| taint.effect == "PreferNoSchedule" || tolerates(pod, taint))
}

fn tolerates(pod: &Value, taint: &Taint) -> bool {
    items(&pod["spec"]["tolerations"]).any(|toleration| {
        let covers = |field: &str, value: &str| ["", value].contains(&text(&toleration[field]).as_str());
        covers("key", &taint.key)
            && covers("effect", &taint.effect)
            && (toleration["operator"] == "Exists" || text(&toleration["value"]) == taint.value)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_images_that_the_node_will_pull_with_its_own_logins_are_listed() {
        let containers = |image: &str| json!([{"image": image}, {"image": "local", "imagePullPolicy": "Never"}]);
        let specs = [
            json!({"hostNetwork": true, "initContainers": containers("install"), "containers": containers("cni")}),
            json!({"nodeSelector": {"pool": "web"}, "containers": containers("logs")}),
            json!({"nodeSelector": {"pool": "gpu"}, "containers": containers("driver")}),
            json!({"imagePullSecrets": [{"name": "own"}], "containers": containers("private")}),
        ];
        let list = json!({"items": specs.map(|spec| json!({"spec": {"template": {"spec": spec}}}))});
        let images = images_of(&list, &[("pool".into(), "web".into())].into(), &[]);
        let (host_network, pod_network) = (["cni".into(), "install".into()].into(), ["logs".into()].into());
        assert_eq!(images, DaemonSetImages { host_network, pod_network });
    }

    #[test]
    fn a_daemon_set_wants_a_pod_unless_a_label_or_a_taint_keeps_it_away() {
        let tolerations =
            json!([{"key": "gpu", "value": "a"}, {"key": "spot", "operator": "Exists", "effect": "NoExecute"}]);
        let template = json!({"spec": {"nodeSelector": {"pool": "web"}, "tolerations": tolerations}});
        let daemon_set = DaemonSet { template_generation: "1".into(), is_updating: false, template };
        for (pool, taint, is_wanted) in [
            ("web", "gpu=a:NoSchedule", true),
            ("db", "gpu=a:NoSchedule", false),
            ("web", "gpu=b:NoSchedule", false),
            ("web", "spot:NoExecute", true),
            ("web", "spot:NoSchedule", false),
            ("web", "other:PreferNoSchedule", true),
            ("web", "node.kubernetes.io/disk-pressure:NoSchedule", true),
        ] {
            let taints = [taint.parse::<Taint>().unwrap()];
            let node = Node::of(&json!({"metadata": {"labels": {"pool": pool}}, "spec": {"taints": taints}}));
            assert_eq!(daemon_set.wants_pod_on(&node), is_wanted, "{pool} {taint}");
        }
    }
}
