//! Everything that a node should have.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use nodeup_types::{Access, Account, GoDuration, NodePath, Secret, Sha256Digest, UNIT_DIRECTORY, UnitName, Version};
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::{
    Bootstrap, CloudTask, Content, ControlPlane, CredentialProviders, Download, Enrolment, File, Image, Inherited,
    Issuance, Join, KUBEADM_FLAGS, KUBEADM_INSTANCE_CONFIG, KUBELET_UNIT, KernelSetting, Mount, Packages, Proxy,
    Rollout, Script, Source, Unit, UnitFile, UnitSource, split_words,
};

/// A node stores its plan, so the serialized form is part of the state's format: a new field needs a default.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, SmartDefault)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub files: BTreeMap<NodePath, File>,
    /// Directories that must exist though no file of the plan is in them.
    pub directories: BTreeSet<NodePath>,
    pub downloads: BTreeMap<String, Download>,
    pub units: BTreeMap<UnitName, Unit>,
    pub modules: Vec<KernelSetting<()>>,
    pub sysctls: Vec<KernelSetting<String>>,
    /// The socket on which the container runtime must answer.
    pub cri_socket: Option<NodePath>,
    pub join: Option<Join>,
    /// Hosts and networks that are never reached through a proxy.
    pub no_proxy: Vec<String>,
    pub proxy: Option<Proxy>,
    /// Files of the plan whose certificates nodeup trusts from its first request, before they are written.
    #[serde(default)]
    pub trusted_cas: Vec<NodePath>,
    /// The deadline of each thing that a run waits for.
    #[default(GoDuration(Duration::ZERO))]
    pub timeout: GoDuration,
    /// Where its config came from, less any secret.
    pub origin: Vec<String>,
    /// Where the plan's unit files go.
    #[serde(default = "usual_unit_directory")]
    #[default(usual_unit_directory())]
    pub unit_directory: NodePath,
    /// Symbolic links, each with its target.
    #[serde(default)]
    pub links: BTreeMap<NodePath, NodePath>,
    /// The names in the block of `/etc/hosts` that kOps' markers enclose.
    #[serde(default)]
    pub hosts: BTreeMap<String, Vec<IpAddr>>,
    /// The name to give the machine.
    pub hostname: Option<String>,
    /// Swap is turned off, now and in `/etc/fstab`.
    #[serde(default)]
    pub disables_swap: bool,
    pub packages: Option<Packages>,
    /// In the order to mount them.
    #[serde(default)]
    pub mounts: Vec<Mount>,
    /// By reference if it is pulled, and otherwise by the name of its archive.
    #[serde(default)]
    pub images: BTreeMap<String, Image>,
    /// What garbage collection must spare: keys of `images`, and names of images that are pinned if they are there.
    #[serde(default)]
    pub pinned_images: BTreeSet<String>,
    pub enrolment: Option<Enrolment>,
    pub issuance: Option<Issuance>,
    /// In the order in which they run.
    #[serde(default)]
    pub scripts: Vec<Script>,
    /// It makes a machine ready to become a node, and no node.
    #[serde(default)]
    pub is_preparation: bool,
    #[serde(default)]
    pub accounts: BTreeMap<String, Account>,
    /// For those of `directories` that are not root's, with mode 0755.
    #[serde(default)]
    pub directory_access: BTreeMap<NodePath, Access>,
    #[serde(default)]
    pub cloud_tasks: Vec<CloudTask>,
    /// Where the kubelet keeps its data, if not in the usual place.
    pub kubelet_directory: Option<NodePath>,
    pub credential_providers: Option<CredentialProviders>,
    pub rollout: Option<Rollout>,
    /// The name of a node whose kubelet runs and registers no Node, so that there is no `join`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unregistered_name: Option<String>,
    /// A hash of what its config says, which no release of nodeup changes. It covers secrets, so it is never shown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_digest: Option<Sha256Digest>,
    /// The cluster's settings that it was rendered with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inherited: Option<Inherited>,
    /// The kubelet's checkpoints, each with the policy that it has to be of.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub checkpoints: BTreeMap<NodePath, String>,
    /// The keys that its config states or discards. A take-over may change no other setting, unless this is None.
    /// It matters only before a node has a generation, so it is not stored.
    #[serde(skip)]
    pub decided_settings: Option<BTreeSet<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control_plane: Option<ControlPlane>,
    /// Variables for nodeup's own requests, over those of its process.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub environment: BTreeMap<String, Secret>,
    /// The files that may be written ahead of a run, for someone's scripts to edit.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub editable: BTreeSet<NodePath>,
    /// The paths at which `files` has such an edit, each with the [`Plan::planned_digest`] from before it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub edited: BTreeMap<NodePath, Option<Sha256Digest>>,
    /// The nodeup that the node is to run. It has replaced itself before it applies the plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<Download>,
    /// The files that take effect only at a boot.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub read_at_boot: BTreeSet<NodePath>,
}

