//! Generations: which one a node has, which one it can go back to, and which config it has gone back from.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nodeup_fetch::Asset;
use nodeup_host::Root;
use nodeup_plan::{
    Bootstrap, Change, Content, GoDuration, NodePath, Plan, Sha256Digest, Source, Unit, UnitSource, Wanted,
};
use serde::{Deserialize, Serialize};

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
    /// The node was healthy before the current generation, which has yet to prove itself.
    pub(crate) is_on_trial: bool,
    /// Its Node was not Ready when that trial began, so that is not held against the config.
    pub(crate) was_not_ready: bool,
    /// The last good one before the current one.
    pub(crate) earlier: Option<Generation>,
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
    /// Those of these contents that have been replaced are in `originals/`.
    #[serde(default)]
    pub(crate) sourced: BTreeMap<NodePath, Sha256Digest>,
}

/// A config that the node has gone back from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Rejected {
    /// It covers secrets, so it is never shown.
    fingerprint: Sha256Digest,
    pub(crate) number: u64,
    /// None if someone asked for it.
    pub(crate) cause: Option<String>,
    /// The name by which its pool has yet to be told of it.
    #[serde(default, rename = "owedMark")]
    pub(crate) owed_mark: Option<String>,
}

/// Equal for two plans that make the same node.
fn fingerprint(plan: &Plan) -> Sha256Digest {
    let mut plan = Plan { origin: Vec::new(), timeout: GoDuration(Duration::ZERO), ..plan.clone() };
    if let Some(Bootstrap::Token { token, .. }) = plan.join.as_mut().map(|join| &mut join.bootstrap) {
        *token = Source::Exec(Vec::new());
    }
    Sha256Digest::of(serde_json::to_vec(&plan).unwrap_or_default())
}

fn is_credential(content: &Content) -> bool {
    matches!(content, Content::Issued { .. } | Content::Stored(_) | Content::ClusterCa | Content::BootstrapKubeconfig)
}

impl History {
    pub(crate) fn approve(&mut self) {
        (self.is_verified, self.is_on_trial) = (true, false);
    }

    /// Whether the earlier generation has a file with this content from a download or a source.
    pub(crate) fn needs(&self, digest: Sha256Digest) -> bool {
        let assets = self.earlier.iter().flat_map(|earlier| earlier.downloads.values());
        let downloaded = assets.flat_map(|asset| asset.members.values().chain([&asset.sha256]));
        downloaded
            .chain(self.earlier.iter().flat_map(|earlier| earlier.sourced.values()))
            .any(|needed| *needed == digest)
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

    pub(crate) fn rejection_of(&self, plan: &Plan) -> Option<&Rejected> {
        self.history.rejected.as_ref().filter(|rejected| rejected.fingerprint == fingerprint(plan))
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

    /// A plan that changes no path stays the same generation, so that the way back is not spent on it.
    pub(crate) fn is_new(&self, plan: &Plan, survey: &Survey) -> bool {
        self.history.is_returning || self.generation.is_none() || (!survey.edits.is_empty() && !self.has(plan))
    }

    /// Comes just before a new plan is recorded as the generation.
    pub(crate) fn advance(&mut self, plan: &Plan, survey: &Survey, health: Health) {
        let (history, has_worked) = (&mut self.history, health != Health::Broken);
        let is_return =
            |earlier: &mut Generation| history.is_returning && fingerprint(&earlier.plan) == fingerprint(plan);
        if let Some(earlier) = history.earlier.take_if(is_return) {
            (history.number, history.is_on_trial) = (earlier.number, false);
        } else {
            let left = match &self.generation {
                Some(current) => (health == Health::Good || history.is_verified).then(|| current.clone()),
                None => has_worked.then(|| as_found(plan, survey)),
            };
            if let Some(plan) = left.filter(|left| !history.is_returning && !left.is_preparation) {
                let (downloads, sourced) = (self.downloads.clone(), self.sourced.clone());
                history.earlier = Some(Generation { number: history.number, plan, downloads, sourced });
            }
            // During a trial, it may be the doing of the generation on trial.
            history.was_not_ready = health == Health::NotReady && (!history.is_on_trial || history.was_not_ready);
            history.is_on_trial = history.earlier.is_some() && (has_worked || history.is_on_trial);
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
            let unnamed = earlier.plan.rollout.as_ref().map(|_| crate::rollout::UNNAMED.to_owned());
            let owed_mark = current.rollout.as_ref().map(|rollout| rollout.config.clone()).or(unnamed);
            history.rejected =
                Some(Rejected { fingerprint: fingerprint(current), number: history.number, cause, owed_mark });
            history.is_returning = true;
        }
        self.downloads.extend(earlier.downloads.clone());
        self.sourced.clone_from(&earlier.sourced);
        Some(earlier.clone())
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
pub(crate) fn lasting_effects(left: &Plan, earlier: &Plan) -> Vec<String> {
    let is_hook = |name: &str, unit: &Unit| {
        let is_ours = matches!(unit.source, UnitSource::Text(_)) && unit.wanted == Wanted::Running;
        is_ours && !matches!(name, "containerd.service" | "kubelet.service")
    };
    let hooks = left.units.iter().filter(|(name, unit)| match left.script(name) {
        Some(script) => !script.stage.is_of_reset() && left.script_hashes(script) != earlier.script_hashes(script),
        None => is_hook(name.as_str(), unit) && earlier.units.get(name) != Some(unit),
    });
    let added = |names: fn(&Plan) -> BTreeSet<String>| Vec::from_iter(&names(left) - &names(earlier));
    let kernel = |plan: &Plan| {
        let modules = plan.modules.iter().map(|module| module.name.clone());
        modules.chain(plan.sysctls.iter().map(|sysctl| sysctl.name.clone())).collect()
    };
    let kinds = [
        ("whatever these hooks did", hooks.map(|(name, _)| name.to_string()).collect()),
        ("the packages", added(|plan| plan.packages.iter().flat_map(|packages| packages.names.clone()).collect())),
        ("the images", added(|plan| plan.images.keys().cloned().collect())),
        ("the users", added(|plan| plan.accounts.keys().cloned().collect())),
        ("until the next boot, the modules and sysctls", added(kernel)),
    ];
    kinds
        .into_iter()
        .filter(|(_, names)| !names.is_empty())
        .map(|(what, names)| format!("{what}: {}", names.join(", ")))
        .collect()
}
