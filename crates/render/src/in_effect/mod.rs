//! The settings that the kubelet and containerd run with, whoever wrote their files, by the keys of a native config.
//!
//! A take-over compares a node's with those that the plan would give it, and `nodeup import` writes down the difference.

mod containerd;
mod decided;
mod key;
mod kubelet;
mod registries;
mod toml;
mod value;

use std::collections::BTreeSet;
use std::fmt;

use nodeup_plan::{CONTAINERD_UNIT, ContainerdConfig, Service, Tree};
use nodeup_types::{NodePath, UNIT_DIRECTORY};
use serde_json::Value;

pub use self::containerd::{FORMAT, values_in as containerd_settings_in};
pub(crate) use self::decided::decided_settings;
pub use self::key::Key;
use self::key::Values;
pub use self::kubelet::flags as kubelet_flags;
pub use self::registries::HostsFile;
pub use self::value::may_be_secret;
use crate::containerd::DEFAULT_SOCKET;

/// It may hold secrets, so only a [`Mismatch`] is fit to be shown.
#[derive(Default)]
pub struct InEffect {
    pub values: Values,
    /// containerd's `config_path`. It is no setting of its own: the mirrors in its files are.
    pub hosts_directories: Vec<NodePath>,
    pub hosts_files: Vec<HostsFile>,
    is_containerd_2: bool,
}

/// A setting that one node has, and another has not.
pub struct Mismatch<'a> {
    pub key: &'a Key,
    pub value: &'a Value,
    /// What the other node has instead, unless that is a default.
    other: Option<&'a Value>,
}

impl InEffect {
    /// For a node with this kubelet and these files.
    pub fn read(kubelet: &Service, tree: &dyn Tree) -> Self {
        let service = Service::read(CONTAINERD_UNIT, tree, &NodePath::fixed(UNIT_DIRECTORY));
        let config = ContainerdConfig::read(tree, service.iter().flat_map(|it| it.words.clone()).collect());
        let mut values = containerd::read(&config);
        let path = values.remove(&containerd::key_of(&["plugins", FORMAT.images(), "registry", "config_path"]));
        let path = path.as_ref().and_then(Value::as_str).unwrap_or_default();
        let hosts_directories: Vec<NodePath> = path.split(':').flat_map(str::parse).collect();
        let hosts_files = hosts_directories.iter().flat_map(|directory| registries::hosts_files(directory, tree));
        let hosts_files: Vec<HostsFile> = hosts_files.collect();
        // The first directory that has a registry wins.
        values.extend(hosts_files.iter().rev().flat_map(|file| file.values.clone()));

        values.extend(kubelet::read(kubelet, tree));
        for (section, service) in [("kubelet", kubelet)].into_iter().chain(service.iter().map(|it| ("containerd", it)))
        {
            // A variable that holds flags has an effect only through a command.
            let variables = service.environment.iter().filter(|(_, it)| !it.is_empty() && !it.starts_with("--"));
            values.extend(variables.map(|(name, it)| (Key::new(&[section, "environment", name]), it.as_str().into())));
        }
        let is_containerd_2 = config.files().next().is_some_and(|file| containerd::format_of(file).0 >= 3);
        Self { values, hosts_directories, hosts_files, is_containerd_2 }
    }

    /// What the program uses in place of `value` if its key is not set. It is null if that is not known.
    pub fn default(&self, key: &Key, value: &Value) -> Value {
        match key.names()[..] {
            ["containerd", "config", ref key @ ..] => containerd::default(key, value, self.is_containerd_2),
            _ => kubelet::DEFAULTS.get(key).cloned().unwrap_or_default(),
        }
    }

    /// The settings of this node that the `other` has with another meaning, or not at all.
    pub fn missing_from<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = Mismatch<'a>> {
        let pairs = self.values.iter().map(|(key, value)| Mismatch { key, value, other: other.values.get(key) });
        pairs.filter(|it| !value::mean_the_same(it.key, it.value, it.other.unwrap_or(&other.default(it.key, it.value))))
    }

    /// Those of them that are not among the keys that a config has `decided` on.
    pub fn lost_in<'a>(&'a self, new: &'a Self, decided: &BTreeSet<String>) -> Vec<Mismatch<'a>> {
        self.missing_from(new).filter(|it| !decided.iter().any(|prefix| it.key.is_within(prefix))).collect()
    }

    /// The socket of the kubelet's container runtime, if that is not containerd's.
    pub fn other_runtime(&self) -> Option<String> {
        let socket =
            |key: Key| value::socket_path(self.values.get(&key).and_then(Value::as_str).unwrap_or(DEFAULT_SOCKET));
        let used = socket(kubelet::key_of_field(&["containerRuntimeEndpoint"]));
        (used != socket(containerd::key_of(&["grpc", "address"]))).then_some(used)
    }
}

/// The key, with the values unless they may be secret. Those of variables and of a unit's lines always may.
impl fmt::Display for Mismatch<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, value, other } = *self;
        let is_free_text = matches!(key.names()[..], [_, "environment" | "unit", _]);
        match other {
            _ if is_free_text || [value].into_iter().chain(other).any(|it| may_be_secret(key, it)) => {
                key.fmt(formatter)
            }
            Some(other) => write!(formatter, "{key}: {value} (not {other})"),
            None => write!(formatter, "{key}: {value}"),
        }
    }
}
