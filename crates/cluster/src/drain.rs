//! Cordons, taints and drains a node, and undoes the cordon and the taint.
//!
//! The request that makes a change also records it in an annotation, so it can be undone after a crash or lost state.

use std::time::Duration;

use nodeup_fetch::Retryable;
use nodeup_plan::{Drain, Taint};
use reqwest::StatusCode;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::node::node_path;
use crate::{Api, Error};

const CORDONED: &str = "nodeup/cordoned";
const TAINTED: &str = "nodeup/tainted";
const MAX_PAUSE: Duration = Duration::from_secs(5);
const LOG_EVERY: Duration = Duration::from_secs(15);

impl Api {
    /// A node that someone else has cordoned is left as it is, and so stays cordoned afterwards.
    pub async fn cordon(&self, name: &str) -> Result<(), Error> {
        self.patch_node(name, |node| {
            let patch = json!({"metadata": {"annotations": {CORDONED: "true"}}, "spec": {"unschedulable": true}});
            (node["spec"]["unschedulable"] != true).then_some(patch)
        })
        .await
    }

    pub async fn uncordon(&self, name: &str) -> Result<(), Error> {
        self.patch_node(name, |node| {
            let patch = json!({"metadata": {"annotations": {CORDONED: null}}, "spec": {"unschedulable": null}});
            node["metadata"]["annotations"].get(CORDONED).and(Some(patch))
        })
        .await
    }

    pub async fn has_our_taint(&self, name: &str) -> Result<bool, Error> {
        let node: Value = self.get(&node_path(name)).await?;
        Ok(node["metadata"]["annotations"].get(TAINTED).is_some())
    }

    /// Sets nodeup's taint on the Node or, with None, removes the one that nodeup has set.
    pub async fn set_taint(&self, name: &str, taint: Option<&Taint>) -> Result<(), Error> {
        self.patch_node(name, |node| {
            let ours = node["metadata"]["annotations"][TAINTED].as_str().and_then(|text| text.parse::<Taint>().ok());
            let is = |entry: &Value, taint: &Taint| entry["key"] == *taint.key && entry["effect"] == *taint.effect;
            let mut taints = node["spec"]["taints"].as_array().cloned().unwrap_or_default();
            taints.retain(|entry| !ours.as_ref().is_some_and(|ours| is(entry, ours)));
            let wanted = taint.filter(|taint| !taints.iter().any(|entry| is(entry, taint)));
            taints.extend(wanted.map(|taint| json!(taint)));
            let annotations = json!({TAINTED: wanted.map(ToString::to_string)});
            (wanted != ours.as_ref())
                .then(|| json!({"metadata": {"annotations": annotations}, "spec": {"taints": taints}}))
        })
        .await
    }

    /// Evicts pods through the Eviction API, which respects disruption budgets. Returns once the pods are gone.
    /// `tell` hears now and then what is in the way.
    pub async fn evict_pods(&self, name: &str, drain: &Drain, tell: impl AsyncFn(&str)) -> Result<(), Error> {
        let (start, mut next_log) = (Instant::now(), Duration::ZERO);
        loop {
            let obstacle = match self.evict_once(name, drain).await {
                Ok(None) => return Ok(()),
                Ok(Some(obstacle)) => obstacle,
                Err(error) if error.is_retryable() => error.to_string(),
                Err(error) => return Err(error),
            };
            if start.elapsed() >= drain.timeout.0 {
                return Err(Error::NotDrained { timeout: drain.timeout, obstacle });
            }
            if start.elapsed() >= next_log {
                tracing::info!("draining: {obstacle}");
                tell(&obstacle).await;
                next_log += LOG_EVERY;
            }
            tokio::time::sleep((start.elapsed() / 4).clamp(MAX_PAUSE / 20, MAX_PAUSE)).await;
        }
    }

    /// Deletes the Node. With `dry_run`, the server only checks that it would allow that.
    pub async fn delete_node(&self, name: &str, dry_run: bool) -> Result<(), Error> {
        let options = if dry_run { json!({"dryRun": ["All"]}) } else { json!({}) };
        match self.delete(&node_path(name), &options).await {
            Err(error) if error.is_not_found() => Ok(()),
            deleted => deleted,
        }
    }

    /// Asks for each pod's eviction once, and returns why the node is not empty yet, if it is not.
    async fn evict_once(&self, name: &str, drain: &Drain) -> Result<Option<String>, Error> {
        let pods = self.evictable_pods(name).await?;
        let mut obstacle = pods.first().map(|pod| format!("the pod {pod} has not ended yet"));
        for pod in pods.iter().filter(|pod| !pod.is_terminating) {
            let eviction = json!({
                "apiVersion": "policy/v1",
                "kind": "Eviction",
                "metadata": {"name": pod.name, "namespace": pod.namespace},
                "deleteOptions": {"gracePeriodSeconds": drain.grace_period.map(|period| period.0.as_secs())},
            });
            let path = format!("/api/v1/namespaces/{}/pods/{}/eviction", pod.namespace, pod.name);
            match self.create(&path, &eviction).await {
                // The cause names the budget. Without one, the server is only busy.
                Err(Error::Status { status: StatusCode::TOO_MANY_REQUESTS, cause: Some(cause), .. }) => {
                    obstacle = Some(format!("a disruption budget keeps the pod {pod}: {cause}"))
                }
                Err(error) if !error.is_not_found() => return Err(error),
                _ => {}
            }
        }
        Ok(obstacle)
    }

    /// Applies the patch that `change` derives from the current Node, and starts again after a conflict.
    async fn patch_node(&self, name: &str, change: impl Fn(&Value) -> Option<Value>) -> Result<(), Error> {
        let (path, mut tries) = (node_path(name), 0);
        loop {
            let node: Value = self.get(&path).await?;
            let Some(mut patch) = change(&node) else { return Ok(()) };
            patch["metadata"]["resourceVersion"] = node["metadata"]["resourceVersion"].clone();
            match self.merge_patch(&path, &patch).await {
                Err(error) if error.has_status(StatusCode::CONFLICT) && tries < 10 => tries += 1,
                patched => return patched.map(drop),
            }
        }
    }
}
