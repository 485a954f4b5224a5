//! Finds what a change would do to the pods that run. containerd and the API server are asked only about a change
//! that bears on them, but then by a dry run too.

use std::collections::BTreeMap;

use nodeup_cluster::Api;
use nodeup_host::{Root, containers, facts};
use nodeup_identity::{KubeletIdentity, kubelet_api};
use nodeup_plan::{ContainerdConfig, Join, KUBELET_UNIT, KubeletConfig, PodSettings, Reach, Tree};
use nodeup_render::parts::quantity;
use nodeup_types::NodePath;

use crate::limits::{Free, Limits, RESOURCES};
use crate::observed::{Demand, Pods};
use crate::planned_disk::PlannedDisk;
use crate::state::State;
use crate::{Context, Error, Purpose};

pub(crate) async fn pods(context: &Context<'_>, state: &State) -> Pods {
    let (root, plan, mut pods) = (context.root, context.plan, Pods::default());
    if !root.is_machine() {
        return pods;
    }
    let (has_plan, awaits_drain) = (state.has(plan), context.intent.awaits_drain(plan));
    if !(has_plan && state.history.phase.is_verified()) {
        add_fatal_changes(context, state, &mut pods);
    }
    if !pods.fatal_changes.is_empty() && !awaits_drain {
        pods.evictable = evictable(context, state).await;
        pods.has_containers = facts::has_containers(root);
    }

    let has_failed = state.history.hold.as_ref().is_some_and(|hold| hold.cause.is_some());
    let undoes_a_failure = context.intent.purpose == Purpose::Rollback && has_failed;
    if !has_plan && !undoes_a_failure {
        add_limits(context, state, &mut pods);
    }
    if !awaits_drain && let Err(error) = add_demands(context, &mut pods).await {
        pods.error = Some(error.to_string());
        pods.has_containers = facts::has_containers(root);
    }

    // Without the API server no label changes. If it is back later in the run, the check is made then.
    if let Some(join) = plan.join.as_ref().filter(|join| join.labels != state.cluster.labels)
        && context.intent.purpose == Purpose::Apply
        && let Some(api) = kubelet_api(root, plan)
    {
        pods.unselected = unselected_pod(&api, join, state).await.ok().flatten();
    }
    pods
}

fn add_fatal_changes(context: &Context<'_>, state: &State, pods: &mut Pods) {
    let (root, plan) = (context.root, context.plan);
    // A machine whose kubelet has never run has no pods, whatever its containerd does.
    let is_node = facts::is_running(root, KUBELET_UNIT) || state.plan.as_ref().is_some_and(|it| it.join.is_some());
    if !is_node || !facts::is_live(root) || context.running_socket(state).is_none() {
        return;
    }
    let (disk, planned) = (PlannedDisk::unchanged(root), PlannedDisk::new(root, plan, state));
    // The plan knows better than files that someone may have edited since the daemons started. But generation 0, which
    // was found on the disk, has only some of its files in its plan.
    let (old, new) = match &state.plan {
        Some(current) if state.history.phase.is_verified() && state.history.number > 0 => {
            (current.pod_settings(), plan.pod_settings())
        }
        _ => (PodSettings::read(&disk, &plan.unit_directory), plan.pod_settings_in(&planned)),
    };
    pods.fatal_changes = old.changes(&new);
    pods.old_kubelet_directory = old.kubelet_directory().filter(|old| new.kubelet_directory().as_ref() != Some(old));

    // A pod whose runtime's program has gone can be neither restarted nor stopped. That does not hold up a rollback,
    // which removes only what a failed change has just brought.
    if context.intent.purpose == Purpose::Apply {
        let config = ContainerdConfig::of_service(&disk, &plan.unit_directory).unwrap_or_default();
        let tables = config.each(&["containerd", "runtimes"]).filter_map(|it| it.as_table_like());
        let options = tables.flat_map(|it| it.iter()).filter_map(|(_, runtime)| runtime.get("options"));
        let programs = options.filter_map(|options| options.get("BinaryName")?.as_str()?.parse::<NodePath>().ok());
        let lost = programs.filter(|program| disk.has(program) && !planned.has(program));
        pods.fatal_changes.extend(lost.map(|program| format!("the runtime's program {program} is removed")));
    }
}

