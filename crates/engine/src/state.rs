//! What nodeup remembers between runs. It holds the config's secrets, so only root can read it.
//!
//! Every release must open what an earlier one saved: a new field needs a default, and any other change a
//! new [`FORMAT`] with a migration.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_fetch::Asset;
use nodeup_host::{Attributes, KnownHashes, Root};
use nodeup_plan::{CloudTask, ClusterDns, Command, PackageManager, Plan, Taint};
use nodeup_types::{Mode, NodePath, Sha256Digest, UnitName};
use serde::{Deserialize, Serialize};

use crate::history::History;
use crate::os_units::OsUnits;
use crate::proof::{Baseline, Runtimes};
use crate::rollout::Claim;
use crate::{Error, Report};

pub(crate) const DIRECTORY: &str = "/var/lib/nodeup";
const FORMAT: u64 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct State {
    format: u64,
    /// The plan that was last committed, or was being.
    pub(crate) generation: Option<Plan>,
    /// The paths that nodeup has written or removed.
    pub(crate) files: BTreeMap<NodePath, Record>,
    /// The directories that it has made.
    pub(crate) directories: BTreeSet<NodePath>,
    /// What each download of the generation held, by its identity.
    pub(crate) downloads: BTreeMap<String, Asset>,
    /// What each of its files got from a source on the node.
    pub(crate) sourced: BTreeMap<NodePath, Sha256Digest>,
    /// The copies in `originals/` that are known to be this state's. No other is ever deleted.
    pub(crate) copies: BTreeSet<Sha256Digest>,
    /// What was among the kubelet's data before any kubelet had that directory.
    pub(crate) not_the_kubelets: BTreeSet<NodePath>,
    pub(crate) owed: BTreeMap<UnitName, Owed>,
    pub(crate) reload_is_owed: bool,
    pub(crate) effects: Effects,
    pub(crate) history: History,
    /// Set while the proof that a pod can start is owed.
    pub(crate) baseline: Option<Baseline>,
    /// As they were when that last passed.
    pub(crate) runtimes: Runtimes,
    pub(crate) claim: Option<Claim>,
    pub(crate) cluster: Cluster,
    pub(crate) boot: Boot,
    /// They spare the next run from reading the programs.
    hashes: KnownHashes,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Record {
    /// What was there before, to be put back.
    pub(crate) original: Option<Original>,
    /// For a seeded file, the content that was last written.
    pub(crate) seeded: Option<Sha256Digest>,
    /// The content on disk may be a secret.
    pub(crate) is_secret: bool,
    /// A take-over found it as the plan has it. It goes when the plan drops it, and only a reset puts it back.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_adopted: bool,
    /// For a file of the user's, what it held when it was last as the plan has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) written: Option<Sha256Digest>,
    /// Where its directory was, if a link led there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) directory: Option<NodePath>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Original {
    /// The content is in `originals/`.
    File {
        sha256: Sha256Digest,
        mode: Mode,
        user: u32,
        group: u32,
        #[serde(default, skip_serializing_if = "Attributes::is_empty")]
        attributes: Attributes,
    },
    Link(String),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Owed {
    pub(crate) because: BTreeSet<NodePath>,
    /// Set once the restart is queued: the invocation that it replaces. Any other one settles the debt.
    pub(crate) replaces: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Cluster {
    pub(crate) ca: Option<DiscoveredCa>,
    pub(crate) dns: Option<ClusterDns>,
    /// The labels and taints that the Node was last known to have from the config.
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) taints: Vec<Taint>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DiscoveredCa {
    pub(crate) pins: Vec<Sha256Digest>,
    pub(crate) pem: String,
}

/// What is owed, or has to be undone, besides files and restarts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Effects {
    pub(crate) commands: Vec<Command>,
    /// The paths that are owed their SELinux label.
    pub(crate) unlabelled: BTreeSet<NodePath>,
    /// Set while packages are being installed.
    pub(crate) installing_with: Option<PackageManager>,
    pub(crate) package_inputs: BTreeSet<NodePath>,
    /// The names in `/etc/hosts` that may be nodeup's.
    pub(crate) hosts: BTreeSet<String>,
    pub(crate) has_disabled_swap: bool,
    pub(crate) os_units: OsUnits,
    /// By their key in the plan.
    pub(crate) images: BTreeMap<String, Placed>,
    /// The names of images that may have nodeup's pin.
    pub(crate) pinned: BTreeSet<String>,
}

/// An image that containerd has been given.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Placed {
    /// The identity of its archive, and the names in that. Both are empty for a pull.
    pub(crate) content: String,
    pub(crate) names: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DoneTask {
    pub(crate) task: CloudTask,
    pub(crate) is_in_service: bool,
}

/// What holds only until the machine boots again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Boot {
    pub(crate) id: Option<String>,
    pub(crate) inputs: BTreeMap<UnitName, Inputs>,
    /// By a static pod's manifest, the files that have changed under its containers.
    pub(crate) owed_pods: BTreeMap<NodePath, BTreeSet<NodePath>>,
    /// The invocation of the kubelet that is known to have reported to the API server.
    pub(crate) verified_kubelet: Option<String>,
    pub(crate) has_succeeded: bool,
    pub(crate) has_tried_to_come_back: bool,
    /// What the Node was last told.
    pub(crate) notice: Option<nodeup_cluster::Notice>,
    /// Whatever an earlier turn has left in the cluster is known to be gone.
    pub(crate) has_given_back: bool,
    pub(crate) vain_turn: Option<crate::rollout::VainTurn>,
    pub(crate) cloud_tasks: Vec<DoneTask>,
    /// What each of the config's sysctls was before nodeup set it.
    pub(crate) sysctls: BTreeMap<String, String>,
    /// The links that systemd knows of before they are made, through a copy in `/run`.
    pub(crate) stand_ins: BTreeSet<NodePath>,
}

/// A unit's inputs as they were during an invocation, or just before a restart replaced that.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Inputs {
    pub(crate) invocation: String,
    /// None for a file that did not exist.
    pub(crate) files: BTreeMap<NodePath, Option<Sha256Digest>>,
}

