//! Decides which units restart: for the files that this run writes, for what an earlier run has left pending, and for
//! inputs that someone else has changed. Only content counts.
//!
//! `nodeup_plan::Definitions` says which files each unit reads.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_host::systemd::Status;
use nodeup_plan::{
    Action, CONTAINERD_UNIT, Causes, Change, Goal, KUBELET_UNIT, Plan, UnitAction, UnitState, is_read_by_systemd,
    unit_actions,
};
use nodeup_types::{Invalid, NodePath, UNIT_DIRECTORY, UnitName};

use super::decision::Decision;
use crate::changeset::UnitChanges;
use crate::observed::{FSTAB, Units};
use crate::state::{Inputs, Restarts, State};
use crate::{Purpose, Refusal};

pub(crate) fn decide(
    plan: &Plan,
    observed: &Units,
    state: &State,
    changes: &[Change],
    purpose: Purpose,
) -> UnitChanges {
    let mut units = observed.clone();
    units.definitions = units.definitions.with_changes(plan, state.plan.as_ref(), changes);
    for name in state.restarts.pending.keys() {
        units.definitions.follow(name.clone());
    }
    for (name, goal) in state.os_unit_goals(plan, purpose) {
        let definition = units.definitions.follow(name.clone());
        if definition.goal == Goal::Follow {
            definition.goal = goal;
        }
    }
    units.statuses.retain(|name, _| units.definitions.contains_key(name));

    let mut restarts = state.restarts.clone();
    clear_finished(&units, &mut restarts);
    let mut causes = stale_inputs(&units, &restarts);
    units.definitions.add_causes(changes, &mut causes);
    // Restarting the unit that nodeup is starting in would kill this run.
    let own = units.own.as_ref().filter(|own| units.statuses.get(own).is_some_and(|status| status.has_job));
    let postponed = own.filter(|own| causes.remove(own).is_some()).cloned();
    restarts.add(causes);
    let mut unseen = changes.iter().map(|change| &change.path).filter(|path| !state.boot.early_links.contains(*path));
    restarts.needs_reload |= unseen.any(|path| is_read_by_systemd(path) || path.as_str() == FSTAB);
    UnitChanges { actions: actions(&units, &restarts), restarts, observed: units, postponed }
}

/// containerd restarts for the volumes that have `covered` its files. The kubelet is stopped while pods are removed.
pub(super) fn add_other_causes(units: &mut UnitChanges, covered: &BTreeSet<NodePath>, stops_kubelet: bool) {
    if covered.is_empty() && !stops_kubelet {
        return;
    }
    if !covered.is_empty() {
        units.restarts.add([(UnitName::fixed(CONTAINERD_UNIT), covered.clone())].into());
    }
    if stops_kubelet {
        let kubelet = units.observed.statuses.entry(UnitName::fixed(KUBELET_UNIT));
        kubelet.and_modify(|status| status.active = "inactive".into());
    }
    units.actions = actions(&units.observed, &units.restarts);
}

/// The jobs that the pending restarts and the units' goals call for, in the order to queue them.
pub(crate) fn actions(units: &Units, restarts: &Restarts) -> Vec<UnitAction> {
    let causes = restarts.pending.iter().map(|(name, pending)| (name.clone(), pending.because.clone())).collect();
    unit_actions(&units.definitions, &causes, |name| units.state_of(name))
}

/// Whether each unit is as it should be, and none is on its way anywhere.
pub(crate) fn are_at_rest(units: &Units, restarts: &Restarts) -> bool {
    let is_at_rest = |(name, status): (&UnitName, &Status)| {
        let is_needed = units.is_required(name) && units.is_to_run(name);
        !status.has_job && units.state_of(name) != UnitState::Starting && (status.is_active() || !is_needed)
    };
    restarts.pending.is_empty() && actions(units, restarts).is_empty() && units.statuses.iter().all(is_at_rest)
}

/// For each unit, the inputs whose content differs from what it was started with.
pub(crate) fn stale_inputs(units: &Units, restarts: &Restarts) -> Causes {
    let mut causes = Causes::new();
    for (name, then) in restarts.inputs.iter().filter(|(name, _)| units.is_to_run(name)) {
        let Some((definition, status)) = units.definitions.get(name).zip(units.statuses.get(name)) else { continue };
        // If both the content and the invocation are new, only the clock can tell which came first.
        let was_read = |path: &NodePath| {
            let times = units.inputs.get(path).and_then(|input| input.changed_at).zip(status.started);
            status.invocation != then.invocation && times.is_some_and(|(changed, started)| changed < started)
        };
        let has_changed = |path: &&NodePath| match then.files.get(*path) {
            // systemd reads these at a reload and not at a start, and they count when they come or go.
            digest if is_read_by_systemd(path) => units.digest(path) != digest.copied().flatten(),
            Some(digest) => definition.inputs.contains(*path) && units.digest(path) != *digest && !was_read(path),
            None => false,
        };
        let changed: BTreeSet<NodePath> =
            definition.inputs.iter().chain(then.files.keys()).filter(has_changed).cloned().collect();
        if !changed.is_empty() {
            causes.insert(name.clone(), changed);
        }
    }
    causes
}

