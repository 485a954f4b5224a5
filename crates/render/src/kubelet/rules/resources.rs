//! Eviction, and the cgroups that limit the node's pods and daemons.

use std::collections::BTreeSet;

use super::context::Rules;
use crate::schema::seconds;

pub(super) fn soft_eviction(rules: &mut Rules<'_>) {
    for (signal, threshold) in rules.entries("evictionSoft") {
        let is_off = matches!(threshold.text(), None | Some("0%" | "100%"));
        if !is_off && rules.get(&format!("evictionSoftGracePeriod/{signal}")).is_none() {
            let remedy = format!("add `evictionSoftGracePeriod: {{{signal}: 1m}}`");
            rules.problems.error(&threshold.origin, "a soft threshold needs a grace period", remedy);
        }
    }
    for (_, period) in rules.entries("evictionSoftGracePeriod") {
        if period.text().and_then(seconds).is_some_and(|period| period < 0.0) {
            rules.problems.error(&period.origin, "the kubelet refuses a grace period below 0", "write one such as 1m");
        }
    }
}

pub(super) fn enforcement(rules: &mut Rules<'_>) {
    let items = rules.fields.get("enforceNodeAllocatable").and_then(|field| field.items());
    let enforces = items.is_none_or(|items| items.iter().any(|item| item.text() != Some("none")));
    if enforces && rules.boolean("cgroupsPerQOS") == Some(false) {
        let cause = "without these cgroups the kubelet cannot enforce enforceNodeAllocatable, which defaults to pods";
        rules.refuse(&["cgroupsPerQOS"], cause, "set `enforceNodeAllocatable: []`");
    }
    let mut seen = BTreeSet::new();
    for item in items.into_iter().flatten() {
        let text = item.text().unwrap_or_default();
        let what = text.trim_end_matches("-compressible");
        let cgroup = match what {
            "system-reserved" => Some("systemReservedCgroup"),
            "kube-reserved" => Some("kubeReservedCgroup"),
            _ => None,
        };
        if let Some(cgroup) = cgroup.filter(|cgroup| rules.get(cgroup).is_none()) {
            rules.problems.error(&item.origin, format!("{text} needs a cgroup to limit"), format!("set `{cgroup}`"));
        } else if text == "none" && items.is_some_and(|items| items.len() > 1) {
            rules.problems.error(&item.origin, "`none` cannot be listed with others", "remove it, or the others");
        } else if !seen.insert(what) && rules.release >= (1, 33) {
            rules.problems.error(&item.origin, format!("{what} is already listed"), "keep one");
        }
    }
}

pub(super) fn cgroups(rules: &mut Rules<'_>) {
    if rules.get("systemCgroups").is_some() && rules.get("cgroupRoot").is_none() {
        rules.refuse(&["systemCgroups"], "the kubelet refuses this without cgroupRoot", "add `cgroupRoot: /`");
    }
    for cgroup in ["systemReservedCgroup", "kubeReservedCgroup"] {
        if rules.get(cgroup).is_some() && rules.get("reservedSystemCPUs").is_some() {
            rules.refuse(&[cgroup], "the kubelet refuses this together with reservedSystemCPUs", "keep one of the two");
        }
    }
}

pub(super) fn cgroup_version(rules: &mut Rules<'_>) {
    if rules.facts.cgroup_version == 1 && rules.boolean("failCgroupV1").unwrap_or(rules.release >= (1, 35)) {
        let cause = "this machine has cgroup v1, on which the kubelet exits";
        let remedy = "boot it with systemd.unified_cgroup_hierarchy=1, or set `failCgroupV1: false`";
        rules.refuse(&["failCgroupV1"], cause, remedy);
    }
    if rules.facts.cgroup_version == 1 && rules.text("memorySwap/swapBehavior") == Some("LimitedSwap") {
        let cause = "this machine has cgroup v1, on which the kubelet exits if pods are to swap";
        let remedy = "boot it with systemd.unified_cgroup_hierarchy=1";
        rules.refuse_or_warn_if_unverified("memorySwap/swapBehavior", cause, remedy);
    }
    let path = "singleProcessOOMKill";
    if rules.facts.cgroup_version == 1 && rules.release >= (1, 32) && rules.boolean(path) == Some(false) {
        rules.refuse(&[path], "this machine has cgroup v1, on which the kubelet refuses `false` here", "remove it");
    }
}
