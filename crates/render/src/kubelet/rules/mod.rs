//! The kubelet's rules that span several fields.

mod gated;
mod images;
mod memory;
mod pods;
mod policies;
mod server;
mod telemetry;

use std::collections::BTreeSet;

use nodeup_plan::Facts;
use nodeup_types::{Invalid, Located, Origin, Problems, Severity};

use super::fields::{self, severity_of_unknown};
use super::gates::Gates;
use super::identity::check_pair;
use super::overlay::Overlay;
use super::values::{is_sysctl_of_a_pod, quantity};
use crate::containerd::Runtime;
use crate::renderer::Renderer;
use crate::schema::{Release, seconds};
use crate::settings::{Data, Fields, Kubelet};

/// The releases whose real kubelet these rules were compared with.
const VERIFIED_RELEASES: [Release; 2] = [(1, 33), (1, 34)];

const RULES: &[fn(&mut Rules<'_>)] = &[
    images::thresholds,
    images::ages,
    images::parallel_pulls,
    images::preloaded,
    shutdown,
    duration_ranges,
    soft_eviction,
    enforcement,
    cgroups,
    cgroup_version,
    taints,
    run_once,
    user_namespaces,
    pod_sysctls,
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

/// `fields` are those in force, and have their types already, so a value that cannot be read has had its error.
pub(super) fn check(renderer: &Renderer<'_>, runtime: &Runtime, fields: &Fields, flags: &Overlay) -> Problems {
    let (kubelet, release) = (&renderer.settings.kubelet, super::release(renderer.settings));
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

struct Rules<'a> {
    fields: &'a Fields,
    flags: &'a Overlay,
    kubelet: &'a Kubelet,
    release: Release,
    gates: Gates<'a>,
    facts: &'a Facts,
    /// Of containerd's default runtime.
    has_systemd_cgroups: bool,
    problems: &'a mut Problems,
}

impl<'a> Rules<'a> {
    /// By a path such as `kubeReserved/cpu`. What is empty is not set.
    fn get(&self, path: &str) -> Option<&'a Located<Data>> {
        let field = fields::at(self.fields, path)?;
        let is_empty = match &field.value {
            Data::Null => true,
            Data::Scalar { text, .. } => text.is_empty(),
            Data::List(items) => items.is_empty(),
            Data::Map(fields) => fields.values().all(|field| matches!(field.value, Data::Null)),
        };
        (!is_empty).then_some(field)
    }

    fn text(&self, path: &str) -> Option<&'a str> {
        self.get(path)?.text()
    }

    fn items(&self, path: &str) -> &'a [Located<Data>] {
        match self.get(path).map(|field| &field.value) {
            Some(Data::List(items)) => items,
            _ => &[],
        }
    }

    fn boolean(&self, path: &str) -> Option<bool> {
        self.get(path)?.boolean()
    }

    fn integer(&self, path: &str) -> Option<i64> {
        let Data::Scalar { value, .. } = &self.get(path)?.value else { return None };
        value.as_i64()
    }

    /// For a field in which zero stands for the default, as it does not in a flag.
    fn stated_integer(&self, path: &str) -> Option<i64> {
        self.integer(path).filter(|number| *number != 0 || self.flags.sets(path))
    }

    /// Zero stands for the default, but not in a flag, nor in a field that the kubelet holds as a pointer.
    fn seconds(&self, path: &str) -> Option<f64> {
        const POINTERS: [&str; 3] =
            ["containerLogMonitorInterval", "cpuCFSQuotaPeriod", "crashLoopBackOff/maxContainerRestartPeriod"];
        let takes_zero = self.flags.sets(path) || POINTERS.contains(&path);
        self.text(path).and_then(seconds).filter(|seconds| *seconds != 0.0 || takes_zero)
    }

    /// That of the first of `paths` that is set.
    fn origin(&self, paths: &[&str]) -> Origin {
        let field = paths.iter().find_map(|path| self.get(path));
        field.map_or_else(|| Origin::key("kubelet.config"), |field| field.origin.clone())
    }

    fn refuse(&mut self, paths: &[&str], cause: impl Into<String>, remedy: impl Into<String>) {
        self.problems.error(&self.origin(paths), cause, remedy);
    }

    /// For a rule that a release newer than the tables is likely to have dropped.
    fn refuse_or_warn_if_newer(&mut self, paths: &[&str], cause: impl Into<String>, remedy: impl Into<String>) {
        self.problems.add(severity_of_unknown(self.release), &self.origin(paths), Invalid::new(cause, remedy));
    }

    /// For what a real kubelet was seen to refuse, where the source of the other releases was not read.
    fn refuse_or_warn_if_unverified(&mut self, paths: &[&str], cause: impl Into<String>, remedy: impl Into<String>) {
        let severity = if VERIFIED_RELEASES.contains(&self.release) { Severity::Error } else { Severity::Warning };
        self.problems.add(severity, &self.origin(paths), Invalid::new(cause, remedy));
    }

    fn warn(&mut self, paths: &[&str], cause: impl Into<String>, remedy: impl Into<String>) {
        self.problems.add(Severity::Warning, &self.origin(paths), Invalid::new(cause, remedy));
    }
}

