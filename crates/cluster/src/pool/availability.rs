//! Which nodes of a pool cannot take a pod.

use std::collections::BTreeSet;

use nodeup_plan::POOL_LABEL;
use reqwest::StatusCode;
use serde_json::Value;

use crate::json::items;
use crate::{Api, Error, Node};

/// The format that `kubectl get nodes` asks for. It has one row for each Node, instead of several kilobytes.
const TABLE: &str = "application/json;as=Table;g=meta.k8s.io;v=v1,application/json";

/// Returns the names of the pool's nodes that are not Ready, or are cordoned.
pub(super) async fn unavailable_nodes(api: &Api, pool: &str) -> Result<BTreeSet<String>, Error> {
    let path = format!("/api/v1/nodes?labelSelector={POOL_LABEL}%3D{pool}&includeObject=None");
    match api.get_as(TABLE, &path).await {
        // Without the right to list Nodes the rollout still works, with a weaker limit.
        Err(error) if error.has_status(StatusCode::FORBIDDEN) => {
            tracing::warn!(
                "`rollout.kubeconfig` may not list Nodes, so only slots count against `maxUnavailable`; \
                     apply all of deploy/rollout-rbac.yaml"
            );
            Ok(BTreeSet::new())
        }
        answer => Ok(unavailable_in(&answer?)),
    }
}

/// Reads either a table or, from a server that makes none, a list of Nodes.
fn unavailable_in(answer: &Value) -> BTreeSet<String> {
    let column = |name: &str| items(&answer["columnDefinitions"]).position(|column| column["name"] == name);
    let (name, status) = (column("Name").unwrap_or(0), column("Status").unwrap_or(1));
    let rows = items(&answer["rows"]).map(|row| &row["cells"]).filter(|cells| cells[status] != "Ready");
    let objects = items(&answer["items"]).filter(|object| !Node::of(object).is_available());
    let names = rows.map(|cells| &cells[name]).chain(objects.map(|object| &object["metadata"]["name"]));
    names.filter_map(Value::as_str).map(str::to_owned).collect()
}
