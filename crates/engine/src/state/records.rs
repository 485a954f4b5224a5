//! The small records of the state. Each is stored as it is here, so a new field needs a default, and a field that is
//! renamed keeps its stored name.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use nodeup_cluster::{DaemonSetRevision, RolloutStatus};
use nodeup_host::Attributes;
use nodeup_identity::DiscoveredCa;
use nodeup_plan::{Causes, CloudTask, ClusterDns, Command, PackageManager, Rollout, Taint, is_read_by_systemd};
use nodeup_types::{Mode, NodePath, Secret, Sha256Digest, UnitName, Version};
use serde::{Deserialize, Serialize};

/// A path that nodeup has written or removed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct FileRecord {
    /// What was there before, to be put back.
    pub original: Option<Original>,
    /// For a seeded file, the hash of what was last written.
    pub seeded: Option<Sha256Digest>,
    /// The content on disk may be a secret.
    pub is_secret: bool,
    /// A take-over found it as the plan has it. It is removed when the plan drops it, and only a reset puts it back.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_adopted: bool,
    /// For an entry of the config's `files`, the hash of what it held when it last matched the plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub written: Option<Sha256Digest>,
    /// Where its directory really was, if a link led there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub directory: Option<NodePath>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Original {
    /// The content is in `originals/`, under its hash.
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

/// The restarts that are still to happen, and what each running unit was started with.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Restarts {
    pub pending: BTreeMap<UnitName, PendingRestart>,
    pub needs_reload: bool,
    /// These hold for one boot.
    pub inputs: BTreeMap<UnitName, Inputs>,
}

impl Restarts {
    /// A restart that is already queued may have read the old files, so it no longer counts.
    pub(crate) fn add(&mut self, causes: Causes) {
        for (name, paths) in causes {
            self.needs_reload |= paths.iter().any(is_read_by_systemd);
            let pending = self.pending.entry(name).or_default();
            pending.because.extend(paths);
            pending.replaces = None;
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PendingRestart {
    pub because: BTreeSet<NodePath>,
    /// Once the job is queued, the invocation ID that it replaces. Any other ID then shows that it has happened.
    pub replaces: Option<String>,
}

/// The files that a unit reads, as they were during an invocation or just before a restart replaced that.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inputs {
    pub invocation: String,
    /// None for a file that did not exist.
    pub files: BTreeMap<NodePath, Option<Sha256Digest>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Cluster {
    pub ca: Option<DiscoveredCa>,
    pub dns: Option<ClusterDns>,
    /// The labels and taints that the Node was last known to have from the config.
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
}

/// What is still to be done, or may have to be undone, besides files and restarts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Effects {
    /// Those that changed files have called for, until each has succeeded.
    pub commands: Vec<Command>,
    /// The paths that have yet to get their SELinux label.
    pub unlabelled: BTreeSet<NodePath>,
    /// Set while packages are being installed, so that an install that was killed is repaired.
    pub installing_with: Option<PackageManager>,
    /// The files of ours that the package manager reads.
    pub package_inputs: BTreeSet<NodePath>,
    /// The names in `/etc/hosts` that may be nodeup's.
    pub hosts: BTreeSet<String>,
    pub has_disabled_swap: bool,
    pub os_units: OsUnits,
    /// By their key in the plan.
    pub images: BTreeMap<String, ImageRecord>,
    /// The names of images that may have nodeup's pin.
    pub pinned: BTreeSet<String>,
}

/// The OS's own units that a config has stopped or started, so that they can be left as they were found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OsUnits {
    /// For each unit that the config has turned off, those that were running and stopped with it.
    pub stopped: BTreeMap<UnitName, BTreeSet<UnitName>>,
    /// Those that were not running until the generation on trial asked for them.
    pub started: BTreeSet<UnitName>,
}

/// An image that containerd has been given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImageRecord {
    /// The identity of its archive, and the names in that archive. Both are empty for a pull.
    pub content: String,
    pub names: BTreeSet<String>,
}

/// A request to the cloud. It is made once in a boot, and again when a warm node enters service.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CloudStep {
    pub task: CloudTask,
    pub is_in_service: bool,
}

