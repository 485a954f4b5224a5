//! What is done to a unit, and why.

use std::collections::{BTreeMap, BTreeSet};

use derive_more::Display;
use nodeup_types::{NodePath, UnitName};
use serde::Serialize;

use crate::TIMER;

/// For each unit, the inputs that have changed since it started. One with none is to restart since a run that did not
/// finish has started it.
pub type Causes = BTreeMap<UnitName, BTreeSet<NodePath>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnitState {
    Stopped,
    Failed,
    /// It has a job, as at boot.
    Starting,
    Running,
    /// It ran to a successful end in this boot.
    Finished,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display)]
#[serde(rename_all = "lowercase")]
#[display(rename_all = "lowercase")]
pub enum Action {
    Start,
    Restart,
    Stop,
}

/// How an action comes about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Job {
    /// By a job of this kind. What has changed always gets a restart job, which also starts a unit: a start job
    /// would do nothing if something else had started the unit on its old files.
    Own(Action),
    /// systemd adds it to the job of this other unit. A job of its own could run it twice.
    With(UnitName),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct UnitAction {
    pub name: UnitName,
    pub action: Action,
    /// Changed paths, or else a reason in words.
    pub because: Vec<String>,
    #[serde(skip)]
    pub job: Job,
}

impl UnitAction {
    /// Whether it stops or restarts something, and so needs a drained node in a pool that drains.
    pub fn disrupts(&self) -> bool {
        self.action != Action::Start && self.name.as_str() != TIMER
    }

    /// `because` as a phrase.
    pub fn reason(&self) -> String {
        match self.because.as_slice() {
            [words] if !words.starts_with('/') => words.clone(),
            paths => format!("{} changed", paths.join(", ")),
        }
    }
}
