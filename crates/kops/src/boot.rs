//! The BootConfig, `kube_env.yaml`: who this node is, and where its config comes from.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nodeup_plan::Cloud;
use nodeup_render::settings::Data;
use nodeup_types::{Invalid, Located, Origin, Problems, Sha256Digest};

use crate::go::{Decode, field_named, go_struct};

/// Any one of these tells the document from a native config.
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

    /// Its folder in the state store.
    pub(crate) fn folder(self) -> &'static str {
        match self {
            Self::ControlPlane => "control-plane",
            Self::ApiServer => "apiserver",
            Self::Node => "node",
            Self::Bastion => "bastion",
        }
    }
}

pub(crate) fn is_boot_config(data: &Located<Data>) -> bool {
    field_named(data, "apiVersion").is_none() && OWN_KEYS.iter().any(|key| field_named(data, key).is_some())
}

/// None if nothing can be done with it.
pub(crate) fn read(data: &Located<Data>, problems: &mut Problems) -> Option<(Document, Cloud, Role)> {
    let document = Document::decode(data, problems);
    let place = |field: &Located<String>, key: &str| match field.origin.position {
        Some(_) => field.origin.clone(),
        None => Origin { key: key.into(), ..data.origin.clone() },
    };
    let cloud = problems.check(&place(&document.cloud, "CloudProvider"), document.cloud.parse());
    let role = problems.check(&place(&document.role, "InstanceGroupRole"), Role::parse(&document.role));
    let remedy = "use the file as kOps wrote it";
    if document.server.urls.is_empty() && (document.config_base.is_empty() || document.group.is_empty()) {
        problems.error(&data.origin, "there is neither ConfigServer nor ConfigBase with InstanceGroupName", remedy);
    } else if !document.server.urls.is_empty() && document.server.ca.is_empty() {
        problems.error(&data.origin, "ConfigServer has no CACertificates to trust the servers by", remedy);
    }
    Some((document, cloud?, role?)).filter(|_| !problems.has_errors())
}

impl Document {
    /// An empty hash checks nothing.
    pub(crate) fn check_hash(&self, name: &str, bytes: &[u8]) -> Result<(), Invalid> {
        let actual = STANDARD.encode(Sha256Digest::of(bytes).as_bytes());
        if self.hash.is_empty() || *self.hash == actual {
            return Ok(());
        }
        Err(Invalid::new(
            format!("{name} has the hash {actual}, but this node's user data wants {}", *self.hash),
            "the cluster was likely updated after this instance was launched, so replace it with `kops rolling-update`",
        ))
    }
}
