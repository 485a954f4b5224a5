//! While a new machine's downloads run, systemd is given the units, so that its reload is over by then.
//!
//! They are enabled for this boot only, so a reboot after a failure starts none of them without its programs.

use nodeup_host::{Root, facts};
use nodeup_plan::is_read_by_systemd;
use nodeup_types::{NodePath, UNIT_DIRECTORY};

use super::files::write_ahead;
use super::{jobs, selinux, take_over};
use crate::decide::{self, restarts};
use crate::file_changes::{Data, Desired, Edit};
use crate::observed::Progress;
use crate::{Context, Error, Impact, observe};

const RUNTIME_UNIT_DIRECTORY: &str = "/run/systemd/system";

pub(crate) async fn write_units_early(context: &mut Context<'_>) -> Result<(), Error> {
    let is_new = context.state.plan.is_none() && !context.resolved.is_joined && !take_over::is_under_way(context);
    if !is_new || !may_work_ahead(context) {
        return Ok(());
    }
    context.report.step("write units", write_units(context)).await?;
    jobs::reload(context).await
}

pub(super) fn may_work_ahead(context: &Context<'_>) -> bool {
    context.root.is_machine() && context.intent.allowed == Impact::Disruption && !facts::is_live(context.root)
}

async fn write_units(context: &mut Context<'_>) -> Result<(), Error> {
    let (plan, state) = (context.plan, &context.state);
    let observed = observe::observe(context, Progress::FirstScriptsRun).await?;
    let Some(machine) = &observed.machine else { return Ok(()) };
    // A volume or a package calls for a reload of its own.
    if decide::has_prerequisites(plan, &observed, state)? {
        return Ok(());
    }
    let mut files = decide::files(plan, &context.resolved, &observed.disk, state)?;
    if let Some(cause) = files.unknown_owner {
        return Err(Error::Failed(cause));
    }
    files.edits.retain(|edit| edit.is_managed && is_read_by_systemd(&edit.change.path));
    let links: Vec<_> = files.edits.iter().filter_map(|edit| enabling_link(context.root, edit)).collect();
    files.edits.retain(|edit| matches!(&edit.desired, Desired::File(file) if matches!(file.data, Data::Bytes(_))));

    let mut restarts = restarts::decide(plan, &machine.units, state, &files.changes(), context.intent.purpose).restarts;
    // These writes would otherwise look like someone else's edits, which call for another reload.
    restarts.inputs.retain(|name, _| !restarts.pending.contains_key(name));
    restarts.needs_reload |= !links.is_empty();
    context.state.record_restarts(restarts);
    context.state.add_early_links(links.iter().map(|(link, ..)| link.clone()));
    write_ahead(context, &files)?;
    links.iter().try_for_each(|(_, copy, unit)| context.root.link(copy, unit))?;
    selinux::restore_selinux_labels(context).await
}

/// A new link that enables a unit, its copy in `/run`, and the unit's file.
fn enabling_link(root: &Root, edit: &Edit) -> Option<(NodePath, NodePath, NodePath)> {
    let (Desired::Link(unit), None) = (&edit.desired, &edit.found) else { return None };
    let copy = runtime_copy(&edit.change.path).filter(|copy| !root.exists(copy))?;
    Some((edit.change.path.clone(), copy, unit.parse().ok()?))
}

fn runtime_copy(link: &NodePath) -> Option<NodePath> {
    let relative = link.beneath(UNIT_DIRECTORY).filter(|relative| relative.contains(".wants/"))?;
    Some(NodePath::fixed(RUNTIME_UNIT_DIRECTORY).join(relative))
}

/// Comes after the commit, which has made the lasting links.
pub(crate) fn remove_early_links(context: &mut Context<'_>) -> Result<(), Error> {
    let root = context.root;
    for copy in context.state.take_early_links().iter().filter_map(runtime_copy) {
        root.remove(&copy)?;
        if let Some(directory) = copy.parent() {
            root.sweep(&directory);
            root.remove_if_empty(&directory);
        }
    }
    Ok(())
}
