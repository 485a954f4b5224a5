//! Shares `certs.d` with Spegel, which moves what it finds there to `_backup` and writes its own `hosts.toml` files.
//!
//! Spegel's files stay. Ours are kept up to date in `_backup`, since Spegel takes the mirrors that follow its own from
//! there, and puts that directory back when it is uninstalled.

use std::collections::BTreeMap;

use nodeup_host::Root;
use nodeup_plan::HOSTS_DIRECTORY;
use nodeup_render::parts::BANNER;
use nodeup_types::NodePath;

use super::wants::Wish;
use super::{Data, Holder, Want, WantedFile};
use crate::context::Context;

const BACKUP: &str = "_backup";
const HOSTS: &str = "hosts.toml";

pub(super) fn amend(context: &Context<'_>, wishes: &mut BTreeMap<NodePath, Wish>) {
    let (root, backup) = (context.root, NodePath::fixed(HOSTS_DIRECTORY).join(BACKUP));
    if !root.is_directory(&backup) {
        return;
    }
    // The state has no record of the copies, because Spegel may take them away at any time.
    let earlier = root.list(&backup).into_iter().map(|registry| registry.join(HOSTS));
    let mut copies: BTreeMap<NodePath, Wish> =
        earlier.filter(|copy| has_banner(root, copy)).map(|copy| (copy, Wish::new(Want::Absent, None))).collect();
    for (path, wish) in wishes.iter_mut() {
        let Some(name) = path.beneath(HOSTS_DIRECTORY).filter(|name| !name.starts_with(BACKUP)) else { continue };
        let copy = backup.join(name);
        let want = match &wish.want {
            Want::File(file) => Want::File(file.clone()),
            Want::Absent => Want::Absent,
            Want::Untouched => Want::Untouched,
            Want::Link(_) | Want::Directory(_) => continue,
        };
        if is_spegels(root, path, &copy) {
            if is_behind(root, path, &copy, &want) {
                context.report.warn(format!(
                    "{path} is Spegel's and stays, so the config's settings in {copy} are not all in force; \
                     set `spegel.prependExisting` in Spegel's chart, and restart its pod after a change"
                ));
            }
            wish.want = Want::Untouched;
        }
        copies.insert(copy, Wish::new(want, wish.view.clone()));
    }
    for (path, copy) in copies {
        wishes.entry(path).or_insert(Wish { holder: Holder::Others, ..copy });
    }
}

fn has_banner(root: &Root, path: &NodePath) -> bool {
    root.text(path).is_some_and(|text| text.starts_with(BANNER))
}

/// An entry of the config's `files` has no banner, but is the same as its copy.
fn is_spegels(root: &Root, path: &NodePath, copy: &NodePath) -> bool {
    path.name() == HOSTS && root.exists(path) && !has_banner(root, path) && root.digest(path) != root.digest(copy)
}

/// Whether our file is about to change, or has a mirror or a `server` that Spegel's lacks.
fn is_behind(root: &Root, path: &NodePath, copy: &NodePath, want: &Want) -> bool {
    let Want::File(WantedFile { data: data @ Data::Bytes(ours), .. }) = want else { return false };
    let (ours, theirs) = (String::from_utf8_lossy(ours), root.text(path).unwrap_or_default().replace('\'', "\""));
    let mut endpoints = ours.lines().filter(|line| line.starts_with("[host.") || line.starts_with("server "));
    root.digest(copy) != data.digest() || endpoints.any(|line| !theirs.contains(line))
}
