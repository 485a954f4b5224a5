//! Finds what a change would do to the pods that run. The API server is asked only about a change that bears on them,
//! but then by a dry run too.

use std::collections::BTreeMap;

use nodeup_cluster::{Api, Error as ApiError};
use nodeup_host::{containers, facts, sandbox};
use nodeup_identity::kubelet_api;
use nodeup_plan::{ContainerdConfig, Join, KUBELET_UNIT, PodSettings, Reach, Tree};
use nodeup_types::NodePath;

use super::limits::{add_demands, add_limits};
use crate::Context;
use crate::observed::Pods;
use crate::planned_disk::PlannedDisk;

pub(crate) async fn pods(context: &Context<'_>) -> Pods {
    let (root, plan, state, mut pods) = (context.root, context.plan, &context.state, Pods::default());
    if !root.is_machine() {
        return pods;
    }
    let (is_change, awaits_drain) = (context.is_change(), context.intent.awaits_drain(plan));
    let (planned, is_guarded) = (PlannedDisk::new(context), !state.undoes_a_failure(context.intent.purpose));
    // A machine whose kubelet has never run has no pods, whatever its containerd does.
    let is_node = facts::is_running(root, KUBELET_UNIT) || state.plan.as_ref().is_some_and(|it| it.join.is_some());
    if let Some(socket) = context.running_socket().filter(|_| is_node && facts::is_live(root)) {
        let new = plan.pod_settings_in(&planned);
        if is_change || !state.history.phase.is_verified() {
            add_fatal_changes(context, &new, &mut pods);
            pods.fatal_changes.extend(if is_guarded { lost_programs(context, &planned) } else { Vec::new() });
        }
        pods.fatal_at_restart = of_running_containerd(socket).await.changes(&new);
        pods.fatal_at_restart.retain(|change| !pods.fatal_changes.contains(change));
    }
    let may_remove_pods = !(pods.fatal_changes.is_empty() && pods.fatal_at_restart.is_empty());
    if may_remove_pods && plan.control_plane.is_some() {
        pods.etcd_fault = Box::pin(nodeup_kubeadm::fault_of_other_members(root, plan)).await;
    }
    if may_remove_pods && !awaits_drain {
        pods.evictable = evictable(context).await;
        pods.has_containers = facts::has_containers(root);
    }

    if is_change && is_guarded {
        add_limits(context, &planned, &mut pods);
    }
    if !awaits_drain && let Err(error) = add_demands(context, &mut pods).await {
        pods.error = Some(error.to_string());
        pods.has_containers = facts::has_containers(root);
    }

    // Without the API server no label changes. If it is back later in the run, the check is made then.
    if let Some(join) = plan.join.as_ref().filter(|join| join.labels != state.cluster.labels)
        && is_change
        && is_guarded
        && let Some(api) = kubelet_api(root, plan)
    {
        pods.unselected = unselected_pod(context, &api, join).await.ok().flatten();
    }
    pods
}

fn add_fatal_changes(context: &Context<'_>, new: &PodSettings, pods: &mut Pods) {
    // The plan knows better than files that someone may have edited since the daemons started. But generation 0, which
    // was found on the disk, has only some of its files in its plan.
    let old = match &context.state.plan {
        Some(current) if context.state.history.phase.is_verified() && context.state.history.number > 0 => {
            current.pod_settings_in(&PlannedDisk::repaired(context.root, current))
        }
        _ => PodSettings::read(&PlannedDisk::unchanged(context.root), &context.plan.unit_directory),
    };
    pods.fatal_changes = old.changes(new);
    pods.old_kubelet_directory = old.kubelet_directory().filter(|old| new.kubelet_directory().as_ref() != Some(old));
}

/// A pod whose runtime's program has gone can be neither restarted nor stopped.
fn lost_programs(context: &Context<'_>, planned: &PlannedDisk<'_>) -> Vec<String> {
    let disk = PlannedDisk::unchanged(context.root);
    let config = ContainerdConfig::of_service(&disk, &context.plan.unit_directory).unwrap_or_default();
    let tables = config.each(&["containerd", "runtimes"]).filter_map(|it| it.as_table_like());
    let options = tables.flat_map(|it| it.iter()).filter_map(|(_, runtime)| runtime.get("options"));
    let programs = options.filter_map(|options| options.get("BinaryName")?.as_str()?.parse::<NodePath>().ok());
    let lost = programs.filter(|program| disk.has(program) && !planned.has(program));
    lost.map(|program| format!("the runtime's program {program} is removed")).collect()
}

/// Empty if it does not answer.
async fn of_running_containerd(socket: &NodePath) -> PodSettings {
    let Ok(settings) = sandbox::settings(socket).await else { return PodSettings::default() };
    let Some((root, state)) = settings.root.as_ref().zip(settings.state.as_ref()) else {
        return PodSettings::default();
    };
    PodSettings::of_containerd(root.as_str(), state.as_str(), settings.uses_systemd(&settings.default_runtime))
}

/// Only the API server knows of a pod that is between two starts, as after a boot.
async fn evictable(context: &Context<'_>) -> Option<Vec<String>> {
    if context.intent.reach == Reach::Network
        && let Some((api, join)) = kubelet_api(context.root, context.plan).zip(context.plan.join.as_ref())
        && let Ok(pods) = api.evictable_pods(&join.node_name).await
    {
        return Some(pods.iter().map(ToString::to_string).collect());
    }
    containers::evictable_pods(context.running_socket()?).await.ok()
}

/// A pod whose node selector the Node would no longer match once it has the plan's labels.
pub(crate) async fn unselected_pod(context: &Context<'_>, api: &Api, join: &Join) -> Result<Option<String>, ApiError> {
    let old = api.node(&join.node_name).await?.labels;
    let kept = old.clone().into_iter().filter(|(key, _)| !context.state.cluster.labels.contains_key(key));
    let new: BTreeMap<String, String> = kept.chain(join.labels.clone()).collect();
    Ok(api.pods_rejected_by_labels(&join.node_name, &old, &new).await?.first().map(ToString::to_string))
}
