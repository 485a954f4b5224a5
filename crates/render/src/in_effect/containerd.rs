//! containerd's config.toml, its imports and its flags, in the keys of one config version.

use std::sync::LazyLock;

use nodeup_plan::ContainerdConfig;
use serde_json::{Value, json};
use toml_edit::{DocumentMut, Item};

use super::key::{Key, Values};
use super::{registries, toml};
use crate::containerd::ConfigFormat;

/// The config version whose keys name the settings, whichever version a file has.
pub const FORMAT: ConfigFormat = ConfigFormat(3);
const FLAGS: [(&str, &[&str]); 4] =
    [("address", &["grpc", "address"]), ("log-level", &["debug", "level"]), ("root", &["root"]), ("state", &["state"])];

static DEFAULTS: LazyLock<Values> = LazyLock::new(|| values_in(include_str!("containerd_defaults.toml")));

pub(super) fn read(config: &ContainerdConfig) -> Values {
    let mut values = Values::new();
    let main = config.files().next().map_or(FORMAT, format_of);
    config.files().for_each(|file| add_file(file, main, &mut values));
    for (name, key) in FLAGS {
        values.extend(config.flag(name).map(|value| (key_of(key), value.into())));
    }
    values
}

/// The settings in the text of one config.toml.
pub fn values_in(text: &str) -> Values {
    let mut values = Values::new();
    let file = text.parse().unwrap_or_default();
    add_file(&file, format_of(&file), &mut values);
    values
}

pub(super) fn format_of(file: &DocumentMut) -> ConfigFormat {
    ConfigFormat(file.get("version").and_then(Item::as_integer).unwrap_or(2))
}

/// `main` is the version of config.toml, which may be another than that of an import.
fn add_file(file: &DocumentMut, main: ConfigFormat, values: &mut Values) {
    // containerd ignores a key in the wrong plugin, unless it migrates the file. It does that for version 2, but not
    // reliably for an import beside a config.toml of version 3.
    let is_migrated = format_of(file).0 < 3 && main != ConfigFormat(3);
    let mut leaves = toml::leaves(file.as_table());
    // `bin_dir` wins over `bin_dirs`.
    leaves.sort_by_key(|(key, _)| key.last() == Some(&"bin_dir"));
    for (key, value) in leaves {
        let is_ignored = !is_migrated && key[0] == "plugins" && ConfigFormat(4).moved(&key).is_some();
        if is_ignored || value == "" || matches!(key[..], ["version" | "imports"]) {
            continue;
        }
        let place = placed(&key);
        match place[..] {
            ["plugins", _, "registry", ref rest @ ..] if registries::add_inline(rest, &value, values) => {}
            ["plugins", _, "cni", "bin_dir"] => _ = values.insert(key_of(&key), json!([value])),
            _ => _ = values.insert(key_of(&key), value),
        }
    }
}

fn placed<'a>(key: &[&'a str]) -> Vec<&'a str> {
    FORMAT.moved(key).or_else(|| FORMAT.renamed(key)).unwrap_or_else(|| key.to_vec())
}

/// For a key of any config version.
pub(super) fn key_of(key: &[&str]) -> Key {
    match placed(key)[..] {
        ref key if key == FORMAT.sandbox_image() => Key::new(&["containerd", "sandboxImage"]),
        ["plugins", plugin, "cni", "bin_dir"] => key_of(&["plugins", plugin, "cni", "bin_dirs"]),
        ref key => Key::new(&[&["containerd", "config"], key].concat()),
    }
}

/// What containerd uses in place of `value` if its key is not set. `key` is what follows `containerd.config`.
pub(super) fn default(key: &[&str], value: &Value, is_containerd_2: bool) -> Value {
    match *key {
        ["plugins", _, "enable_cdi" | "enable_unprivileged_icmp" | "enable_unprivileged_ports"] => {
            is_containerd_2.into()
        }
        ["plugins", "io.containerd.nri.v1.nri", "disable"] => (!is_containerd_2).into(),
        ["plugins", plugin, "containerd", "runtimes", name, "sandboxer"] if name != "runc" => {
            default(&["plugins", plugin, "containerd", "runtimes", "runc", "sandboxer"], value, is_containerd_2)
        }
        _ => match (DEFAULTS.get(&key_of(key)), value) {
            (Some(default), _) if is_for_arm(value, default) => value.clone(),
            (Some(default), _) => default.clone(),
            (None, Value::Bool(_)) => false.into(),
            (None, Value::Number(number)) if number.is_f64() => 0.0.into(),
            (None, Value::Number(_)) => 0.into(),
            (None, Value::Array(_)) => json!([]),
            (None, _) => Value::Null,
        },
    }
}

/// The defaults name the machine's own platform.
fn is_for_arm(value: &Value, default: &Value) -> bool {
    let [value, default] = [value, default].map(Value::to_string);
    value.replace("linux/arm64/v8", "linux/amd64").replace("linux/arm64", "linux/amd64") == default
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_config_version_gives_the_same_keys() {
        let old = "version = 2\n[plugins.'io.containerd.grpc.v1.cri']\nsandbox_image = 'r.test/pause:1'\n\
                   cni.bin_dir = '/cni'\ncontainerd.snapshotter = 'zfs'\n[grpc]\ngid = 7";
        let new = "version = 4\n[plugins]\n'io.containerd.server.v1.grpc'.gid = 7\n\
                   'io.containerd.cri.v1.images' = {snapshotter = 'zfs', pinned_images.sandbox = 'r.test/pause:1'}\n\
                   'io.containerd.cri.v1.runtime'.cni = {bin_dir = '', bin_dirs = ['/cni']}\n\
                   'io.containerd.grpc.v1.cri'.containerd.runtimes.ignored.runtime_type = 'a'";
        assert_eq!((values_in(old).len(), values_in(old)), (4, values_in(new)));
        assert_eq!(default(&["root"], &"/data".into(), true), "/var/lib/containerd");
    }
}
