//! A new machine starts containerd while the kubelet is still being downloaded.

use nodeup_host::facts;
use nodeup_plan::{CONTAINERD_UNIT, ContainerdConfig};
use nodeup_types::UnitName;

use super::early_units::may_work_ahead;
use super::files::write_ahead;
use super::{kernel, selinux, units};
use crate::observed::Progress;
use crate::{Context, Error, PlannedDisk, decide, observe};

/// Queues containerd's start, and does not wait for it. The run's own order takes over, as it would after a kill.
pub(crate) async fn start_containerd_early(context: &mut Context<'_>) -> Result<(), Error> {
    if !may_work_ahead(context) || !context.state.has_only_early_units() {
        return Ok(());
    }
    let (plan, observed) = (context.plan, Box::pin(observe::observe(context, Progress::FirstScriptsRun)).await?);
    // A refusal is left to the main decision, after the downloads.
    let Ok(mut changeset) = decide::decide(plan, &context.resolved, &observed, &context.state, context.intent) else {
        return Ok(());
    };
    let config = ContainerdConfig::of_service(&PlannedDisk::new(context), &plan.unit_directory);
    let Some(paths) = config.and_then(|config| decide::paths_to_write_early(plan, &changeset, &config)) else {
        return Ok(());
    };
    let (files, report) = (changeset.files.only(|path| paths.contains(path)), context.report);
    // containerd chooses its mount options by the parameters that this module has when it starts.
    changeset.kernel.modules.retain(|module| module.name == "overlay" && module.obstacle.is_none());
    let starting = async {
        write_ahead(context, &files)?;
        selinux::restore_selinux_labels(context).await?;
        kernel::load_modules(context, &changeset.kernel.modules)?;
        context.engine.has_started_containerd.set(true);
        units::queue_containerd(context, &mut changeset.units.observed).await
    };
    report.step("start containerd", starting).await
}

/// One that an earlier command has started ahead, before it failed, may lack what the config has got since.
pub(crate) fn distrust_early_containerd(context: &mut Context<'_>) {
    let name = UnitName::fixed(CONTAINERD_UNIT);
    if context.state.has_only_early_units()
        && !context.engine.has_started_containerd.get()
        && context.plan.units.contains_key(&name)
        && facts::is_running(context.root, CONTAINERD_UNIT)
    {
        context.state.require_restarts([(name, [].into())].into());
    }
}
