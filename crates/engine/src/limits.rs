//! How much room a kubelet's settings leave its pods.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_plan::{KubeletConfig, matches_glob};
use nodeup_render::parts::quantity;

const DEFAULT_MAX_PODS: usize = 110;
/// Each eviction signal, with its default hard threshold.
const SIGNALS: [(&str, Option<&str>); 6] = [
    ("memory.available", Some("100Mi")),
    ("nodefs.available", Some("10%")),
    ("nodefs.inodesFree", Some("5%")),
    ("imagefs.available", Some("15%")),
    ("imagefs.inodesFree", Some("5%")),
    ("pid.available", None),
];
pub(crate) const RESOURCES: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

#[derive(Clone, Debug, Default)]
pub struct Limits {
    pub max_pods: usize,
    /// For each resource, the sum of `kubeReserved` and `systemReserved`.
    pub reservations: BTreeMap<&'static str, f64>,
    /// The entries of `evictionHard` that are in force, by their signal.
    pub thresholds: BTreeMap<&'static str, Threshold>,
    pub soft_thresholds: BTreeMap<&'static str, Threshold>,
    /// The names in `allowedUnsafeSysctls`. One that ends in `*` is a prefix.
    pub unsafe_sysctls: BTreeSet<String>,
}

/// An eviction threshold, as the config spells it: an amount or a percentage.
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

    fn is_crossed(&self, free: Free) -> bool {
        self.percent().map_or_else(|| free.amount < self.amount(0.0), |percent| free.percent < percent)
    }
}

/// What is free of bytes, inodes or process IDs.
#[derive(Clone, Copy, Debug)]
pub struct Free {
    pub amount: f64,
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
        let threshold = |(signal, default): (&'static str, Option<&str>)| {
            let stated = config.entry("eviction-hard", "evictionHard", signal);
            Some((signal, Threshold(stated.or(default.filter(|_| has_defaults).map(str::to_owned))?)))
        };
        let soft = |(signal, _)| Some((signal, Threshold(config.entry("eviction-soft", "evictionSoft", signal)?)));
        // A flag's list has commas, and a field's is JSON.
        let sysctls = config.setting("allowed-unsafe-sysctls", "allowedUnsafeSysctls").unwrap_or_default();
        let sysctls = sysctls.split([',', '[', ']', '"']).filter(|name| !name.is_empty());
        Self {
            max_pods: number("max-pods", "maxPods").unwrap_or(DEFAULT_MAX_PODS).min(by_cores),
            reservations: RESOURCES.map(|resource| (resource, reservation(resource))).into(),
            thresholds: SIGNALS.into_iter().filter_map(threshold).collect(),
            soft_thresholds: SIGNALS.into_iter().filter_map(soft).collect(),
            unsafe_sysctls: sysctls.map(|name| name.replace('/', ".")).collect(),
        }
    }

    /// The threshold that a signal is below, with the field that has it.
    pub(crate) fn crossed(&self, signal: &str, free: Free) -> Option<(&'static str, &Threshold)> {
        let fields = [("evictionHard", &self.thresholds), ("evictionSoft", &self.soft_thresholds)];
        fields.into_iter().find_map(|(field, all)| Some((field, all.get(signal).filter(|it| it.is_crossed(free))?)))
    }

    pub(crate) fn allows_sysctl(&self, name: &str) -> bool {
        self.unsafe_sysctls.iter().any(|pattern| matches_glob(pattern, &name.replace('/', ".")))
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
