//! The condition of a Node that says whether nodeup's last run passed. Its heartbeat is when that run ended.

use serde_json::json;

use crate::json::now;
use crate::node::{RUN_CONDITION, node_path};
use crate::{Api, Error};

#[derive(Debug, PartialEq, Eq)]
pub struct Condition {
    /// `True`, `False` or `Unknown`.
    pub status: &'static str,
    pub reason: &'static str,
    pub message: String,
}

impl Api {
    pub async fn set_condition(&self, node: &str, condition: &Condition, is_transition: bool) -> Result<(), Error> {
        let Condition { status, reason, message } = condition;
        let mut entry = json!({"type": RUN_CONDITION, "status": status, "reason": reason, "message": message, "lastHeartbeatTime": now()});
        if is_transition {
            entry["lastTransitionTime"] = now().into();
        }
        let (path, patch) = (format!("{}/status", node_path(node)), json!({"status": {"conditions": [entry]}}));
        // This kind of patch leaves the other conditions as they are.
        self.patch("application/strategic-merge-patch+json", &path, &patch).await.map(drop)
    }
}