impl State {
    pub(crate) fn path() -> NodePath {
        NodePath::fixed(DIRECTORY).join("state.json")
    }

    pub(crate) fn originals() -> NodePath {
        NodePath::fixed(DIRECTORY).join("originals")
    }

    /// The part of the state that the disk cannot tell again, kept a second time.
    fn spare() -> NodePath {
        Self::originals().join("state.json")
    }

    /// Without a state or its spare, what is on disk is the first generation.
    pub(crate) fn load(root: &Root, report: &Report) -> Result<Self, Error> {
        let path = Self::path();
        let saved = root.read(&path)?;
        if let Some(state) = saved.as_ref().map(|bytes| Self::parse(bytes, &path)).transpose()?.flatten() {
            root.recall_hashes(&state.hashes);
            return Ok(state);
        }
        let spare = root.read(&Self::spare())?.map(|bytes| Self::parse(&bytes, &Self::spare())).transpose()?.flatten();
        match (saved, &spare) {
            (Some(_), Some(_)) => report.warn(format!("{path} is damaged; going on with its spare")),
            (None, Some(_)) => report.warn(format!("{path} is gone; going on with its spare")),
            (Some(_), None) => report.warn(format!("{path} is damaged; starting again from what is on disk")),
            (None, None) => {}
        }
        Ok(spare.unwrap_or_default())
    }

