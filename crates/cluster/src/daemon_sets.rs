//! The pods that DaemonSets have on a node, and whether a DaemonSet still wants one there.

use nodeup_plan::Taint;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::{items, text};
use crate::{Api, Error, Node, selectors};

/// A DaemonSet with one version of its template. A pod that replaces another has the same, unless that has changed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "camelCase")]
#[display("{namespace}/{name}")]
pub struct DaemonSetRevision {
    namespace: String,
    name: String,
    uid: String,
    template_generation: String,
}

pub struct DaemonSetPod {
    /// `NAMESPACE/NAME`.
    pub name: String,
    pub revision: DaemonSetRevision,
    pub is_ready: bool,
    /// It has been deleted, and is within its grace period.
    pub is_terminating: bool,
    /// The runtime's IDs of its containers, as the kubelet last reported them.
    pub containers: Vec<String>,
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
                    template_generation: text(&metadata["labels"]["pod-template-generation"]),
                },
                is_ready: items(&status["conditions"]).any(|it| it["type"] == "Ready" && it["status"] == "True"),
                is_terminating: !metadata["deletionTimestamp"].is_null(),
                containers: items(&status["containerStatuses"]).filter_map(id).collect(),
            })
        };
        let list: Value = self.get(&format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{node}")).await?;
        Ok(items(&list["items"]).filter_map(summary).collect())
    }

    /// Whether the DaemonSet is still at this revision, and would put a pod on the node. A kubelet may not ask this.
    pub async fn wants_pod_on(&self, revision: &DaemonSetRevision, node: &Node) -> Result<bool, Error> {
        let DaemonSetRevision { namespace, name, .. } = revision;
        match self.get(&format!("/apis/apps/v1/namespaces/{namespace}/daemonsets/{name}")).await {
            Err(error) if error.is_not_found() => Ok(false),
            daemon_set => Ok(wants_pod_on(&daemon_set?, revision, node)),
        }
    }
}

fn wants_pod_on(daemon_set: &Value, revision: &DaemonSetRevision, node: &Node) -> bool {
    let (metadata, template) = (&daemon_set["metadata"], &daemon_set["spec"]["template"]);
    // The node's own conditions make such taints, and they are no sign that anyone wants the pod gone.
    let mut taints = node.taints.iter().filter(|taint| !taint.key.starts_with("node.kubernetes.io/"));
    metadata["uid"] == revision.uid
        && metadata["deletionTimestamp"].is_null()
        && text(&metadata["annotations"]["deprecated.daemonset.template.generation"]) == revision.template_generation
        && selectors::admits(template, &node.labels)
        && taints.all(|taint| taint.effect == "PreferNoSchedule" || tolerates(template, taint))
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
    fn a_daemon_set_wants_its_pod_unless_it_or_the_node_has_changed() {
        let [namespace, name, uid, template_generation] = ["default", "agent", "u", "1"].map(String::from);
        let revision = DaemonSetRevision { namespace, name, uid, template_generation };
        for (uid, generation, pool, taint, is_wanted) in [
            ("u", "1", "web", "gpu=a:NoSchedule", true),
            ("other", "1", "web", "gpu=a:NoSchedule", false),
            ("u", "2", "web", "gpu=a:NoSchedule", false),
            ("u", "1", "db", "gpu=a:NoSchedule", false),
            ("u", "1", "web", "gpu=b:NoSchedule", false),
            ("u", "1", "web", "spot:NoExecute", true),
            ("u", "1", "web", "spot:NoSchedule", false),
            ("u", "1", "web", "other:PreferNoSchedule", true),
            ("u", "1", "web", "node.kubernetes.io/disk-pressure:NoSchedule", true),
        ] {
            let tolerations =
                json!([{"key": "gpu", "value": "a"}, {"key": "spot", "operator": "Exists", "effect": "NoExecute"}]);
            let daemon_set = json!({
                "metadata": {"uid": uid, "annotations": {"deprecated.daemonset.template.generation": generation}},
                "spec": {"template": {"spec": {"nodeSelector": {"pool": "web"}, "tolerations": tolerations}}},
            });
            let taints = [taint.parse::<Taint>().unwrap()];
            let node = Node::of(&json!({"metadata": {"labels": {"pool": pool}}, "spec": {"taints": taints}}));
            assert_eq!(wants_pod_on(&daemon_set, &revision, &node), is_wanted, "{uid} {generation} {pool} {taint}");
        }
    }
}
