//! The plan and the resources in it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use nodeup_types::{
    Access, Account, Blob, GoDuration, Mode, NodePath, Secret, Sha256Digest, UNIT_DIRECTORY, UnitName, Version,
};
use serde::{Deserialize, Serialize};

use crate::{
    CloudTask, ClusterDns, Command, CredentialProviders, Download, Enrolment, Image, Inherited, Issuance, Issued, Join,
    Mount, Packages, Proxy, Rollout, Script, Source, Stored, StoredKind, Template,
};

/// Everything that a node should have.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    #[serde(default)]
    pub proxy: Option<Proxy>,
    /// Files of the plan whose certificates nodeup trusts from its first request, before they are written.
    #[serde(default)]
    pub trusted_cas: Vec<NodePath>,
    /// The deadline of each thing that a run waits for.
    pub timeout: GoDuration,
    /// Where its config came from, less any secret.
    pub origin: Vec<String>,
    /// Where the plan's unit files go.
    #[serde(default = "usual_unit_directory")]
    pub unit_directory: NodePath,
    /// Symbolic links, each with its target.
    #[serde(default)]
    pub links: BTreeMap<NodePath, NodePath>,
    /// The names in the block of `/etc/hosts` that kOps' markers enclose.
    #[serde(default)]
    pub hosts: BTreeMap<String, Vec<IpAddr>>,
    /// The name to give the machine.
    #[serde(default)]
    pub hostname: Option<String>,
    /// Swap is turned off, now and in `/etc/fstab`.
    #[serde(default)]
    pub disables_swap: bool,
    #[serde(default)]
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
    #[serde(default)]
    pub enrolment: Option<Enrolment>,
    #[serde(default)]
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
    #[serde(default)]
    pub kubelet_directory: Option<NodePath>,
    #[serde(default)]
    pub credential_providers: Option<CredentialProviders>,
    #[serde(default)]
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
}

fn usual_unit_directory() -> NodePath {
    NodePath::fixed(UNIT_DIRECTORY)
}

impl Plan {
    pub fn new(timeout: GoDuration) -> Self {
        Self {
            files: BTreeMap::new(),
            directories: BTreeSet::new(),
            downloads: BTreeMap::new(),
            units: BTreeMap::new(),
            modules: Vec::new(),
            sysctls: Vec::new(),
            cri_socket: None,
            join: None,
            no_proxy: Vec::new(),
            proxy: None,
            trusted_cas: Vec::new(),
            timeout,
            origin: Vec::new(),
            unit_directory: usual_unit_directory(),
            links: BTreeMap::new(),
            hosts: BTreeMap::new(),
            hostname: None,
            disables_swap: false,
            packages: None,
            mounts: Vec::new(),
            images: BTreeMap::new(),
            pinned_images: BTreeSet::new(),
            enrolment: None,
            issuance: None,
            scripts: Vec::new(),
            is_preparation: false,
            accounts: BTreeMap::new(),
            directory_access: BTreeMap::new(),
            cloud_tasks: Vec::new(),
            kubelet_directory: None,
            credential_providers: None,
            rollout: None,
            unregistered_name: None,
            config_digest: None,
            inherited: None,
            checkpoints: BTreeMap::new(),
        }
    }

    /// None if no kubelet is to run.
    pub fn node_name(&self) -> Option<&str> {
        self.join.as_ref().map(|join| &join.node_name).or(self.unregistered_name.as_ref()).map(String::as_str)
    }

    /// The file at a path, or else the archive that is unpacked above it.
    pub fn file_or_tree_at(&self, path: &NodePath) -> Option<&File> {
        let above = path.ancestors().filter_map(|directory| self.files.get(&directory.join("*")));
        self.files.get(path).or_else(|| above.into_iter().find(|file| matches!(file.content, Content::Tree { .. })))
    }

