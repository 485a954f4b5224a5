//! Whether an archive or a hook may supply a file that the config does not list.

use nodeup_types::NodePath;

use crate::settings::{HookForm, Settings, UserFile};

/// Whether a path is that directory, or beneath it.
pub(super) fn contains(directory: &NodePath, path: &NodePath) -> bool {
    path == directory || path.beneath(directory.as_str()).is_some()
}

/// The directory that an archive is unpacked into, whose members are not known here.
pub(super) fn unpacked_into(entry: &UserFile) -> Option<NodePath> {
    if entry.path.name().ends_with('*') { entry.path.parent() } else { None }
}

/// Whether a hook's text contains this name, in which case the hook may write that file.
pub(super) fn a_hook_mentions(settings: &Settings, name: &str) -> bool {
    settings.hooks.iter().any(|hook| match &hook.form {
        HookForm::Manifest(text) | HookForm::RawManifest(text) => text.contains(name),
        HookForm::Script(script) => script.run.contains(name),
        HookForm::Container(container) => container.command.iter().any(|word| word.contains(name)),
        HookForm::Disabled | HookForm::Masked => false,
    })
}
