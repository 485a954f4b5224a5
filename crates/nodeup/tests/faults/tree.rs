//! A copy in memory of all that can change in a root.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde_json::Value;

const TOP_DIRECTORIES: [&str; 7] = ["/etc", "/opt", "/proc", "/run", "/srv", "/usr", "/var"];
pub(crate) const STATE: &str = "/var/lib/nodeup/state.json";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Entry {
    Directory(u32),
    File(u32, Vec<u8>),
    Link(PathBuf),
}

#[derive(Clone, Default)]
pub(crate) struct Tree(pub(crate) BTreeMap<String, Entry>);

pub(crate) fn place(root: &Path, path: &str) -> PathBuf {
    root.join(path.trim_start_matches('/'))
}

impl Tree {
    pub(crate) fn read(root: &Path) -> Self {
        let (mut tree, mut pending) = (BTreeMap::new(), Vec::from(TOP_DIRECTORIES.map(String::from)));
        while let Some(path) = pending.pop() {
            let place = place(root, &path);
            let Ok(metadata) = place.symlink_metadata() else { continue };
            let entry = if metadata.is_dir() {
                let names = fs::read_dir(place).unwrap().map(|entry| entry.unwrap().file_name());
                pending.extend(names.map(|name| format!("{path}/{}", name.display())));
                Entry::Directory(metadata.mode())
            } else if metadata.is_symlink() {
                Entry::Link(fs::read_link(place).unwrap())
            } else {
                Entry::File(metadata.mode(), fs::read(place).unwrap())
            };
            tree.insert(path, entry);
        }
        Self(tree)
    }

    pub(crate) fn restore(&self, root: &Path) {
        TOP_DIRECTORIES.iter().for_each(|top| _ = fs::remove_dir_all(place(root, top)));
        for (path, entry) in &self.0 {
            let place = place(root, path);
            let set_mode = |mode: &u32| fs::set_permissions(&place, Permissions::from_mode(*mode));
            match entry {
                Entry::Directory(mode) => fs::create_dir(&place).and_then(|()| set_mode(mode)),
                Entry::File(mode, bytes) => fs::write(&place, bytes).and_then(|()| set_mode(mode)),
                Entry::Link(target) => symlink(target, &place),
            }
            .unwrap();
        }
    }

    /// Returns `None` if there is no such file, and panics if it is not complete JSON.
    pub(crate) fn json(&self, path: &str) -> Option<Value> {
        let Entry::File(_, bytes) = self.0.get(path)? else { return None };
        Some(serde_json::from_slice(bytes).unwrap_or_else(|error| panic!("{path} is torn: {error}")))
    }

    pub(crate) fn staged(&self) -> Vec<&String> {
        self.0.keys().filter(|path| is_staged(path)).collect()
    }

    /// The paths in which two trees differ, apart from nodeup's own and what is staged.
    pub(crate) fn differences(&self, other: &Self) -> BTreeSet<String> {
        let is_own = |path: &str| {
            ["/run/", "/var/cache/nodeup", "/var/lib/nodeup"].iter().any(|own| path.starts_with(own)) || is_staged(path)
        };
        let paths = self.0.keys().chain(other.0.keys());
        paths.filter(|path| !is_own(path) && self.0.get(*path) != other.0.get(*path)).cloned().collect()
    }

    #[track_caller]
    pub(crate) fn assert_is(&self, other: &Self) {
        assert_eq!(self.differences(other), BTreeSet::new(), "these paths differ");
        assert!(self.staged().is_empty(), "staged files are left: {:?}", self.staged());
    }
}

fn is_staged(path: &str) -> bool {
    path.ends_with(".staged") || path.contains("/scratch/")
}
