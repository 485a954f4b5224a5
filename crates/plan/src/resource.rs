//! The files, units and kernel settings of a plan.

use nodeup_types::{Blob, Mode, NodePath, Secret, UnitName};
use serde::{Deserialize, Serialize};

use crate::{ClusterDns, Command, Issued, Source, Stored, StoredKind, Template};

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
    pub is_reworded: bool,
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
            upkeep: Upkeep::Enforce,
            on_change: Vec::new(),
            is_reworded: false,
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

    pub fn reworded(self) -> Self {
        Self { is_reworded: true, ..self }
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
    #[serde(rename = "mend")]
    Enforce,
    /// Others may take it over. It is replaced or removed only while it is as we wrote it.
    Seed,
    /// It is enforced, but it is read only to join, so on a joined node a change restarts nothing.
    UntilJoined,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Content {
    /// Shown in diffs, with anything that looks like a credential masked.
    Text(String),
    /// Bytes that are not UTF-8.
    Binary(Blob),
    /// Never shown.
    Secret(Secret),
    /// A download, or one member of it.
    Download { name: String, member: Option<String> },
    /// Each file in one directory of an archive whose name fits the path's, which ends in `*`.
    EveryMember {
        name: String,
        /// Such as `bin/`. Empty for the top.
        #[serde(default)]
        within: String,
    },
    /// From kOps' state store.
    Stored(Stored),
    /// A part of the certificate that [`Plan::enrolment`] or [`Plan::issuance`] has under this name.
    Issued { name: String, part: Issued },
    /// All of an archive, beneath the directory of a path that ends in `/*`. The mode is the most that a member gets.
    Tree { name: String },
    /// Read on the node.
    Sourced { source: Source, is_secret: bool },
    /// The variables for a proxy whose URL is read on the node.
    ProxyEnvironment { url: Source, no_proxy: Vec<String> },
    /// A text whose secrets are filled in on the node.
    Template(Template),
    /// The CA bundle that [`Plan::join`] leads to.
    ClusterCa,
    /// A kubeconfig with the credential of [`Plan::join`].
    BootstrapKubeconfig,
    /// A kubelet config that the cluster's DNS settings complete, its domain only if `domain` is set.
    AwaitingDns { text: String, domain: bool },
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
    /// It is not enabled, so after a boot it is nodeup's run that starts it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub waits_for_agent: bool,
}

impl Wanted {
    pub fn is_off(self) -> bool {
        matches!(self, Self::Disabled | Self::Masked)
    }
}

impl Unit {
    pub fn new(source: UnitSource, wanted: Wanted) -> Self {
        Self { source, wanted, required: false, indifferent_to: Vec::new(), waits_for_agent: false }
    }

    /// The units that these keys of its `[Unit]` section name, if the plan has its text.
    pub fn named(&self, keys: &[&str]) -> Vec<UnitName> {
        match &self.source {
            UnitSource::Text(text) => crate::UnitFile::parse(text).units("Unit", keys),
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

impl Template {
    /// With no secret it is an ordinary file.
    pub fn into_file(self) -> File {
        if self.sources().next().is_none() {
            return File::text(self.masked());
        }
        File::new(Content::Template(self)).mode(Mode::PRIVATE)
    }
}
