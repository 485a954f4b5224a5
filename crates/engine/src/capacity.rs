//! A kubelet that restarts with less room kills the pods that no longer fit, so such a change is refused.

use nodeup_host::{containers, facts};
use nodeup_plan::{KUBELET_DIRECTORY, KubeletConfig};
use nodeup_render::parts::quantity;
use nodeup_types::{Invalid, NodePath};

use crate::Error;
use crate::context::{Context, Purpose};
use crate::membership::Joined;
use crate::outlook::Outlook;
use crate::running_pods::drain_first;
use crate::state::State;

const DEFAULT_MOST_PODS: usize = 110;

pub(crate) async fn check(context: &Context<'_>, state: &State) -> Result<(), Error> {
    let (root, plan) = (context.root, context.plan);
    let is_forced_back = state.history.rejected.as_ref().is_some_and(|rejected| rejected.cause.is_some());
    if !facts::is_running(root, "kubelet.service")
        || state.has(plan)
        || (context.purpose == Purpose::Return && is_forced_back)
    {
        return Ok(());
    }
    let read = |tree: Outlook<'_>| KubeletConfig::of_service(&tree, &plan.unit_directory);
    let Some((old, new)) = read(Outlook::of_disk(root)).zip(read(Outlook::after(context, state))) else {
        return Ok(());
    };
    check_thresholds(context, &old, &new)?;
    if context.will_be_drained() {
        return Ok(());
    }
    let cause = match too_many_pods(context, &old, &new).await {
        Ok(None) => too_large_pods(context, &old, &new).await,
        answer => answer,
    };
    match cause {
        Ok(Some(cause)) => {
            Err(Invalid::new(format!("{cause}, so the kubelet would kill some"), drain_first(plan)).into())
        }
        // The way back needs no server.
        Err(error) if facts::has_containers(root) && context.purpose != Purpose::Return => Err(Error::Failed(format!(
            "the change leaves pods less room, and nodeup cannot tell whether those that run still fit: {error}; \
             try again, or leave that setting for later"
        ))),
        _ => Ok(()),
    }
}

async fn too_many_pods(
    context: &Context<'_>,
    old: &KubeletConfig,
    new: &KubeletConfig,
) -> Result<Option<String>, Error> {
    let limit = |config: &KubeletConfig| {
        let number = |option, field| config.setting(option, field)?.parse::<usize>().ok().filter(|number| *number > 0);
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let by_cores = number("pods-per-core", "podsPerCore").map_or(usize::MAX, |each| each.saturating_mul(cores));
        number("max-pods", "maxPods").unwrap_or(DEFAULT_MOST_PODS).min(by_cores)
    };
    let most = limit(new);
    let Some(socket) = context.plan.cri_socket.as_ref().filter(|_| most < limit(old)) else { return Ok(None) };
    let running = containers::count_pods(socket).await?;
    Ok((running > most).then(|| format!("the node runs {running} pods, and would have room for {most}")))
}

/// Only the API server knows what the pods request, so a dry run asks it too.
async fn too_large_pods(
    context: &Context<'_>,
    old: &KubeletConfig,
    new: &KubeletConfig,
) -> Result<Option<String>, Error> {
    let Some(join) = &context.plan.join else { return Ok(None) };
    let Some(joined) = Joined::read(context.root, join) else { return Ok(None) };
    for resource in ["cpu", "memory", "ephemeral-storage"] {
        // What a share comes to is not known yet, so it is compared for the least and the most that a node may have.
        let grows = |capacity: &f64| reserved(new, resource, *capacity) > reserved(old, resource, *capacity);
        if ![0.0, f64::from(u32::MAX) * 1e6].iter().any(grows) {
            continue;
        }
        let (capacity, requests) = match joined.api(context)?.capacity_and_requests(&join.node_name, resource).await {
            Err(error) if error.is_not_found() => return Ok(None),
            answer => answer?,
        };
        let requested: f64 = requests.iter().filter_map(|amount| quantity(amount)).sum();
        if requested > 0.0 && quantity(&capacity).is_some_and(|all| requested > all - reserved(new, resource, all)) {
            return Ok(Some(format!("the node's pods request more {resource} than the new reservations leave them")));
        }
    }
    Ok(None)
}

/// How much of a resource's `capacity` the pods cannot have.
fn reserved(config: &KubeletConfig, resource: &str, capacity: f64) -> f64 {
    let cpus = config.setting("reserved-cpus", "reservedSystemCPUs");
    if let Some(cpus) = cpus.filter(|cpus| resource == "cpu" && !cpus.is_empty()) {
        return count_cpus(&cpus);
    }
    let signal = if resource == "ephemeral-storage" { "nodefs" } else { resource };
    let amounts = [
        config.entry("kube-reserved", "kubeReserved", resource),
        config.entry("system-reserved", "systemReserved", resource),
        config.entry("eviction-hard", "evictionHard", &format!("{signal}.available")),
    ];
    let size = |amount: &String| match amount.strip_suffix('%') {
        // The kubelet takes 100% for no threshold.
        Some(share) => share.parse::<f64>().ok().filter(|share| *share < 100.0).map(|share| capacity * share / 100.0),
        None => quantity(amount),
    };
    amounts.iter().flatten().filter_map(size).sum()
}

/// In a list such as `0-3,8`, which takes the place of the other reservations of processors.
fn count_cpus(list: &str) -> f64 {
    let number = |text: &str| text.trim().parse::<f64>().unwrap_or_default();
    list.split(',')
        .map(|part| part.split_once('-').map_or(1.0, |(first, last)| number(last) - number(first) + 1.0))
        .sum()
}

/// A drain is no remedy for these: the node would evict whatever it gets.
fn check_thresholds(context: &Context<'_>, old: &KubeletConfig, new: &KubeletConfig) -> Result<(), Invalid> {
    let disk = |path: &str| context.root.space(&path.parse().ok()?).map(|space| (space.bytes as f64, space.percent));
    let memory = context.root.text(&NodePath::fixed("/proc/meminfo")).and_then(|text| {
        let bytes = |name| Some(text.split(name).nth(1)?.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0);
        bytes("MemAvailable:").zip(bytes("MemTotal:")).map(|(free, all)| (free, 100.0 * free / all))
    });
    let pods = new.setting("root-dir", "").unwrap_or(KUBELET_DIRECTORY.into());
    for (signal, free) in [
        ("memory.available", memory),
        ("nodefs.available", disk(&pods)),
        ("imagefs.available", disk("/var/lib/containerd")),
    ] {
        let crossed = |config: &KubeletConfig| {
            let ((bytes, percent), threshold) = free.zip(config.entry("eviction-hard", "evictionHard", signal))?;
            let is_crossed = match threshold.strip_suffix('%') {
                // The kubelet takes 100% for no threshold.
                Some(share) => share.parse().is_ok_and(|share: f64| percent < share && share < 100.0),
                None => bytes < quantity(&threshold)?,
            };
            is_crossed.then_some(threshold)
        };
        if let (None, Some(threshold)) = (crossed(old), crossed(new)) {
            let cause = format!("{signal} is already below {threshold}, so the kubelet would evict every pod");
            return Err(Invalid::new(cause, "lower that threshold of `evictionHard`, or free some first"));
        }
    }
    Ok(())
}
