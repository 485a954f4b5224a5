//! Fields that the kubelet refuses while their feature gate is off.

use super::context::Rules;
use crate::kubelet::fields::is_known;
use crate::kubelet::values::quantity;
use crate::schema::seconds;

pub(super) fn check(rules: &mut Rules<'_>) {
    rules.gates.check_dependencies(rules.problems);
    for (gate, path) in rules.gates.refused_fields() {
        if is_used(rules, path) {
            let remedy = format!("set `featureGates: {{{gate}: true}}`");
            rules.refuse(&[path], "the kubelet refuses this field without its feature gate", remedy);
        }
    }
}

/// Whether this kubelet has the field, and its value is not the default.
fn is_used(rules: &Rules<'_>, path: &str) -> bool {
    let name = path.split('/').next().unwrap_or(path);
    let is_default = match (path, rules.text(path)) {
        ("cpuCFSQuotaPeriod", _) => rules.seconds(path).is_none_or(|period| period == 0.1),
        // The kubelet resets the field as it reads its flags.
        _ if path.ends_with("/splitStream") && !rules.flags.sets(path) => true,
        ("logging/format", format) => format != Some("json"),
        ("memoryThrottlingFactor", Some(factor)) => factor.parse() == Ok(0.9),
        ("crashLoopBackOff/maxContainerRestartPeriod", _) => rules.seconds(path).is_none(),
        (_, Some(text)) => {
            text == "None" || rules.boolean(path) == Some(false) || seconds(text).or(quantity(text)) == Some(0.0)
        }
        (_, None) => rules.get(path).is_none(),
    };
    !is_default && is_known(name, rules.release)
}
