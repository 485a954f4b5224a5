//! The transitions of the gates that a node passes at the end of its turn, and of a canary's soak.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use nodeup_plan::Plan;

use super::fields::State;
use super::history::Phase;
use super::records::{GatedDaemonSet, Gates, Soak};

impl State {
    pub fn gates(&self) -> Option<&Gates> {
        self.claim.as_ref()?.gates.as_ref()
    }

    /// That of a node which has passed its gates, and has given up its slot or is about to.
    pub fn soak(&self) -> Option<&Soak> {
        self.gates().filter(|gates| gates.passed_in.is_some())?.soak.as_ref()
    }

    /// Whether the node has taken a change that has yet to pass its gates or its soak.
    pub fn has_unproven_change(&self) -> bool {
        let fingerprint = || self.plan.as_ref().map(Plan::fingerprint);
        self.gates().is_some_and(|gates| gates.generation != self.history.number || gates.fingerprint != fingerprint())
    }

    /// Whether that change has made a generation. Such a one is not kept to roll back to.
    pub fn has_unproven_generation(&self) -> bool {
        self.history.previous.is_some() && self.gates().is_some_and(|gates| gates.generation != self.history.number)
    }

    /// Whether this plan only takes such a generation back.
    pub fn is_withdrawn_by(&self, plan: &Plan) -> bool {
        let is_previous = self.history.previous.as_ref().is_some_and(|it| it.plan.normalized() == plan.normalized());
        is_previous && self.has_unproven_generation() && !self.has(plan)
    }

    /// Comes with the slot. What was Ready before an earlier turn that is unfinished still has to be Ready again.
    pub fn begin_gates(&mut self, is_ready: bool, daemon_sets: BTreeSet<GatedDaemonSet>, has_failed_before: bool) {
        let (generation, fingerprint) = (self.history.number, self.plan.as_ref().map(Plan::fingerprint));
        let Some(claim) = &mut self.0.claim else { return };
        let gates = claim.gates.get_or_insert(Gates { generation, fingerprint, has_failed_before, ..Gates::default() });
        gates.was_ready |= is_ready;
        gates.daemon_sets.extend(daemon_sets);
        gates.passed_in = None;
    }

    /// The turn brings this plan, which ends the soak of any earlier one.
    pub fn expect_change(&mut self, plan: &Plan, soak: Option<Soak>) {
        let is_withdrawal = self.is_withdrawn_by(plan);
        if let Some(gates) = self.gates_mut() {
            gates.is_withdrawal = is_withdrawal;
            gates.soak = soak;
        }
    }

    /// A generation that has asked for the reboot is on trial through it.
    pub fn begin_reboot(&mut self) {
        if self.has_unproven_generation() {
            self.resume_trial();
        }
        let boot = self.boot.id.clone();
        self.gates_mut().into_iter().for_each(|gates| gates.rebooted_from.clone_from(&boot));
    }

    /// From here on a failure rolls back, though the generation has been verified.
    pub fn resume_trial(&mut self) {
        if self.history.previous.is_some() && self.history.phase == Phase::Good {
            self.0.history.phase = Phase::OnTrial;
        }
    }

    /// A soak that is of a change which the node has not taken is dropped.
    pub fn pass_gates(&mut self) {
        let current = self.plan.as_ref().and_then(|plan| plan.rollout.as_ref()).filter(|_| self.has_unproven_change());
        let soak = self.gates().and_then(|gates| gates.soak.as_ref());
        if soak.zip(current).is_none_or(|(soak, current)| soak.config != current.config) {
            return self.end_gates();
        }
        let boot = self.boot.id.clone().unwrap_or_default();
        self.gates_mut().into_iter().for_each(|gates| gates.passed_in = Some(boot.clone()));
    }

    pub fn record_soaked(&mut self, time: Duration) {
        if let Some(soak) = self.gates_mut().and_then(|gates| gates.soak.as_mut()) {
            soak.left = soak.left.saturating_sub(time);
        }
    }

    pub fn record_replacement(&mut self) {
        if let Some(soak) = self.gates_mut().and_then(|gates| gates.soak.as_mut()) {
            soak.replacements += 1;
        }
    }

    pub fn record_undecided(&mut self, now: SystemTime) {
        self.gates_mut().into_iter().for_each(|gates| gates.undecided_at = Some(now));
    }

    pub fn end_gates(&mut self) {
        self.0.claim.iter_mut().for_each(|claim| claim.gates = None);
    }

    fn gates_mut(&mut self) -> Option<&mut Gates> {
        self.0.claim.as_mut()?.gates.as_mut()
    }
}
