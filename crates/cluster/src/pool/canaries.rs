//! The nodes that take a change first. Each has the Lease `POOL.NODE.canary` while it soaks, and is then listed on the
//! pool's own Lease.

use nodeup_plan::{Canary, POOL_LABEL};
use reqwest::StatusCode;
use serde_json::json;

use super::queue::{Lease, Marks, PASSED, SOAKING};
use super::{Claimant, LEASES, Pool};
use crate::Error;

/// The list keeps this many, which is enough for the last few changes.
const MOST_PASSED: usize = 3 * Canary::MOST;

impl Pool {
    /// Comes before the node releases its slot, so that it is counted throughout.
    pub async fn begin_soak(&self, node: &Claimant<'_>, change: &str) -> Result<(), Error> {
        let name = self.canary_lease_of(node.name);
        let mut lease = self.new_lease(&name, POOL_LABEL, Some(node));
        lease["metadata"]["annotations"][SOAKING] = change.into();
        lease["spec"]["holderIdentity"] = node.name.into();
        self.create(&lease).await?;
        // The node may have been a canary of an earlier change.
        self.api.merge_patch(&format!("{LEASES}/{name}"), &lease).await.map(drop)
    }

    pub async fn record_pass(&self, node: &str, change: &str) -> Result<(), Error> {
        self.create(&self.new_lease(&self.name, POOL_LABEL, None)).await?;
        let path = format!("{LEASES}/{}", self.name);
        loop {
            let lease: Lease = self.api.get(&path).await?;
            let mut passed = Marks::of(&lease).passed;
            passed.retain(|entry| (&*entry.0, &*entry.1) != (change, node));
            passed.push((change.into(), node.into()));
            let kept = passed.iter().skip(passed.len().saturating_sub(MOST_PASSED));
            let text = Vec::from_iter(kept.map(|(change, node)| format!("{change}:{node}"))).join(" ");
            let metadata = json!({"resourceVersion": lease.metadata.resource_version, "annotations": {PASSED: text}});
            match self.api.merge_patch(&path, &json!({"metadata": metadata})).await {
                Err(error) if error.has_status(StatusCode::CONFLICT) => {}
                patched => return patched.map(drop),
            }
        }
    }

    pub async fn end_soak(&self, node: &str) -> Result<(), Error> {
        self.remove(&self.canary_lease_of(node), None).await
    }

    fn canary_lease_of(&self, node: &str) -> String {
        format!("{}.canary", self.lease_of(node))
    }
}