/// What holds only until the machine boots again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Boot {
    pub id: Option<String>,
    /// For each static pod's manifest, the files that have changed under its containers.
    #[serde(rename = "owedPods")]
    pub stale_static_pods: BTreeMap<NodePath, BTreeSet<NodePath>>,
    /// The invocation of the kubelet that is known to have reported to the API server.
    pub verified_kubelet: Option<String>,
    pub has_succeeded: bool,
    /// A run has tried to finish this boot on the stored generation.
    #[serde(rename = "hasTriedToComeBack")]
    pub has_tried_without_config: bool,
    /// What the Node's annotations were last set to.
    #[serde(rename = "notice")]
    pub rollout_status: Option<RolloutStatus>,
    /// No slot, cordon or taint of an earlier turn is left in the cluster.
    #[serde(rename = "hasGivenBack")]
    pub has_released_claim: bool,
    #[serde(rename = "vainTurn")]
    pub aborted_turn: Option<AbortedTurn>,
    /// Those that are done.
    pub cloud_tasks: Vec<CloudStep>,
    /// The value that each of the config's sysctls had before nodeup set it.
    pub sysctls: BTreeMap<String, String>,
    /// The files that have been written for editing, and that no verified generation has taken up yet.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub open_files: BTreeMap<NodePath, OpenFile>,
    /// The links that enable units, and that systemd already knows of through a copy in `/run`.
    #[serde(rename = "standIns")]
    pub early_links: BTreeSet<NodePath>,
    /// Why the node is not wholly as its generation has it until it reboots.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub reboot_reasons: BTreeSet<String>,
    /// Set if the OS asked for a reboot again just after the one that nodeup gave it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeated_reboot_request: Option<SystemTime>,
}

/// The node may have a slot, a cordon or a taint to release.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SlotClaim {
    pub rollout: Rollout,
    /// It has its slot, and is drained if its change needs that.
    pub is_granted: bool,
    /// Its change restarts nothing, so it has not been drained.
    #[serde(default)]
    pub keeps_pods: bool,
    /// The pool's kubeconfig, since the change may remove the file that this came from.
    pub credential: Option<Secret>,
    /// Since when it waits, in seconds since 1970. That is its place in a long queue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waits_since: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gates: Option<Gates>,
}

/// What a node has to show before its turn is over.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Gates {
    /// The number of the generation, and the fingerprint of the plan, that the node had before.
    pub generation: u64,
    pub fingerprint: Option<Sha256Digest>,
    /// The turn takes back a change that had not passed its gates, so nothing is blamed on it.
    pub is_withdrawal: bool,
    /// What was Ready before: the Node, and the pods of these DaemonSets.
    pub was_ready: bool,
    pub daemon_sets: BTreeSet<GatedDaemonSet>,
    /// The user's gate did not pass then.
    pub has_failed_before: bool,
    /// The boot that the turn has ended with a reboot.
    pub rebooted_from: Option<String>,
    /// The boot in which the node has passed them. Only its soak is then left.
    pub passed_in: Option<String>,
    pub soak: Option<Soak>,
    /// When a run last ended because the cluster could not tell whether the node has passed.
    pub undecided_at: Option<SystemTime>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GatedDaemonSet {
    /// That of the pod which was Ready.
    pub revision: DaemonSetRevision,
    /// The DaemonSet's own then, if it could be read.
    pub template_generation: Option<String>,
    /// An update was under way, which may take the pod at any time.
    pub was_updating: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Soak {
    /// What the pool knows the change by, and the name of its config.
    pub change: String,
    pub config: String,
    /// Only time in which the node was seen to be healthy is taken off.
    pub left: Duration,
    /// How often a healthy node has come to wait for a DaemonSet's new pod.
    #[serde(default)]
    pub replacements: usize,
}

/// A turn that drained the node, or tried to, and then changed nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AbortedTurn {
    pub config: String,
    pub at: SystemTime,
    pub cause: String,
}

/// What a node keeps in place of the defaults, where its config is silent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Installed {
    pub versions: BTreeMap<String, Version>,
    pub sandbox_image: Option<String>,
}

/// What worked just before a change. Only that is expected to work after it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Baseline {
    pub api_answered: bool,
    pub could_not_start_pods: bool,
    /// This is tried only if containerd changes.
    pub could_pull: bool,
    pub network: Network,
    /// By a sample image of each registry whose mirrors, trust or login change.
    pub registries: BTreeMap<String, RegistryBaseline>,
}

/// What the pods' network was seen to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Network {
    #[default]
    Unknown,
    Configured,
    GivesAddresses,
}

/// How the search for an image went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RegistryBaseline {
    /// None on a machine that was not yet a node.
    pub rank: Option<Rank>,
    /// The URLs of the hosts that were down.
    pub dead: BTreeSet<String>,
}

/// The best answer that any of a registry's hosts gave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Rank {
    Dead,
    /// A registry says that it lacks the image, or wants a login.
    Answers,
    Resolves,
}

/// For each of containerd's runtimes, a hash of its settings and its programs.
pub type Runtimes = BTreeMap<String, Sha256Digest>;

/// None stands for no file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OpenFile {
    /// The plan's `planned_digest`.
    pub planned: Option<Sha256Digest>,
    /// The plan's `config_digest`.
    pub config: Option<Sha256Digest>,
    /// What was on the disk before any edit.
    pub written: Option<(Sha256Digest, Mode)>,
}
