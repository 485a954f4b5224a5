//! A new machine starts containerd while the kubelet is still being downloaded.

use nodeup_host::facts;
use nodeup_plan::ContainerdConfig;

use super::files::write_ahead;
use super::{selinux, units};
use crate::observed::Progress;
use crate::{Context, Error, Impact, PlannedDisk, decide, observe};

/// It does not wait for containerd. The run's own order takes over from here, as it would after a kill.
pub(crate) async fn start_containerd_early(context: &mut Context<'_>) -> Result<(), Error> {
    let is_allowed = context.root.is_machine() && context.intent.allowed == Impact::Disruption;
    if !is_allowed || !context.state.has_only_early_units() || facts::is_live(context.root) {
        return Ok(());
    }
    let (plan, observed) = (context.plan, Box::pin(observe::observe(context, Progress::FirstScriptsRun)).await?);
    // A refusal is left to the decision that has every download before it.
    let Ok(mut changeset) = decide::decide(plan, &context.resolved, &observed, &context.state, context.intent) else {
        return Ok(());
    };
    let config = ContainerdConfig::of_service(&PlannedDisk::new(context), &plan.unit_directory);
    let Some(paths) = config.and_then(|config| decide::containerds_paths(plan, &changeset, &config)) else {
        return Ok(());
    };
    let files = changeset.files.only(|path| paths.contains(path));
    let report = context.report;
    let starting = async {
        write_ahead(context, &files)?;
        selinux::restore_selinux_labels(context).await?;
        units::queue_containerd(context, &mut changeset.units.observed).await
    };
    report.step("start containerd", starting).await
}