fn usual_unit_directory() -> NodePath {
    NodePath::fixed(UNIT_DIRECTORY)
}

impl Plan {
    pub fn new(timeout: GoDuration) -> Self {
        Self { timeout, ..Self::default() }
    }

    /// None if no kubelet is to run.
    pub fn node_name(&self) -> Option<&str> {
        self.join.as_ref().map(|join| &join.node_name).or(self.unregistered_name.as_ref()).map(String::as_str)
    }

    /// The link to the kubelet's current client certificate and key, which it moves at each rotation.
    pub fn kubelet_certificate(&self) -> NodePath {
        let command = match self.units.get(&UnitName::fixed(KUBELET_UNIT)).map(|unit| &unit.source) {
            Some(UnitSource::Text(text)) => UnitFile::parse(text).value("Service", "ExecStart").and_then(split_words),
            _ => None,
        };
        let stated = command.iter().flatten().rev().find_map(|word| word.strip_prefix("--cert-dir=")?.parse().ok());
        stated.unwrap_or(NodePath::fixed("/var/lib/kubelet/pki")).join("kubelet-client-current.pem")
    }

    /// Whether the kubelet is left for kubeadm to start.
    pub fn awaits_kubeadm(&self) -> bool {
        self.join.as_ref().is_some_and(Join::awaits_kubeadm)
    }

    /// The file at a path, or else the archive that is unpacked above it.
    pub fn file_or_tree_at(&self, path: &NodePath) -> Option<&File> {
        let above = path.ancestors().filter_map(|directory| self.files.get(&directory.join("*")));
        self.files.get(path).or_else(|| above.into_iter().find(|file| matches!(file.content, Content::Tree { .. })))
    }

    /// A hash of what the config gives a path, whatever edit has taken its place. It covers secrets.
    pub fn planned_digest(&self, path: &NodePath) -> Option<Sha256Digest> {
        let unedited = || Some(Sha256Digest::of(serde_json::to_vec(&self.files.get(path)?.content).ok()?));
        self.edited.get(path).copied().unwrap_or_else(unedited)
    }

    /// Whether only nodeup starts the kubelet after a boot.
    pub fn starts_kubelet_at_boot(&self) -> bool {
        self.units.get(&UnitName::fixed(KUBELET_UNIT)).is_some_and(|unit| unit.waits_for_agent)
    }

    /// Whether a node in service reboots in its turn when it is asked to.
    pub fn reboots_in_turn(&self) -> bool {
        self.rollout.as_ref().is_some_and(|rollout| rollout.reboots)
    }

    /// Equal for two plans that make the same node.
    pub fn fingerprint(&self) -> Sha256Digest {
        Sha256Digest::of(serde_json::to_vec(&self.normalized()).unwrap_or_default())
    }

    /// The plan without the fields that make no difference to the node.
    pub fn normalized(&self) -> Self {
        let mut plan =
            Self { origin: Vec::new(), timeout: GoDuration(Duration::ZERO), config_digest: None, ..self.clone() };
        if let Some(Bootstrap::Token { token, .. }) = plan.join.as_mut().map(|join| &mut join.bootstrap) {
            *token = Source::Exec(Vec::new());
        }
        for file in plan.files.values_mut() {
            file.follows_source = false;
            file.shows_whole = false;
        }
        plan.decided_settings = None;
        plan.rollout.iter_mut().for_each(|rollout| rollout.secrets = None);
        plan
    }

    /// Takes out what a worker has for `kubeadm upgrade node`. The renderer adds the file only together with the link,
    /// so a config's own file at that path stays.
    pub fn remove_kubeadm_upgrade_inputs(&mut self) {
        if self.links.remove(KUBEADM_INSTANCE_CONFIG).is_some() {
            self.files.remove(KUBEADM_FLAGS);
        }
    }

    /// Whether this plan gives a node that has `current` a kubelet of another minor version.
    pub fn changes_kubelet_minor(&self, current: Option<&Self>) -> bool {
        let minor = |plan: &Self| Some(plan.join.as_ref()?.kubelet_version.line());
        current.and_then(minor).zip(minor(self)).is_some_and(|(old, new)| old != new)
    }

    /// The hash of the cluster's settings in this plan, unless `earlier` was rendered with the same.
    pub fn inherited_since(&self, earlier: &Self) -> Option<Sha256Digest> {
        if self.inherited == earlier.inherited { None } else { self.inherited.as_ref().map(Inherited::digest) }
    }

    /// The version of each download that has one.
    pub fn versions(&self) -> BTreeMap<String, Version> {
        self.downloads.iter().filter_map(|(name, download)| Some((name.clone(), download.version.clone()?))).collect()
    }
}
