//! Refuses a change that would kill running pods, unless the node is drained or its pool is going to drain it.

use nodeup_plan::{KubeletConfig, Plan};
use nodeup_types::Invalid;

use crate::changeset::PodRemoval;
use crate::limits::Limits;
use crate::observed::{Demand, Pods};
use crate::state::State;
use crate::{Intent, Purpose, Refusal};

/// With less than this for all pods together, the node's own daemons put it under memory pressure, and it admits no
/// best-effort pod.
const LEAST_POD_MEMORY: f64 = 64.0 * 1024.0 * 1024.0;

pub(crate) struct Protection {
    pub(crate) removal: Option<PodRemoval>,
    /// The change would cost pods their place, though it may restart nothing.
    pub(crate) needs_drain: bool,
}

pub(super) fn protect(plan: &Plan, pods: &Pods, state: &State, intent: Intent) -> Result<Protection, Refusal> {
    let awaits_drain = intent.awaits_drain(plan);
    if !pods.fatal_changes.is_empty() && !awaits_drain {
        check_drained(plan, pods, state, intent)?;
    }
    if let Some(fault) = pods.etcd_fault.as_ref().filter(|_| intent.purpose != Purpose::Rollback)
        && let Some(change) = pods.fatal_changes.first()
    {
        return Err(Refusal::Machine(format!("{change}, which stops this node's etcd, and {fault}")));
    }
    check_thresholds(pods)?;
    let room = check_room(plan, pods, intent);
    if !awaits_drain {
        room.clone()?;
    }
    if intent.purpose == Purpose::Apply {
        check_memory_is_left(pods)?;
    }
    if let Some(pod) = pods.unselected.as_ref().filter(|_| !awaits_drain) {
        return Err(unselected_pod(plan, pod).into());
    }
    let removal = (!pods.fatal_changes.is_empty()).then(|| PodRemoval {
        because: pods.fatal_changes.clone(),
        volumes: pods.old_kubelet_directory.as_ref().map(|directory| directory.join("pods")),
    });
    Ok(Protection { removal, needs_drain: pods.unselected.is_some() || room.is_err() })
}

/// A pod that the new labels no longer admit would run on, and be killed at the kubelet's next start.
pub(crate) fn unselected_pod(plan: &Plan, pod: &str) -> Invalid {
    let cause = format!("the pod {pod} selects its node by a label that changes, so the kubelet would kill it");
    Invalid::new(cause, drain_first(plan))
}

fn drain_first(plan: &Plan) -> String {
    let node = plan.node_name().unwrap_or("NODE");
    format!("run `kubectl drain {node} --ignore-daemonsets` first, or set `rollout.drain` for a pool")
}

fn check_drained(plan: &Plan, pods: &Pods, state: &State, intent: Intent) -> Result<(), Refusal> {
    let what = format!("{}, which no running pod survives", pods.fatal_changes.join(" and "));
    match pods.evictable.as_deref() {
        Some([]) => Ok(()),
        Some([pod, others @ ..]) => {
            let others = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
            Err(Invalid::new(format!("{what}, and the node runs {pod}{others}"), drain_first(plan)).into())
        }
        // A node that rolls back by itself was drained for the change.
        None if !pods.has_containers || state.undoes_a_failure(intent.purpose) => Ok(()),
        None => Err(Refusal::Machine(format!(
            "{what}, and neither the API server nor containerd says which run; start containerd, or reboot"
        ))),
    }
}

/// A kubelet that restarts with less room kills the pods that no longer fit.
fn check_room(plan: &Plan, pods: &Pods, intent: Intent) -> Result<(), Refusal> {
    let Some(limits) = &pods.new_limits else { return Ok(()) };
    let is_too_much = |it: &&Demand| it.requested > 0.0 && it.requested > limits.allocatable(it.resource, it.capacity);
    let cause = if pods.count > limits.max_pods {
        format!("the node runs {} pods, and would have room for {}", pods.count, limits.max_pods)
    } else if let Some(Demand { resource, .. }) = pods.demands.iter().find(is_too_much) {
        format!("the node's pods request more {resource} than the new reservations leave them")
    } else if let Some(pod) = &pods.with_forbidden_sysctl {
        format!("the pod {pod} sets a sysctl that `allowedUnsafeSysctls` would no longer allow")
    } else {
        return match &pods.error {
            // A rollback needs no server.
            Some(error) if pods.has_containers && intent.purpose != Purpose::Rollback => {
                Err(Refusal::Machine(format!(
                    "the change leaves pods less room, and nodeup cannot tell whether those that run still fit: {error}; \
                 try again, or leave that setting for later"
                )))
            }
            _ => Ok(()),
        };
    };
    Err(Invalid::new(format!("{cause}, so the kubelet would kill pods"), drain_first(plan)).into())
}

/// A drain is no remedy for this, since the node would evict whatever it gets.
fn check_thresholds(pods: &Pods) -> Result<(), Invalid> {
    let Some(new) = &pods.new_limits else { return Ok(()) };
    let defaults = Limits::of(&KubeletConfig::default(), 1);
    for (signal, free) in &pods.free {
        if let Some((field, threshold)) = new.crossed(signal, *free)
            && pods.old_limits.as_ref().unwrap_or(&defaults).crossed(signal, *free).is_none()
        {
            let cause = format!("{signal} is already below {}, so the kubelet would evict every pod", threshold.0);
            return Err(Invalid::new(cause, format!("lower that threshold of `{field}`, or free some first")));
        }
    }
    Ok(())
}

/// The kubelet accepts any reservation that is not larger than the machine's memory.
fn check_memory_is_left(pods: &Pods) -> Result<(), Invalid> {
    let Some((new, total)) = pods.new_limits.as_ref().zip(pods.total_memory) else { return Ok(()) };
    let (left, had) = (new.allocatable("memory", total), pods.old_limits.as_ref());
    if left < LEAST_POD_MEMORY && had.is_none_or(|old| left < old.allocatable("memory", total)) {
        let [left, total, least] =
            [left.max(0.0), total, LEAST_POD_MEMORY].map(|bytes| (bytes / 1024.0 / 1024.0) as u64);
        return Err(Invalid::new(
            format!(
                "the reservations leave pods {left}Mi of this machine's {total}Mi of memory, and they need {least}Mi"
            ),
            "lower the memory of `kubeReserved`, `systemReserved` or `evictionHard`",
        ));
    }
    Ok(())
}
