//! Whether a pod's `nodeSelector` and required node affinity admit a Node's labels. The kubelet checks that for every
//! pod when it starts, and kills those that fail.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::json::items;

pub(crate) fn admits(pod: &Value, labels: &BTreeMap<String, String>) -> bool {
    let mut selector = pod["spec"]["nodeSelector"].as_object().into_iter().flatten();
    let required = &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let is_met = |term: &Value| items(&term["matchExpressions"]).all(|expression| holds(expression, labels));
    selector.all(|(key, value)| labels.get(key).is_some_and(|label| value == label))
        && (required.is_null() || items(&required["nodeSelectorTerms"]).any(is_met))
}

fn holds(expression: &Value, labels: &BTreeMap<String, String>) -> bool {
    let label = expression["key"].as_str().and_then(|key| labels.get(key));
    let is_listed = label.is_some_and(|label| items(&expression["values"]).any(|value| value == label));
    let bound = expression["values"][0].as_str().and_then(|bound| bound.parse::<i64>().ok());
    let numbers = label.and_then(|label| label.parse::<i64>().ok()).zip(bound);
    match expression["operator"].as_str().unwrap_or_default() {
        "In" => is_listed,
        "NotIn" => !is_listed,
        "Exists" => label.is_some(),
        "DoesNotExist" => label.is_none(),
        "Gt" => numbers.is_some_and(|(number, bound)| number > bound),
        "Lt" => numbers.is_some_and(|(number, bound)| number < bound),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_selector_and_each_operator_are_judged_as_the_kubelet_does() {
        let labels = BTreeMap::from([("pool".into(), "web".into()), ("size".into(), "4".into())]);
        assert!(admits(&json!({"spec": {"nodeSelector": {"pool": "web"}}}), &labels));
        assert!(!admits(&json!({"spec": {"nodeSelector": {"pool": "db"}}}), &labels));
        for (key, operator, value, is_admitted) in [
            ("pool", "In", "web", true),
            ("absent", "In", "web", false),
            ("pool", "NotIn", "web", false),
            ("absent", "NotIn", "web", true),
            ("pool", "Exists", "", true),
            ("pool", "DoesNotExist", "", false),
            ("size", "Gt", "3", true),
            ("size", "Lt", "4", false),
        ] {
            let terms = json!([{"matchExpressions": [{"key": key, "operator": operator, "values": [value]}]}]);
            let affinity = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
            let pod = json!({"spec": {"affinity": {"nodeAffinity": affinity}}});
            assert_eq!(admits(&pod, &labels), is_admitted, "{key} {operator}");
        }
    }
}