/// Clears each pending restart that has happened, and notes the inputs of the units that need none.
pub(crate) fn clear_finished(units: &Units, restarts: &mut Restarts) {
    restarts.pending.retain(|name, pending| {
        let Some((now, old)) = units.statuses.get(name).zip(pending.replaces.as_ref()) else { return true };
        let is_new = now.invocation != *old && !now.invocation.is_empty();
        !(is_new || (now.was_skipped && !now.has_job))
    });
    restarts.inputs.retain(|name, _| units.is_to_run(name));
    let stale = stale_inputs(units, restarts);
    for name in units.definitions.keys().filter(|name| units.is_to_run(name)) {
        let is_up = matches!(units.state_of(name), UnitState::Running | UnitState::Finished);
        if is_up && !stale.contains_key(name) && !restarts.pending.contains_key(name) {
            let mut inputs = current_inputs(units, name);
            // Those that are no longer inputs stay, so that a run that changes nothing saves nothing.
            if let Some(known) = restarts.inputs.remove(name).filter(|known| known.invocation == inputs.invocation) {
                inputs.files.extend(known.files);
            }
            restarts.inputs.insert(name.clone(), inputs);
        }
    }
}

/// Notes that jobs have been queued for these `actions`. Only the `queued` ones were accepted, and `later` ones are
/// left to another round. `units` is from just before, so a different invocation ID will show that a job has run.
pub(crate) fn note_jobs(
    units: &Units,
    restarts: &mut Restarts,
    actions: &[UnitAction],
    queued: &BTreeSet<UnitName>,
    later: &[UnitAction],
) {
    // A unit that is not to run needs no restart: it reads its files whenever it next starts.
    let starting: BTreeSet<&UnitName> =
        actions.iter().chain(later).filter(|action| action.action != Action::Stop).map(|it| &it.name).collect();
    restarts.pending.retain(|name, _| starting.contains(name) || units.is_to_run(name));
    for UnitAction { name, .. } in actions {
        // A hook may change a service's inputs after the service has started, so they are noted before its job.
        // A oneshot may write its own inputs, so those are noted after it.
        let is_oneshot =
            units.definitions.get(name).is_some_and(|unit| unit.file.value("Service", "Type") == Some("oneshot"));
        restarts.inputs.remove(name);
        if units.is_to_run(name) && !is_oneshot {
            restarts.inputs.insert(name.clone(), current_inputs(units, name));
        }
        if let Some(pending) = restarts.pending.get_mut(name).filter(|_| queued.contains(name)) {
            pending.replaces = units.statuses.get(name).map(|status| status.invocation.clone());
        }
    }
}

fn current_inputs(units: &Units, name: &UnitName) -> Inputs {
    let paths = units.definitions.get(name).into_iter().flat_map(|definition| &definition.inputs);
    Inputs {
        invocation: units.statuses.get(name).map(|status| status.invocation.clone()).unwrap_or_default(),
        files: paths.map(|path| (path.clone(), units.digest(path))).collect::<BTreeMap<_, _>>(),
    }
}

/// Finds the units that would not run as the plan has them, and the restart that would kill every pod.
pub(super) fn check(changes: &UnitChanges, decision: &mut Decision<'_>) -> Result<(), Refusal> {
    let units = &changes.observed;
    // kubeadm's package, for one, has a drop-in that runs its own kubelet with its own flags.
    for (name, definition) in units.definitions.iter().filter(|(_, definition)| definition.required) {
        let Some(drop_in) = &definition.overridden_by else { continue };
        let cause = format!("{drop_in} replaces the command of {name}, so parts of the config have no effect");
        if drop_in.beneath(UNIT_DIRECTORY).is_some() {
            decision.warnings.push(cause);
        } else {
            let mask = format!("{UNIT_DIRECTORY}/{name}.d/{}", drop_in.name());
            let message = format!("{cause}; remove its package, or add an empty {mask} to `files`");
            decision.unless_scripts_provide(Err(Refusal::Machine(message)))?;
        }
    }
    for name in &units.hidden {
        let (strongest, ours) = (name.path(), decision.plan.unit_path(name));
        decision.warnings.push(format!("{strongest} hides {ours}, which then has no effect; remove it"));
    }
    if let Some(own) = &changes.postponed {
        decision.warnings.push(format!("{own} is running nodeup, so its change takes effect at its next start"));
    }
    if let Some(mode) = &units.fatal_kill_mode
        && changes.restarts.pending.contains_key(&UnitName::fixed(CONTAINERD_UNIT))
    {
        let cause = format!("with KillMode={mode}, this restart of {CONTAINERD_UNIT} would kill every pod");
        return Err(Invalid::new(cause, "remove that line from its drop-in").into());
    }
    Ok(())
}
