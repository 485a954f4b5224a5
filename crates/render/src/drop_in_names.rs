//! Entries of `files` in a directory whose reader skips them because of their names.

use crate::renderer::Renderer;

/// Each directory, and the suffix that a file in it must have.
const DIRECTORIES: [(&str, &str); 13] = [
    ("/etc/modprobe.d", ".conf"),
    ("/etc/modules-load.d", ".conf"),
    ("/etc/security/limits.d", ".conf"),
    ("/etc/sysctl.d", ".conf"),
    ("/etc/systemd/journald.conf.d", ".conf"),
    ("/etc/systemd/logind.conf.d", ".conf"),
    ("/etc/systemd/networkd.conf.d", ".conf"),
    ("/etc/systemd/resolved.conf.d", ".conf"),
    ("/etc/systemd/system.conf.d", ".conf"),
    ("/etc/systemd/timesyncd.conf.d", ".conf"),
    ("/etc/sysusers.d", ".conf"),
    ("/etc/tmpfiles.d", ".conf"),
    ("/etc/udev/rules.d", ".rules"),
];

/// The drop-ins of containerd, of the kubelet and of units are checked where they are read.
pub(crate) fn check(renderer: &mut Renderer<'_>) {
    for entry in &renderer.settings.files {
        for (directory, suffix) in DIRECTORIES {
            let Some(name) = entry.path.beneath(directory) else { continue };
            // A final `*` stands for the members of an archive.
            if name.contains('/') || !(name.ends_with(suffix) || name.ends_with('*') || name.starts_with("README")) {
                let cause = format!("only {directory}/*{suffix} is read, so this file has no effect");
                renderer.problems.warn(&entry.origin, cause, format!("name it {directory}/NAME{suffix}"));
            }
        }
    }
}
