//! Reads what the kubelet allows its pods before and after a change, what is free, and what the pods need.

use nodeup_host::{Root, containers, facts};
use nodeup_identity::KubeletIdentity;
use nodeup_plan::{KUBELET_UNIT, KubeletConfig};
use nodeup_render::parts::quantity;
use nodeup_types::NodePath;

use crate::limits::{Free, Limits, RESOURCES};
use crate::observed::{Demand, Pods};
use crate::planned_disk::PlannedDisk;
use crate::{Context, Error};

pub(super) fn add_limits(context: &Context<'_>, planned: &PlannedDisk<'_>, pods: &mut Pods) {
    let (root, plan) = (context.root, context.plan);
    // The kubelet counts the machine's processors, whatever this process may use of them.
    let processors = root.text(&NodePath::fixed("/proc/cpuinfo")).unwrap_or_default();
    let cores = processors.lines().filter(|line| line.starts_with("processor")).count().max(1);
    let read = |tree: &PlannedDisk<'_>| KubeletConfig::of_service(tree, &plan.unit_directory);
    let Some(new) = read(planned) else { return };
    pods.new_limits = Some(Limits::of(&new, cores));
    let is_running = facts::is_running(root, KUBELET_UNIT);
    if is_running {
        pods.old_limits = read(&PlannedDisk::unchanged(root)).map(|old| Limits::of(&old, cores));
    }

    let memory = memory(root);
    pods.total_memory = memory.map(|(_, total)| total);
    for (signal, amounts) in [("memory.available", memory), ("pid.available", process_ids(root))] {
        pods.free.extend(amounts.map(|(amount, total)| (signal, Free { amount, percent: 100.0 * amount / total })));
    }
    // A new node may yet get a larger disk from a volume or a script.
    if is_running || (plan.mounts.is_empty() && plan.scripts.is_empty()) {
        let signals = [["nodefs.available", "nodefs.inodesFree"], ["imagefs.available", "imagefs.inodesFree"]];
        for (directory, [bytes, inodes]) in plan.pod_settings_in(planned).data_directories().iter().zip(signals) {
            let Some(space) = root.space(directory) else { continue };
            pods.free.insert(bytes, Free { amount: space.bytes as f64, percent: space.percent });
            let free = |count| Free { amount: count as f64, percent: space.percent_of_inodes };
            pods.free.extend(space.inodes.map(|count| (inodes, free(count))));
        }
    }
}

/// What is available and the total, in bytes.
fn memory(root: &Root) -> Option<(f64, f64)> {
    let text = root.text(&NodePath::fixed("/proc/meminfo"))?;
    let bytes = |name| Some(text.split(name).nth(1)?.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0);
    bytes("MemAvailable:").zip(bytes("MemTotal:"))
}

/// How many are free, and how many there are.
fn process_ids(root: &Root) -> Option<(f64, f64)> {
    let text = |path| root.text(&NodePath::fixed(path));
    let limit = |path| text(path)?.trim().parse::<f64>().ok();
    let total = limit("/proc/sys/kernel/pid_max")?.min(limit("/proc/sys/kernel/threads-max")?);
    let used: f64 = text("/proc/loadavg")?.split_once('/')?.1.split(' ').next()?.parse().ok()?;
    Some((total - used, total))
}

/// Counts the pods and what they need, for each limit that the change lowers.
pub(super) async fn add_demands(context: &Context<'_>, pods: &mut Pods) -> Result<(), Error> {
    let (root, plan) = (context.root, context.plan);
    let Some((old, new)) = pods.old_limits.as_ref().zip(pods.new_limits.as_ref()) else { return Ok(()) };
    if let Some(socket) = plan.cri_socket.as_ref().filter(|_| new.max_pods < old.max_pods) {
        pods.count = containers::count_pods(socket).await?;
    }
    let Some(join) = &plan.join else { return Ok(()) };
    let Some(kubelet) = KubeletIdentity::read(root, join) else { return Ok(()) };
    if !old.unsafe_sysctls.is_subset(&new.unsafe_sysctls) {
        let is_lost = |name: &str| old.allows_sysctl(name) && !new.allows_sysctl(name);
        let users = kubelet.api(root, plan)?.pods_with_sysctl(&join.node_name, is_lost).await?;
        pods.with_forbidden_sysctl = users.first().map(ToString::to_string);
    }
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
