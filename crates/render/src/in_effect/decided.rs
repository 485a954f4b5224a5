//! The settings that a config decides on, by stating them or by discarding them.

use std::collections::BTreeSet;

use nodeup_types::Problems;

use super::key::Key;
use super::{containerd, kubelet, registries};
use crate::containerd::runtime_keys;
use crate::data::{Fields, fields_from_json};
use crate::kubelet::{drop_in_directory, field_of_flag, is_drop_in};
use crate::renderer::Renderer;
use crate::settings::Settings;

const SECTIONS: [&str; 5] = ["cluster", "containerd", "kubelet", "manifests", "node"];

/// Each is a key, and stands for the keys beneath it too.
pub(crate) fn decided_settings(renderer: &mut Renderer<'_>) -> BTreeSet<String> {
    let settings = renderer.settings;
    let mut keys = of_kubelet(settings);
    keys.extend(of_containerd(settings));
    let drop_ins = drop_in_directory(settings);
    for (path, text) in renderer.own_files().filter_map(|entry| Some((&entry.path, entry.text()?))) {
        if drop_ins.as_ref().is_some_and(|directory| is_drop_in(path, directory)) {
            add_fields(&fields_from_json(&serde_saphyr::from_str(text).unwrap_or_default(), ""), &[], &mut keys);
        } else if path.beneath("/etc/containerd").is_some() && path.name() == "hosts.toml" {
            keys.extend(path.parent().map(|registry| registries::key_of_mirrors(registry.name())));
        } else if path.beneath("/etc/containerd").is_some() {
            keys.extend(containerd::values_in(text).into_keys());
        }
    }
    keys.iter().map(Key::to_string).chain(discarded(settings, renderer.problems)).collect()
}

fn discarded(settings: &Settings, problems: &mut Problems) -> Vec<String> {
    for key in &settings.discarded {
        if !SECTIONS.contains(&key.split('.').next().unwrap_or_default()) || key.ends_with(['.', '*']) {
            let remedy = "write a key as a refused take-over lists it, or its first parts, such as `kubelet.flags`";
            problems.error(&key.origin, "this names no setting of a node", remedy);
        }
    }
    settings.discarded.iter().map(|key| key.value.clone()).collect()
}

fn of_kubelet(Settings { cluster, node, kubelet, .. }: &Settings) -> Vec<Key> {
    let by_other_keys = [
        (!cluster.dns.is_empty(), kubelet::key_of_field(&["clusterDNS"])),
        (cluster.domain.is_some(), kubelet::key_of_field(&["clusterDomain"])),
        (node.provider_id.is_some(), kubelet::key_of_field(&["providerID"])),
        (node.swap.is_some(), kubelet::key_of_field(&["failSwapOn"])),
        (node.swap.as_ref().is_some_and(|swap| !swap.value), kubelet::key_of_field(&["memorySwap"])),
        (node.address.is_some() || node.interface.is_some(), kubelet::key_of_flag("node-ip")),
        (kubelet.root_dir.is_some(), kubelet::key_of_flag("root-dir")),
        (!kubelet.credential_providers.is_empty(), kubelet::key_of_flag("image-credential-provider-config")),
        (!kubelet.credential_providers.is_empty(), kubelet::key_of_flag("image-credential-provider-bin-dir")),
    ];
    let mut keys: Vec<Key> = by_other_keys.into_iter().filter_map(|(is_given, key)| is_given.then_some(key)).collect();
    add_fields(&kubelet.config, &[], &mut keys);
    for pair in &kubelet.flags {
        let name = pair.0.trim_start_matches('-').replace('_', "-");
        keys.push(kubelet::key_of_flag(&name));
        if let Some((path, value)) = field_of_flag(&name, &pair.1) {
            let path: Vec<&str> = path.split('/').collect();
            match value.as_object().filter(|_| path == ["featureGates"]) {
                Some(gates) => add_fields(&fields_from_json(gates, ""), &path, &mut keys),
                None => keys.push(kubelet::key_of_field(&path)),
            }
        }
    }
    keys.extend(kubelet.environment.iter().map(|pair| Key::new(&["kubelet", "environment", &pair.0])));
    keys
}

fn add_fields(fields: &Fields, path: &[&str], keys: &mut Vec<Key>) {
    for (name, field) in fields {
        let path = [path, &[name.as_str()]].concat();
        match field.fields().filter(|inner| !inner.is_empty()) {
            Some(inner) => add_fields(inner, &path, keys),
            None => keys.push(kubelet::key_of_field(&path)),
        }
    }
}

fn of_containerd(Settings { containerd, kubelet, .. }: &Settings) -> Vec<Key> {
    let mut keys: Vec<Key> = containerd.config.iter().flat_map(|it| containerd::values_in(it).into_keys()).collect();
    keys.extend(runtime_keys(&containerd.runtimes, containerd::FORMAT, containerd::key_of));
    keys.extend(containerd.sandbox_image.iter().map(|_| containerd::key_of(&containerd::FORMAT.sandbox_image())));
    if kubelet.config.contains_key("cgroupDriver") || kubelet.flag("cgroup-driver").is_some() {
        keys.push(containerd::key_of(&containerd::FORMAT.cgroup_option("runc")));
    }
    keys.extend(containerd.mirrors.values().map(|entry| registries::key_of_mirrors(&entry.registry)));
    let with_fallback = containerd.registries.values().filter(|registry| registry.fallback.is_some());
    keys.extend(with_fallback.map(|registry| registries::key_of(&registry.host, &["fallback"])));
    keys
}
