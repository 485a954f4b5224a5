//! What a download holds, before and after it is verified.

use std::collections::BTreeMap;

use nodeup_types::{Mode, Sha256Digest};
use serde::{Deserialize, Serialize};
use tempfile::TempPath;

/// A verified download.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Asset {
    pub sha256: Sha256Digest,
    /// The regular files of an archive, by their path in it.
    pub members: BTreeMap<String, Sha256Digest>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub modes: BTreeMap<String, Mode>,
    /// The symbolic links of an archive. Their targets have not been checked.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub links: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub directories: BTreeMap<String, Mode>,
}

impl Asset {
    /// Returns the hash of each blob that the cache holds for this download.
    pub fn blobs(&self) -> impl Iterator<Item = Sha256Digest> {
        self.members.values().copied().chain(self.members.is_empty().then_some(self.sha256))
    }
}

/// An archive's files, which are not verified yet, and are deleted if dropped.
#[derive(Default)]
pub(crate) struct Unpacked {
    pub(crate) files: Vec<(Sha256Digest, TempPath)>,
    pub(crate) members: BTreeMap<String, Sha256Digest>,
    pub(crate) modes: BTreeMap<String, Mode>,
    pub(crate) links: BTreeMap<String, String>,
    pub(crate) directories: BTreeMap<String, Mode>,
}

pub(crate) enum Member {
    File(Sha256Digest),
    Link(String),
    Directory,
}

impl Unpacked {
    pub(crate) fn member(&self, name: &str) -> Option<Member> {
        self.members.get(name).copied().map(Member::File).or_else(|| self.links.get(name).cloned().map(Member::Link))
    }

    /// Adds a member, which replaces any earlier one with the same name.
    pub(crate) fn add(&mut self, name: String, member: Member, mode: Option<Mode>) {
        _ = (self.members.remove(&name), self.links.remove(&name), self.directories.remove(&name));
        match member {
            Member::File(digest) => {
                self.modes.extend(mode.map(|mode| (name.clone(), mode)));
                self.members.insert(name, digest);
            }
            Member::Link(target) => _ = self.links.insert(name, target),
            Member::Directory if name.is_empty() => {}
            Member::Directory => _ = self.directories.insert(name, mode.unwrap_or(Mode::EXECUTABLE)),
        }
    }
}