/// Only the API server knows of a pod that is between two starts, as after a boot.
async fn evictable(context: &Context<'_>, state: &State) -> Option<Vec<String>> {
    if context.intent.reach == Reach::Network
        && let Some((api, join)) = kubelet_api(context.root, context.plan).zip(context.plan.join.as_ref())
        && let Ok(pods) = api.evictable_pods(&join.node_name).await
    {
        return Some(pods.iter().map(ToString::to_string).collect());
    }
    containers::evictable_pods(context.running_socket(state)?).await.ok()
}

fn add_limits(context: &Context<'_>, state: &State, pods: &mut Pods) {
    let (root, plan) = (context.root, context.plan);
    // The kubelet counts the machine's processors, whatever this process may use of them.
    let processors = root.text(&NodePath::fixed("/proc/cpuinfo")).unwrap_or_default();
    let cores = processors.lines().filter(|line| line.starts_with("processor")).count().max(1);
    let planned = PlannedDisk::new(root, plan, state);
    let read = |tree: &PlannedDisk<'_>| KubeletConfig::of_service(tree, &plan.unit_directory);
    let Some(new) = read(&planned) else { return };
    pods.new_limits = Some(Limits::of(&new, cores));
    if facts::is_running(root, KUBELET_UNIT) {
        pods.old_limits = read(&PlannedDisk::unchanged(root)).map(|old| Limits::of(&old, cores));
    }
    let memory = memory(root);
    pods.total_memory = memory.map(|(_, total)| total);
    let free = |path| root.space(&path).map(|space| Free { bytes: space.bytes as f64, percent: space.percent });
    let [for_pods, for_images] = plan.pod_settings_in(&planned).data_directories().map(free);
    let signals = [
        ("memory.available", memory.map(|(bytes, total)| Free { bytes, percent: 100.0 * bytes / total })),
        ("nodefs.available", for_pods),
        ("imagefs.available", for_images),
    ];
    pods.free = signals.into_iter().filter_map(|(signal, free)| Some((signal, free?))).collect();
}

/// What is available and the total, in bytes.
fn memory(root: &Root) -> Option<(f64, f64)> {
    let text = root.text(&NodePath::fixed("/proc/meminfo"))?;
    let bytes = |name| Some(text.split(name).nth(1)?.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0);
    bytes("MemAvailable:").zip(bytes("MemTotal:"))
}

/// Counts the pods and what they request, for each limit that the change lowers.
async fn add_demands(context: &Context<'_>, pods: &mut Pods) -> Result<(), Error> {
    let (root, plan) = (context.root, context.plan);
    let Some((old, new)) = pods.old_limits.as_ref().zip(pods.new_limits.as_ref()) else { return Ok(()) };
    if let Some(socket) = plan.cri_socket.as_ref().filter(|_| new.max_pods < old.max_pods) {
        pods.count = containers::count_pods(socket).await?;
    }
    let Some(join) = &plan.join else { return Ok(()) };
    let Some(kubelet) = KubeletIdentity::read(root, join) else { return Ok(()) };
    for resource in RESOURCES.into_iter().filter(|resource| new.may_leave_less(old, resource)) {
        let (capacity, requests) = match kubelet.api(root, plan)?.capacity_and_requests(&join.node_name, resource).await
        {
            Err(error) if error.is_not_found() => break,
            answer => answer?,
        };
        let requested = requests.iter().filter_map(|amount| quantity(amount)).sum();
        pods.demands.extend(quantity(&capacity).map(|capacity| Demand { resource, capacity, requested }));
    }
    Ok(())
}

/// A pod whose node selector the Node would no longer match once it has the plan's labels.
pub(crate) async fn unselected_pod(
    api: &Api,
    join: &Join,
    state: &State,
) -> Result<Option<String>, nodeup_cluster::Error> {
    let old = api.node(&join.node_name).await?.labels;
    let kept = old.clone().into_iter().filter(|(key, _)| !state.cluster.labels.contains_key(key));
    let new: BTreeMap<String, String> = kept.chain(join.labels.clone()).collect();
    Ok(api.pods_rejected_by_labels(&join.node_name, &old, &new).await?.first().map(ToString::to_string))
}
