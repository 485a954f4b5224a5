//! The state on disk. Every release opens what an earlier one saved: a new field needs a default, and any other change
//! needs a new [`FORMAT`] and a migration.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use nodeup_fetch::Asset;
use nodeup_host::{KnownHashes, Root};
use nodeup_kubeadm::Record;
use nodeup_plan::Plan;
use nodeup_types::{Mode, NodePath, Sha256Digest, UnitName};
use serde::{Deserialize, Serialize};

use super::fields::{Fields, State};
use super::history::{Generation, Health, History, Hold, Phase};
use super::records::{
    Baseline, Boot, Cluster, Effects, FileRecord, Inputs, Installed, PendingRestart, Restarts, Runtimes, SlotClaim,
};
use crate::{Error, Report};

/// An agent on trial has to save a format that the agent it replaces can read, or that one could not roll it back.
/// So a release that reads a new format may write it only once it is the installed binary.
const FORMAT: u64 = 1;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Stored {
    format: u64,
    generation: Option<Plan>,
    files: BTreeMap<NodePath, FileRecord>,
    directories: BTreeSet<NodePath>,
    downloads: BTreeMap<String, Asset>,
    sourced: BTreeMap<NodePath, Sha256Digest>,
    copies: BTreeSet<Sha256Digest>,
    not_the_kubelets: BTreeSet<NodePath>,
    owed: BTreeMap<UnitName, PendingRestart>,
    reload_is_owed: bool,
    effects: Effects,
    history: StoredHistory,
    baseline: Option<Baseline>,
    runtimes: Runtimes,
    claim: Option<SlotClaim>,
    cluster: Cluster,
    #[serde(skip_serializing_if = "Record::is_empty")]
    control_plane: Record,
    boot: StoredBoot,
    /// They spare the next run from reading the large programs.
    hashes: KnownHashes,
}

/// Format 1 spells a [`Phase`] and a [`Health`] as flags.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct StoredHistory {
    number: u64,
    highest: u64,
    is_verified: bool,
    is_regained: bool,
    is_on_trial: bool,
    was_not_ready: bool,
    was_broken: bool,
    earlier: Option<Generation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    installed_before: Option<Installed>,
    is_returning: bool,
    rejected: Option<Hold>,
    is_reset: bool,
    to_unmount: Vec<NodePath>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct StoredBoot {
    inputs: BTreeMap<UnitName, Inputs>,
    #[serde(flatten)]
    rest: Boot,
}

/// Loads and saves the state. A command does both often, so this remembers what the file's bytes stand for.
#[derive(Default)]
pub(crate) struct Store {
    loaded: RefCell<Option<(Vec<u8>, State)>>,
    saved: RefCell<Option<(Vec<u8>, State, KnownHashes)>>,
}

/// The part of the state that the disk cannot tell again is kept a second time.
fn spare_path() -> NodePath {
    State::originals().join("state.json")
}

impl Store {
    pub(crate) fn load(&self, root: &Root, report: &Report) -> Result<State, Error> {
        let mut state = self.read(root, report)?;
        let previous = state.0.history.previous.iter_mut().map(|previous| &mut previous.plan);
        state.0.plan.iter_mut().chain(previous).for_each(|plan| nodeup_identity::take_name_from_kubeadm(root, plan));
        Ok(state)
    }

    fn read(&self, root: &Root, report: &Report) -> Result<State, Error> {
        let (path, spare_path) = (State::path(), spare_path());
        let saved = root.read(&path)?;
        if let Some(bytes) = &saved {
            if let Some((_, state)) = self.loaded.borrow().as_ref().filter(|(known, _)| known == bytes) {
                return Ok(state.clone());
            } else if let Some(stored) = Stored::parse(bytes, &path)? {
                tracing::debug!("parsed the state");
                root.load_hashes(&stored.hashes);
                return Ok(self.loaded.borrow_mut().insert((bytes.clone(), stored.into())).1.clone());
            }
        }
        let spare = root.read(&spare_path)?.map(|bytes| Stored::parse(&bytes, &spare_path)).transpose()?.flatten();
        match (saved, &spare) {
            (Some(_), Some(_)) => report.warn(format!("{path} is damaged; going on with its spare")),
            (None, Some(_)) => report.warn(format!("{path} is gone; going on with its spare")),
            (Some(_), None) => report.warn(format!("{path} is damaged; starting again from what is on disk")),
            (None, None) => {}
        }
        Ok(spare.unwrap_or_default().into())
    }

    pub(crate) fn save(&self, root: &Root, state: &State) -> Result<(), Error> {
        let (path, hashes) = (State::path(), root.known_hashes());
        if let Some((bytes, last, last_hashes)) = &*self.saved.borrow()
            && (last, last_hashes) == (state, &hashes)
            && root.read(&path)?.as_ref() == Some(bytes)
        {
            return Ok(());
        }
        tracing::debug!("encoded the state");
        let stored = Stored { hashes: hashes.clone(), ..state.0.clone().into() };
        let bytes = stored.write(root, &path)?;
        if state.plan.is_none() && state.files.is_empty() {
            root.remove(&spare_path())?;
        } else {
            let (owed, boot, hashes) = Default::default();
            Stored { owed, boot, hashes, reload_is_owed: false, claim: None, ..stored }.write(root, &spare_path())?;
        }
        self.saved.replace(Some((bytes, state.clone(), hashes)));
        Ok(())
    }
}

