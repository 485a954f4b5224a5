//! What a run is for, and how far it may go.

use nodeup_plan::{Drain, Plan, Reach};

#[derive(Clone, Copy, Debug)]
pub struct Intent {
    pub purpose: Purpose,
    /// A run whose changeset has a greater impact ends with [`crate::Error::NeedsSlot`].
    pub allowed: Impact,
    pub reach: Reach,
    /// `--force` was given.
    pub is_forced: bool,
}

/// Where a run's plan comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It was rendered from the config.
    Apply,
    /// It is the node's current generation.
    Reconcile,
    /// It is the current generation, and the machine has booted but has not yet read its config.
    Boot,
    /// It is the generation that the node is rolling back to.
    Rollback,
}

/// What a changeset means for the node's pods, and so for its pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Impact {
    /// It repairs drift from the current generation, and restarts nothing. That needs no slot.
    #[default]
    Repair,
    /// It makes a new generation, and restarts nothing. That needs a slot.
    Change,
    /// It stops or restarts something. That needs a slot, and a drain if the pool drains.
    Disruption,
}

impl Impact {
    /// Whether a pool with this `drain` drains the node first.
    pub fn drains(self, drain: Option<&Drain>, needs_drain: bool) -> bool {
        self == Self::Disruption && drain.is_some_and(|drain| drain.applies(needs_drain))
    }
}

impl Intent {
    /// A real run that may do anything.
    pub fn to(purpose: Purpose) -> Self {
        Self { purpose, allowed: Impact::Disruption, reach: Reach::Network, is_forced: false }
    }

    pub fn up_to(self, allowed: Impact) -> Self {
        Self { allowed, ..self }
    }

    /// Whether a file gets what its source gave the generation, whatever that source would give now.
    pub(crate) fn keeps_sources(self) -> bool {
        match self.purpose {
            Purpose::Apply => false,
            Purpose::Reconcile => self.allowed == Impact::Repair,
            Purpose::Boot | Purpose::Rollback => true,
        }
    }

    /// A control plane gets a new version or new settings only from a config, or when someone asks for the earlier one.
    pub(crate) fn may_upgrade(self, is_on_trial: bool) -> bool {
        matches!(self.purpose, Purpose::Apply | Purpose::Rollback) || is_on_trial
    }

    /// Whether the node's pool is going to drain it before anything is disrupted.
    pub(crate) fn awaits_drain(self, plan: &Plan) -> bool {
        self.allowed < Impact::Disruption && plan.rollout.as_ref().is_some_and(|rollout| rollout.drain.is_some())
    }
}
