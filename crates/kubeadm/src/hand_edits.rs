//! Finds what someone has changed in a manifest by hand. kubeadm writes each anew at an upgrade, and would undo that.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_types::items;
use serde_json::Value;

use crate::Manifest;

/// A join sets them and an upgrade does not. etcd reads them only while it has no data.
const OF_FIRST_START: [&str; 2] = [".--initial-cluster", ".--initial-cluster-state"];

/// The values at each key, such as `spec.containers.etcd.resources.requests.cpu`. A flag may have several.
type Fields = BTreeMap<String, Vec<String>>;

/// What kubeadm makes of one component, for a manifest that is no longer what it wrote.
#[derive(Clone, Debug)]
pub struct Generated {
    pub written: Manifest,
    /// From the earlier configuration, with no patches.
    pub plain: Manifest,
    /// From the plan's configuration and patches. It is of the same kubeadm and the same version as `plain`.
    pub planned: Manifest,
}

impl Generated {
    /// The keys that have been edited, and that the plan neither keeps nor gives a new value. No value is given, since
    /// one may be a secret.
    pub(crate) fn lost_edits(&self, on_disk: &Manifest) -> Vec<String> {
        let [on_disk, written, plain, planned] = [on_disk, &self.written, &self.plain, &self.planned].map(fields);
        let is_lost = |key: &&String| {
            let [on_disk, written, plain, planned] = [&on_disk, &written, &plain, &planned].map(|it| it.get(*key));
            // A newer kubeadm also differs from what was written, but it does so in `plain` too.
            let has_new_value = planned != written && planned != plain;
            on_disk != written && on_disk != planned && !has_new_value
        };
        BTreeSet::from_iter(on_disk.keys().chain(written.keys())).into_iter().filter(is_lost).cloned().collect()
    }
}

/// The keys whose values are in none of the manifests that kubeadm may have left in this place.
pub(crate) fn edits_among(on_disk: &Manifest, candidates: &[Manifest]) -> Vec<String> {
    let (on_disk, candidates) = (fields(on_disk), Vec::from_iter(candidates.iter().map(fields)));
    let keys = BTreeSet::from_iter(candidates.iter().chain([&on_disk]).flat_map(Fields::keys));
    keys.into_iter().filter(|key| candidates.iter().all(|it| it.get(*key) != on_disk.get(*key))).cloned().collect()
}

pub(crate) fn is_edited(on_disk: &Manifest, written: &Manifest) -> bool {
    fields(on_disk) != fields(written)
}

fn fields(manifest: &Manifest) -> Fields {
    let mut fields = Fields::new();
    flatten(&manifest.pod, "", &mut fields);
    fields.retain(|key, _| !OF_FIRST_START.iter().any(|flag| key.ends_with(flag)));
    fields
}

/// A named entry of a list goes by its name, and a flag by its own, so that the order of these does not count.
fn flatten(value: &Value, key: &str, fields: &mut Fields) {
    let beneath = |name: &str| if key.is_empty() { name.to_owned() } else { format!("{key}.{name}") };
    let (key, text) = match value {
        Value::Null => return,
        Value::Object(map) => return map.iter().for_each(|(name, value)| flatten(value, &beneath(name), fields)),
        Value::Array(_) => {
            return items(value).for_each(|it| flatten(it, &it["name"].as_str().map_or(key.into(), beneath), fields));
        }
        Value::String(word) if word.starts_with("--") && (key.ends_with(".command") || key.ends_with(".args")) => {
            (beneath(word.split(['=', ' ']).next().unwrap_or_default()), word.clone())
        }
        Value::String(text) => (key.into(), text.clone()),
        // kubeadm leaves it out.
        Value::Bool(false) if key.ends_with(".readOnly") => return,
        other => (key.into(), other.to_string()),
    };
    fields.entry(key).or_default().push(text);
}
