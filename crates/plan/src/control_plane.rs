//! A control plane that kubeadm builds, and the steps by which it does.

use std::collections::BTreeMap;
use std::net::IpAddr;

use derive_more::Display;
use nodeup_types::{Date, GoDuration, Invalid, NodePath, Sha256Digest, Version};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{ClusterConfiguration, Source};

/// All control planes of a cluster are in this pool, so that they change one at a time.
pub const CONTROL_PLANE_POOL: &str = "control-plane";
/// The key of the taint that a control plane registers with, unless the config says otherwise.
pub const CONTROL_PLANE_TAINT: &str = "node-role.kubernetes.io/control-plane";
pub const DEFAULT_API_PORT: u16 = 6443;
pub const ADMIN_KUBECONFIG: &str = "/etc/kubernetes/admin.conf";
/// The plan's files beneath this are kubeadm's patches.
pub const KUBEADM_PATCHES: &str = "/etc/kubernetes/nodeup/patches";
/// The files in `/etc/kubernetes/pki` that all control planes share, as a certificate or public key and its key.
pub const SHARED_KEYS: [[&str; 2]; 4] = [
    ["ca.crt", "ca.key"],
    ["front-proxy-ca.crt", "front-proxy-ca.key"],
    ["etcd/ca.crt", "etcd/ca.key"],
    ["sa.pub", "sa.key"],
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlane {
    pub version: Version,
    pub kubeadm: NodePath,
    /// None for a node that never founds a cluster.
    pub founding: Option<Founding>,
    /// None for a node that follows the one that the cluster has.
    pub configuration: Option<ClusterConfiguration>,
    /// The keys of `takeOver.discard` that are about manifests.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub discarded_edits: Vec<String>,
    /// A hash of the patches, if there are any.
    pub patches: Option<Sha256Digest>,
    pub certificate_key: Option<Source>,
    /// By their names in [`SHARED_KEYS`].
    pub ca_files: BTreeMap<String, Source>,
    /// None leaves it to kubeadm, which takes that of the default route.
    pub address: Option<IpAddr>,
    pub port: u16,
    pub ignored_preflight_errors: Vec<String>,
}

/// What only `kubeadm init` reads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Founding {
    /// `HOST:PORT`.
    pub endpoint: String,
    /// The last day on which the node may found the cluster, if the config states one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Date>,
    pub token: Option<Source>,
    pub token_lifetime: Option<GoDuration>,
    pub kube_proxy: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Display)]
#[serde(tag = "step", rename_all = "kebab-case")]
pub enum KubeadmStep {
    #[display("write the CA files to /etc/kubernetes/pki")]
    WriteCaFiles,
    #[display("run kubeadm's preflight checks, and pull the control plane's images")]
    Preflight,
    #[display("kubeadm init: certs, kubeconfig, etcd, control-plane")]
    PrepareInit,
    #[display(
        "kubeadm init: upload-config, upload-certs, mark-control-plane, bootstrap-token, kubelet-finalize, addon"
    )]
    FinishInit,
    #[display("kubeadm join: control-plane-prepare")]
    PrepareJoin,
    #[display("check every etcd member, then kubeadm join: etcd-join, control-plane-join")]
    FinishJoin,
    #[display("point the kubelet at this node's API server")]
    UseOwnServer,
    #[display("take over the control plane as it is")]
    Adopt,
    #[display("check every etcd member, and keep a snapshot")]
    Snapshot,
    #[display("put back what an interrupted kubeadm has left missing")]
    Repair,
    #[display("kubeadm init phase upload-config kubeadm")]
    UploadConfiguration,
    /// Its names have changed.
    #[display("kubeadm init phase certs {certificate}")]
    Reissue { certificate: &'static str },
    #[display("kubeadm upgrade apply v{version}")]
    UpgradeCluster { version: Version },
    #[display("kubeadm upgrade node, at v{version}")]
    UpgradeNode { version: Version },
    #[display("kubeadm certs renew all")]
    Renew,
    #[display("kubeadm init phase kubeconfig kubelet")]
    ReissueKubelet,
    #[display("restart the control plane's static pods")]
    RestartPods,
    #[display("kubeadm init phase kubelet-finalize all")]
    FinalizeKubelet,
}

impl ControlPlane {
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        let token = self.founding.iter().flat_map(|founding| &founding.token);
        token.chain(&self.certificate_key).chain(self.ca_files.values())
    }

    /// Whether an upgrade may undo the edits at a key such as `manifests.etcd.spec`.
    pub fn discards(&self, key: &str) -> bool {
        let mut rests = self.discarded_edits.iter().filter_map(|start| key.strip_prefix(start.as_str()));
        rests.any(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// The steps that make a bare machine a control plane.
    pub fn first_steps(&self, founds: bool) -> Vec<KubeadmStep> {
        use KubeadmStep::*;
        let steps: &[KubeadmStep] = if founds {
            &[Preflight, PrepareInit, FinishInit]
        } else {
            &[Preflight, PrepareJoin, FinishJoin, UseOwnServer]
        };
        (!self.ca_files.is_empty()).then_some(WriteCaFiles).into_iter().chain(steps.iter().cloned()).collect()
    }

    /// The steps from a control plane with the `old` configuration. The first to get a new version upgrades the cluster.
    pub fn upgrade_steps(&self, old: &ClusterConfiguration, is_first: bool) -> Vec<KubeadmStep> {
        let mut steps = vec![KubeadmStep::Preflight, KubeadmStep::Snapshot];
        if let Some(new) = self.configuration.as_ref().filter(|new| *new != old) {
            steps.push(KubeadmStep::UploadConfiguration);
            steps.extend(old.renamed_certificates(new).map(|certificate| KubeadmStep::Reissue { certificate }));
        }
        let version = self.version.clone();
        steps.push(if is_first {
            KubeadmStep::UpgradeCluster { version }
        } else {
            KubeadmStep::UpgradeNode { version }
        });
        steps
    }

    /// A control plane goes forward by one minor version at most, and never back by one.
    pub fn check_step_from(&self, running: &Version) -> Result<(), Invalid> {
        let ((major, from), wanted) = (running.line(), &self.version);
        if wanted.line().1 < from {
            let cause = format!("the control plane runs {running}, and cannot go back to {wanted}");
            Err(Invalid::new(cause, format!("use {major}.{from} or {major}.{}", from + 1)))
        } else if wanted.line().1 > from + 1 {
            let cause = format!("the control plane runs {running}, and {wanted} would skip a minor version");
            Err(Invalid::new(cause, format!("upgrade every control plane to {major}.{} first", from + 1)))
        } else {
            Ok(())
        }
    }

    /// The refusals that need no machine.
    pub fn check_change_from(&self, old: &Self) -> Result<(), Invalid> {
        self.check_step_from(&old.version)?;
        self.configuration
            .as_ref()
            .zip(old.configuration.as_ref())
            .map_or(Ok(()), |(new, old)| new.check_change_from(old))
    }

    /// The steps on the first node to go from `old` to this, where there is no machine to look at.
    pub(crate) fn steps_since(&self, old: Option<&Self>) -> Vec<KubeadmStep> {
        let Some(old) = old else { return self.first_steps(self.founding.is_some()) };
        let configuration = old.configuration.as_ref().or(self.configuration.as_ref()).cloned().unwrap_or_default();
        let is_reconfigured = self.configuration.as_ref().is_some_and(|new| *new != configuration);
        let is_changed = is_reconfigured || (&old.version, old.patches) != (&self.version, self.patches);
        if is_changed { self.upgrade_steps(&configuration, old.version != self.version) } else { Vec::new() }
    }
}
