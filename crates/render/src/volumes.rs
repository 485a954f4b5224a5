//! Disks to mount.

use std::collections::BTreeSet;

use crate::os::is_within;
use crate::renderer::Renderer;

/// A volume at one of these, or above it, would cover what the OS or nodeup is running on.
const IN_USE: [&str; 6] =
    ["/etc/systemd/system", "/usr/bin", "/usr/lib", "/var/lib/nodeup", "/var/cache/nodeup", "/run"];
const NOT_ON_DISK: [&str; 3] = ["/dev", "/proc", "/sys"];

pub(crate) fn render(renderer: &mut Renderer<'_>) {
    let (mut paths, mut devices) = (BTreeSet::new(), BTreeSet::new());
    for volume in &renderer.settings.volumes {
        let (path, device) = (&volume.path, volume.what());
        if renderer.problems.check(&volume.origin, volume.check()).is_none() {
            continue;
        }
        let covered = IN_USE.into_iter().find(|used| is_within(used, path.as_str()));
        let (cause, remedy) = match covered.or(NOT_ON_DISK.into_iter().find(|top| is_within(path.as_str(), top))) {
            Some(covered) => (format!("a volume at {path} would cover files in {covered}"), "choose another path"),
            None if !paths.insert(path) => (format!("another volume is mounted at {path}"), "keep one"),
            None if !devices.insert(device) => (format!("{device} is already another volume"), "keep one"),
            None => {
                renderer.plan.mounts.push(volume.value.clone());
                continue;
            }
        };
        renderer.problems.error(&volume.origin, cause, remedy);
    }
    // A volume comes after the one that it is inside.
    renderer.plan.mounts.sort_by(|left, right| left.path.cmp(&right.path));
}
