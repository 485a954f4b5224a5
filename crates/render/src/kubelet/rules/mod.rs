//! The kubelet's rules that span several fields.

mod context;
mod durations;
mod gated;
mod images;
mod memory;
mod namespaces;
mod pods;
mod policies;
mod resources;
mod server;
mod telemetry;

use context::Rules;
use nodeup_types::Problems;

use super::flag_fields::FlagFields;
use super::gates::Gates;
use crate::containerd::Runtime;
use crate::renderer::Renderer;
use crate::settings::Fields;

const RULES: &[fn(&mut Rules<'_>)] = &[
    images::thresholds,
    images::ages,
    images::parallel_pulls,
    images::preloaded,
    durations::shutdown,
    durations::ranges,
    resources::soft_eviction,
    resources::enforcement,
    resources::cgroups,
    resources::cgroup_version,
    server::taints,
    server::run_once,
    namespaces::user_ids,
    namespaces::sysctls,
    policies::cpu,
    policies::topology,
    memory::reservations,
    memory::static_policy,
    gated::check,
    telemetry::logging,
    telemetry::log_size,
    telemetry::metrics,
    telemetry::tracing,
    server::ports,
    server::tls,
    server::clients,
    pods::limits,
    pods::runtime,
    pods::pressure,
    pods::reachability,
];

/// `fields` are the effective ones. Their types have been checked, so the rules skip a value that they cannot read.
pub(super) fn check(renderer: &Renderer<'_>, runtime: &Runtime, fields: &Fields, flags: &FlagFields) -> Problems {
    let (kubelet, release) = (&renderer.settings.kubelet, renderer.release);
    let mut problems = Problems::default();
    let mut rules = Rules {
        fields,
        flags,
        kubelet,
        release,
        gates: Gates::of(fields, release),
        facts: renderer.facts,
        has_systemd_cgroups: kubelet.uses_systemd_cgroups() != runtime.has_own_cgroup_driver,
        problems: &mut problems,
    };
    RULES.iter().for_each(|rule| rule(&mut rules));
    problems
}
