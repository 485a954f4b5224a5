//! Reads the units that the plan concerns, their statuses, and the files that they read.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;
use nodeup_host::facts;
use nodeup_host::systemd::{Status, own_service};
use nodeup_plan::{CONTAINERD_UNIT, Change, Definitions, Tree, UnitSource};
use nodeup_types::{NodePath, UnitName};

use crate::observed::{Input, Units};
use crate::planned_disk::PlannedDisk;
use crate::{Context, Error};

pub(super) async fn observe(context: &Context<'_>) -> Result<Units, Error> {
    let (root, plan) = (context.root, context.plan);
    let tree = PlannedDisk::new(context);
    let definitions = Definitions::new(plan, &tree, context.resolved.is_joined);

    // Which paths change is not decided yet, so the readers of any that may are asked about too.
    let candidates: BTreeSet<&NodePath> = tree.layout.keys().chain(context.state.files.keys()).collect();
    let as_removal = |path: &NodePath| Change { path: path.clone(), before: None, after: None, rewrites: true };
    let removals: Vec<Change> = candidates.into_iter().map(as_removal).collect();
    let readers = Definitions::default().with_changes(plan, context.state.plan.as_ref(), &removals);
    let names = definitions.keys().chain(readers.keys()).chain(context.state.restarts.pending.keys());
    let names = names.chain(context.state.os_unit_goals(plan, context.intent.purpose).into_keys());

    // A file in `/etc`, or a mask, wins over the plan's in the distribution's directory.
    let written = plan.units.iter().filter(|(_, it)| matches!(it.source, UnitSource::Text(_)) && !it.wanted.is_off());
    let is_hidden = |name: &&UnitName| {
        let (strongest, ours) = (name.path(), plan.unit_path(name));
        strongest != ours && tree.has(&strongest) && root.locate(&strongest).ok() != root.locate(&ours).ok()
    };
    // Containers outlive a restart of containerd only if systemd leaves their shims alone.
    let containerd = definitions.get(&UnitName::fixed(CONTAINERD_UNIT));
    let kill_mode = containerd.and_then(|unit| unit.file.value("Service", "KillMode"));
    let is_fatal = |mode: &&str| matches!(*mode, "control-group" | "mixed") && facts::has_containers(root);
    Ok(Units {
        statuses: statuses(context, names.collect()).await?,
        inputs: inputs(context, &definitions),
        own: own_service(),
        hidden: written.map(|(name, _)| name).filter(is_hidden).cloned().collect(),
        fatal_kill_mode: kill_mode.filter(is_fatal).map(str::to_owned),
        definitions,
    })
}

/// Looks again at the same units, after files have been written or jobs have run.
pub(crate) async fn refresh_units(context: &Context<'_>, units: &mut Units) -> Result<(), Error> {
    units.statuses = statuses(context, units.definitions.keys().collect()).await?;
    units.inputs = inputs(context, &units.definitions);
    Ok(())
}

async fn statuses(context: &Context<'_>, names: BTreeSet<&UnitName>) -> Result<BTreeMap<UnitName, Status>, Error> {
    let statuses = names.into_iter().map(async |name| context.status(name).await.map(|status| (name.clone(), status)));
    Ok(try_join_all(statuses).await?.into_iter().collect())
}

fn inputs(Context { root, state, .. }: &Context<'_>, definitions: &Definitions) -> BTreeMap<NodePath, Input> {
    let recorded = state.restarts.inputs.values().flat_map(|inputs| inputs.files.keys());
    let paths: BTreeSet<&NodePath> = definitions.values().flat_map(|unit| &unit.inputs).chain(recorded).collect();
    let input = |path: &NodePath| Some(Input { digest: root.digest(path)?, changed_at: root.changed_at(path) });
    paths.into_iter().filter_map(|path| Some((path.clone(), input(path)?))).collect()
}
