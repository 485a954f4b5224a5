//! Decides everything that a run will do. Nothing in this folder does any I/O.

mod decision;
mod desired;
mod early_containerd;
mod effects;
mod files;
mod images;
mod kubeadm;
mod order;
mod pods;
mod prerequisites;
mod repair;
pub(crate) mod restarts;
mod shared_files;
mod spegel;
mod take_over;

use nodeup_plan::{CONTAINERD_UNIT, Plan, UnitAction};
use nodeup_types::{Invalid, UnitName};

use self::decision::Decision;
pub(crate) use self::early_containerd::paths_to_write_early;
pub(crate) use self::effects::{commands, scripts_disrupt};
pub(crate) use self::files::files;
pub(crate) use self::images::{image_content, image_names, images};
pub(crate) use self::order::Order;
pub(crate) use self::pods::{Protection, unselected_pod};
pub(crate) use self::prerequisites::has_prerequisites;
use crate::changeset::{Changeset, Turn};
use crate::observed::{Machine, Observed, Pods};
use crate::state::State;
use crate::{Impact, Intent, Purpose, Refusal, Resolved};

pub fn decide(
    plan: &Plan,
    resolved: &Resolved,
    observed: &Observed,
    state: &State,
    intent: Intent,
) -> Result<Changeset, Refusal> {
    take_over::check(plan, observed.take_over.as_ref())?;
    let no_pods = Pods::default();
    let pods = observed.machine.as_ref().map_or(&no_pods, |machine| &machine.pods);
    let decide_for = |pods: &Pods| changeset(Decision::new(plan, observed, state), resolved, intent, pods);
    let changeset = decide_for(pods)?;
    let restarts_containerd = changeset.units.restarts.pending.contains_key(&UnitName::fixed(CONTAINERD_UNIT));
    if !restarts_containerd || pods.fatal_at_restart.is_empty() {
        return Ok(changeset);
    }
    let waiting = pods.fatal_at_restart.iter().map(|change| format!("{change} because of an edit on the node"));
    let fatal_changes = pods.fatal_changes.iter().cloned().chain(waiting).collect();
    decide_for(&Pods { fatal_changes, ..pods.clone() })
}

fn changeset(
    mut decision: Decision<'_>,
    resolved: &Resolved,
    intent: Intent,
    pods: &Pods,
) -> Result<Changeset, Refusal> {
    let Decision { plan, observed, state, .. } = decision;
    let protection = check(plan, pods, state, intent)?;

    let prerequisites = prerequisites::decide(&mut decision)?;
    let files = files(plan, resolved, &observed.disk, state)?;
    decision.unless_packages_provide(files.unknown_owner.clone())?;
    decision.unless_scripts_provide(files.check_obstacles(|path| !prerequisites.will_cover(path)))?;
    decision.warnings.extend(files.warnings.iter().cloned());
    decision.warnings.extend(effects::ignored_imports(plan, &observed.disk));
    decision.warnings.extend(kubeadm::replaced_config(plan, &observed.disk, state));

    let is_change = state.is_changed_by(plan, resolved);
    let mut changeset = Changeset {
        downloads: resolved.missing_downloads.clone(),
        checkpoints: effects::outdated_checkpoints(plan, &observed.disk),
        is_change,
        begins_generation: begins_generation(state, is_change, !files.edits.is_empty()),
        prerequisites,
        files,
        needs_drain: protection.needs_drain
            || protection.removal.is_some()
            || plan.changes_kubelet_minor(state.plan.as_ref()),
        pod_removal: protection.removal,
        ..Changeset::default()
    };
    if let Some(machine) = &observed.machine {
        changeset = with_running_machine(&mut decision, changeset, machine, intent.purpose)?;
        changeset.reboots = plan.reboots_in_turn() && !changeset.reboot_reasons.is_empty();
        changeset.needs_drain |= changeset.reboots;
        let costs_pods = protection.needs_drain || changeset.reboots;
        changeset.impact = if costs_pods { Impact::Disruption } else { impact(&changeset, plan, machine, state) };
    }
    if let Some(rollout) = &plan.rollout
        && changeset.impact > intent.allowed
    {
        let drains = changeset.impact.drains(rollout.drain.as_ref(), changeset.needs_drain);
        changeset.turn = Some(Turn { pool: rollout.pool.clone(), drains });
    }
    Ok(Changeset { warnings: decision.warnings, deferred_refusals: decision.deferred_refusals, ..changeset })
}

/// The part of [`decide`] that needs no source and no download, so that a run can be refused before it fetches any.
pub(crate) fn check(plan: &Plan, pods: &Pods, state: &State, intent: Intent) -> Result<Protection, Refusal> {
    if intent.purpose == Purpose::Apply && !intent.is_forced {
        check_hashes_follow_versions(plan, state)?;
    }
    if intent.purpose == Purpose::Apply {
        check_role_stays(plan, state)?;
    }
    pods::protect(plan, pods, state, intent)
}

