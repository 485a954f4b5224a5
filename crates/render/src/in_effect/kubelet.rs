//! The kubelet's config file, its drop-ins, its flags and its unit, merged as the kubelet merges them.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use nodeup_plan::{KUBEADM_BACKUPS, KUBELET_DIRECTORY, KubeContext, KubeletConfig, Service, Tree};
use nodeup_types::{GoDuration, NodePath};
use serde_json::{Value, json};

use super::key::{Key, Values};
use crate::kubelet::{default_thresholds, field_of_flag};

/// These say where other settings are, or matter only until the node has joined, or no longer have an effect.
const NO_SETTINGS: [&str; 8] = [
    "bootstrap-kubeconfig",
    "config",
    "config-dir",
    "hostname-override",
    "kubeconfig",
    "node-labels",
    "pod-infra-container-image",
    "register-with-taints",
];
/// The keys of `[Service]` that only start the kubelet and keep it running, as nodeup's own unit does.
const USUAL_DIRECTIVES: [&str; 10] = [
    "CPUAccounting",
    "Environment",
    "EnvironmentFile",
    "ExecStart",
    "KillMode",
    "MemoryAccounting",
    "Restart",
    "RestartSec",
    "StartLimitInterval",
    "StartLimitIntervalSec",
];
/// The fields of a kubeconfig's cluster that every config states.
const STATED_OF_CLUSTER: [&str; 3] = ["certificate-authority", "certificate-authority-data", "server"];
/// In the config file, these may be relative to its directory.
const PATHS: [&str; 5] =
    ["/authentication/x509/clientCAFile", "/resolvConf", "/staticPodPath", "/tlsCertFile", "/tlsPrivateKeyFile"];

pub(super) static DEFAULTS: LazyLock<Values> = LazyLock::new(|| {
    let mut values = Values::from([
        (Key::new(&["kubelet", "rootDir"]), KUBELET_DIRECTORY.into()),
        (Key::new(&["kubelet", "environment", "HOME"]), "/root".into()),
    ]);
    flatten(&serde_saphyr::from_str(include_str!("kubelet_defaults.yaml")).unwrap_or_default(), &[], &mut values);
    values
});

pub(super) fn read(service: &Service, tree: &dyn Tree) -> Values {
    let (flags, mut values) = (flags(&service.words), Values::new());
    let file = flags.iter().rfind(|(name, _)| name == "config").map(|(_, path)| path.as_str());
    let mut config = match KubeletConfig::read(tree, service.words.clone()) {
        Some(config) => merged_files(&config, file),
        None => {
            // What cannot be read cannot be shown to stay. A kubelet without its file has not been running.
            let path = file.filter(|path| path.parse().is_ok_and(|path| tree.has(&path)));
            values.extend(path.map(|path| (key_of_field(&[]), format!("{path}, which cannot be read").into())));
            json!({})
        }
    };
    let mut given = BTreeSet::new();
    for (name, text) in flags.iter().filter(|(name, _)| !NO_SETTINGS.contains(&name.as_str())) {
        match field_of_flag(name, text) {
            // In a flag, a duration of zero does not stand for the default, so no field means the same.
            Some((path, value)) if !is_zero_duration(&value) => {
                let adds = !given.insert(path) || ["featureGates", "logging/vmodule"].contains(&path);
                set(&mut config, path, value, adds);
            }
            _ if name == "node-ip" => _ = values.insert(key_of_flag(name), text.split(',').map(str::trim).collect()),
            _ => _ = values.insert(key_of_flag(name), text.as_str().into()),
        }
    }
    values.retain(|_, value| *value != "" && *value != json!([""]));
    add_default_thresholds(&mut config);
    flatten(&config, &[], &mut values);
    values.extend(
        flags
            .iter()
            .rfind(|(name, _)| name == "kubeconfig")
            .and_then(|it| of_kubeconfig(&it.1, tree))
            .unwrap_or_default(),
    );

    let directives = service.unit.directives.iter().filter(|line| line.section == "Service");
    for name in directives.map(|line| line.key.as_str()).filter(|name| !USUAL_DIRECTIVES.contains(name)) {
        let mut lines = service.unit.values("Service", name);
        lines.retain(|line| !line.contains(KUBEADM_BACKUPS));
        values.extend((!lines.is_empty()).then(|| (Key::new(&["kubelet", "unit", name]), lines.into())));
    }
    values
}

/// How the kubelet reaches its server. Its user stays as it is.
fn of_kubeconfig(path: &str, tree: &dyn Tree) -> Option<Values> {
    let document = KubeContext::document(tree.text(&path.parse().ok()?)?.as_bytes()).ok()?;
    let Value::Object(mut fields) = KubeContext::select(&document, None).ok()?.cluster else { return None };
    fields.retain(|name, it| !(STATED_OF_CLUSTER.contains(&name.as_str()) || *it == false || is_placeholder(&[], it)));
    Some(fields.into_iter().map(|(name, value)| (Key::new(&["cluster", "kubeconfig", &name]), value)).collect())
}

