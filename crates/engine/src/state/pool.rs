//! The transitions of a node's turn in its pool.

use std::time::SystemTime;

use nodeup_cluster::RolloutStatus;
use nodeup_plan::Rollout;
use nodeup_types::Secret;

use super::fields::State;
use super::records::{AbortedTurn, SlotClaim};
use crate::Impact;

impl State {
    pub fn has_slot(&self) -> bool {
        self.claim.as_ref().is_some_and(|claim| claim.is_granted)
    }

    /// What the node may still do to finish a turn that an earlier run has begun.
    pub fn granted_impact(&self) -> Impact {
        let is_unfinished = !self.history.phase.is_verified()
            || !self.restarts.pending.is_empty()
            || self.control_plane.pending.is_some();
        match &self.claim {
            Some(SlotClaim { is_granted: true, keeps_pods: true, .. }) if is_unfinished => Impact::Change,
            Some(SlotClaim { is_granted: true, .. }) if is_unfinished => Impact::Disruption,
            _ => Impact::Repair,
        }
    }

    /// The node joins its pool's queue or, with a `granted` impact, has got its slot.
    pub fn claim_slot(&mut self, rollout: &Rollout, credential: Secret, granted: Option<Impact>) {
        let (waits_since, gates) =
            self.0.claim.take().map(|claim| (claim.waits_since, claim.gates)).unwrap_or_default();
        let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        self.0.claim = Some(SlotClaim {
            waits_since: granted.is_none().then(|| waits_since.unwrap_or_else(now)),
            gates,
            rollout: rollout.clone(),
            is_granted: granted.is_some(),
            keeps_pods: granted == Some(Impact::Change),
            credential: Some(credential),
        });
    }

    /// Comes before the slot is released, so that the right to disrupt never outlives it.
    pub fn end_grant(&mut self) {
        self.0.claim.iter_mut().for_each(|claim| claim.is_granted = false);
    }

    /// Nothing of the node's turn is left in the cluster.
    pub fn release_claim(&mut self) {
        self.0.claim = None;
        self.0.boot.has_released_claim = true;
    }

    pub fn abort_turn(&mut self, turn: AbortedTurn) {
        self.0.boot.aborted_turn = Some(turn);
    }

    pub(crate) fn request_reboot(&mut self, reasons: &[String]) {
        self.0.boot.reboot_reasons.extend(reasons.iter().cloned());
    }

    pub fn record_repeated_reboot_request(&mut self, at: Option<SystemTime>) {
        self.0.boot.repeated_reboot_request = at;
    }

    pub fn record_rollout_status(&mut self, status: RolloutStatus) {
        self.0.boot.rollout_status = Some(status);
    }
}
