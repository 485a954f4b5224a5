//! The settings that follow from those of the config.

use nodeup_types::Version;
use toml_edit::{Item, Table, Value};

use super::CNI_BIN;
use super::dialect::{Dialect, SERVER_SOCKET, SHIM_SERVER};
use super::fragment::{get, set};
use super::rules::RUNC;

/// containerd's own default, which it drops once there is a config.toml. NVIDIA's and Kata's installers count on it.
pub(super) const DROP_INS: &str = "/etc/containerd/conf.d/*.toml";

pub(super) fn complete(config: &mut Table, dialect: Dialect, version: &Version, uses_systemd: bool) {
    yield_to_bin_dir(config, dialect);
    follow_cgroup_driver(config, dialect, uses_systemd);
    // In 1.x an import replaces a plugin's whole table.
    if version.line().0 >= 2 {
        import_drop_ins(config);
    }
    if version.line() >= (2, 1) {
        avoid_transfer_service(config, dialect);
    }
    if dialect.0 >= 4 {
        follow_main_socket(config);
    }
}

/// Whether the default runtime uses systemd's cgroups, if it says.
pub(super) fn uses_systemd(config: &Table, dialect: Dialect) -> Option<bool> {
    let table = get(config, &["plugins", dialect.runtime(), "containerd"])?;
    table
        .get("runtimes")?
        .get(table.get("default_runtime_name")?.as_str()?)?
        .get("options")?
        .get("SystemdCgroup")?
        .as_bool()
}

/// A runtime of runc's type uses cgroupfs unless it is told otherwise, and its pods would be killed.
fn follow_cgroup_driver(config: &mut Table, dialect: Dialect, uses_systemd: bool) {
    let path = ["plugins", dialect.runtime(), "containerd", "runtimes"];
    let runtimes = path.iter().try_fold(config, |table, name| table.get_mut(name)?.as_table_mut());
    for table in runtimes.into_iter().flat_map(Table::iter_mut).filter_map(|(_, runtime)| runtime.as_table_mut()) {
        let option = ["options", "SystemdCgroup"];
        if table.get("runtime_type").and_then(Item::as_str) == Some(RUNC) && get(table, &option).is_none() {
            set(table, &option, uses_systemd);
        }
    }
}

fn import_drop_ins(config: &mut Table) {
    let imports = config.entry("imports").or_insert(Value::from_iter([DROP_INS]).into()).as_array_mut();
    if let Some(imports) = imports.filter(|imports| imports.iter().all(|it| it.as_str() != Some(DROP_INS))) {
        imports.push(DROP_INS);
    }
}

/// The transfer service unpacks only for the default snapshotter and for those in its list, and it takes a
/// `config_path` with colons for one directory. The CRI plugin's own way to pull has neither limit.
fn avoid_transfer_service(config: &mut Table, dialect: Dialect) {
    let images = |key| ["plugins", dialect.images(), key];
    let transfer = get(config, &["plugins", "io.containerd.transfer.v1.local", "unpack_config"]);
    let entries = (0..).map_while(|index: usize| transfer?.get(index));
    let listed: Vec<&str> = entries.filter_map(|entry| entry.get("snapshotter")?.as_str()).collect();
    let runtimes = get(config, &["plugins", dialect.runtime(), "containerd", "runtimes"]);
    let of_runtimes = [runtimes, get(config, &images("runtime_platforms"))]
        .into_iter()
        .filter_map(|table| table?.as_table())
        .flat_map(Table::iter)
        .filter_map(|(_, runtime)| runtime.get("snapshotter"));
    let is_unserved = |name: &str| !["", "overlayfs"].contains(&name) && !listed.contains(&name);
    let snapshotters = of_runtimes.chain(get(config, &images("snapshotter")));
    let hosts = get(config, &["plugins", dialect.images(), "registry", "config_path"]).and_then(Item::as_str);
    if snapshotters.filter_map(Item::as_str).any(is_unserved) || hosts.is_some_and(|path| path.contains(':')) {
        set(config, &images("use_local_image_pull"), true);
    }
}

/// Before version 4, containerd put the shims' socket beside the main one, with the same owner, by itself.
fn follow_main_socket(config: &mut Table) {
    let Some(socket) = get(config, &SERVER_SOCKET).and_then(Item::as_str) else { return };
    let address = ("address", Some(Item::from(format!("{socket}.ttrpc"))));
    let owner = ["uid", "gid"].map(|name| (name, get(config, &[&SERVER_SOCKET[..2], &[name]].concat()).cloned()));
    let key = |name| ["plugins", SHIM_SERVER, name];
    if get(config, &key("address")).is_some() {
        return;
    }
    for (name, value) in [address].into_iter().chain(owner) {
        // The id 0 is what `containerd config default` prints for none.
        let is_unset = get(config, &key(name)).is_none_or(|stated| stated.as_integer() == Some(0));
        if let Some(value) = value.filter(|_| is_unset) {
            set(config, &key(name), value);
        }
    }
}

/// containerd refuses `bin_dir` beside a `bin_dirs` other than its build's default, so ours has to go.
fn yield_to_bin_dir(config: &mut Table, dialect: Dialect) {
    let path = ["plugins", dialect.runtime(), "cni"];
    let Some(cni) = path.iter().try_fold(config, |table, name| table.get_mut(name)?.as_table_mut()) else { return };
    let has_directory = cni.get("bin_dir").and_then(Item::as_str).is_some_and(|directory| !directory.is_empty());
    let directories = cni.get("bin_dirs").and_then(Item::as_array);
    if has_directory && directories.is_some_and(|list| list.iter().map(Value::as_str).eq([Some(CNI_BIN)])) {
        cni.remove("bin_dirs");
    }
}
