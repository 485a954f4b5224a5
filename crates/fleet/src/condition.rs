//! Says on the Node, of a pool or not, whether the last run passed.

use std::time::Duration;

use nodeup_cluster::{Condition, RolloutStatus};
use nodeup_host::Root;
use nodeup_identity::kubelet_api;
use nodeup_plan::Plan;
use nodeup_types::{Mode, NodePath};

/// What the Node was last told in this boot.
const LAST: &str = "/run/nodeup/condition";
const TIME_LIMIT: Duration = Duration::from_secs(3);

pub enum RunEnd<'a> {
    Passed,
    Failed(&'a str),
    /// It waits, soaks or reboots.
    GoesOn,
}

/// A node of a pool reports every run, which shows that its agent is alive. Any other reports only a new result.
/// A report that is lost fails nothing.
pub async fn report_run(root: &Root, plan: &Plan, end: RunEnd<'_>) {
    let (status, reason, message) = match end {
        RunEnd::Passed => ("True", "RunPassed", "nodeup's last run passed"),
        RunEnd::Failed(cause) => ("False", "RunFailed", cause),
        RunEnd::GoesOn => ("Unknown", "RunUnderWay", "nodeup's run has not ended"),
    };
    let condition = Condition { status, reason, message: RolloutStatus::brief(message) };
    let (path, text) = (NodePath::fixed(LAST), format!("{status} {}", condition.message));
    let last = root.text(&path).unwrap_or_default();
    if !root.is_machine() || (last == text && plan.rollout.is_none()) {
        return;
    }
    let Some((api, node)) = kubelet_api(root, plan).zip(plan.node_name()) else { return };
    match tokio::time::timeout(TIME_LIMIT, api.set_condition(node, &condition, !last.starts_with(status))).await {
        Ok(Ok(())) => _ = root.write(&path, text.as_bytes(), Mode::PRIVATE),
        Ok(Err(error)) => tracing::debug!("the Node's condition is not set: {error}"),
        Err(_) => tracing::debug!("the Node's condition is not set: the API server does not answer"),
    }
}