fn shutdown(rules: &mut Rules<'_>) {
    let (whole, critical) = (rules.seconds("shutdownGracePeriod"), rules.seconds("shutdownGracePeriodCriticalPods"));
    if critical > whole {
        let cause = "this is a part of shutdownGracePeriod, and cannot be longer";
        rules.refuse(&["shutdownGracePeriodCriticalPods"], cause, "set `shutdownGracePeriod` to at least as much");
    }
    if whole.is_some() && rules.get("shutdownGracePeriodByPodPriority").is_some() {
        let cause = "the kubelet refuses this together with shutdownGracePeriod";
        rules.refuse(&["shutdownGracePeriodByPodPriority"], cause, "keep one of the two");
    }
}

fn duration_ranges(rules: &mut Rules<'_>) {
    for (path, since, range, words) in [
        ("shutdownGracePeriod", 27, 1.0..=f64::MAX, "1s or more"),
        ("shutdownGracePeriodCriticalPods", 27, 1.0..=f64::MAX, "1s or more"),
        ("cpuCFSQuotaPeriod", 27, 0.001..=1.0, "1ms to 1s"),
        ("containerLogMonitorInterval", 30, 3.0..=f64::MAX, "3s or more"),
        ("crashLoopBackOff/maxContainerRestartPeriod", 32, 1.0..=300.0, "1s to 5m"),
        ("syncFrequency", 27, 1e-9..=f64::MAX, "a duration above 0"),
        ("imageMinimumGCAge", 37, 0.0..=f64::MAX, "0s or more"),
    ] {
        if rules.release >= (1, since) && rules.seconds(path).is_some_and(|seconds| !range.contains(&seconds)) {
            rules.refuse(&[path], "this is outside the range that the kubelet takes", format!("write {words}"));
        }
    }
    // nodeup's default is a directory.
    let has_static_pods = !rules.fields.contains_key("staticPodPath") || rules.get("staticPodPath").is_some();
    if has_static_pods && rules.seconds("fileCheckFrequency").is_some_and(|period| period <= 0.0) {
        rules.refuse_or_warn_if_unverified(
            &["fileCheckFrequency"],
            "the kubelet exits unless this is above 0",
            "write one such as 20s",
        );
    }
}

fn soft_eviction(rules: &mut Rules<'_>) {
    for (signal, threshold) in rules.get("evictionSoft").and_then(|field| field.fields()).into_iter().flatten() {
        let is_off = matches!(threshold.text(), None | Some("0%" | "100%"));
        if !is_off && rules.get(&format!("evictionSoftGracePeriod/{signal}")).is_none() {
            let remedy = format!("add `evictionSoftGracePeriod: {{{signal}: 1m}}`");
            rules.problems.error(&threshold.origin, "a soft threshold needs a grace period", remedy);
        }
    }
    for period in rules.get("evictionSoftGracePeriod").and_then(|it| it.fields()).into_iter().flat_map(|it| it.values())
    {
        if period.text().and_then(seconds).is_some_and(|period| period < 0.0) {
            rules.problems.error(&period.origin, "the kubelet refuses a grace period below 0", "write one such as 1m");
        }
    }
}

