//! The `rollout` key, and the name that a pool knows a config by.

use std::time::Duration;

use nodeup_components::settings::Settings;
use nodeup_components::{holds_login, without_login};
use nodeup_plan::{Drain, GoDuration, Limit, Located, Problems, Rollout, Sha256Digest, Source};
use serde_json::Value;

use crate::document;
use crate::yaml::{self, Node};

const SHORTEST_PERIOD: Duration = Duration::from_secs(1);
const DRAIN_TIMEOUT: GoDuration = GoDuration(Duration::from_secs(600));
/// What differs between the nodes of a pool that have the same config.
const PER_MACHINE: [(&str, &str); 6] = [
    ("cluster", "bootstrapToken"),
    ("cluster", "kubeconfig"),
    ("node", "address"),
    ("node", "name"),
    ("node", "providerID"),
    ("rollout", "kubeconfig"),
];

pub(super) fn lower(
    Located { value: keys, origin }: Located<document::Rollout>,
    problems: &mut Problems,
) -> Option<Located<Rollout>> {
    let pool = keys.pool.required("pool", &origin, "name the nodes that share the limit, such as `workers`", problems);
    if let Some(pool) = pool.as_ref().filter(|pool| !is_dns_label(pool)) {
        let remedy = "use up to 63 lower-case letters, digits and dashes, with no dash at either end";
        problems.error(&pool.origin, format!("{:?} cannot name a pool", pool.value), remedy);
    }
    let remedy = "give the credential that deploy/rollout-rbac.yaml makes, as `{file: PATH}`";
    let kubeconfig = keys.kubeconfig.required("kubeconfig", &origin, remedy, problems);
    let every = keys.every.located();
    if let Some(every) = every.as_ref().filter(|every| every.0 < SHORTEST_PERIOD) {
        problems.error(&every.origin, "this is too short for a timer", "give a period such as 10m");
    }
    let drain = keys.drain.value().map(|drain| {
        let timeout = drain.timeout.located();
        if let Some(timeout) = timeout.as_ref().filter(|timeout| timeout.0.is_zero()) {
            problems.error(&timeout.origin, "nothing can finish in no time", "give a duration such as 5m");
        }
        let timeout = timeout.map_or(DRAIN_TIMEOUT, |timeout| timeout.value);
        let taint = drain.taint.located();
        if let Some(taint) = taint.as_ref().filter(|taint| taint.effect == "NoExecute") {
            problems.error(
                &taint.origin,
                "NoExecute ends pods whatever their disruption budgets say",
                "use NoSchedule",
            );
        }
        Drain { grace_period: drain.grace_period.value(), timeout, taint: taint.map(|taint| taint.value) }
    });
    let value = Rollout {
        pool: pool?.value,
        config: String::new(),
        every: every.map(|every| every.value),
        max_unavailable: keys.max_unavailable.value().unwrap_or(Limit::Count(1)),
        kubeconfig: kubeconfig?.value,
        drain,
    };
    Some(Located { value, origin })
}

pub(super) fn refuse_open_credential(settings: &Settings, problems: &mut Problems) {
    let Some(Source::File(path)) = settings.rollout.as_ref().map(|rollout| &rollout.kubeconfig) else { return };
    for entry in settings.files.iter().filter(|entry| entry.path == *path && !entry.file.content.is_secret()) {
        problems.error(&entry.origin, "this is the credential of `rollout.kubeconfig`", "add `secret: true`");
    }
}

fn is_dns_label(text: &str) -> bool {
    let fits = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '-';
    (1..=63).contains(&text.len()) && text.chars().all(fits) && !text.starts_with('-') && !text.ends_with('-')
}

/// Layout, comments, the order of keys and the split into layers do not count, nor does any secret.
pub(crate) fn config_name(merged: &Node) -> String {
    let mut document = canonical(&crate::secrets::conceal(merged).0);
    // One login conceals the whole fragment, whose other settings still count.
    let flat = crate::layers::flatten(merged);
    let fragment = flat.get("containerd").and_then(|section| section.get("config")?.text());
    if let Some(fragment) = fragment.filter(|fragment| holds_login(fragment)) {
        document["containerd"]["config"] = without_login(fragment).into();
    }
    for (section, key) in PER_MACHINE {
        document.get_mut(section).and_then(Value::as_object_mut).map(|section| section.remove(key));
    }
    document
        .as_object_mut()
        .into_iter()
        .for_each(|sections| sections.retain(|_, section| *section != serde_json::json!({})));
    document.sort_all_objects();
    Sha256Digest::of(document.to_string()).to_string()[..12].to_owned()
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
