//! The static pods of a control plane that kubeadm builds have to be healthy.

use std::time::Duration;

use nodeup_host::systemd::Systemd;
use nodeup_plan::KUBELET_UNIT;
use nodeup_types::UnitName;

use crate::state::State;
use crate::{Context, Error};

/// A kubelet of a new minor version gives every static pod a new UID, and stops the old ones a few seconds after it has
/// first reported. Their health until then says nothing.
const REPLACEMENT: Duration = Duration::from_secs(20);

pub(super) async fn wait(context: &Context<'_>, systemd: &Systemd, state: &State) -> Result<(), Error> {
    if context.plan.control_plane.is_none() {
        return Ok(());
    }
    let previous = state.history.previous.as_ref().map(|previous| &previous.plan);
    if state.history.phase.is_on_trial() && context.plan.changes_kubelet_minor(previous) {
        let age = systemd.status(&UnitName::fixed(KUBELET_UNIT)).await?.age.unwrap_or_default();
        tokio::time::sleep(REPLACEMENT.saturating_sub(age)).await;
    }
    let healthy = nodeup_kubeadm::wait_until_healthy(context.root, context.plan.timeout.0).await;
    // At a boot, etcd may be waiting for the other control planes, which is no fault of this one.
    let has_worked = state.baseline.as_ref().is_some_and(|baseline| baseline.api_answered);
    healthy.map_err(|error| if has_worked { Error::Unhealthy(error.to_string()) } else { error.into() })
}
