//! What nodeup remembers of a control plane. It is part of the stored state.

use nodeup_plan::{ClusterConfiguration, ControlPlane};
use nodeup_types::{Sha256Digest, Version};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    /// None until the node has become a control plane, or has been taken over as one.
    pub applied: Option<Applied>,
    /// What has begun and not ended.
    pub pending: Option<Operation>,
    /// kubeadm's preflight checks fail once it has written anything, so an init or a join passes them only once.
    pub has_passed_preflight: bool,
    /// Those that an unfinished join has written its manifests with. It writes them only until it has an etcd member.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub join_patches: Option<Sha256Digest>,
}

/// What the static pods were last made from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Applied {
    pub version: Version,
    pub configuration: ClusterConfiguration,
    pub patches: Option<Sha256Digest>,
    /// What this node founded the cluster with.
    pub kube_proxy: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Operation {
    Init,
    Join,
    Adopt,
    /// To a new version, or to new settings at the same one.
    Upgrade {
        version: Version,
        is_first: bool,
    },
    Renew,
}

impl Record {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether the static pods are, or are becoming, other than this plan has them.
    pub fn differs_from(&self, wanted: &ControlPlane) -> bool {
        matches!(self.pending, Some(Operation::Upgrade { .. }))
            || self.applied.as_ref().is_some_and(|applied| applied.differs_from(wanted))
    }
}

impl Applied {
    pub(crate) fn differs_from(&self, wanted: &ControlPlane) -> bool {
        (&self.version, self.patches) != (&wanted.version, wanted.patches)
            || wanted.configuration.as_ref().is_some_and(|configuration| *configuration != self.configuration)
    }
}
