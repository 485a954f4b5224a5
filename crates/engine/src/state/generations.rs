//! The transitions of a generation's life, which [`Phase`] draws.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_fetch::Asset;
use nodeup_plan::{Change, Content, Plan, Unit, UnitSource, Wanted};
use nodeup_types::NodePath;

use super::fields::State;
use super::history::{Generation, Health, History, Phase};
use super::hold::{NameMark, new_hold};
use super::records::{Baseline, Cluster, Installed, Runtimes};
use crate::{Purpose, Resolved};

impl State {
    /// Gives the next generation its number and its phase, and keeps the current one if it is worth rolling back to.
    /// [`Self::record_plan`] follows. `changes` are those that the plan makes to the disk.
    pub fn begin_generation(&mut self, plan: &Plan, changes: &[Change], purpose: Purpose, health: Health) {
        let history = &self.history;
        // A generation that was never verified is better than none, but never displaces one that was.
        let has_been_good = history.phase.has_been_good() && !self.has_unproven_generation();
        let is_worth_keeping = has_been_good || (history.previous.is_none() && health == Health::Good);
        let kept = match &self.plan {
            Some(current) => (is_worth_keeping && !history.phase.is_rolling_back()).then(|| current.clone()),
            None => (health != Health::Broken).then(|| as_found(plan, changes)),
        };
        let kept = kept.filter(|plan| !plan.is_preparation).map(|plan| self.generation_with(plan));

        let history = &mut self.0.history;
        if let Some(previous) = history.previous.take_if(|_| purpose == Purpose::Rollback) {
            history.number = previous.number;
            history.phase = Phase::Restored;
            return;
        }
        history.previous = kept.or(history.previous.take());
        // A fault that has appeared during a trial is the trial's doing, and no excuse for the next generation.
        let is_new_fault = history.phase.is_on_trial() && health != history.health_before;
        history.health_before = if is_new_fault { Health::Good } else { health };
        history.highest += 1;
        history.number = history.highest;
        if !history.phase.is_reset() {
            history.phase = if history.previous.is_some() { Phase::OnTrial } else { Phase::Unverified };
        }
    }

    /// Until the generation that is about to begin is verified, the node keeps these in place of the defaults.
    pub(crate) fn keep_until_verified(&mut self, installed: Option<Installed>) {
        self.0.history.installed_before = installed;
    }

    /// Makes the plan the current generation's, just before its files are written. A new config ends a hold.
    pub fn record_plan(&mut self, plan: &Plan, resolved: &Resolved, purpose: Purpose) {
        let asset = |name: &String| Some((plan.downloads.get(name)?.identity(), resolved.assets.get(name)?.clone()));
        self.0.downloads = plan.downloads.keys().filter_map(asset).collect();
        self.0.sourced = resolved.sourced_digests();
        self.0.effects.hosts.extend(plan.hosts.keys().cloned());
        self.0.effects.has_disabled_swap |= plan.disables_swap;
        self.record_unwritten_plan(plan, purpose);
    }

    /// The same for a plan that has failed before its files were written, so that it can be rolled back from.
    pub(crate) fn record_unwritten_plan(&mut self, plan: &Plan, purpose: Purpose) {
        self.0.plan = Some(plan.clone());
        // What this plan is about to write over a file that is open for editing is no edit.
        let stays_open = |path: &NodePath, planned| purpose == Purpose::Apply && plan.planned_digest(path) == planned;
        self.0.boot.open_files.retain(|path, file| stays_open(path, file.planned));
        if purpose == Purpose::Apply {
            self.0.history.hold = None;
        }
    }

    pub(crate) fn add_downloads(&mut self, downloads: BTreeMap<String, Asset>) {
        self.0.downloads.extend(downloads);
    }

    /// From here on the node has to show that a pod can start. `health` is how it was when `baseline` was taken.
    pub(crate) fn require_probe(&mut self, baseline: Baseline, health: Option<Health>) {
        if let Some(health) = health
            && self.history.phase.is_verified()
        {
            self.0.history.health_before = health;
        }
        self.0.baseline = Some(baseline);
    }

    /// These runtimes are known to work, and need no probe until their settings or programs change.
    pub(crate) fn trust_runtimes(&mut self, runtimes: Runtimes) {
        self.0.runtimes = runtimes;
    }

    pub(crate) fn end_probe(&mut self) {
        self.0.baseline = None;
    }

    /// The current generation has been verified.
    pub fn approve(&mut self) {
        self.0.history.phase = Phase::Good;
        self.0.history.installed_before = None;
        self.0.boot.open_files.clear();
    }

