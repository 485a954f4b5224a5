//! Recognises the config of a hold that the first release saved, which has only a hash of the plan that it rendered.
//!
//! The same config renders differently wherever a default has changed since. For each such part of today's plan, this
//! lists what it may have been, and looks for the hash among the combinations. Every other part is the config's own,
//! so a config that has been corrected is not taken for the held one.

use std::collections::BTreeSet;

use nodeup_plan::{CONTAINERD_CONFIG, Content, File, KUBELET_UNIT, Plan, Source, UnitSource};
use nodeup_types::{Mode, NodePath, Secret, Sha256Digest, UnitName};
use serde_json::{Value, json};

/// With more than this, nothing is tried, and the hold stays.
const MOST_COMBINATIONS: usize = 1 << 12;
/// What is in the name or the content of a part that a newer default has shaped.
const NEW_DEFAULTS: [&str; 15] = [
    "checkpoints",
    "swap.d/nodeup.conf",
    "swap.target",
    "accept_ra",
    "nf_conntrack",
    "kernel-modules-extra",
    "containerd-static",
    "/etc/pki/",
    "evictionHard: {}",
    "version = 3",
    "SystemdCgroup = false",
    "dkr-ecr",
    "digitalocean://",
    "hosts-with-login",
    "provider-wrapper",
];
/// The same for the files that hold a hook's secrets, which were in its unit.
const MOVED_SECRETS: [&str; 2] = [".service.env", "/kops-hooks/"];

/// A field of a plan, or one entry of a field such as `files`, with what it may have been. Null stands for nothing.
struct Part {
    field: String,
    entry: Option<String>,
    forms: Vec<Value>,
}

/// `restored` is the plan that the node rolled back to. Where this cannot tell, the hold stays.
pub(super) fn is_held(plan: &Plan, held: Sha256Digest, restored: &Plan) -> bool {
    let (mut candidate, stored) = (json!(with_legacy_defaults(plan.normalized())), json!(restored.normalized()));
    let parts = uncertain_parts(&stored, &candidate);
    let count = parts.iter().try_fold(1, |count: usize, part| count.checked_mul(part.forms.len()));
    let Some(count) = count.filter(|count| *count <= MOST_COMBINATIONS) else { return true };
    let is_found = (0..count).any(|mut number| {
        for part in &parts {
            part.put(number % part.forms.len(), &mut candidate);
            number /= part.forms.len();
        }
        serde_json::from_value(candidate.clone()).is_ok_and(|plan: Plan| plan.fingerprint() == held)
    });
    let has_moved_secrets = |unit: &Value| MOVED_SECRETS.iter().any(|mark| unit.to_string().contains(mark));
    is_found
        || plan.units.iter().any(|(name, unit)| !restored.units.contains_key(name) && has_moved_secrets(&json!(unit)))
}

fn uncertain_parts(stored: &Value, today: &Value) -> Vec<Part> {
    let keys = |one: &Value, other: &Value| -> BTreeSet<String> {
        [one, other].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys().cloned()).collect()
    };
    let has_providers = !today["credentialProviders"].is_null();
    let mut parts = Vec::new();
    for field in keys(stored, today) {
        let (then, now) = (&stored[&field], &today[&field]);
        if then.is_object() && now.is_object() {
            for entry in keys(then, now).into_iter().filter(|entry| then[entry] != now[entry]) {
                let mut forms = earlier_forms(&entry, &then[&entry], &now[&entry]);
                // A credential provider's registries have been taken out of the way of mirrors.
                forms.extend((has_providers && entry.ends_with("/hosts.toml")).then(|| then[&entry].clone()));
                parts.push(Part { field: field.clone(), entry: Some(entry), forms });
            }
        } else if then != now {
            parts.push(Part { forms: earlier_forms(&field, then, now), field, entry: None });
        }
    }
    parts
}

/// What the first release may have rendered for a part that was `then` in the stored plan, and is `now` in today's.
fn earlier_forms(name: &str, then: &Value, now: &Value) -> Vec<Value> {
    let mut forms = serde_json::from_value(now.clone()).map(earlier_files).unwrap_or_default();
    if forms.contains(then) {
        return vec![then.clone()];
    }
    let text = |part: &Value| if part.is_null() { String::new() } else { format!("{name}{part}") };
    let (old, new) = (text(then), text(now));
    let is_reshaped = NEW_DEFAULTS.iter().chain(&MOVED_SECRETS).any(|mark| new.contains(mark) && !old.contains(mark));
    // On SUSE and Azure Linux, a trusted CA has left Debian's directory.
    forms.extend((is_reshaped || name.contains("/ca-certificates/")).then(|| then.clone()));
    forms.push(now.clone());
    forms
}

/// A file may have become a secret, or have gained the lines that complete a runtime or a snapshotter.
fn earlier_files(file: File) -> Vec<Value> {
    let content = match &file.content {
        Content::Secret(bytes) => Content::from_source(Source::Inline(bytes.clone()), false),
        Content::Sourced { source, is_secret: true } => Content::from_source(source.clone(), false),
        Content::Text(text) if text.contains("SystemdCgroup") => Content::Text(without_completions(text)),
        _ => return Vec::new(),
    };
    let modes = if file.mode == Mode::PRIVATE { vec![file.mode, Mode::PUBLIC] } else { vec![file.mode] };
    modes.into_iter().map(|mode| json!(File { content: content.clone(), mode, ..file.clone() })).collect()
}

fn without_completions(config: &str) -> String {
    let mut is_of_runc = false;
    let is_kept = |line: &&str| {
        is_of_runc = if line.starts_with('[') { line.contains(".runc.") } else { is_of_runc };
        !line.starts_with("use_local_image_pull") && (is_of_runc || !line.starts_with("SystemdCgroup"))
    };
    config.split_inclusive('\n').filter(is_kept).collect()
}

/// Takes out what every native config has gained.
fn with_legacy_defaults(mut plan: Plan) -> Plan {
    plan.remove_kubeadm_upgrade_inputs();
    let sysctls = plan.files.remove(&NodePath::fixed("/etc/sysctl.d/zz-nodeup.conf"));
    plan.files.extend(sysctls.map(|file| (NodePath::fixed("/etc/sysctl.d/99-nodeup.conf"), file)));
    let without_imports = |text: &str| text.replace("imports = [\"/etc/containerd/conf.d/*.toml\"]\n", "");
    match plan.files.get_mut(&NodePath::fixed(CONTAINERD_CONFIG)).map(|file| &mut file.content) {
        Some(Content::Text(text)) => *text = without_imports(text),
        Some(Content::Secret(text)) => *text = Secret::new(without_imports(&String::from_utf8_lossy(text.expose()))),
        Some(Content::Template(template)) => template.edit_text(without_imports),
        _ => {}
    }
    if let Some(UnitSource::Text(text)) =
        plan.units.get_mut(&UnitName::fixed(KUBELET_UNIT)).map(|unit| &mut unit.source)
    {
        *text = text.replace(&nodeup_render::kubelet_config_guard(), "");
    }
    plan
}

impl Part {
    fn put(&self, form: usize, plan: &mut Value) {
        let (map, key) = match &self.entry {
            Some(entry) => (&mut plan[&self.field], entry),
            None => (plan, &self.field),
        };
        match (&self.forms[form], map.as_object_mut()) {
            (Value::Null, Some(map)) => _ = map.remove(key),
            (form, _) => map[key] = form.clone(),
        }
    }
}
