//! The memory manager's reservations.

use std::collections::BTreeSet;

use nodeup_types::{Origin, go_boolean};

use super::context::Rules;
use crate::kubelet::values::quantity;

const MEBIBYTE: f64 = 1024.0 * 1024.0;
const DEFAULT_EVICTION: f64 = 100.0 * MEBIBYTE;

/// One resource on one NUMA node.
struct Reservation<'a> {
    node: &'a str,
    resource: &'a str,
    bytes: f64,
    origin: &'a Origin,
}

fn reserved<'a>(rules: &Rules<'a>) -> Vec<Reservation<'a>> {
    let mut reserved = Vec::new();
    for entry in rules.items("reservedMemory").iter().filter_map(|entry| entry.fields()) {
        let node = entry.get("numaNode").and_then(|node| node.text()).unwrap_or("0");
        for (resource, limit) in entry.get("limits").and_then(|limits| limits.fields()).into_iter().flatten() {
            let bytes = limit.text().and_then(quantity);
            reserved.extend(bytes.map(|bytes| Reservation { node, resource, bytes, origin: &limit.origin }));
        }
    }
    reserved
}

pub(super) fn reservations(rules: &mut Rules<'_>) {
    let mut seen = BTreeSet::new();
    for Reservation { node, resource, bytes, origin } in reserved(rules) {
        if resource != "memory" && !resource.starts_with("hugepages-") {
            rules.problems.error(origin, format!("{resource} is no memory"), "write memory, or hugepages-SIZE");
        } else if bytes == 0.0 {
            rules.problems.error(origin, "the kubelet refuses a reservation of nothing", "remove it");
        } else if !seen.insert((node, resource)) {
            rules.problems.error(origin, format!("{resource} is already reserved on node {node}"), "keep one");
        }
    }
}

/// The memory that is reserved on the NUMA nodes must equal the memory that the node withholds from its pods.
pub(super) fn static_policy(rules: &mut Rules<'_>) {
    if rules.text("memoryManagerPolicy") != Some("Static") {
        return;
    } else if rules.get("reservedMemory").is_none() {
        let cause = "the Static policy needs some memory to be reserved";
        return rules.refuse(&["memoryManagerPolicy"], cause, "set `reservedMemory`");
    }
    let has_thresholds = rules.fields.get("evictionHard").is_some_and(|field| field.fields().is_some());
    let amount = |path: &str| rules.text(path).map_or(Some(0.0), quantity);
    let adds_defaults = rules.release >= (1, 33)
        && rules.boolean("mergeDefaultEvictionSettings") == Some(true)
        && !rules.flags.sets("evictionHard");
    let is_ignored = rules.kubelet.flag("experimental-allocatable-ignore-eviction").map(go_boolean) == Some(Ok(true));
    // A percentage depends on the machine.
    let eviction = match rules.text("evictionHard/memory.available") {
        _ if is_ignored => Some(0.0),
        Some("0%" | "100%") => Some(0.0),
        Some(threshold) => quantity(threshold),
        None => Some(if has_thresholds && !adds_defaults { 0.0 } else { DEFAULT_EVICTION }),
    };
    let kept = [amount("kubeReserved/memory"), amount("systemReserved/memory"), eviction];
    let sum: f64 = reserved(rules).iter().filter(|it| it.resource == "memory").map(|it| it.bytes).sum();
    if let Some(kept) = kept.into_iter().sum::<Option<f64>>().filter(|kept| (kept - sum).abs() >= 1.0) {
        let cause = "its memory has to add up to kubeReserved, systemReserved and the hard eviction threshold";
        rules.refuse(&["reservedMemory"], cause, format!("reserve {}Mi in all", kept / MEBIBYTE));
    } else if eviction.is_none() && rules.text("evictionHard/memory.available").is_some_and(|it| it.ends_with('%')) {
        let cause = "the kubelet exits unless this covers, to the byte, the eviction threshold's share of the machine";
        rules.warn(&["reservedMemory"], cause, "write `memory.available` of `evictionHard` as a quantity");
    }
}
