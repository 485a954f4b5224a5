//! The part of a changeset that writes and removes paths.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_host::{Attributes, Found, Owner};
use nodeup_plan::{Body, Change, View};
use nodeup_types::{Mode, NodePath, Sha256Digest};

use crate::Refusal;

#[derive(Default)]
pub struct FileChanges {
    /// In the order in which they are made.
    pub edits: Vec<Edit>,
    /// Every path that nodeup manages after the run, changed or not.
    pub managed: BTreeSet<NodePath>,
    /// Those that need no change, each with what is there and whether that is a secret.
    pub unchanged: Vec<(NodePath, Found, bool)>,
    /// The seeded files that are as the plan says, or are about to be.
    pub seeded: BTreeMap<NodePath, Sha256Digest>,
    /// For each archive, by the plan's `DIRECTORY/*`: how it is shown, and whether any of its members exists.
    pub archives: BTreeMap<NodePath, (View, bool)>,
    /// Why a path cannot get the owner that the plan names. Such a path is staged as root's.
    pub unknown_owner: Option<String>,
    pub warnings: Vec<String>,
}

pub struct Edit {
    pub desired: Desired,
    /// False for a path that is given back to the OS, or that stays the OS's or the kubelet's.
    pub is_managed: bool,
    pub found: Option<Found>,
    pub change: Change,
    /// What is there is removed ahead of the writes: for good, or to make way for a directory.
    pub unlinks: bool,
    /// The plan's `DIRECTORY/*` that the path is a member of.
    pub archive: Option<NodePath>,
    /// What would make its rename fail.
    pub obstacle: Option<String>,
}

#[derive(Clone)]
pub enum Desired {
    File(DesiredFile),
    Link(String),
    /// With the mode and owner to keep it at, if the plan has any.
    Directory(Option<(Mode, Option<Owner>)>),
    Absent,
    Untouched,
}

#[derive(Clone)]
pub struct DesiredFile {
    pub data: Data,
    pub mode: Mode,
    /// None where this process cannot set one.
    pub owner: Option<Owner>,
    pub is_secret: bool,
    /// The extended attributes of a file that is the OS's.
    pub attributes: Attributes,
}

#[derive(Clone)]
pub enum Data {
    Bytes(Vec<u8>),
    /// A file in the cache or among the originals.
    Stored(Sha256Digest),
    /// It has not been fetched or read yet.
    Unknown,
}

impl Data {
    pub fn digest(&self) -> Option<Sha256Digest> {
        match self {
            Self::Bytes(bytes) => Some(Sha256Digest::of(bytes)),
            Self::Stored(digest) => Some(*digest),
            Self::Unknown => None,
        }
    }
}

impl Desired {
    pub(crate) fn is_secret(&self) -> bool {
        matches!(self, Self::File(DesiredFile { is_secret: true, .. }))
    }
}

impl FileChanges {
    /// Keeps the edits of some paths, to stage or write those ahead of the rest.
    pub(crate) fn only(mut self, keeps: impl Fn(&NodePath) -> bool) -> Self {
        self.edits.retain(|edit| keeps(&edit.change.path));
        self
    }

    pub(crate) fn removals(&self) -> BTreeSet<&NodePath> {
        self.edits.iter().filter(|edit| edit.unlinks).map(|edit| &edit.change.path).collect()
    }

    /// Refuses the first of the `checked` paths whose rename would fail, before any other is made.
    pub(crate) fn check_obstacles(&self, checked: impl Fn(&NodePath) -> bool) -> Result<(), Refusal> {
        for Edit { change: Change { path, .. }, obstacle, .. } in &self.edits {
            if let Some(obstacle) = obstacle
                && checked(path)
            {
                let remedy = "move that away, or choose another path";
                return Err(Refusal::Machine(format!("cannot write {path}: {obstacle}; {remedy}")));
            }
        }
        Ok(())
    }

    /// As they are reported. The members of an archive are one change, since a dry run does not fetch it.
    pub fn changes(&self) -> Vec<Change> {
        let changes = self.edits.iter().map(|edit| self.reported(edit)).map(|change| (change.path.clone(), change));
        changes.collect::<BTreeMap<_, _>>().into_values().collect()
    }

    pub(crate) fn reported(&self, edit: &Edit) -> Change {
        let Some((path, (view, existed))) = edit.archive.as_ref().and_then(|path| self.archives.get_key_value(path))
        else {
            return edit.change.clone();
        };
        let mut before = view.clone();
        if let View::File { body, .. } = &mut before {
            *body = Body::Summary("the files that are there".into());
        }
        Change { path: path.clone(), before: existed.then_some(before), after: Some(view.clone()), rewrites: true }
    }
}