impl State {
    /// Without a state or its spare, the next run takes what is on disk for the first generation.
    pub fn load(root: &Root, report: &Report) -> Result<Self, Error> {
        Store::default().load(root, report)
    }

    /// Whether this release can make nothing of the state that is stored, as when a later one has written it.
    pub fn is_unreadable(root: &Root) -> Result<bool, Error> {
        let mut is_stored = false;
        for path in [Self::path(), spare_path()] {
            match root.read(&path)?.map(|bytes| Stored::parse(&bytes, &path)) {
                Some(Ok(Some(_))) => return Ok(false),
                Some(Err(_)) => return Ok(true),
                found => is_stored |= found.is_some(),
            }
        }
        Ok(is_stored)
    }

    /// Puts a copy of the state's file in the place of what is stored.
    pub fn restore(root: &Root, copy: Option<&[u8]>) -> Result<(), Error> {
        root.remove(&spare_path())?;
        let Some(bytes) = copy else { return Ok(root.remove(&Self::path())?) };
        Ok(root.write(&Self::path(), bytes, Mode::PRIVATE).map(drop)?)
    }

    /// A file whose bytes would stay the same is not written.
    pub fn save(&self, root: &Root) -> Result<(), Error> {
        Store::default().save(root, self)
    }
}

impl Stored {
    /// None if it is damaged.
    fn parse(bytes: &[u8], path: &NodePath) -> Result<Option<Self>, Error> {
        let stored = serde_json::from_slice::<Self>(bytes).ok();
        let stated = || serde_json::from_slice::<serde_json::Value>(bytes).ok()?["format"].as_u64();
        match stored.as_ref().map(|stored| stored.format).or_else(stated) {
            Some(newer) if newer > FORMAT => Err(Error::Failed(format!(
                "{path} has format {newer}, and this nodeup reads up to {FORMAT}; run the newer nodeup"
            ))),
            Some(1..) => Ok(stored),
            _ => Ok(None),
        }
    }

    fn write(&self, root: &Root, path: &NodePath) -> Result<Vec<u8>, Error> {
        let bytes = serde_json::to_vec_pretty(self)
            .map_err(|error| Error::Failed(format!("cannot save the state: {error}")))?;
        root.write(path, &bytes, Mode::PRIVATE)?;
        Ok(bytes)
    }
}

impl From<Stored> for State {
    fn from(stored: Stored) -> Self {
        Self(Fields {
            plan: stored.generation,
            downloads: stored.downloads,
            sourced: stored.sourced,
            history: stored.history.into(),
            files: stored.files,
            directories: stored.directories,
            copies: stored.copies,
            foreign_kubelet_data: stored.not_the_kubelets,
            restarts: Restarts {
                pending: stored.owed,
                needs_reload: stored.reload_is_owed,
                inputs: stored.boot.inputs,
            },
            effects: stored.effects,
            baseline: stored.baseline,
            runtimes: stored.runtimes,
            claim: stored.claim,
            cluster: stored.cluster,
            control_plane: stored.control_plane,
            boot: stored.boot.rest,
        })
    }
}

impl From<Fields> for Stored {
    fn from(state: Fields) -> Self {
        Self {
            format: FORMAT,
            generation: state.plan,
            files: state.files,
            directories: state.directories,
            downloads: state.downloads,
            sourced: state.sourced,
            copies: state.copies,
            not_the_kubelets: state.foreign_kubelet_data,
            owed: state.restarts.pending,
            reload_is_owed: state.restarts.needs_reload,
            effects: state.effects,
            history: state.history.into(),
            baseline: state.baseline,
            runtimes: state.runtimes,
            claim: state.claim,
            cluster: state.cluster,
            control_plane: state.control_plane,
            boot: StoredBoot { inputs: state.restarts.inputs, rest: state.boot },
            hashes: KnownHashes::new(),
        }
    }
}

impl From<StoredHistory> for History {
    fn from(stored: StoredHistory) -> Self {
        let phase = match stored {
            StoredHistory { is_reset: true, .. } => Phase::Reset { to_unmount: stored.to_unmount },
            StoredHistory { is_verified: true, .. } => Phase::Good,
            StoredHistory { is_regained: true, .. } => Phase::Restored,
            StoredHistory { is_on_trial: true, .. } => Phase::OnTrial,
            _ => Phase::Unverified,
        };
        Self {
            number: stored.number,
            highest: stored.highest,
            phase: if stored.is_returning { Phase::RollingBack { from: Box::new(phase) } } else { phase },
            health_before: match (stored.was_not_ready, stored.was_broken) {
                (true, _) => Health::NotReady,
                (false, true) => Health::Broken,
                (false, false) => Health::Good,
            },
            previous: stored.earlier,
            installed_before: stored.installed_before,
            hold: stored.rejected,
        }
    }
}

impl From<History> for StoredHistory {
    fn from(history: History) -> Self {
        let phase = history.phase;
        Self {
            number: history.number,
            highest: history.highest,
            is_verified: phase.is_verified(),
            is_regained: *phase.before_rollback() == Phase::Restored,
            is_on_trial: phase.is_on_trial(),
            was_not_ready: history.health_before == Health::NotReady,
            was_broken: history.health_before == Health::Broken,
            earlier: history.previous,
            installed_before: history.installed_before,
            is_returning: phase.is_rolling_back(),
            rejected: history.hold,
            is_reset: phase.is_reset(),
            to_unmount: if let Phase::Reset { to_unmount } = phase { to_unmount } else { Vec::new() },
        }
    }
}
