//! The pods that DaemonSets have on a node.

use serde_json::Value;

use crate::json::{items, text};
use crate::{Api, Error};

pub struct DaemonSetPod {
    /// `NAMESPACE/NAME`.
    pub name: String,
    /// Its DaemonSet and the revision of that. A pod that replaces it has the same, unless the DaemonSet has changed.
    pub revision: String,
    pub is_ready: bool,
    /// The runtime's IDs of its containers, as the kubelet last reported them.
    pub containers: Vec<String>,
}

impl DaemonSetPod {
    /// Whether it is of the DaemonSet that has had this revision.
    pub fn follows(&self, revision: &str) -> bool {
        self.revision.split(' ').next() == revision.split(' ').next()
    }
}

impl Api {
    /// Leaves out those that are being deleted.
    pub async fn daemon_set_pods(&self, node: &str) -> Result<Vec<DaemonSetPod>, Error> {
        let summary = |pod: &Value| {
            let (metadata, status) = (&pod["metadata"], &pod["status"]);
            let owner = items(&metadata["ownerReferences"]).find(|owner| owner["kind"] == "DaemonSet")?;
            let id = |container: &Value| text(&container["containerID"]).rsplit('/').next().map(str::to_owned);
            metadata["deletionTimestamp"].is_null().then(|| DaemonSetPod {
                name: format!("{}/{}", text(&metadata["namespace"]), text(&metadata["name"])),
                revision: format!("{} {}", text(&owner["uid"]), text(&metadata["labels"]["controller-revision-hash"])),
                is_ready: items(&status["conditions"]).any(|it| it["type"] == "Ready" && it["status"] == "True"),
                containers: items(&status["containerStatuses"]).filter_map(id).collect(),
            })
        };
        let list: Value = self.get(&format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{node}")).await?;
        Ok(items(&list["items"]).filter_map(summary).collect())
    }
}
