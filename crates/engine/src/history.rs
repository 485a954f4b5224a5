//! Generations: which one a node has, which one it can go back to, and which config it has gone back from.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_fetch::Asset;
use nodeup_host::Root;
use nodeup_plan::{Change, Content, Plan, Unit, UnitSource, Wanted};
use nodeup_types::{NodePath, Sha256Digest};
use serde::{Deserialize, Serialize};

use crate::context::{Context, Purpose};
use crate::hold::{Rejected, fingerprint};
use crate::installed::Installed;
use crate::state::State;
use crate::survey::Survey;
use crate::verify::Health;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct History {
    /// That of the current generation. No number is given twice.
    pub(crate) number: u64,
    highest: u64,
    pub(crate) is_verified: bool,
    /// The node has gone back to the current generation, which had passed before.
    is_regained: bool,
    /// The current generation has yet to prove itself, and there is one to go back to.
    pub(crate) is_on_trial: bool,
    /// Its Node was not Ready when that trial began, so that is not held against the config.
    pub(crate) was_not_ready: bool,
    /// Its services did not work when that trial began, or it had only just booted.
    pub(crate) was_broken: bool,
    /// The last good one before the current one.
    pub(crate) earlier: Option<Generation>,
    /// What the node had before its generations that have not passed. None if the current one has, or needs no proof.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) installed_before: Option<Installed>,
    /// The node is on its way back to `earlier`.
    pub(crate) is_returning: bool,
    pub(crate) rejected: Option<Rejected>,
    pub(crate) is_reset: bool,
    /// The volumes of the generation that a reset is removing.
    pub(crate) to_unmount: Vec<NodePath>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Generation {
    pub(crate) number: u64,
    pub(crate) plan: Plan,
    pub(crate) downloads: BTreeMap<String, Asset>,
    /// These contents are in `originals/`.
    #[serde(default)]
    pub(crate) sourced: BTreeMap<NodePath, Sha256Digest>,
}

fn is_credential(content: &Content) -> bool {
    matches!(content, Content::Issued { .. } | Content::Stored(_) | Content::ClusterCa | Content::BootstrapKubeconfig)
}

impl History {
    pub(crate) fn approve(&mut self) {
        (self.is_verified, self.is_on_trial, self.installed_before) = (true, false, None);
    }

    /// Whether the current generation has ever passed the proof, and so is one to go back to.
    fn has_passed(&self) -> bool {
        self.is_verified || self.is_regained
    }
}

impl State {
    /// The plan that the node is meant to have, short of a new config.
    pub(crate) fn standing_plan(&self) -> Option<&Plan> {
        let returning = self.history.earlier.as_ref().filter(|_| self.history.is_returning);
        returning.map(|earlier| &earlier.plan).or(self.generation.as_ref())
    }

    /// From here on there is no way back and no hold, even if the reset is cut short.
    pub(crate) fn begin_reset(&mut self) {
        if !self.history.is_reset {
            let mounts = self.generation.iter().flat_map(|plan| plan.mounts.iter().rev());
            let to_unmount = mounts.map(|mount| mount.path.clone()).collect();
            self.history = History { is_reset: true, to_unmount, ..History::default() };
        }
    }

    pub(crate) fn has(&self, plan: &Plan) -> bool {
        self.generation.as_ref().is_some_and(|current| current == plan || fingerprint(current) == fingerprint(plan))
    }

    /// The changes less those that only reword what another agent wrote.
    pub(crate) fn consequential(&self, plan: &Plan, changes: &[Change]) -> Vec<Change> {
        let is_reworded = |change: &Change| {
            self.generation.is_none()
                && change.before.is_some()
                && plan.files.get(&change.path).is_some_and(|file| file.is_inherited)
        };
        changes.iter().filter(|change| !is_reworded(change)).cloned().collect()
    }

    /// Whether the config, or what its sources give, is other than the generation's.
    pub(crate) fn is_change(&self, context: &Context<'_>) -> bool {
        let differs = |(path, bytes)| self.sourced.get(path).is_some_and(|had| *had != Sha256Digest::of(bytes));
        self.history.is_returning || !self.has(context.plan) || context.sourced.iter().any(differs)
    }

    /// A change of no path stays the same generation, so that the way back is not spent on it.
    pub(crate) fn is_new(&self, context: &Context<'_>, survey: &Survey) -> bool {
        self.history.is_returning || self.generation.is_none() || (!survey.edits.is_empty() && self.is_change(context))
    }

    /// Comes just before a new plan is recorded as the generation.
    pub(crate) fn advance(&mut self, context: &Context<'_>, survey: &Survey, health: Health) {
        let needs_proof =
            context.root.is_machine() && !context.plan.is_preparation && context.purpose != Purpose::Return;
        self.history.installed_before = needs_proof.then(|| self.installed_before(context.root, context.plan));
        let (history, works) = (&mut self.history, health != Health::Broken);
        if let Some(earlier) = history.earlier.take_if(|_| context.purpose == Purpose::Return) {
            (history.number, history.is_on_trial, history.is_regained) = (earlier.number, false, true);
        } else {
            // One that has never passed is better than none, but never takes the place of one that has.
            let is_way_back = history.has_passed() || (history.earlier.is_none() && health == Health::Good);
            let left = match &self.generation {
                Some(current) => (is_way_back && !history.is_returning).then(|| current.clone()),
                None => works.then(|| as_found(context.plan, survey)),
            };
            if let Some(plan) = left.filter(|left| !left.is_preparation) {
                let (downloads, sourced) = (self.downloads.clone(), self.sourced.clone());
                history.earlier = Some(Generation { number: history.number, plan, downloads, sourced });
            }
            // During a trial, how the node is may be the doing of the generation on trial.
            history.was_not_ready = health == Health::NotReady && (!history.is_on_trial || history.was_not_ready);
            history.was_broken = !works && (!history.is_on_trial || history.was_broken);
            (history.is_on_trial, history.is_regained) = (history.earlier.is_some(), false);
            history.highest += 1;
            history.number = history.highest;
        }
        (history.is_verified, history.is_returning) = (false, false);
    }

    /// Turns towards the earlier generation, and holds the node against the current one. None if there is none.
    pub(crate) fn turn_back(&mut self, root: &Root, cause: Option<String>) -> Option<Generation> {
        let (current, history) = (self.generation.as_ref()?, &mut self.history);
        let Some(earlier) = history.earlier.as_mut() else {
            // A way back that was cut short is taken up.
            let is_unfinished = history.rejected.is_some() && !history.is_verified;
            let (number, downloads, sourced) = (history.number, self.downloads.clone(), self.sourced.clone());
            return is_unfinished.then(|| Generation { number, plan: current.clone(), downloads, sourced });
        };
        if !history.is_returning {
            keep_credentials(&mut earlier.plan, current, root);
            let rejected = Rejected::new(history.number, current, &self.sourced, earlier, cause);
            history.rejected = Some(rejected.joined_with(history.rejected.take()));
            history.is_returning = true;
        }
        self.downloads.extend(earlier.downloads.clone());
        Some(earlier.clone())
    }

    /// Whether a change that failed could be taken back.
    pub(crate) fn has_way_back(&self) -> bool {
        let has_passed = self.history.has_passed() && self.generation.as_ref().is_some_and(|it| !it.is_preparation);
        has_passed || self.history.earlier.is_some()
    }

    /// What a run is for that is given [`Self::standing_plan`].
    pub(crate) fn upholding(&self) -> Purpose {
        if self.history.is_returning { Purpose::Return } else { Purpose::Uphold }
    }
}

/// The cluster may no longer take the old ones.
fn keep_credentials(earlier: &mut Plan, current: &Plan, root: &Root) {
    if let Some((then, now)) = earlier.join.as_mut().zip(current.join.as_ref()) {
        then.bootstrap = now.bootstrap.clone();
    }
    let ca_file = current.join.as_ref().map(|join| &join.ca_file);
    for (path, file) in
        earlier.files.iter_mut().filter(|(path, file)| is_credential(&file.content) || Some(*path) == ca_file)
    {
        current.files.get(path).inspect(|now| file.content = now.content.clone());
    }
    // A certificate that has been removed could come back only over the network.
    earlier.files.retain(|path, file| !matches!(file.content, Content::Issued { .. }) || root.exists(path));
    (earlier.enrolment, earlier.issuance) = (current.enrolment.clone(), current.issuance.clone());
}

/// A node that is taken over, as a plan. What is about to change is left out, so going back restores the originals.
fn as_found(plan: &Plan, survey: &Survey) -> Plan {
    let changes = survey.changes();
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

/// What going from one plan back to another leaves behind, each in a few words.
pub(crate) fn lasting_effects(state: &State, earlier: &Plan) -> Vec<String> {
    let Some(left) = &state.generation else { return Vec::new() };
    let is_hook = |name: &str, unit: &Unit| {
        let is_ours = matches!(unit.source, UnitSource::Text(_)) && unit.wanted == Wanted::Running;
        is_ours && !matches!(name, "containerd.service" | "kubelet.service")
    };
    let scripts = left.scripts_by_unit();
    let hooks = left.units.iter().filter(|(name, unit)| match scripts.get(name) {
        Some(script) => !script.stage.is_of_reset() && left.script_hashes(script) != earlier.script_hashes(script),
        None => is_hook(name.as_str(), unit) && earlier.units.get(name) != Some(unit),
    });
    let added = |names: fn(&Plan) -> BTreeSet<String>| Vec::from_iter(&names(left) - &names(earlier));
    let modules = |plan: &Plan| plan.modules.iter().map(|module| module.name.clone()).collect();
    let mut sysctls = added(|plan| plan.sysctls.iter().map(|sysctl| sysctl.name.clone()).collect());
    sysctls.retain(|name| !state.boot.sysctls.contains_key(name));
    let kinds = [
        ("whatever these hooks did", hooks.map(|(name, _)| name.to_string()).collect()),
        ("the packages", added(|plan| plan.packages.iter().flat_map(|packages| packages.names.clone()).collect())),
        ("the images", added(|plan| plan.images.keys().cloned().collect())),
        ("the users", added(|plan| plan.accounts.keys().cloned().collect())),
        ("until the next boot, the modules and sysctls", [added(modules), sysctls].concat()),
    ];
    kinds
        .into_iter()
        .filter(|(_, names)| !names.is_empty())
        .map(|(what, names)| format!("{what}: {}", names.join(", ")))
        .collect()
}
