//! Looks at the machine. Nothing in this folder changes it.

mod disk;
mod images;
mod kernel;
mod limits;
mod pods;
mod prerequisites;
pub(crate) mod scripts;
mod take_over;
mod units;

use nodeup_plan::KUBELET_UNIT;
use nodeup_types::UnitName;

pub(crate) use self::disk::disk;
pub(crate) use self::images::images;
pub(crate) use self::kernel::{dropped_sysctls, sysctls};
pub(crate) use self::pods::{pods, unselected_pod};
pub(crate) use self::prerequisites::{is_restricted, mounted_at};
pub use self::take_over::{foreign_kubelet, overriding_drop_in, planned_settings};
pub(crate) use self::units::refresh_units;
use crate::observed::{Machine, Observed, Progress};
use crate::{Context, Error, Purpose};

pub(crate) async fn observe(context: &Context<'_>, progress: Progress) -> Result<Observed, Error> {
    let take_over = take_over::observe(context);
    if !context.root.is_machine() {
        return Ok(Observed { progress, disk: disk(context)?, machine: None, take_over });
    }
    let scripts = scripts::observe(context).await?;
    let asks_for_reboot = scripts.iter().any(|script| script.will_ask_for_reboot);
    let (missing_packages, missing_module_packages) = prerequisites::missing_packages(context).await?;
    let volumes = prerequisites::volumes(context, progress).await?;
    let (units, pods, images) = tokio::join!(units::observe(context), Box::pin(pods(context)), images(context));
    let machine = Machine {
        scripts,
        has_run_kubelet: asks_for_reboot && context.status(&UnitName::fixed(KUBELET_UNIT)).await?.age.is_some(),
        volumes,
        missing_packages,
        missing_module_packages,
        kernel: kernel::observe(context.plan, &context.state),
        hostname: nodeup_host::kernel::hostname(),
        has_swap: context.plan.disables_swap && nodeup_host::kernel::has_own_swap(),
        images: images?,
        units: units?,
        pods,
        control_plane: Box::pin(control_plane(context)).await,
    };
    // The disk comes last, since looking for a device may have taken minutes.
    Ok(Observed { progress, disk: disk(context)?, machine: Some(machine), take_over })
}

/// A boot that has not read its config yet, and a rollback after a failure, leave the control plane as it is.
async fn control_plane(context: &Context<'_>) -> Option<nodeup_kubeadm::Observed> {
    let purpose = context.intent.purpose;
    let role =
        context.resolved.role.filter(|_| purpose != Purpose::Boot && !context.state.undoes_a_failure(purpose))?;
    let may_upgrade = context.intent.may_upgrade(context.state.history.phase.is_on_trial());
    Some(nodeup_kubeadm::observe(context.root, context.plan, &context.state.control_plane, role, may_upgrade).await)
}
