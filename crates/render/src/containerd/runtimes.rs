//! The runtimes of config.toml: those of `containerd.runtimes`, and those whose shim containerd has removed.

use std::collections::BTreeSet;

use nodeup_types::{Problems, Version};

use super::format::ConfigFormat;
use super::fragment::Setting;
use crate::kubelet::is_dns_name;
use crate::settings::ContainerRuntime;

pub const RUNC: &str = "io.containerd.runc.v2";
/// These two also stand for runc. containerd 2.0 removed them.
pub(super) const RUNC_V1: &str = "io.containerd.runc.v1";
pub(super) const LINUX_V1: &str = "io.containerd.runtime.v1.linux";

pub(super) fn settings(runtimes: &[ContainerRuntime], format: ConfigFormat, problems: &mut Problems) -> Vec<Setting> {
    let (mut settings, mut has_default) = (Vec::new(), false);
    for ContainerRuntime { name, kind, binary, config_file, is_default } in runtimes {
        let mut add = |key: &[&str], text: &str| {
            let key = [&["plugins", format.runtime(), "containerd"], key].concat();
            settings.push(Setting::new(&key, text, &name.origin));
        };
        let kind = kind.as_deref().unwrap_or(RUNC);
        add(&["runtimes", name, "runtime_type"], kind);
        let program: &[&str] = if kind == RUNC { &["options", "BinaryName"] } else { &["runtime_path"] };
        binary.iter().for_each(|path| add(&[&["runtimes", name], program].concat(), path.as_str()));
        if let Some(path) = config_file {
            add(&["runtimes", name, "options", "ConfigPath"], path.as_str());
            // gVisor's shim reads its file only with this.
            if kind == "io.containerd.runsc.v1" {
                add(&["runtimes", name, "options", "TypeUrl"], "io.containerd.runsc.v1.options");
            }
        }
        if *is_default {
            add(&["default_runtime_name"], name);
        }
        if !is_dns_name(name) || name.contains('.') {
            problems.error(&name.origin, "no RuntimeClass can have this handler", "use a-z, 0-9 and `-`");
        } else if config_file.is_some() && kind == RUNC {
            problems.error(&name.origin, "a runtime of runc's type reads no `configFile`", "give it a `type`");
        } else if *is_default && std::mem::replace(&mut has_default, true) {
            problems.error(&name.origin, "another runtime is already the default", "keep `default` on one");
        }
    }
    settings
}

/// The keys of config.toml that these runtimes set, each as `convert` gives it.
pub(crate) fn keys<T>(runtimes: &[ContainerRuntime], format: ConfigFormat, convert: fn(&[&str]) -> T) -> Vec<T> {
    settings(runtimes, format, &mut Problems::default()).iter().map(|setting| convert(&setting.key())).collect()
}

/// Changes each runtime of the type `RUNC_V1` to `RUNC`, which takes the same options. Returns whether there was any.
pub(super) fn replace_runc_v1(settings: &mut [Setting], version: &Version, problems: &mut Problems) -> bool {
    let found: Vec<usize> = find_removed(settings, version).filter(|it| it.1 == RUNC_V1).map(|it| it.0).collect();
    for &index in &found {
        let cause = format!("containerd 2 no longer has the shim {RUNC_V1}, so {RUNC} is used in its place");
        problems.warn(&settings[index].origin, cause, format!("write {RUNC}"));
        settings[index].item = RUNC.into();
    }
    !found.is_empty()
}

/// Returns the index and the type of each runtime whose shim this containerd no longer has.
/// A runtime with a `runtime_path` brings its own shim, so it is left out.
pub(super) fn find_removed<'a>(settings: &'a [Setting], version: &Version) -> impl Iterator<Item = (usize, &'a str)> {
    let with_key = |wanted: &'static str| {
        settings.iter().enumerate().filter_map(move |(index, setting)| match setting.key()[..] {
            ["plugins", _, "containerd", "runtimes", name, key] if key == wanted => {
                Some((index, name, setting.item.as_str().filter(|text| !text.is_empty())?))
            }
            _ => None,
        })
    };
    let with_own_shim: BTreeSet<&str> = with_key("runtime_path").map(|(_, name, _)| name).collect();
    let is_version_2 = version.line().0 >= 2;
    with_key("runtime_type")
        .filter(move |(_, name, shim)| {
            is_version_2 && [RUNC_V1, LINUX_V1].contains(shim) && !with_own_shim.contains(name)
        })
        .map(|(index, _, shim)| (index, shim))
}
