//! The labels and taints that a new node of the same kind is to have.

use std::collections::BTreeMap;

use nodeup_cluster::Node;
use nodeup_engine::PlannedDisk;
use nodeup_plan::{KubeletConfig, Taint};

use crate::draft::Draft;
use crate::found::Found;

/// The taints that stand for a passing state, by how their keys start.
const PASSING_TAINTS: [&str; 4] =
    ["node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "DeletionCandidateOf", "ToBeDeletedBy"];

/// They come from the Node, or else from what the kubelet registered with.
pub(crate) fn describe(found: &Found<'_>, node: Option<&Node>, draft: &mut Draft) {
    let items = |flag: &str| found.flags(flag).join(",").split(',').map(|it| it.trim().to_owned()).collect::<Vec<_>>();
    let pairs = items("node-labels");
    let registered: BTreeMap<String, String> =
        pairs.iter().filter_map(|pair| pair.split_once('=')).map(|(key, value)| (key.into(), value.into())).collect();
    for (key, value) in node.map_or(&registered, |node| &node.labels) {
        if registered.contains_key(key) || !is_kubernetes_own(key) {
            draft.set(&["node", "labels", key], value.as_str());
        }
    }

    let taints = node.map_or_else(|| registered_taints(found, &items("register-with-taints")), |it| it.taints.clone());
    let is_lasting = |taint: &&Taint| !PASSING_TAINTS.iter().any(|start| taint.key.starts_with(start));
    let taints: Vec<String> = taints.iter().filter(is_lasting).map(Taint::to_string).collect();
    if !taints.is_empty() {
        draft.set(&["node", "taints"], taints);
    }
}

fn registered_taints(found: &Found<'_>, in_flags: &[String]) -> Vec<Taint> {
    let taints: Vec<Taint> = in_flags.iter().flat_map(|taint| taint.parse()).collect();
    if !taints.is_empty() {
        return taints;
    }
    let config = KubeletConfig::read(&PlannedDisk::unchanged(found.root), found.kubelet.words.clone());
    let field = config.and_then(|config| config.setting("register-with-taints", "registerWithTaints"));
    field.and_then(|list| serde_json::from_str(&list).ok()).unwrap_or_default()
}

/// The kubelet or a controller keeps such a label, or else no node may give it to itself.
fn is_kubernetes_own(key: &str) -> bool {
    let domain = format!(".{}", key.split_once('/').map_or("", |(domain, _)| domain));
    domain.ends_with(".kubernetes.io") || domain.ends_with(".k8s.io")
}
