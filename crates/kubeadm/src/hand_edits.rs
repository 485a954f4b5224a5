//! Finds what someone has added to a manifest by hand. kubeadm writes each anew at an upgrade, and would drop it.

use nodeup_plan::ClusterConfiguration;
use serde_json::Value;

use crate::Manifest;
use crate::manifest::{API_SERVER, ETCD, items};

const GENERATED: &str = include_str!("generated.txt");

/// Names each flag, volume and variable that neither kubeadm, nor a configuration, nor the `patches` account for.
/// It gives no value, since one may be a secret.
pub(crate) fn hand_edits(
    component: &str,
    manifest: &Manifest,
    [old, new]: [&ClusterConfiguration; 2],
    patches: &str,
) -> Vec<String> {
    let section = match component {
        ETCD => "/etcd/local",
        API_SERVER => "/apiServer",
        "kube-scheduler" => "/scheduler",
        _ => "/controllerManager",
    };
    let extras = |configuration: &ClusterConfiguration, list: &str, name: &str| -> Vec<Value> {
        let entries = configuration.get(&format!("{section}/{list}")).into_iter().flat_map(items);
        entries.filter(|entry| entry["name"] == name).cloned().collect()
    };
    let is_stated = |list: &str, name: &str| !extras(new, list, name).is_empty() || patches.contains(name);
    let is_known = |list: &str, name: &str| is_stated(list, name) || !extras(old, list, name).is_empty();
    let is_generated = |kind: &str, word: &str| {
        let mut lines = GENERATED.lines().filter_map(|line| line.strip_prefix(&format!("{component} {kind} ")));
        lines.any(|line| line.split(' ').any(|known| known == word))
    };

    let flags = manifest.flags().filter(|(name, value)| {
        let was_given = extras(old, "extraArgs", name).iter().any(|it| it["value"].as_str().unwrap_or("") == *value);
        let is_default = is_generated("flags", name) || is_generated("flags", &format!("{name}={value}"));
        !is_default && !was_given && !is_stated("extraArgs", name)
    });
    let volumes = manifest.volumes().filter(|name| !is_generated("volumes", name) && !is_known("extraVolumes", name));
    let variables = manifest.variables().filter(|name| !is_known("extraEnvs", name));
    let flags = flags.map(|(name, _)| format!("{component}'s --{name}"));
    let volumes = volumes.map(|name| format!("{component}'s volume {name}"));
    flags.chain(volumes).chain(variables.map(|name| format!("{component}'s variable {name}"))).collect()
}
