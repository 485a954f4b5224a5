//! The state in memory, and the questions that it answers.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use nodeup_fetch::Asset;
use nodeup_host::Found;
use nodeup_plan::Plan;
use nodeup_types::{NodePath, Sha256Digest};

use super::history::History;
use super::records::{Baseline, Boot, Cluster, Effects, FileRecord, Original, Restarts, Runtimes, SlotClaim};
use crate::{Purpose, Resolved};

/// It holds the config's secrets, so only root can read it.
pub const DIRECTORY: &str = "/var/lib/nodeup";

/// Gives read access to its [`Fields`]. The default is the state of a machine on which nodeup has never run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State(pub(super) Fields);

impl Deref for State {
    type Target = Fields;

    fn deref(&self) -> &Fields {
        &self.0
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fields {
    /// The current generation's plan: the last one whose files a run has begun to write.
    pub plan: Option<Plan>,
    /// What each download of that plan held, by the download's identity.
    pub downloads: BTreeMap<String, Asset>,
    /// What each file of that plan got from its source.
    pub sourced: BTreeMap<NodePath, Sha256Digest>,
    pub history: History,
    pub files: BTreeMap<NodePath, FileRecord>,
    /// The directories that nodeup has made.
    pub directories: BTreeSet<NodePath>,
    /// The copies in `originals/` that are known to belong to this state. No other copy is ever deleted.
    pub copies: BTreeSet<Sha256Digest>,
    /// What was in the kubelet's directory before any kubelet had it. A reset leaves these.
    pub foreign_kubelet_data: BTreeSet<NodePath>,
    pub restarts: Restarts,
    pub effects: Effects,
    /// Set from before a change until the probe has shown that a pod can start.
    pub baseline: Option<Baseline>,
    /// containerd's runtimes as they were when that probe last passed.
    pub runtimes: Runtimes,
    pub claim: Option<SlotClaim>,
    pub cluster: Cluster,
    pub control_plane: nodeup_kubeadm::Record,
    pub boot: Boot,
}

/// Where the copy of a content is kept.
pub(crate) fn original_path(digest: Sha256Digest) -> NodePath {
    State::originals().join(digest.to_string())
}

impl State {
    pub fn path() -> NodePath {
        NodePath::fixed(DIRECTORY).join("state.json")
    }

    pub fn originals() -> NodePath {
        NodePath::fixed(DIRECTORY).join("originals")
    }

    /// The plan that the node is meant to have unless a new config comes: the current one, or the one that it is
    /// rolling back to.
    pub fn target_plan(&self) -> Option<&Plan> {
        match &self.history.previous {
            Some(previous) if self.history.phase.is_rolling_back() => Some(&previous.plan),
            _ => self.plan.as_ref(),
        }
    }

    /// The purpose of a run that is given [`Self::target_plan`].
    pub fn target_purpose(&self) -> Purpose {
        if self.history.phase.is_rolling_back() { Purpose::Rollback } else { Purpose::Reconcile }
    }

    /// Whether the current generation makes the same node as this plan.
    pub fn has(&self, plan: &Plan) -> bool {
        // The fingerprint alone would do, and is the slowest.
        let is_alike = |current: &Plan| current.normalized() == plan.normalized();
        self.plan.as_ref().is_some_and(|it| it == plan || is_alike(it) || it.fingerprint() == plan.fingerprint())
    }

    /// Whether the plan, or what its sources give, differs from the current generation.
    pub(crate) fn is_changed_by(&self, plan: &Plan, resolved: &Resolved) -> bool {
        let differs = |(path, bytes)| self.sourced.get(path).is_some_and(|had| *had != Sha256Digest::of(bytes));
        self.history.phase.is_rolling_back() || !self.has(plan) || resolved.sourced.iter().any(differs)
    }

    /// Whether a seeded file is still nodeup's. One that it wrote as an ordinary file is, whatever it holds now.
    pub(crate) fn has_seeded(&self, path: &NodePath, found: &Found) -> bool {
        let (Some(record), Found::File { digest, .. }) = (self.files.get(path), found) else { return false };
        record.seeded.is_none_or(|seeded| seeded == *digest)
    }

    /// Whether nodeup has made what is at a path, and no one has edited it. `digest` is that of the file there now.
    pub(crate) fn may_delete(&self, path: &NodePath, digest: Option<Sha256Digest>) -> bool {
        let record = self.files.get(path).filter(|record| record.original.is_none());
        record.is_some_and(|record| record.written.is_none_or(|written| Some(written) == digest))
    }

    /// Whether a new generation that failed could be rolled back.
    pub(crate) fn could_roll_back(&self) -> bool {
        let is_good = self.history.phase.has_been_good() && self.plan.as_ref().is_some_and(|it| !it.is_preparation);
        is_good || self.history.previous.is_some()
    }

    /// The copies that it takes to put back an original, to roll back, or to keep a secret out of a support archive.
    pub(crate) fn needed_copies(&self) -> BTreeSet<Sha256Digest> {
        let original = |record: &FileRecord| match record.original {
            Some(Original::File { sha256, .. }) => Some(sha256),
            _ => None,
        };
        let previous = self.history.previous.iter().map(|previous| (&previous.downloads, &previous.sourced));
        let of_generations = previous.chain([(&self.downloads, &self.sourced)]).flat_map(|(downloads, sourced)| {
            downloads.values().flat_map(|asset| asset.members.values().chain([&asset.sha256])).chain(sourced.values())
        });
        let held = self.history.hold.iter().flat_map(|hold| hold.sourced.values());
        self.files.values().filter_map(original).chain(of_generations.chain(held).copied()).collect()
    }
}
