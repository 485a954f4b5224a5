//! The BootConfig, `kube_env.yaml`: who this node is, and where its config comes from.

use std::collections::BTreeMap;
use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nodeup_config::{Diagnostics, Documents, Input};
use nodeup_plan::Cloud;
use nodeup_render::settings::Data;
use nodeup_types::{Invalid, Located, Origin, Problems, Sha256Digest};

use crate::go::{AS_WRITTEN, Decode, field_named, go_struct};

/// A document with any of these keys is a BootConfig, not a native config.
const OWN_KEYS: [&str; 5] = ["CloudProvider", "ConfigBase", "ConfigServer", "InstanceGroupRole", "NodeupConfigHash"];

go_struct! {
    Document {
        "CloudProvider" cloud: Located<String>,
        "ClusterName" cluster_name: String,
        "InstanceGroupName" group: String,
        "InstanceGroupRole" role: Located<String>,
        "NodeupConfigHash" hash: Located<String>,
        "ConfigBase" config_base: String,
        "ConfigServer" server: Server,
        "APIServerIPs" api_addresses: Vec<Located<String>>,
        "EtcdIPs" etcd_addresses: Vec<Located<String>>,
    }
}

go_struct! {
    Server {
        "servers" urls: Vec<String>,
        "tlsServerName" name: String,
        "CACertificates" ca: String,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    ControlPlane,
    ApiServer,
    Node,
    Bastion,
}

impl Role {
    fn parse(text: &str) -> Result<Self, Invalid> {
        match text {
            "ControlPlane" => Ok(Self::ControlPlane),
            "APIServer" => Ok(Self::ApiServer),
            "Node" => Ok(Self::Node),
            "Bastion" => Ok(Self::Bastion),
            _ => Err(Invalid::new(
                format!("nodeup cannot build a node of the role {text:?}"),
                "use ControlPlane, APIServer, Node or Bastion",
            )),
        }
    }

    pub(crate) fn has_api_server(self) -> bool {
        matches!(self, Self::ControlPlane | Self::ApiServer)
    }
}

/// A BootConfig that has no errors.
pub struct Boot {
    pub(crate) document: Document,
    pub(crate) cloud: Cloud,
    pub(crate) role: Role,
    pub(crate) files: Documents,
    pub(crate) problems: Problems,
}

/// The kops-controllers that serve a node's config.
pub struct ConfigServer<'a> {
    pub urls: &'a [String],
    /// What their certificates must name, if not the host of each URL.
    pub tls_name: Option<&'a str>,
    pub ca: &'a str,
}

impl Boot {
    /// Returns None if the input is not a BootConfig.
    pub fn read(input: &Input) -> Option<Result<Self, Diagnostics>> {
        let (mut files, mut problems) = (Documents::default(), Problems::default());
        let data = files.read(input, &mut problems).filter(is_boot_config)?;
        Some(match decode(&data, &mut problems) {
            Some((document, cloud, role)) => Ok(Self { document, cloud, role, files, problems }),
            None => Err(files.diagnostics(&problems)),
        })
    }

    pub fn cloud(&self) -> Cloud {
        self.cloud
    }

    pub fn cluster_name(&self) -> &str {
        &self.document.cluster_name
    }

    pub fn has_api_server(&self) -> bool {
        self.role.has_api_server()
    }

    /// Returns the kops-controllers, if the node gets its config from them rather than from the state store.
    pub fn server(&self) -> Option<ConfigServer<'_>> {
        let server = &self.document.server;
        let tls_name = Some(server.name.as_str()).filter(|name| !name.is_empty());
        (!server.urls.is_empty()).then_some(ConfigServer { urls: &server.urls, tls_name, ca: &server.ca })
    }

    /// Returns the `/etc/hosts` entry that resolves kops-controller's name in a cluster without DNS.
    pub fn controller_hosts(&self) -> BTreeMap<String, Vec<IpAddr>> {
        let addresses: Vec<IpAddr> = self.document.api_addresses.iter().filter_map(|text| text.parse().ok()).collect();
        let name = format!("kops-controller.internal.{}", self.cluster_name());
        (!addresses.is_empty()).then_some((name, addresses)).into_iter().collect()
    }

    /// The cluster's folder in the state store.
    pub fn config_base(&self) -> Option<&str> {
        Some(self.document.config_base.trim_end_matches('/')).filter(|base| !base.is_empty())
    }

    /// The node's config, beneath the cluster's folder.
    pub fn node_config_path(&self) -> String {
        // kOps writes the role in lower case, and has a hyphen in this one.
        let folder = match self.role {
            Role::ControlPlane => "control-plane".into(),
            _ => self.document.role.to_ascii_lowercase(),
        };
        format!("igconfig/{folder}/{}/nodeupconfig.yaml", self.document.group)
    }

    /// Whether the BootConfig has the hash of the one NodeupConfig that it accepts.
    pub fn is_pinned(&self) -> bool {
        !self.document.hash.is_empty()
    }

    /// Checks the NodeupConfig against `NodeupConfigHash`. An empty hash accepts any config.
    pub fn check_hash(&self, Input { name, bytes }: &Input) -> Result<(), Invalid> {
        let actual = STANDARD.encode(Sha256Digest::of(bytes).as_bytes());
        if self.document.hash.is_empty() || *self.document.hash == actual {
            return Ok(());
        }
        Err(Invalid::new(
            format!("{name} has the hash {actual}, but this node's user data wants {}", *self.document.hash),
            "the cluster was likely updated after this instance was launched, so replace it with `kops rolling-update`",
        ))
    }
}

fn is_boot_config(data: &Located<Data>) -> bool {
    field_named(data, "apiVersion").is_none() && OWN_KEYS.iter().any(|key| field_named(data, key).is_some())
}

/// Returns None if the document has an error.
fn decode(data: &Located<Data>, problems: &mut Problems) -> Option<(Document, Cloud, Role)> {
    let document = Document::decode(data, problems);
    let place = |field: &Located<String>, key: &str| match field.origin.position {
        Some(_) => field.origin.clone(),
        None => Origin { key: key.into(), ..data.origin.clone() },
    };
    let cloud = problems.check(&place(&document.cloud, "CloudProvider"), document.cloud.parse());
    let role = problems.check(&place(&document.role, "InstanceGroupRole"), Role::parse(&document.role));
    if document.server.urls.is_empty() && (document.config_base.is_empty() || document.group.is_empty()) {
        problems.error(&data.origin, "there is neither ConfigServer nor ConfigBase with InstanceGroupName", AS_WRITTEN);
    } else if !document.server.urls.is_empty() && document.server.ca.is_empty() {
        problems.error(&data.origin, "ConfigServer has no CACertificates to trust the servers by", AS_WRITTEN);
    }
    (!problems.has_errors()).then_some((document, cloud?, role?))
}
