//! Decides the smaller steps: scripts, commands, the kernel, the cloud, checkpoints and static pods.

use nodeup_plan::{Change, CloudTask, Command, KUBELET_UNIT, Plan, PodRestart, Wanted};
use nodeup_render::check_containerd_import;
use nodeup_types::{NodePath, UnitName};

use super::decision::Decision;
use crate::Refusal;
use crate::changeset::{ScriptRuns, StaticPodChanges};
use crate::observed::{Disk, Kernel, Machine, ScriptState};
use crate::state::{CloudStep, State};

pub(super) fn scripts(machine: &Machine, decision: &mut Decision<'_>) -> ScriptRuns {
    let (plan, mut runs) = (decision.plan, ScriptRuns::default());
    for found in &machine.scripts {
        let is_early = found.script.stage.precedes_kubelet();
        if !found.is_under_way && (is_early || !plan.awaits_kubeadm()) {
            if is_early { &mut runs.before_kubelet } else { &mut runs.after_ready }.extend(found.due.clone());
        }
        // A node whose kubelet has run reboots only in its turn. The runner decides in the same way.
        let name = &found.script.unit;
        if found.will_ask_for_reboot && machine.has_run_kubelet && !plan.reboots_in_turn() {
            decision.warnings.push(found.script.reboot_warning());
        }
        let asks = found.will_ask_for_reboot && !machine.has_run_kubelet;
        if (asks || found.awaits_reboot) && !plan.is_preparation {
            runs.reboots.push(name.clone());
        }
    }
    runs
}

/// Why a change takes full effect only after a reboot. Repairing drift asks for none, or a file that each boot loses
/// would cause one reboot after another.
pub(super) fn reboot_reasons(machine: &Machine, decision: &mut Decision<'_>, changes: &[Change]) -> Vec<String> {
    let Decision { plan, state, .. } = *decision;
    if plan.is_preparation {
        return Vec::new();
    }
    let asking = machine.scripts.iter().filter(|found| found.will_ask_for_reboot && machine.has_run_kubelet);
    let mut reasons = plan.reboot_reasons(state.plan.as_ref(), changes, asking.map(|found| &found.script));
    if !plan.reboots_in_turn() {
        let of_files = plan.reboot_reasons(state.plan.as_ref(), changes, std::iter::empty());
        let warning =
            |reason| format!("{reason}, and takes effect at the next boot; drain and reboot, or set `rollout.reboot`");
        decision.warnings.extend(of_files.iter().map(warning));
    }
    if state.plan.as_ref().is_some_and(|current| current.mounts != plan.mounts) {
        reasons.extend(decision.postponed_mounts.iter().map(|path| format!("{path} is in use")));
    }
    reasons
}

/// Whether a changed config runs a script that is meant for a node without pods.
pub(crate) fn scripts_disrupt(plan: &Plan, scripts: &[ScriptState], state: &State) -> bool {
    scripts.iter().any(|found| found.script.stage.precedes_kubelet() && found.due.is_some()) && !state.has(plan)
}

/// The commands that are pending, and those that these changes call for.
pub(crate) fn commands(plan: &Plan, state: &State, changes: &[Change]) -> Vec<Command> {
    plan.commands(state.plan.as_ref(), &real_changes(plan, state, changes), &state.effects.commands)
}

/// Leaves out the changes of a take-over that only reword what another agent wrote.
fn real_changes(plan: &Plan, state: &State, changes: &[Change]) -> Vec<Change> {
    let is_reworded = |change: &Change| {
        state.plan.is_none() && change.before.is_some() && plan.files.get(&change.path).is_some_and(|it| it.is_reworded)
    };
    changes.iter().filter(|change| !is_reworded(change)).cloned().collect()
}

/// Refuses a module or a sysctl that the config asks for and that this kernel lacks.
pub(super) fn kernel(observed: &Kernel, decision: &mut Decision<'_>) -> Result<Kernel, Refusal> {
    let mut kernel = observed.clone();
    for module in kernel.modules.iter().filter(|module| module.required) {
        decision.unless_packages_provide(module.obstacle.clone())?;
    }
    let loads_modules = kernel.modules.iter().any(|module| module.obstacle.is_none());
    for sysctl in &mut kernel.sysctls {
        if loads_modules && sysctl.current.is_none() {
            // The key may come with one of the modules.
            sysctl.obstacle = None;
        } else if sysctl.required {
            decision.unless_packages_provide(sysctl.obstacle.clone())?;
        }
    }
    Ok(kernel)
}

/// Those that are due before the first write, and those that are due once the node is verified.
pub(super) fn cloud_steps(plan: &Plan, state: &State) -> (Vec<CloudStep>, Vec<CloudStep>) {
    let kubelet = plan.units.get(&UnitName::fixed(KUBELET_UNIT));
    let is_in_service = kubelet.is_some_and(|unit| unit.wanted == Wanted::Running);
    let steps = plan.cloud_tasks.iter().map(|task| CloudStep { task: task.clone(), is_in_service });
    steps.filter(|step| !state.boot.cloud_tasks.contains(step)).partition(|step| match step.task {
        CloudTask::Ipv6Prefix => true,
        CloudTask::CompleteLifecycleAction { .. } => false,
    })
}

pub(super) fn outdated_checkpoints(plan: &Plan, disk: &Disk) -> Vec<NodePath> {
    let is_outdated =
        |(path, policy): &(&NodePath, &String)| disk.checkpoints.get(*path).is_some_and(|it| it != *policy);
    plan.checkpoints.iter().filter(is_outdated).map(|(path, _)| path.clone()).collect()
}

/// Warns of what containerd will not act on in a drop-in of another installer's, such as NVIDIA's or Kata's.
pub(super) fn ignored_imports(plan: &Plan, disk: &Disk) -> Vec<String> {
    let Some(version) = plan.versions().remove("containerd") else { return Vec::new() };
    let problems =
        disk.containerd_imports.iter().filter_map(|(path, text)| check_containerd_import(path, text, &version));
    problems.map(|problem| problem.to_string()).collect()
}

/// The kubelet replaces a static pod whose manifest changes. It does not notice a change to a file that the pod mounts.
pub(super) fn static_pods(plan: &Plan, state: &State, changes: &[Change]) -> StaticPodChanges {
    let mut decided = StaticPodChanges::default();
    if plan.node_name().is_none() {
        return decided;
    }
    let changes = real_changes(plan, state, changes);
    for pod in plan.static_pods() {
        let pending = state.boot.stale_static_pods.get(&pod.manifest).cloned().unwrap_or_default();
        let mut because = pending.clone();
        because.extend(pod.restart_for(plan, &changes).into_iter().flat_map(|restart| restart.because));
        let stale = if because.contains(&pod.manifest) { pending } else { because.clone() };
        if !stale.is_empty() {
            decided.stale.insert(pod.manifest, stale);
        }
        if !because.is_empty() {
            decided.restarts.push(PodRestart { name: pod.name, because });
        }
    }
    decided
}