    /// Turns the node towards its previous generation, and holds it against the current one. It gives the generation
    /// to apply, or None if there is none. `cause` is None for a rollback that someone asked for.
    pub fn begin_rollback(
        &mut self,
        cause: Option<String>,
        name_mark: NameMark,
        exists: &dyn Fn(&NodePath) -> bool,
    ) -> Option<Generation> {
        let current = self.generation_with(self.plan.clone()?);
        let history = &mut self.0.history;
        let Some(previous) = history.previous.as_mut() else {
            // A rollback that was killed after its first write is taken up again.
            return (history.hold.is_some() && !history.phase.is_verified()).then_some(current);
        };
        if !history.phase.is_rolling_back() {
            keep_credentials(&mut previous.plan, &current.plan, exists);
            history.hold = Some(new_hold(&current, previous, history.hold.take(), cause, name_mark));
            history.phase = Phase::RollingBack { from: Box::new(history.phase.clone()) };
        }
        let previous = previous.clone();
        self.0.downloads.extend(previous.downloads.clone());
        self.end_gates();
        Some(previous)
    }

    /// Undoes [`Self::begin_rollback`] for a rollback that failed before its first write.
    pub fn cancel_rollback(&mut self, before: &Self) {
        self.0.history = before.history.clone();
        self.0.claim.clone_from(&before.claim);
    }

    /// From here on there is no rollback and no hold, even if the reset is killed.
    pub fn begin_reset(&mut self) {
        if !self.history.phase.is_reset() {
            let mounts = self.plan.iter().flat_map(|plan| plan.mounts.iter().rev());
            let to_unmount = mounts.map(|mount| mount.path.clone()).collect();
            self.0.history = History { phase: Phase::Reset { to_unmount }, ..History::default() };
        }
    }

    /// The disk now belongs to another machine. No generation of the first one's may be started or rolled back to.
    pub fn forget_other_machine(&mut self) {
        self.0.history = History { number: self.history.number, highest: self.history.highest, ..History::default() };
        self.0.plan = self.0.plan.take().map(|plan| Plan { join: None, is_preparation: true, ..plan });
        self.0.cluster = Cluster::default();
        self.0.claim = None;
    }

    /// Someone wants a node on this machine again.
    pub fn end_reset(&mut self) {
        if self.history.phase.is_reset() {
            self.0.history.phase = Phase::Unverified;
        }
    }

    fn generation_with(&self, plan: Plan) -> Generation {
        Generation {
            number: self.history.number,
            plan,
            downloads: self.downloads.clone(),
            sourced: self.sourced.clone(),
        }
    }
}

fn is_credential(content: &Content) -> bool {
    matches!(content, Content::Issued { .. } | Content::Stored(_) | Content::ClusterCa | Content::BootstrapKubeconfig)
}

/// Credentials are never rolled back, since the cluster may no longer accept the old ones.
fn keep_credentials(previous: &mut Plan, current: &Plan, exists: &dyn Fn(&NodePath) -> bool) {
    if let Some((then, now)) = previous.join.as_mut().zip(current.join.as_ref())
        && then.bootstrap.is_like(&now.bootstrap)
    {
        then.bootstrap = now.bootstrap.clone();
    }
    let of_join = current.join.iter().flat_map(|join| join.iam_kubeconfig().into_iter().chain([&join.ca_file]));
    let of_join = Vec::from_iter(of_join);
    for (path, file) in
        previous.files.iter_mut().filter(|(path, file)| is_credential(&file.content) || of_join.contains(path))
    {
        current.files.get(path).inspect(|now| file.content = now.content.clone());
    }
    // A certificate that has been removed could be had again only over the network.
    previous.files.retain(|path, file| !matches!(file.content, Content::Issued { .. }) || exists(path));
    previous.enrolment.clone_from(&current.enrolment);
    previous.issuance.clone_from(&current.issuance);
}

/// Describes a node that is being taken over as a plan. What is about to change is left out, so a rollback to this
/// plan restores the originals.
fn as_found(plan: &Plan, changes: &[Change]) -> Plan {
    let changing: BTreeSet<_> = changes.iter().map(|change| &change.path).collect();
    let mut found = plan.clone();
    found.files.retain(|path, file| !changing.contains(path) || is_credential(&file.content));
    found.links.retain(|path, _| !changing.contains(path));
    found.units.retain(|name, unit| {
        let change = changes.iter().find(|change| change.path == plan.unit_path(name));
        let stays = change.is_none_or(|change| change.before.is_some() || unit.required);
        if change.is_some() && unit.wanted == Wanted::Running {
            *unit = Unit { source: UnitSource::Os(None), ..unit.clone() };
        }
        stays && (change.is_none() || unit.wanted == Wanted::Running)
    });
    found.scripts.retain(|script| {
        !changing.contains(&plan.unit_path(&script.unit)) && script.inputs().iter().all(|path| !changing.contains(path))
    });
    found.downloads.retain(|name, _| found.files.values().any(|file| file.content.download() == Some(name)));
    Plan { modules: Vec::new(), sysctls: Vec::new(), packages: None, images: BTreeMap::new(), ..found }
}