/// Each flag of the kubelet's command with its value, in their order. The kubelet takes no other arguments.
pub fn flags(words: &[String]) -> Vec<(String, String)> {
    let is_value = |word: &&String| !word.starts_with('-') || word.parse::<i64>().is_ok();
    let (mut words, mut flags) = (words.iter().peekable(), Vec::new());
    while let Some(word) = words.next() {
        let Some(flag) = word.strip_prefix('-').map(|rest| rest.trim_start_matches('-')) else { continue };
        let joined = flag.strip_prefix('v').filter(|level| level.parse::<u32>().is_ok()).map(|level| ("v", level));
        let (name, value) = (flag.split_once('=').or(joined))
            .unwrap_or_else(|| (flag, words.next_if(is_value).map_or("true", String::as_str)));
        flags.push((name.replace('_', "-"), value.to_owned()));
    }
    flags
}

pub(super) fn key_of_field(path: &[&str]) -> Key {
    match path {
        ["clusterDNS"] => Key::new(&["cluster", "dns"]),
        ["clusterDomain"] => Key::new(&["cluster", "domain"]),
        ["providerID"] => Key::new(&["node", "providerID"]),
        _ => Key::new(&[&["kubelet", "config"], path].concat()),
    }
}

/// For a flag that stands for no field.
pub(super) fn key_of_flag(name: &str) -> Key {
    match name {
        "node-ip" => Key::new(&["node", "address"]),
        "root-dir" => Key::new(&["kubelet", "rootDir"]),
        _ => Key::new(&["kubelet", "flags", name]),
    }
}

fn merged_files(config: &KubeletConfig, file: Option<&str>) -> Value {
    let mut merged = match file {
        Some(_) => json!({}),
        // Without a config file, the kubelet keeps the defaults that its flags have always had.
        None => json!({
            "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
            "authorization": {"mode": "AlwaysAllow"},
            "readOnlyPort": 10255,
        }),
    };
    config.files().iter().filter(|file| file.is_object()).for_each(|file| patch(&mut merged, file));
    let directory = file.and_then(|file| file.parse::<NodePath>().ok()?.parent());
    for pointer in PATHS {
        if let Some((field, directory)) = merged.pointer_mut(pointer).zip(directory.as_ref())
            && let Some(path) = field.as_str().filter(|path| !path.is_empty() && !path.starts_with('/'))
        {
            *field = format!("{directory}/{path}").into();
        }
    }
    merged
}

fn patch(known: &mut Value, later: &Value) {
    match (known, later) {
        (Value::Object(known), Value::Object(later)) => {
            later.iter().for_each(|(name, value)| patch(known.entry(name).or_insert(Value::Null), value));
        }
        (known, later) => *known = later.clone(),
    }
}

fn set(config: &mut Value, path: &str, value: Value, adds: bool) {
    let field = path.split('/').fold(config, |table, name| {
        if !table.is_object() {
            *table = json!({});
        }
        &mut table[name]
    });
    match (field, value) {
        (Value::Object(known), Value::Object(more)) if adds => known.extend(more),
        (Value::Array(known), Value::Array(more)) if adds => known.extend(more),
        (field, value) => *field = value,
    }
}

/// The kubelet drops all of its own thresholds once one is set, unless it is told to merge them.
fn add_default_thresholds(config: &mut Value) {
    if config["evictionHard"].is_null() || config["mergeDefaultEvictionSettings"] == true {
        let stated = std::mem::replace(&mut config["evictionHard"], default_thresholds());
        if stated.is_object() {
            patch(&mut config["evictionHard"], &stated);
        }
    }
}

fn flatten(value: &Value, path: &[&str], values: &mut Values) {
    match value {
        _ if matches!(path, ["apiVersion" | "kind" | "registerWithTaints"]) => {}
        Value::Object(fields) => {
            fields.iter().for_each(|(name, field)| flatten(field, &[path, &[name.as_str()]].concat(), values));
        }
        _ if is_placeholder(path, value) => {}
        _ => _ = values.insert(key_of_field(path), value.clone()),
    }
}

/// kubeadm writes many fields that nobody has set, with a zero that stands for the default.
fn is_placeholder(path: &[&str], value: &Value) -> bool {
    match path {
        _ if value.is_null() => true,
        ["resolvConf" | "enforceNodeAllocatable"]
        | ["evictionHard" | "evictionSoft" | "evictionSoftGracePeriod", _] => false,
        ["logging", ..] if *value == 0 || *value == "0" => true,
        _ => *value == "" || *value == json!([]) || (*value != "0" && is_zero_duration(value)),
    }
}

fn is_zero_duration(value: &Value) -> bool {
    value.as_str().and_then(|text| text.parse::<GoDuration>().ok()).is_some_and(|duration| duration.0.is_zero())
}
