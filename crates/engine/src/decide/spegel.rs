//! Shares `certs.d` with Spegel, which moves what it finds there to `_backup` and writes its own `hosts.toml` files.
//!
//! Spegel's files stay. Ours are kept up to date in `_backup`, since Spegel takes the mirrors that follow its own from
//! there, and puts that directory back when it is uninstalled.

use std::collections::BTreeMap;

use nodeup_plan::HOSTS_DIRECTORY;
use nodeup_render::parts::BANNER;
use nodeup_types::NodePath;

use super::desired::{Target, Targets};
use crate::file_changes::{Data, Desired, DesiredFile};
use crate::observed::{PathInfo, SPEGEL_BACKUP};

const HOSTS: &str = "hosts.toml";

pub(super) fn add(targets: &mut Targets<'_>) {
    let (disk, backup) = (targets.disk, NodePath::fixed(SPEGEL_BACKUP));
    if !disk.at(&backup).is_directory {
        return;
    }
    // The state has no record of the copies, because Spegel may take them away at any time.
    let earlier = disk.beneath(&backup).filter(|(path, info)| path.name() == HOSTS && has_banner(info));
    let mut copies: BTreeMap<NodePath, Target> =
        earlier.map(|(copy, _)| (copy.clone(), Target::new(Desired::Absent, None))).collect();
    for (path, target) in targets.by_path.iter_mut().filter(|(path, _)| !path.as_str().starts_with(SPEGEL_BACKUP)) {
        let Some(copy) = path.beneath(HOSTS_DIRECTORY).map(|name| backup.join(name)) else { continue };
        if matches!(target.desired, Desired::Link(_) | Desired::Directory(_)) {
            continue;
        }
        let (desired, found, copied) = (target.desired.clone(), disk.at(path), disk.at(&copy));
        // An entry of the config's `files` has no banner, but is the same as its copy.
        let is_spegels =
            path.name() == HOSTS && disk.exists(path) && !has_banner(found) && found.digest != copied.digest;
        if is_spegels {
            if is_behind(found, copied, &desired) {
                targets.warnings.push(format!(
                    "{path} is Spegel's and stays, so the config's settings in {copy} are not all in force; \
                     set `spegel.prependExisting` in Spegel's chart, and restart its pod after a change"
                ));
            }
            target.desired = Desired::Untouched;
        }
        copies.insert(copy, Target::new(desired, target.view.clone()));
    }
    for (path, copy) in copies {
        targets.by_path.entry(path).or_insert(Target { is_managed: false, ..copy });
    }
}

fn has_banner(file: &PathInfo) -> bool {
    file.bytes.as_ref().is_some_and(|bytes| bytes.starts_with(BANNER.as_bytes()))
}

/// Whether our file is about to change, or has a mirror or a `server` that Spegel's lacks.
fn is_behind(spegels: &PathInfo, copy: &PathInfo, desired: &Desired) -> bool {
    let Desired::File(DesiredFile { data: data @ Data::Bytes(ours), .. }) = desired else { return false };
    let ours = String::from_utf8_lossy(ours);
    let theirs = String::from_utf8_lossy(spegels.bytes.as_deref().unwrap_or_default()).replace('\'', "\"");
    let mut endpoints = ours.lines().filter(|line| line.starts_with("[host.") || line.starts_with("server "));
    copy.digest != data.digest() || endpoints.any(|line| !theirs.contains(line))
}
