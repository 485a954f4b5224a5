//! The static pods of a control plane that kubeadm builds have to be healthy.

use std::time::Duration;

use nodeup_plan::KUBELET_UNIT;
use nodeup_types::UnitName;

use crate::{Context, Error};

/// A kubelet of a new minor version gives every static pod a new UID, and stops the old ones a few seconds after it has
/// first reported. Their health until then says nothing.
const REPLACEMENT: Duration = Duration::from_secs(20);

pub(super) async fn wait(context: &Context<'_>) -> Result<(), Error> {
    if context.plan.control_plane.is_none() {
        return Ok(());
    }
    let previous = context.state.history.previous.as_ref().map(|previous| &previous.plan);
    if context.state.history.phase.is_on_trial() && context.plan.changes_kubelet_minor(previous) {
        let age = context.status(&UnitName::fixed(KUBELET_UNIT)).await?.age.unwrap_or_default();
        tokio::time::sleep(REPLACEMENT.saturating_sub(age)).await;
    }
    let healthy = nodeup_kubeadm::wait_until_healthy(context.root, context.plan.timeout.0).await;
    // At a boot, etcd may be waiting for the other control planes, which is no fault of this one.
    let has_worked = context.state.baseline.as_ref().is_some_and(|baseline| baseline.api_answered);
    healthy.map_err(|error| if has_worked { Error::Unhealthy(error.to_string()) } else { error.into() })
}