fn enforcement(rules: &mut Rules<'_>) {
    let items = match rules.fields.get("enforceNodeAllocatable").map(|field| &field.value) {
        Some(Data::List(items)) => Some(items),
        _ => None,
    };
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

fn cgroups(rules: &mut Rules<'_>) {
    if rules.get("systemCgroups").is_some() && rules.get("cgroupRoot").is_none() {
        rules.refuse(&["systemCgroups"], "the kubelet refuses this without cgroupRoot", "add `cgroupRoot: /`");
    }
    for cgroup in ["systemReservedCgroup", "kubeReservedCgroup"] {
        if rules.get(cgroup).is_some() && rules.get("reservedSystemCPUs").is_some() {
            rules.refuse(&[cgroup], "the kubelet refuses this together with reservedSystemCPUs", "keep one of the two");
        }
    }
}

fn cgroup_version(rules: &mut Rules<'_>) {
    if rules.facts.cgroup_version == 1 && rules.boolean("failCgroupV1").unwrap_or(rules.release >= (1, 35)) {
        let cause = "this machine has cgroup v1, on which the kubelet exits";
        let remedy = "boot it with systemd.unified_cgroup_hierarchy=1, or set `failCgroupV1: false`";
        rules.refuse(&["failCgroupV1"], cause, remedy);
    }
    if rules.facts.cgroup_version == 1 && rules.text("memorySwap/swapBehavior") == Some("LimitedSwap") {
        let cause = "this machine has cgroup v1, on which the kubelet exits if pods are to swap";
        rules.refuse_or_warn_if_unverified(
            &["memorySwap/swapBehavior"],
            cause,
            "boot it with systemd.unified_cgroup_hierarchy=1",
        );
    }
    let path = "singleProcessOOMKill";
    if rules.facts.cgroup_version == 1 && rules.release >= (1, 32) && rules.boolean(path) == Some(false) {
        rules.refuse(&[path], "this machine has cgroup v1, on which the kubelet refuses `false` here", "remove it");
    }
}

fn taints(rules: &mut Rules<'_>) {
    for item in rules.items("registerWithTaints") {
        let text = |name: &str| item.fields().and_then(|taint| taint.get(name)?.text()).unwrap_or_default();
        rules.problems.check(&item.origin, check_pair("taint", text("key"), text("value")));
        if !text("timeAdded").is_empty() {
            rules.problems.error(&item.origin, "the kubelet refuses a taint with timeAdded", "remove that");
        }
    }
}

fn run_once(rules: &mut Rules<'_>) {
    if rules.release >= (1, 33) && rules.boolean("runOnce") == Some(true) {
        rules.refuse(&["runOnce"], "the kubelet no longer has this mode", "remove it");
    }
}

fn user_namespaces(rules: &mut Rules<'_>) {
    const UNIT: i64 = 1 << 16;
    const ALL: i64 = 1 << 32;
    let path = "userNamespaces/idsPerPod";
    let pods = rules.stated_integer("maxPods").unwrap_or(110);
    // Before 1.35, it counts the IDs even while the gate is off.
    let counts_ids = rules.release < (1, 35) || rules.gates.is_on("UserNamespacesSupport") == Some(true);
    if (ALL / UNIT..=i32::MAX.into()).contains(&pods) && rules.release >= (1, 33) && counts_ids {
        let cause = "the kubelet exits, since there are not enough user IDs for so many pods";
        return rules.refuse(&["maxPods"], cause, format!("write less than {}", ALL / UNIT));
    }
    let Some(ids) = rules.integer(path).filter(|_| rules.release >= (1, 33)) else { return };
    if !(UNIT..ALL).contains(&ids) || ids % UNIT != 0 {
        rules.refuse(
            &[path],
            format!("the kubelet wants a multiple of {UNIT} below {ALL}"),
            "write one such as 131072",
        );
    } else if rules.release >= (1, 35) && (ids.count_ones() != 1 || ALL / ids <= pods) {
        // The IDs of a `kubelet` user in /etc/subuid take the place of the whole range.
        let cause = format!("the kubelet exits unless this divides its range of IDs, at least {pods} times");
        rules.warn(&[path], cause, "write a smaller power of two, such as 131072");
    }
}

fn pod_sysctls(rules: &mut Rules<'_>) {
    for item in rules.items("allowedUnsafeSysctls") {
        let name = item.text().unwrap_or_default().replace('/', ".");
        for (start, since) in [("user.", 37), ("kernel.domainname", 37)] {
            if name.starts_with(start) && rules.release < (1, since) {
                let cause = format!("the kubelet knows no namespace for this sysctl before 1.{since}");
                rules.problems.error(&item.origin, cause, "remove it, or use a newer kubelet");
            }
        }
    }
    let sysctls = rules.get("defaultPodSysctls").filter(|_| rules.release >= (1, 37)).and_then(|it| it.fields());
    let mut seen = BTreeSet::new();
    for (name, sysctl) in sysctls.into_iter().flatten() {
        if name.ends_with('*') || !is_sysctl_of_a_pod(name) {
            let cause = "a pod cannot have this sysctl to itself, since it is in no kernel namespace";
            rules.problems.error(&sysctl.origin, cause, "set it for the whole node, in `sysctls`");
        } else if !seen.insert(name.replace('/', ".")) {
            rules.problems.error(&sysctl.origin, "this sysctl is already set, in another spelling", "keep one");
        }
    }
}
