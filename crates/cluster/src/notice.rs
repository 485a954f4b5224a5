//! The rollout status that a node publishes on its Node object, for `kubectl` and `nodeup fleet`.

use nodeup_plan::POOL_LABEL;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::json::{items, now, text};
use crate::node::{Node, node_path};
use crate::{Api, Error};

const MAX_DETAIL_LENGTH: usize = 300;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RolloutStatus {
    /// The config that the node is on.
    pub config: String,
    /// The config that it has been given, if that is a different one.
    pub wanted: String,
    /// `done`, `waiting`, `draining`, `applying`, `rebooting`, `soaking`, `held` or `failed`.
    pub result: String,
    pub detail: String,
}

#[derive(Clone)]
pub struct Member {
    pub name: String,
    pub pool: String,
    pub node: Node,
    pub notice: RolloutStatus,
}

impl RolloutStatus {
    /// Returns the first line of a cause, cut to the length that a notice or a mark allows.
    pub fn brief(cause: &str) -> String {
        cause.lines().next().unwrap_or_default().chars().take(MAX_DETAIL_LENGTH).collect()
    }
}

impl Api {
    /// Publishes a notice as annotations of the Node, and as an Event.
    pub async fn publish(&self, name: &str, notice: &RolloutStatus) -> Result<(), Error> {
        let RolloutStatus { config, wanted, result, detail } = notice;
        let fields = [("config", config), ("wanted", wanted), ("result", result), ("detail", detail)];
        let annotations =
            fields.map(|(key, value)| (format!("nodeup/{key}"), json!(Some(value).filter(|value| !value.is_empty()))));
        let patch = json!({"metadata": {"annotations": Value::from_iter(annotations)}});
        let node = self.merge_patch(&node_path(name), &patch).await?;

        let now = now();
        let subject = if wanted.is_empty() { config } else { wanted };
        let (initial, rest) = result.split_at_checked(1).unwrap_or_default();
        let event = json!({
            "metadata": {"generateName": format!("{name}.nodeup-")},
            "involvedObject": {"kind": "Node", "name": name, "uid": node["metadata"]["uid"]},
            "type": if result == "failed" { "Warning" } else { "Normal" },
            "reason": format!("Config{}{rest}", initial.to_uppercase()),
            "message": format!("config {subject}: {result}{}{detail}", if detail.is_empty() { "" } else { ": " }),
            "source": {"component": "nodeup", "host": name},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        self.create("/api/v1/namespaces/default/events", &event).await
    }

    /// Every Node that is in a pool.
    pub async fn members(&self) -> Result<Vec<Member>, Error> {
        let member = |object: &Value| {
            let metadata = &object["metadata"];
            let [config, wanted, result, detail] = ["config", "wanted", "result", "detail"]
                .map(|key| text(&metadata["annotations"][format!("nodeup/{key}")]));
            let (name, pool) = (text(&metadata["name"]), text(&metadata["labels"][POOL_LABEL]));
            Member { name, pool, node: Node::of(object), notice: RolloutStatus { config, wanted, result, detail } }
        };
        let (mut members, mut token) = (Vec::new(), String::new());
        loop {
            let page: Value =
                self.get(&format!("/api/v1/nodes?labelSelector={POOL_LABEL}&limit=250&continue={token}")).await?;
            members.extend(items(&page["items"]).map(member));
            token = text(&page["metadata"]["continue"]);
            if token.is_empty() {
                return Ok(members);
            }
        }
    }
}
