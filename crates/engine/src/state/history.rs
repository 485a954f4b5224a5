//! A node's generations, and the life of the current one.

use std::collections::BTreeMap;

use nodeup_fetch::Asset;
use nodeup_plan::Plan;
use nodeup_types::{NodePath, Sha256Digest};
use serde::{Deserialize, Serialize};

use super::records::Installed;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    /// The current generation's number. No number is given twice.
    pub number: u64,
    pub highest: u64,
    pub phase: Phase,
    /// How the node was before the last change. What was wrong then is not blamed on the change.
    pub health_before: Health,
    /// The last good generation before the current one.
    pub previous: Option<Generation>,
    /// What the node had before its unverified generations. None if the current one is verified, or needs not be.
    pub installed_before: Option<Installed>,
    pub hold: Option<Hold>,
}

/// The life of the current generation.
///
/// ```text
/// Unverified ──▶ Good ◀──▶ OnTrial ──▶ RollingBack ──▶ Restored ──▶ Good
/// ```
///
/// A rollback can also start from `Good`, on request. A new config can arrive in any phase, and so can a reset.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// It has not been verified, and a failure rolls nothing back. This is the phase of a new machine too.
    #[default]
    Unverified,
    /// It has not been verified, and a failure rolls back to the previous generation.
    OnTrial,
    /// It has been verified.
    Good,
    /// The node is leaving it for the previous generation, and has not written anything yet.
    RollingBack { from: Box<Self> },
    /// The node has rolled back to it. It was good before, and has not been verified since.
    Restored,
    /// The node is being reset, or has been.
    Reset { to_unmount: Vec<NodePath> },
}

impl Phase {
    pub fn is_verified(&self) -> bool {
        *self.before_rollback() == Self::Good
    }

    pub fn is_on_trial(&self) -> bool {
        *self.before_rollback() == Self::OnTrial
    }

    pub fn is_rolling_back(&self) -> bool {
        matches!(self, Self::RollingBack { .. })
    }

    pub fn is_reset(&self) -> bool {
        matches!(self, Self::Reset { .. })
    }

    /// Whether the generation has ever been verified, and so is one to roll back to.
    pub(crate) fn has_been_good(&self) -> bool {
        matches!(self.before_rollback(), Self::Good | Self::Restored)
    }

    pub(super) fn before_rollback(&self) -> &Self {
        if let Self::RollingBack { from } = self { from } else { self }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Health {
    /// Its services do not work, or it has only just booted, or it is not a node yet.
    Broken,
    /// Its services work, but its Node has to be Ready and is not.
    NotReady,
    #[default]
    Good,
}

/// A plan that the node has had, with all that it takes to apply it again without a network.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Generation {
    pub number: u64,
    pub plan: Plan,
    pub downloads: BTreeMap<String, Asset>,
    /// What its files got from their sources. The contents are in `originals/`.
    #[serde(default)]
    pub sourced: BTreeMap<NodePath, Sha256Digest>,
}

/// The config that a node has rolled back from, and does not apply again. Its hashes cover secrets, so none is shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    /// The hash of what the config says. The first release stored none.
    #[serde(default)]
    pub config: Option<Sha256Digest>,
    /// The hash of the plan that it was rendered to.
    pub fingerprint: Sha256Digest,
    /// What its sources gave that the generation before it did not have.
    #[serde(default)]
    pub sourced: BTreeMap<NodePath, Sha256Digest>,
    /// Those contents may be the cause, so the hold ends when a source gives something else.
    #[serde(default)]
    pub suspects_sources: bool,
    /// The hash of the cluster's settings, if those may be the cause.
    #[serde(default)]
    pub inherited: Option<Sha256Digest>,
    /// Its secrets may be in the journal, so a support archive has to know them.
    #[serde(default)]
    pub plan: Option<Box<Plan>>,
    pub number: u64,
    /// None if someone asked for the rollback.
    pub cause: Option<String>,
    /// The name under which the pool has yet to mark the config as failed.
    #[serde(default, rename = "owedMark")]
    pub unsent_mark: Option<String>,
}
