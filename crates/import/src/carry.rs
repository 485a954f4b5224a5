//! Adds to the config what the node has and its plan lacks, and takes away what only its plan has.

use nodeup_engine::{PlannedDisk, overriding_drop_in};
use nodeup_plan::{Facts, HOSTS_DIRECTORY, KUBELET_UNIT, Plan};
use nodeup_render::in_effect::{FORMAT, InEffect, Key, Mismatch, may_be_secret};
use nodeup_render::quote::exec_argument;
use nodeup_types::{NodePath, UNIT_DIRECTORY};
use serde_json::{Value, json};

use crate::draft::Draft;
use crate::found::Found;

/// Where the config looks for the secrets that the node has in files which nodeup replaces.
const SECRETS: &str = "/etc/nodeup/secrets";
const NOT_ON_THE_NODE: &str =
    "A null or an empty value removes a field that nodeup or the cluster sets, and this node lacks.";

pub(crate) fn carry_settings(found: &Found<'_>, facts: &Facts, draft: &mut Draft) {
    carry_imports(found, draft);
    carry_hosts_files(found, draft);
    // One key may change the default of another, as the cgroup driver does. No key is set twice, so this ends.
    loop {
        let (plan, size) = (draft.plan(facts), draft.size());
        match overriding_drop_in(&plan, &PlannedDisk::repaired(found.root, &plan)) {
            Some(drop_in) => mask(&drop_in, draft),
            None => carry_differences(&found.settings, &planned_settings(found, &plan), draft),
        }
        if draft.size() == size {
            return;
        }
    }
}

/// What the node would run with once it has the plan.
pub(crate) fn planned_settings(found: &Found<'_>, plan: &Plan) -> InEffect {
    let disk = PlannedDisk::repaired(found.root, plan);
    nodeup_engine::planned_settings(plan, disk, found.endpoint.as_ref()).unwrap_or_default()
}

fn mask(drop_in: &NodePath, draft: &mut Draft) {
    let path = format!("{UNIT_DIRECTORY}/{KUBELET_UNIT}.d/{}", drop_in.name());
    draft.set(&["files", &path], "");
    draft.comment(
        &["files"],
        "An empty drop-in masks the one of that name, which would start the kubelet in its own way.",
    );
}

/// Other installers, such as NVIDIA's, keep the imported files up to date, so those stay where they are.
fn carry_imports(found: &Found<'_>, draft: &mut Draft) {
    let imports = found.containerd_config.files().next().and_then(|file| file.get("imports")?.as_array());
    let patterns: Vec<&str> = imports.into_iter().flatten().filter_map(|pattern| pattern.as_str()).collect();
    if found.containerd_config.imports().next().is_some() {
        draft.set(&["containerd", "config", "imports"], patterns);
    }
}

/// A hosts.toml stays in effect whether or not the config has it, but a new node would not get it.
fn carry_hosts_files(found: &Found<'_>, draft: &mut Draft) {
    let InEffect { hosts_directories, hosts_files, .. } = &found.settings;
    let is_elsewhere = hosts_files.iter().any(|file| file.path.beneath(HOSTS_DIRECTORY).is_none());
    if is_elsewhere {
        let path = hosts_directories.iter().map(NodePath::as_str).collect::<Vec<_>>().join(":");
        draft.set(&["containerd", "config", "plugins", FORMAT.images(), "registry", "config_path"], path);
    }
    let is_spegels = found.root.exists(&NodePath::fixed(HOSTS_DIRECTORY).join("_backup"));
    for file in hosts_files.iter().filter(|_| !is_spegels) {
        if file.is_simple && !is_elsewhere && !file.values.iter().any(|(key, value)| may_be_secret(key, value)) {
            file.values.iter().for_each(|(key, value)| draft.set(&key.names(), value.clone()));
        } else {
            draft.note_what_stays(&file.path);
        }
    }
}

fn carry_differences(node: &InEffect, planned: &InEffect, draft: &mut Draft) {
    for Mismatch { key, value, .. } in node.missing_from(planned) {
        add(key, value, planned, draft);
    }
    for Mismatch { key, value, .. } in planned.missing_from(node).filter(|it| !node.values.contains_key(it.key)) {
        match key.names()[..] {
            ["kubelet", "config", "cgroupDriver"] => {
                draft.explain(&key.names(), "cgroupfs", "The kubelet's default. Running pods do not survive another.");
            }
            ["kubelet", "config", ..] => draft.explain(&key.names(), Value::Null, NOT_ON_THE_NODE),
            ["cluster", "domain"] => draft.explain(&["kubelet", "config", "clusterDomain"], "", NOT_ON_THE_NODE),
            ["containerd", "config", ..] => draft.set(&key.names(), planned.default(key, value)),
            _ => {}
        }
    }
    if !node.values.contains_key(&Key::new(&["cluster", "dns"])) {
        draft.explain(&["kubelet", "config", "clusterDNS"], json!([]), NOT_ON_THE_NODE);
    }
}

fn add(key: &Key, value: &Value, planned: &InEffect, draft: &mut Draft) {
    let (names, is_secret) = (key.names(), may_be_secret(key, value));
    match names[..] {
        ["containerd", "registries", host, "auth"] if !host.contains('@') => {
            let [username, password] = ["username", "password"].map(|part| format!("{SECRETS}/{host}.{part}"));
            draft.note(format!("write the login for {host} from containerd's config to {username} and {password}"));
            draft.set(&names, json!({"username": {"file": username}, "password": {"file": password}}));
        }
        [program, "environment", name] if is_secret => {
            let file = format!("{SECRETS}/{program}.env");
            draft.note(format!("{name} may be a secret; write its line from the environment of {program} to {file}"));
            draft.set(&[program, "unit", "EnvironmentFile"], [format!("-{file}")]);
        }
        // The check that follows lists these.
        _ if is_secret => {}
        ["kubelet", "config"] | ["cluster", "kubeconfig", _] => {}
        ["containerd", "registries", _, "ca" | "client"] if !value.is_object() => {}
        ["containerd", "environment", name] => {
            let line = exec_argument(&format!("{name}={}", value.as_str().unwrap_or_default())).replace("$$", "$");
            draft.push(&["containerd", "unit", "Environment"], line);
        }
        [_, "unit", _] => {
            let staying = planned.values.get(key).and_then(Value::as_array);
            let lines = value.as_array().into_iter().flatten();
            let lines = lines.filter(|line| !staying.is_some_and(|staying| staying.contains(line)));
            draft.set(&names, lines.cloned().collect::<Value>());
        }
        ["node", "address"] => {
            draft.explain(&names, value.clone(), "This machine's own. `interface` suits a whole pool.")
        }
        ["node", "providerID"] => {
            draft.explain(&names, value.clone(), "This machine's own. `cloud` suits a whole pool.")
        }
        _ => draft.set(&names, value.clone()),
    }
}
