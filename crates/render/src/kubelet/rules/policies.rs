//! The policies of the CPU and topology managers, and their options.

use std::sync::LazyLock;

use nodeup_types::{Invalid, go_boolean};

use super::context::Rules;
use crate::kubelet::values::quantity;
use crate::kubelet::version::severity_of_unknown;
use crate::schema::{Cursor, Entry, suggest_one_of};

static OPTIONS: LazyLock<Entry> = LazyLock::new(|| Entry::parse(include_str!("../policy_options.txt")));

const CPU_OPTIONS: &str = "cpuManagerPolicyOptions";
const EXCLUSIVE: [(&str, &str); 4] = [
    ("distribute-cpus-across-cores", "full-pcpus-only"),
    ("distribute-cpus-across-cores", "distribute-cpus-across-numa"),
    ("distribute-cpus-across-cores", "prefer-align-cpus-by-uncorecache"),
    ("distribute-cpus-across-numa", "prefer-align-cpus-by-uncorecache"),
];
const MIN_NUMA_NODES: i64 = 8;

pub(super) fn cpu(rules: &mut Rules<'_>) {
    match rules.text("cpuManagerPolicy") {
        Some("static") => static_policy(rules),
        // This is only a warning, since a drop-in of the kubelet's unit may set the policy.
        None | Some("none") if rules.get(CPU_OPTIONS).is_some() => rules.warn(
            &[CPU_OPTIONS],
            "the kubelet exits if it has these options without the static policy",
            "set `cpuManagerPolicy: static`",
        ),
        _ => {}
    }
}

/// Without a policy, the kubelet does not read the options.
pub(super) fn topology(rules: &mut Rules<'_>) {
    if rules.text("topologyManagerPolicy").is_some_and(|policy| policy != "none") {
        options(rules, "topologyManagerPolicyOptions");
    }
}

fn static_policy(rules: &mut Rules<'_>) {
    let reserves = |path| rules.text(path).is_some_and(|amount| quantity(amount) != Some(0.0));
    if rules.get("reservedSystemCPUs").is_none() && !reserves("kubeReserved/cpu") && !reserves("systemReserved/cpu") {
        let remedy = "set `reservedSystemCPUs`, or `cpu` in `kubeReserved` or `systemReserved`";
        rules.refuse(&["cpuManagerPolicy"], "the static policy needs some CPU to be reserved", remedy);
    }
    options(rules, CPU_OPTIONS);
    let is_on = |rules: &Rules<'_>, option: &str| {
        rules.text(&format!("{CPU_OPTIONS}/{option}")).is_some_and(|value| go_boolean(value) == Ok(true))
    };
    for (one, other) in EXCLUSIVE {
        if is_on(rules, one) && is_on(rules, other) {
            let cause = format!("the kubelet refuses {one} together with {other}");
            rules.refuse_or_warn_if_newer(CPU_OPTIONS, &cause, "keep one");
        }
    }
    if is_on(rules, "align-by-socket") && rules.text("topologyManagerPolicy") == Some("single-numa-node") {
        let cause = "the kubelet refuses align-by-socket with the topology policy single-numa-node";
        rules.refuse(&[CPU_OPTIONS], cause, "keep one of the two");
    }
}

fn options(rules: &mut Rules<'_>, field: &str) {
    let Ok(table) = Cursor::top(&OPTIONS, rules.release).key(field) else { return };
    for (name, option) in rules.entries(field) {
        let Some(value) = option.text() else { continue };
        let invalid = match table.key(name).map(|place| place.entry()) {
            Err(_) => Invalid::new("this kubelet does not have that option", suggest_one_of(name, table.names())),
            Ok(entry) => match entry.choices().find(|gate| rules.gates.is_on(gate) == Some(false)) {
                Some(gate) => Invalid::new(
                    "the kubelet refuses this option without its feature gate",
                    format!("set `featureGates: {{{gate}: true}}`"),
                ),
                None if entry.kind == "bool" && go_boolean(value).is_err() => {
                    let cause = "this option takes a boolean, and its flag takes only one option";
                    Invalid::new(cause, format!("write true or false, in `kubelet.config.{field}`"))
                }
                None if entry.kind == "nodes" && !value.parse().is_ok_and(|most: i64| most >= MIN_NUMA_NODES) => {
                    Invalid::new("this option takes a whole number", format!("write {MIN_NUMA_NODES} or more"))
                }
                None => continue,
            },
        };
        rules.problems.add(severity_of_unknown(rules.release), &option.origin, invalid);
    }
}
