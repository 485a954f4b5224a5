//! The settings of containerd and the kubelet that a pod is bound to for as long as it runs.

use std::collections::BTreeMap;

use nodeup_types::NodePath;
use toml_edit::Item;

use crate::{ContainerdConfig, KUBELET_DIRECTORY, KubeletConfig, Plan, Tree};

const ROOT_DIR: &str = "the kubelet's rootDir";
const CONTAINERD_ROOT: &str = "containerd's root";
const CONTAINERD_DIRECTORY: &str = "/var/lib/containerd";

/// Each by its name in a message. One that is not known is absent.
#[derive(Debug, Default)]
pub struct PodSettings(BTreeMap<&'static str, String>);

impl Plan {
    pub fn pod_settings(&self) -> PodSettings {
        self.pod_settings_in(&self.layout())
    }

    /// In a tree that has this plan's files, and perhaps others.
    pub fn pod_settings_in(&self, tree: &dyn Tree) -> PodSettings {
        let mut settings = PodSettings::read(tree, &self.unit_directory);
        if self.cri_socket.is_some() && !settings.0.contains_key(CONTAINERD_ROOT) {
            settings.add_containerd(&ContainerdConfig::read(tree, Vec::new()));
        }
        settings
    }
}

impl PodSettings {
    pub fn read(tree: &dyn Tree, unit_directory: &NodePath) -> Self {
        let mut settings = Self::default();
        ContainerdConfig::of_service(tree, unit_directory).inspect(|config| settings.add_containerd(config));
        KubeletConfig::of_service(tree, unit_directory).inspect(|config| settings.add_kubelet(config));
        settings
    }

    /// Those of a containerd that runs with these.
    pub fn of_containerd(root: &str, state: &str, uses_systemd: bool) -> Self {
        let mut settings = Self::default();
        settings.set_containerd(Some(root), Some(state), uses_systemd);
        settings
    }

    /// What differs in `new`, in words.
    pub fn changes(&self, new: &Self) -> Vec<String> {
        let change = |(name, old): (&&str, &String)| {
            let new = new.0.get(name).filter(|new| *new != old)?;
            Some(format!("{name} changes from {old} to {new}"))
        };
        self.0.iter().filter_map(change).collect()
    }

    pub fn kubelet_directory(&self) -> Option<NodePath> {
        self.0.get(ROOT_DIR)?.parse().ok()
    }

    /// Where the kubelet and containerd keep their data.
    pub fn data_directories(&self) -> [NodePath; 2] {
        [(ROOT_DIR, KUBELET_DIRECTORY), (CONTAINERD_ROOT, CONTAINERD_DIRECTORY)]
            .map(|(name, usual)| self.0.get(name).and_then(|path| path.parse().ok()).unwrap_or(NodePath::fixed(usual)))
    }

    fn add_containerd(&mut self, config: &ContainerdConfig) {
        let runtime = config.plugin(&["containerd", "default_runtime_name"]).and_then(Item::as_str).unwrap_or("runc");
        let option = ["containerd", "runtimes", runtime, "options", "SystemdCgroup"];
        let uses_systemd = config.plugin(&option).and_then(Item::as_bool) == Some(true);
        self.set_containerd(config.top("root"), config.top("state"), uses_systemd);
    }

    fn set_containerd(&mut self, root: Option<&str>, state: Option<&str>, uses_systemd: bool) {
        self.set(CONTAINERD_ROOT, root, CONTAINERD_DIRECTORY);
        self.set("containerd's state", state, "/run/containerd");
        self.set("containerd's cgroup driver", uses_systemd.then_some("systemd"), "cgroupfs");
    }

    fn add_kubelet(&mut self, config: &KubeletConfig) {
        for (name, option, field, usual) in [
            (ROOT_DIR, "root-dir", "", KUBELET_DIRECTORY),
            ("the kubelet's cgroup driver", "cgroup-driver", "cgroupDriver", "cgroupfs"),
            ("the kubelet's cgroupRoot", "cgroup-root", "cgroupRoot", "/"),
            ("the kubelet's cgroupsPerQOS", "cgroups-per-qos", "cgroupsPerQOS", "true"),
        ] {
            self.set(name, config.setting(option, field).as_deref(), usual);
        }
    }

    fn set(&mut self, name: &'static str, value: Option<&str>, usual: &str) {
        let value = value.filter(|value| !value.is_empty()).unwrap_or(usual);
        self.0.insert(name, value.strip_suffix('/').filter(|path| !path.is_empty()).unwrap_or(value).to_owned());
    }
}
