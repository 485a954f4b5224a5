//! Adds the settings that the config's own settings make necessary.

use nodeup_types::Version;
use toml_edit::{Item, Table, Value};

use super::format::{ConfigFormat, SERVER_SOCKET, SHIM_SERVER};
use super::fragment::{get, set};
use super::paths::{CNI_BIN, DROP_IN_DIRECTORY};
use super::runtimes::RUNC;

/// Adds settings to `config`. `merged` is `config` with its imports merged over it.
pub(super) fn complete(config: &mut Table, merged: &Table, version: &Version, uses_systemd: bool) {
    let format = ConfigFormat::of(version);
    remove_default_bin_dirs(config, merged, format);
    follow_cgroup_driver(config, merged, format, uses_systemd);
    if format.0 >= 4 {
        follow_main_socket(config, merged);
    }
}

pub(super) fn choose_way_to_pull(config: &mut Table, merged: &Table, version: &Version) {
    let format = ConfigFormat::of(version);
    if version.line() >= (2, 1) && !transfer_service_can_pull(merged, format) {
        set(config, &["plugins", format.images(), "use_local_image_pull"], true);
    }
}

/// containerd leaves the transfer service by itself for this setting, which that lacks.
pub(super) fn pulls_locally_anyway(config: &Table, format: ConfigFormat) -> bool {
    get(config, &["plugins", format.images(), "discard_unpacked_layers"]).and_then(Item::as_bool) == Some(true)
}

/// Whether the default runtime uses systemd's cgroups. Returns None if its options do not say.
pub(super) fn uses_systemd(config: &Table, format: ConfigFormat) -> Option<bool> {
    let name = get(config, &["plugins", format.runtime(), "containerd", "default_runtime_name"])?.as_str()?;
    get(config, &format.cgroup_option(name))?.as_bool()
}

/// A runtime of runc's type uses cgroupfs unless it is told otherwise, and its pods would be killed.
fn follow_cgroup_driver(config: &mut Table, merged: &Table, format: ConfigFormat, uses_systemd: bool) {
    for (name, runtime) in runtimes(merged, format) {
        let key = format.cgroup_option(name);
        if runtime.get("runtime_type").and_then(Item::as_str) == Some(RUNC) && get(merged, &key).is_none() {
            set(config, &key, uses_systemd);
        }
    }
}

/// Each runtime's name and table.
pub(super) fn runtimes(config: &Table, format: ConfigFormat) -> impl Iterator<Item = (&str, &Item)> {
    let table = get(config, &["plugins", format.runtime(), "containerd", "runtimes"]);
    table.and_then(Item::as_table).into_iter().flatten()
}

pub(super) fn import_drop_ins(config: &mut Table) {
    let pattern = format!("{DROP_IN_DIRECTORY}/*.toml");
    if let Some(imports) = config.entry("imports").or_insert(Value::from_iter([&pattern]).into()).as_array_mut()
        && imports.iter().all(|import| import.as_str() != Some(&pattern))
    {
        imports.push(pattern);
    }
}

/// The transfer service unpacks only for the default snapshotter and for those in its list, and it takes a
/// `config_path` with colons for one directory. The CRI plugin's own way to pull has neither limit.
fn transfer_service_can_pull(config: &Table, format: ConfigFormat) -> bool {
    let images = |key| ["plugins", format.images(), key];
    let transfer = get(config, &["plugins", "io.containerd.transfer.v1.local", "unpack_config"]);
    let entries = (0..).map_while(|index: usize| transfer?.get(index));
    let listed: Vec<&str> = entries.filter_map(|entry| entry.get("snapshotter")?.as_str()).collect();
    let platforms = get(config, &images("runtime_platforms")).and_then(Item::as_table).into_iter().flatten();
    let of_runtimes = runtimes(config, format).chain(platforms).filter_map(|(_, runtime)| runtime.get("snapshotter"));
    let lacks_unpack_config = |name: &str| !["", "overlayfs"].contains(&name) && !listed.contains(&name);
    let snapshotters = of_runtimes.chain(get(config, &images("snapshotter")));
    let hosts = get(config, &["plugins", format.images(), "registry", "config_path"]).and_then(Item::as_str);
    !snapshotters.filter_map(Item::as_str).any(lacks_unpack_config) && !hosts.is_some_and(|path| path.contains(':'))
}

/// Puts the shims' socket beside the main one, with the same owner, as containerd did by itself before config version
/// 4.
fn follow_main_socket(config: &mut Table, merged: &Table) {
    let Some(socket) = get(merged, &SERVER_SOCKET).and_then(Item::as_str) else { return };
    let address = ("address", Some(Item::from(format!("{socket}.ttrpc"))));
    let owner = ["uid", "gid"].map(|name| (name, get(merged, &[&SERVER_SOCKET[..2], &[name]].concat()).cloned()));
    let key = |name| ["plugins", SHIM_SERVER, name];
    if get(merged, &key("address")).is_some() {
        return;
    }
    for (name, value) in [address].into_iter().chain(owner) {
        // The id 0 is what `containerd config default` prints for none.
        let is_unset = get(merged, &key(name)).is_none_or(|stated| stated.as_integer() == Some(0));
        if is_unset && let Some(value) = value {
            set(config, &key(name), value);
        }
    }
}

/// containerd refuses `bin_dir` together with a `bin_dirs` other than its build's default, so ours is removed.
fn remove_default_bin_dirs(config: &mut Table, merged: &Table, format: ConfigFormat) {
    let directory = get(merged, &["plugins", format.runtime(), "cni", "bin_dir"]).and_then(Item::as_str);
    let path = ["plugins", format.runtime(), "cni"];
    let Some(cni) = path.iter().try_fold(config, |table, name| table.get_mut(name)?.as_table_mut()) else { return };
    let directories = cni.get("bin_dirs").and_then(Item::as_array);
    if directory.is_some_and(|directory| !directory.is_empty())
        && directories.is_some_and(|list| list.iter().map(Value::as_str).eq([Some(CNI_BIN)]))
    {
        cni.remove("bin_dirs");
    }
}