    /// The version of each download that has one.
    pub fn versions(&self) -> BTreeMap<String, Version> {
        self.downloads.iter().filter_map(|(name, download)| Some((name.clone(), download.version.clone()?))).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct File {
    pub content: Content,
    pub mode: Mode,
    pub owner: String,
    pub group: String,
    /// Units that read this file, beyond those whose unit file says so.
    pub restarts: Vec<UnitName>,
    pub upkeep: Upkeep,
    /// Run in order. One that several changed files name runs once, at its last place.
    #[serde(default, rename = "onChange")]
    pub on_change: Vec<Command>,
    /// The agent that set a node up wrote the same thing in other words, so a take-over sets nothing off.
    #[serde(default, rename = "isInherited", skip_serializing_if = "std::ops::Not::not")]
    pub is_inherited: bool,
    /// The config leaves its mode open, so it is private if what it copies is.
    #[serde(default, rename = "followsSource", skip_serializing_if = "std::ops::Not::not")]
    pub follows_source: bool,
    /// The config says that it is no secret, so nothing in it is taken for a credential.
    #[serde(default, rename = "showsWhole", skip_serializing_if = "std::ops::Not::not")]
    pub shows_whole: bool,
}

impl File {
    /// A file of root's that anyone may read.
    pub fn new(content: Content) -> Self {
        let (owner, group) = ("root".to_owned(), "root".to_owned());
        Self {
            content,
            mode: Mode::PUBLIC,
            owner,
            group,
            restarts: Vec::new(),
            upkeep: Upkeep::Mend,
            on_change: Vec::new(),
            is_inherited: false,
            follows_source: false,
            shows_whole: false,
        }
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::new(Content::Text(text.into()))
    }

    /// A text that only root may read, and that is never shown.
    pub fn secret(text: impl Into<Vec<u8>>) -> Self {
        Self::new(Content::Secret(Secret::new(text))).mode(Mode::PRIVATE)
    }

    pub fn mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    pub fn upkeep(self, upkeep: Upkeep) -> Self {
        Self { upkeep, ..self }
    }

    pub fn restarts(mut self, unit: UnitName) -> Self {
        self.restarts.push(unit);
        self
    }

    pub fn inherited(self) -> Self {
        Self { is_inherited: true, ..self }
    }

    pub fn on_change(mut self, command: Command) -> Self {
        self.on_change.push(command);
        self
    }
}

/// What happens to a file after it is first written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Upkeep {
    /// It is kept as the plan says.
    Mend,
    /// Others may take it over. It is replaced or removed only while it is as we wrote it.
    Seed,
    /// It is mended, but it is read only to join, so on a joined node a change restarts nothing.
    UntilJoined,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Content {
    Text(String),
    Binary(Blob),
    Secret(Secret),
    /// A download, or one member of it.
    Download {
        name: String,
        member: Option<String>,
    },
    /// Each file in one directory of an archive whose name fits the path's, which ends in `*`.
    EveryMember {
        name: String,
        /// Such as `bin/`. Empty for the top.
        #[serde(default)]
        within: String,
    },
    Stored(Stored),
    /// A part of the certificate that [`Plan::enrolment`] or [`Plan::issuance`] has under this name.
    Issued {
        name: String,
        part: Issued,
    },
    /// All of an archive, beneath the directory of a path that ends in `/*`. The mode is the most that a member gets.
    Tree {
        name: String,
    },
    /// Read on the node.
    Sourced {
        source: Source,
        is_secret: bool,
    },
    /// The variables for a proxy whose URL is read on the node.
    ProxyEnvironment {
        url: Source,
        no_proxy: Vec<String>,
    },
    Template(Template),
    /// The CA bundle that [`Plan::join`] leads to.
    ClusterCa,
    /// A kubeconfig with the credential of [`Plan::join`].
    BootstrapKubeconfig,
    /// A kubelet config that the cluster's DNS settings complete, its domain only if `domain` is set.
    AwaitingDns {
        text: String,
        domain: bool,
    },
}

impl Content {
    pub fn from_source(source: Source, is_secret: bool) -> Self {
        match source {
            Source::Inline(secret) if is_secret => Self::Secret(secret),
            Source::Inline(bytes) => String::from_utf8(bytes.expose().to_vec())
                .map_or_else(|error| Self::Binary(Blob(error.into_bytes())), Self::Text),
            source => Self::Sourced { source, is_secret },
        }
    }

    /// The text of [`Content::AwaitingDns`]. Until `dns` is known, a comment stands in for it.
    pub fn complete_dns(text: &str, domain: bool, dns: Option<&ClusterDns>) -> String {
        let Some(dns) = dns else {
            let keys = if domain { "clusterDNS and clusterDomain" } else { "clusterDNS" };
            return format!("{text}# {keys}: from the ConfigMap kube-system/kubelet-config, at join\n");
        };
        let domain = if domain { format!("clusterDomain: {}\n", serde_json::json!(dns.domain)) } else { String::new() };
        format!("{text}clusterDNS: {}\n{domain}", serde_json::json!(dns.addresses))
    }

    pub fn is_secret(&self) -> bool {
        self.holds_key()
            || matches!(
                self,
                Self::Secret(_)
                    | Self::Sourced { is_secret: true, .. }
                    | Self::ProxyEnvironment { .. }
                    | Self::Stored(Stored { kind: StoredKind::Secret, .. })
                    | Self::Template(_)
                    | Self::BootstrapKubeconfig
            )
    }

    /// Whether it has a private key in it.
    pub fn holds_key(&self) -> bool {
        matches!(
            self,
            Self::Stored(Stored { kind: StoredKind::Key, .. })
                | Self::Issued { part: Issued::Key | Issued::Kubeconfig { .. }, .. }
        )
    }

    /// The name of the download that it comes from.
    pub fn download(&self) -> Option<&str> {
        match self {
            Self::Download { name, .. } | Self::EveryMember { name, .. } | Self::Tree { name } => Some(name),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Unit {
    pub source: UnitSource,
    pub wanted: Wanted,
    /// Its failure fails the run. Otherwise it is a warning.
    pub required: bool,
    /// Files that its commands name, but whose change is no reason to restart it.
    pub indifferent_to: Vec<NodePath>,
}

impl Wanted {
    pub fn is_off(self) -> bool {
        matches!(self, Self::Disabled | Self::Masked)
    }
}

impl Unit {
    pub fn new(source: UnitSource, wanted: Wanted) -> Self {
        Self { source, wanted, required: false, indifferent_to: Vec::new() }
    }

    /// The units that these keys of its `[Unit]` section name, if the plan has its text.
    pub fn named(&self, keys: &[&str]) -> Vec<UnitName> {
        match &self.source {
            UnitSource::Text(text) => crate::UnitFile::parse(text).units("Unit", keys).into_iter().collect(),
            UnitSource::Os(_) => Vec::new(),
        }
    }

    pub fn required(self) -> Self {
        Self { required: true, ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum UnitSource {
    Text(String),
    /// The OS's own unit file, if its place is known.
    Os(Option<NodePath>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Wanted {
    /// Started now and at every boot.
    Running,
    /// Its file is written, and systemd starts it when something needs it.
    Defined,
    /// Stopped, and not started at boot.
    Disabled,
    /// Stopped, and nothing can start it.
    Masked,
}

/// A module to load or a sysctl to set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelSetting<V> {
    pub name: String,
    pub value: V,
    /// The config asks for it, so failing to set it fails the run. A default only warns.
    pub required: bool,
}
