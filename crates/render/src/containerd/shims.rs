//! The values of `runtime_type` that stand for runc, of which containerd 2.0 removed the two older ones.

use std::collections::BTreeSet;

use nodeup_types::{Problems, Version};

use super::fragment::Setting;

pub(super) const RUNC: &str = "io.containerd.runc.v2";
pub(super) const RUNC_V1: &str = "io.containerd.runc.v1";
pub(super) const LINUX_V1: &str = "io.containerd.runtime.v1.linux";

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

/// Returns the types that the settings use and this containerd no longer has.
pub(super) fn removed<'a>(settings: &'a [Setting], version: &Version) -> impl Iterator<Item = &'a str> {
    find_removed(settings, version).map(|(_, shim)| shim)
}

/// A runtime with a `runtime_path` brings its own shim, so it is left out.
fn find_removed<'a>(settings: &'a [Setting], version: &Version) -> impl Iterator<Item = (usize, &'a str)> {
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
