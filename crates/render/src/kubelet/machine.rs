//! Files that the kubelet's settings name, and that something other than the config may supply.

use std::collections::BTreeMap;

use nodeup_plan::walk;
use nodeup_types::{NodePath, Problems};

use super::overlay::Overlay;
use super::{drop_ins, named_files};
use crate::settings::{HookForm, Settings, UserFile};

/// Makes [`nodeup_plan::Facts::looked_up`]. `list` gives the paths in a directory, and nothing for anything else.
pub fn look_up(
    settings: &Settings,
    exists: &dyn Fn(&NodePath) -> bool,
    list: &dyn Fn(&NodePath) -> Vec<NodePath>,
) -> BTreeMap<NodePath, bool> {
    let flags = Overlay::of(&settings.kubelet, super::release(settings), &mut Problems::default());
    let mut config = settings.kubelet.config.clone();
    flags.put_over(&mut config);
    let mut paths = Vec::from_iter(drop_ins::directory(settings));
    paths.extend(paths.first().map(|directory| walk(directory, list)).unwrap_or_default());
    paths.extend(named_files::of(&settings.kubelet, &config, &flags).into_iter().map(|named| named.path));
    paths.into_iter().map(|path| (path.clone(), exists(&path))).collect()
}

/// Whether a path is that directory, or beneath it.
pub(super) fn holds(directory: &NodePath, path: &NodePath) -> bool {
    path == directory || path.beneath(directory.as_str()).is_some()
}

/// The directory that an archive is unpacked into, whose members are not known here.
pub(super) fn unpacked_into(entry: &UserFile) -> Option<NodePath> {
    entry.path.parent().filter(|_| entry.path.name().ends_with('*'))
}

/// Such a hook may write the file.
pub(super) fn a_hook_mentions(settings: &Settings, name: &str) -> bool {
    settings.hooks.iter().any(|hook| match &hook.form {
        HookForm::Manifest(text) | HookForm::RawManifest(text) => text.contains(name),
        HookForm::Script(script) => script.run.contains(name),
        HookForm::Container(container) => container.command.iter().any(|word| word.contains(name)),
        HookForm::Disabled | HookForm::Masked => false,
    })
}
