//! The members of an archive between unpacking and verification.

use std::collections::BTreeMap;

use nodeup_types::{Mode, Sha256Digest};
use tempfile::TempPath;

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