    /// None if it is damaged.
    fn parse(bytes: &[u8], path: &NodePath) -> Result<Option<Self>, Error> {
        let state = serde_json::from_slice::<Self>(bytes).ok();
        let stated = || serde_json::from_slice::<serde_json::Value>(bytes).ok()?["format"].as_u64();
        match state.as_ref().map(|state| state.format).or_else(stated) {
            Some(newer) if newer > FORMAT => Err(Error::Failed(format!(
                "{path} has format {newer}, and this nodeup reads up to {FORMAT}; run the newer nodeup"
            ))),
            Some(1..) => Ok(state),
            _ => Ok(None),
        }
    }

    /// Writes only if something has changed.
    pub(crate) fn save(&mut self, root: &Root) -> Result<(), Error> {
        (self.format, self.hashes) = (FORMAT, root.known_hashes());
        self.write(root, &Self::path())?;
        if self.generation.is_none() && self.files.is_empty() {
            return Ok(root.remove(&Self::spare())?);
        }
        let (owed, boot, hashes) = Default::default();
        Self { owed, boot, hashes, reload_is_owed: false, claim: None, ..self.clone() }.write(root, &Self::spare())
    }

    fn write(&self, root: &Root, path: &NodePath) -> Result<(), Error> {
        let bytes = serde_json::to_vec_pretty(self)
            .map_err(|error| Error::Failed(format!("cannot save the state: {error}")))?;
        Ok(root.write(path, &bytes, Mode::PRIVATE).map(drop)?)
    }

    /// `/lib/a` and `/usr/lib/a` may be one file. Respelling it must not delete it.
    pub(crate) fn follow_respelled_paths(&mut self, root: &Root, plan: &Plan) {
        self.follow_moved_links(root);
        let layout = plan.layout();
        let dropped: Vec<NodePath> = self.files.keys().filter(|path| !layout.contains_key(*path)).cloned().collect();
        if dropped.is_empty() {
            return;
        }
        let places: BTreeMap<_, _> =
            layout.keys().filter_map(|path| Some((root.locate_entry(path).ok()?, path))).collect();
        for old in dropped {
            if let Some(new) = root.locate_entry(&old).ok().and_then(|place| places.get(&place))
                && let Some(record) = self.files.remove(&old)
            {
                self.files.entry((*new).clone()).or_insert(record);
            }
        }
    }

    /// Once a link above a file leads elsewhere, what is at its path is someone else's.
    fn follow_moved_links(&mut self, root: &Root) {
        let has_moved = |path: &NodePath, record: &mut Record| {
            record.directory.is_some() && record.directory != path.parent().and_then(|parent| root.follow(&parent))
        };
        for (path, mut record) in Vec::from_iter(self.files.extract_if(.., has_moved)) {
            let place = record.directory.take().map_or(path.clone(), |directory| directory.join(path.name()));
            self.files.entry(place).or_insert(record);
        }
    }

    pub(crate) fn enter_boot(&mut self, id: Option<String>) {
        if self.boot.id != id {
            self.boot = Boot { id, ..Boot::default() };
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    /// Fields may be added, but none may be lost or changed.
    fn assert_within(saved: &Value, now: &Value, at: &str) {
        match saved {
            Value::Object(fields) => {
                fields.iter().for_each(|(key, field)| assert_within(field, &now[key], &format!("{at}.{key}")));
            }
            Value::Array(items) => {
                assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{at}");
                items.iter().enumerate().for_each(|(index, item)| assert_within(item, &now[index], at));
            }
            _ => assert_eq!(saved, now, "{at}"),
        }
    }

    #[test]
    fn a_saved_state_opens_whole_with_its_history_and_its_debts() {
        let saved = include_bytes!("../../../testdata/state/format-1.json");
        let directory = tempfile::tempdir().unwrap();
        let root = Root::beneath(directory.path());
        root.write(&State::path(), saved, Mode::PRIVATE).unwrap();
        let state = State::load(&root, &Report::quiet()).unwrap();
        assert!(state.history.earlier.is_some() && state.history.rejected.is_some() && !state.owed.is_empty());
        assert_within(&serde_json::from_slice(saved).unwrap(), &serde_json::json!(state), "");
    }
}
