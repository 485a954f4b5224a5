//! The state of a unit, as systemd reports it.

use std::time::{Duration, SystemTime};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub has_job: bool,
    /// Such as `loaded`, `not-found` or `bad-setting`.
    pub load: String,
    /// Such as `active`, `activating`, `inactive` or `failed`.
    pub active: String,
    pub sub: String,
    /// The invocation ID, which is new at each start, and empty if the unit has not started in this boot.
    pub invocation: String,
    /// Whether its last start was skipped because one of its conditions did not hold.
    pub was_skipped: bool,
    /// The exit status of the main process, if the unit is not active and the process was not killed.
    pub exit_status: Option<i32>,
    /// How long ago its main process started.
    pub age: Option<Duration>,
    /// When its main process started, on the wall clock.
    pub started: Option<SystemTime>,
}

impl Status {
    pub fn is_active(&self) -> bool {
        matches!(self.active.as_str(), "active" | "reloading" | "refreshing")
    }

    /// Whether the unit has failed, even if systemd is about to start it again.
    pub fn has_failed(&self) -> bool {
        self.active == "failed" || self.sub.starts_with("auto-restart")
    }

    /// Whether an invocation that is newer than `earlier` has failed.
    pub fn has_failed_since(&self, earlier: Option<&Self>) -> bool {
        self.has_failed() && earlier.is_none_or(|earlier| earlier.invocation != self.invocation)
    }
}