/// Its etcd member would run on, with nothing to upgrade it or to renew its certificates.
fn check_role_stays(plan: &Plan, state: &State) -> Result<(), Invalid> {
    let was_control_plane = state.plan.as_ref().is_some_and(|current| current.control_plane.is_some());
    let record = &state.control_plane;
    if was_control_plane && plan.control_plane.is_none() && (record.applied.is_some() || record.has_passed_preflight) {
        let cause = "this node is a control plane, and the config has no `controlPlane`";
        return Err(Invalid::new(cause, "put that back, or first run `nodeup reset --drain`"));
    }
    Ok(())
}

/// Downloads go by their hash, so a new version with the old hash would leave the old one running.
fn check_hashes_follow_versions(plan: &Plan, state: &State) -> Result<(), Invalid> {
    let Some(current) = &state.plan else { return Ok(()) };
    for (name, download) in &plan.downloads {
        let old = current.downloads.get(name).filter(|old| old.checksum == download.checksum);
        if let Some((old, new)) = old.and_then(|old| old.version.as_ref()).zip(download.version.as_ref())
            && old != new
        {
            let cause = format!("{name} goes from {old} to {new} and keeps its sha256, so it would stay at {old}");
            return Err(Invalid::new(cause, "remove the hash and run `nodeup pin`, or give --force if it is right"));
        }
    }
    Ok(())
}

pub(crate) fn begins_generation(state: &State, is_change: bool, edits_paths: bool) -> bool {
    state.history.phase.is_rolling_back() || state.plan.is_none() || (is_change && edits_paths)
}

/// Adds the steps that a tree beneath `--root` does not get.
fn with_running_machine(
    decision: &mut Decision<'_>,
    changeset: Changeset,
    machine: &Machine,
    purpose: Purpose,
) -> Result<Changeset, Refusal> {
    let Decision { plan, state, .. } = *decision;
    let changes = changeset.files.changes();
    let (first_cloud_steps, last_cloud_steps) = effects::cloud_steps(plan, state);
    let kernel = effects::kernel(&machine.kernel, decision)?;
    if purpose != Purpose::Rollback {
        decision.unless_scripts_provide(images::check_archives(plan, &machine.images, state, &changes))?;
    }

    let (covered, stops_kubelet) = (&changeset.prerequisites.covered, changeset.pod_removal.is_some());
    let mut units = restarts::decide(plan, &machine.units, state, &changes, purpose);
    restarts::add_other_causes(&mut units, covered, stops_kubelet);
    restarts::check(&units, decision)?;
    if let Some(wanted) = plan.control_plane.as_ref().filter(|_| machine.control_plane.is_some()) {
        let removed = changes.iter().filter(|change| change.after.is_none()).map(|change| &change.path);
        nodeup_kubeadm::check_removals(wanted, &state.control_plane, &Vec::from_iter(removed))?;
    }
    let kubeadm = machine.control_plane.as_ref().map(|it| nodeup_kubeadm::decide(plan, it, &state.control_plane));
    let mut kubeadm = kubeadm.transpose()?.unwrap_or_default();
    decision.warnings.append(&mut kubeadm.warnings);
    Ok(Changeset {
        images: images(plan, &machine.images, state, &changes),
        first_cloud_steps,
        kernel,
        hostname: plan.hostname.clone().filter(|name| *name != machine.hostname),
        disables_swap: plan.disables_swap && machine.has_swap,
        commands: commands(plan, state, &changes),
        scripts: effects::scripts(machine, decision),
        units,
        static_pods: effects::static_pods(plan, state, &changes),
        kubeadm,
        last_cloud_steps,
        reboot_reasons: effects::reboot_reasons(machine, decision, if changeset.is_change { &changes } else { &[] }),
        ..changeset
    })
}

fn impact(changeset: &Changeset, plan: &Plan, machine: &Machine, state: &State) -> Impact {
    let disrupts = changeset.units.actions.iter().any(UnitAction::disrupts)
        || !changeset.static_pods.restarts.is_empty()
        || changeset.pod_removal.is_some()
        || changeset.kubeadm.disrupts
        || scripts_disrupt(plan, &machine.scripts, state);
    let changes_agent = plan.agent.is_some() && state.plan.as_ref().is_some_and(|current| current.agent != plan.agent);
    // Whatever replaces a change that has not passed takes over its gates and its soak.
    let is_felt = changes_agent || state.has_unproven_change() || !changeset.difference().is_empty();
    if disrupts {
        Impact::Disruption
    } else if changeset.is_change && is_felt {
        Impact::Change
    } else {
        Impact::Repair
    }
}
