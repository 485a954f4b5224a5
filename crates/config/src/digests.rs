//! The digests that identify a config. Layout, comments, the order of keys and the split into layers do not count.
//!
//! Nodes store these, so no release may change how they are made.

use nodeup_render::{has_registry_login, without_login};
use nodeup_types::{PLACEHOLDER, Sha256Digest};
use serde_json::Value;

use crate::layers::flatten;
use crate::secrets::conceal_for_digest;
use crate::yaml::{self, Node};

/// The keys that differ between the nodes of a pool that have the same config.
const PER_MACHINE: [(&str, &str); 7] = [
    ("cluster", "bootstrapToken"),
    ("cluster", "kubeconfig"),
    ("controlPlane", "init"),
    ("node", "address"),
    ("node", "name"),
    ("node", "providerID"),
    ("rollout", "kubeconfig"),
];
/// The keys that make no difference to a node that has joined.
const IGNORED_AFTER_JOIN: [(&str, &str); 2] = [("cluster", "bootstrapToken"), ("wait", "timeout")];

/// The digest that a node's hold stores.
pub(crate) fn of_config(merged: &Node) -> Sha256Digest {
    without(canonical(&flatten(merged)), &IGNORED_AFTER_JOIN)
}

/// The config's name in a pool, which depends on no secret, and a digest that does if the config holds any.
pub(crate) fn for_pool(merged: &Node) -> (String, Option<Sha256Digest>) {
    let (flat, mut public) = (flatten(merged), canonical(&conceal_for_digest(merged)));
    widen_masks(&mut public);
    // One login conceals the whole fragment, whose other settings still count.
    let fragment = flat.get("containerd").and_then(|section| section.get("config")?.text());
    if let Some(fragment) = fragment.filter(|fragment| has_registry_login(fragment)) {
        public["containerd"]["config"] = without_login(fragment).into();
    }
    let [public, whole] = [public, canonical(&flat)].map(|document| without(document, &PER_MACHINE));
    (public.to_string()[..12].to_owned(), (whole != public).then_some(whole))
}

/// A text with a guessed credential in it counts as a secret as a whole, so a better guess at what else it holds, or at
/// where the credential ends, renames nothing.
fn widen_masks(value: &mut Value) {
    match value {
        Value::String(text) if text.contains(PLACEHOLDER) => *text = PLACEHOLDER.into(),
        Value::Array(items) => items.iter_mut().for_each(widen_masks),
        Value::Object(pairs) => pairs.values_mut().for_each(widen_masks),
        _ => {}
    }
}

fn without(mut document: Value, keys: &[(&str, &str)]) -> Sha256Digest {
    for (section, key) in keys {
        document.get_mut(section).and_then(Value::as_object_mut).map(|section| section.remove(*key));
    }
    if let Some(sections) = document.as_object_mut() {
        sections.retain(|_, section| *section != serde_json::json!({}));
    }
    document.sort_all_objects();
    Sha256Digest::of(document.to_string())
}

fn canonical(node: &Node) -> Value {
    match &node.value {
        yaml::Value::Empty => serde_json::json!({}),
        yaml::Value::Null => Value::Null,
        yaml::Value::Scalar(text, _) => (**text).into(),
        yaml::Value::List(items) | yaml::Value::Fragments(items) => items.iter().map(canonical).collect(),
        yaml::Value::Map(pairs) => {
            Value::Object(pairs.iter().map(|pair| (pair.key.to_string(), canonical(&pair.node))).collect())
        }
    }
}
