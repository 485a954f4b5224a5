//! What a plan leaves open, once a run has read its sources, fetched its downloads and asked its cluster.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_cluster::Endpoint;
use nodeup_fetch::Asset;
use nodeup_plan::{ClusterDns, Lookup};
use nodeup_types::{Mode, NodePath, Secret, Sha256Digest};

#[derive(Clone, Default)]
pub struct Resolved {
    /// The content of each file that is read or completed on the node, credentials included.
    pub contents: BTreeMap<NodePath, Lookup<Vec<u8>>>,
    /// Those contents that came from a source, as the source gave them.
    pub sourced: BTreeMap<NodePath, Vec<u8>>,
    /// The files that are secret because of what they copy.
    pub secret_copies: BTreeSet<NodePath>,
    /// The files that have been completed with a secret, and so are private whatever the plan says.
    pub given_secrets: BTreeSet<NodePath>,
    /// What each download holds, by its name in the plan. One that has never been fetched is absent.
    pub assets: BTreeMap<String, Asset>,
    /// What each file of the plan that comes from one of `assets` stands for.
    pub unpacked: BTreeMap<NodePath, Unpacked>,
    /// The names of the downloads that a dry run has left out, or that a real run is still fetching.
    pub missing_downloads: BTreeSet<String>,
    pub dns: Option<ClusterDns>,
    /// How the kubelet is to reach its server or, if that is not known yet, how it does now.
    pub endpoint: Option<Endpoint>,
    /// A new text for the kubelet's own kubeconfig, if that has to have another server, CA or user.
    pub kubeconfig: Option<String>,
    /// A certificate and its key that are to become the current ones of the kubelet's store.
    pub certificate: Option<Secret>,
    /// The kubelet has a valid credential.
    pub is_joined: bool,
    /// The kubelet has yet to register. With an IAM role, it has its credential before that.
    pub is_new: bool,
    /// None unless the plan makes this machine a control plane.
    pub role: Option<nodeup_kubeadm::Role>,
}

/// The paths that a download gives the node: one file, or the members of an archive.
#[derive(Clone, Default)]
pub struct Unpacked {
    pub files: Vec<(NodePath, Sha256Digest, Mode)>,
    pub directories: Vec<(NodePath, Mode)>,
    pub links: Vec<(NodePath, String)>,
}

impl Resolved {
    pub(crate) fn downloaded_files(&self) -> impl Iterator<Item = (&NodePath, Sha256Digest)> {
        self.unpacked.values().flat_map(|unpacked| &unpacked.files).map(|(path, digest, _)| (path, *digest))
    }

    pub(crate) fn downloaded_links(&self) -> BTreeSet<&NodePath> {
        self.unpacked.values().flat_map(|unpacked| &unpacked.links).map(|(path, _)| path).collect()
    }

    pub(crate) fn sourced_digests(&self) -> BTreeMap<NodePath, Sha256Digest> {
        self.sourced.iter().map(|(path, bytes)| (path.clone(), Sha256Digest::of(bytes))).collect()
    }
}
