//! How a node becomes a member of its cluster.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::str::FromStr;

use derive_more::Display;
use nodeup_types::{Invalid, NodePath, Secret, Sha256Digest, Version};
use serde::{Deserialize, Serialize};

use crate::Source;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Join {
    pub bootstrap: Bootstrap,
    /// Empty if it is left to the host name, and that is not known yet.
    pub node_name: String,
    /// The kubelet's settings have a stand-in for a fact, so it must not join with them.
    pub is_provisional: bool,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub kubelet_version: Version,
    pub allow_skew: bool,
    pub ca_file: NodePath,
    /// The kubeconfig that the kubelet writes once it has a certificate.
    pub kubeconfig: NodePath,
    pub healthz_url: Option<String>,
    pub wait_for_ready: bool,
    /// The kubelet's variables that are in no file of nodeup's own. Its plugin gets them, and they may name a proxy.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub environment: BTreeMap<String, Secret>,
}

impl Join {
    pub fn is_direct(&self) -> bool {
        matches!(self.bootstrap, Bootstrap::Direct(_) | Bootstrap::Iam { bootstrap: None, .. })
    }

    /// The file of the plan that has the kubelet's IAM login, if it has one.
    pub fn iam_kubeconfig(&self) -> Option<&NodePath> {
        let Bootstrap::Iam { bootstrap, .. } = &self.bootstrap else { return None };
        Some(bootstrap.as_ref().unwrap_or(&self.kubeconfig))
    }

    /// Such a node has no name until kubeadm has joined it, and then has the one in its certificate.
    pub fn awaits_kubeadm(&self) -> bool {
        self.bootstrap == Bootstrap::Kubeadm && self.node_name.is_empty()
    }
}

/// Where the cluster is, and the credential that lets a new node in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Bootstrap {
    /// The kubelet exchanges a bootstrap token for a certificate.
    Token { server: String, trust: Trust, token: Source },
    /// It exchanges this kubeconfig's credential instead.
    Kubeconfig(Source),
    /// The kubelet logs in with this kubeconfig's own credential.
    Direct(Source),
    /// Someone else runs kubeadm, which writes the kubelet's config and credentials.
    Kubeadm,
    /// [`crate::Plan::enrolment`] gives the kubelet its certificate, and its kubeconfig is a file of the plan.
    Enrolled,
    /// The kubelet logs in as the `instance`'s role, by a kubeconfig and a CA that are files of the plan. If that is a
    /// `bootstrap` kubeconfig and not its own, it exchanges the login for a certificate.
    Iam { bootstrap: Option<NodePath>, instance: String },
    /// The node founds the cluster, and has nothing to join one with.
    Founder { server: String },
}

impl Bootstrap {
    pub fn sources(&self) -> Vec<&Source> {
        match self {
            Self::Token { trust: Trust::Bundle(ca), token, .. } => vec![ca, token],
            Self::Token { token: only, .. } | Self::Kubeconfig(only) | Self::Direct(only) => vec![only],
            Self::Enrolled | Self::Iam { .. } | Self::Kubeadm | Self::Founder { .. } => Vec::new(),
        }
    }

    /// Whether the node takes settings from kubeadm's ConfigMaps, if its cluster has them.
    pub fn reads_cluster_settings(&self) -> bool {
        !matches!(self, Self::Enrolled | Self::Iam { .. } | Self::Kubeadm)
    }

    /// Whether the two need the same files and flags, so that one can take the other's place in a plan.
    pub fn is_like(&self, other: &Self) -> bool {
        let way = |bootstrap: &Self| (matches!(bootstrap, Self::Direct(_)), *bootstrap == Self::Kubeadm);
        way(self) == way(other)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Trust {
    /// The CA in `cluster-info` whose public key has one of these hashes.
    Pins(Vec<Sha256Digest>),
    Bundle(Source),
}

/// What pods are told of the cluster's DNS.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterDns {
    pub addresses: Vec<IpAddr>,
    pub domain: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[display("{key}{}{value}:{effect}", if value.is_empty() { "" } else { "=" })]
pub struct Taint {
    pub key: String,
    #[serde(default)]
    pub value: String,
    pub effect: String,
}

impl FromStr for Taint {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let Some((pair, effect @ ("NoSchedule" | "PreferNoSchedule" | "NoExecute"))) = text.rsplit_once(':') else {
            return Err(Invalid::new(
                format!("the taint `{text}` does not end in an effect"),
                "write key=value:NoSchedule, or use PreferNoSchedule or NoExecute",
            ));
        };
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        Ok(Self { key: key.into(), value: value.into(), effect: effect.into() })
    }
}
