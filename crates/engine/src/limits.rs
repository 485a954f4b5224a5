//! How much room a kubelet's settings leave its pods.

use std::collections::BTreeMap;

use nodeup_plan::KubeletConfig;
use nodeup_render::parts::quantity;

const DEFAULT_MAX_PODS: usize = 110;
const DEFAULT_THRESHOLDS: [(&str, &str); 4] = [
    ("memory.available", "100Mi"),
    ("nodefs.available", "10%"),
    ("nodefs.inodesFree", "5%"),
    ("imagefs.available", "15%"),
];
pub(crate) const RESOURCES: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

#[derive(Clone, Debug, Default)]
pub struct Limits {
    pub max_pods: usize,
    /// For each resource, the sum of `kubeReserved` and `systemReserved`.
    pub reservations: BTreeMap<&'static str, f64>,
    /// The entries of `evictionHard` that are in force, by their signal.
    pub thresholds: BTreeMap<&'static str, Threshold>,
}

/// A hard eviction threshold, as the config spells it: an amount or a percentage.
#[derive(Clone, Debug)]
pub struct Threshold(pub String);

impl Threshold {
    /// None for an amount. The kubelet takes 100% to mean that there is no threshold.
    pub fn percent(&self) -> Option<f64> {
        self.0.strip_suffix('%')?.parse().ok().map(|percent: f64| if percent < 100.0 { percent } else { 0.0 })
    }

    fn amount(&self, capacity: f64) -> f64 {
        self.percent().map(|percent| capacity * percent / 100.0).or_else(|| quantity(&self.0)).unwrap_or_default()
    }

    pub(crate) fn is_crossed(&self, free: Free) -> bool {
        self.percent().map_or_else(|| free.bytes < self.amount(0.0), |percent| free.percent < percent)
    }
}

/// What is free of memory or of a disk.
#[derive(Clone, Copy, Debug)]
pub struct Free {
    pub bytes: f64,
    pub percent: f64,
}

impl Limits {
    pub fn of(config: &KubeletConfig, cores: usize) -> Self {
        let number = |option, field| config.setting(option, field)?.parse::<usize>().ok().filter(|number| *number > 0);
        let by_cores = number("pods-per-core", "podsPerCore").map_or(usize::MAX, |each| each.saturating_mul(cores));
        let reservation = |resource| match config.setting("reserved-cpus", "reservedSystemCPUs") {
            Some(cpus) if resource == "cpu" && !cpus.is_empty() => count_cpus(&cpus),
            _ => [("kube-reserved", "kubeReserved"), ("system-reserved", "systemReserved")]
                .iter()
                .filter_map(|(option, field)| quantity(&config.entry(option, field, resource)?))
                .sum(),
        };
        let has_defaults = config.setting("eviction-hard", "evictionHard").is_none()
            || config.setting("", "mergeDefaultEvictionSettings").is_some_and(|merges| merges == "true");
        let threshold = |(signal, default): (&'static str, &str)| {
            let stated = config.entry("eviction-hard", "evictionHard", signal);
            Some((signal, Threshold(stated.or(has_defaults.then(|| default.to_owned()))?)))
        };
        Self {
            max_pods: number("max-pods", "maxPods").unwrap_or(DEFAULT_MAX_PODS).min(by_cores),
            reservations: RESOURCES.map(|resource| (resource, reservation(resource))).into(),
            thresholds: DEFAULT_THRESHOLDS.into_iter().filter_map(threshold).collect(),
        }
    }

    /// How much of a resource's `capacity` is left for pods.
    pub(crate) fn allocatable(&self, resource: &str, capacity: f64) -> f64 {
        let signal = format!("{}.available", if resource == "ephemeral-storage" { "nodefs" } else { resource });
        let threshold = self.thresholds.get(signal.as_str()).map_or(0.0, |threshold| threshold.amount(capacity));
        capacity - self.reservations.get(resource).unwrap_or(&0.0) - threshold
    }

    /// Whether pods may get less of a resource than under `old`. A percentage depends on the node's capacity, so this
    /// compares the two for the smallest and the largest node.
    pub(crate) fn may_leave_less(&self, old: &Self, resource: &str) -> bool {
        [0.0, 1e15]
            .into_iter()
            .any(|capacity| self.allocatable(resource, capacity) < old.allocatable(resource, capacity))
    }
}

/// Counts a list such as `0-3,8`.
fn count_cpus(list: &str) -> f64 {
    let number = |text: &str| text.trim().parse::<f64>().unwrap_or_default();
    list.split(',')
        .map(|part| part.split_once('-').map_or(1.0, |(first, last)| number(last) - number(first) + 1.0))
        .sum()
}
