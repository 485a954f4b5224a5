//! What finding a node's credentials starts from.

use futures_util::future::LocalBoxFuture;
use nodeup_host::Root;
use nodeup_plan::{ClusterDns, Lookup, Plan, Reach, Source};
use nodeup_types::Sha256Digest;
use serde::{Deserialize, Serialize};

use crate::Error;

pub struct Request<'a> {
    pub root: &'a Root,
    pub plan: &'a Plan,
    /// The plan that the node has now.
    pub previous: Option<&'a Plan>,
    /// What earlier runs have learned from the cluster.
    pub known_ca: Option<&'a DiscoveredCa>,
    pub known_dns: Option<&'a ClusterDns>,
    /// The node is a control plane, or founds one, so kubeadm issues its credentials on the node itself.
    pub is_own_issuer: bool,
    pub reach: Reach,
    pub sources: &'a dyn Sources,
    pub warn: Box<dyn Fn(String) + 'a>,
}

/// Reads the sources that a config names. The engine does that, with the config's proxy and CAs in force.
pub trait Sources {
    /// `key` is the source's place in the config, for an error.
    fn read<'a>(
        &'a self,
        source: &'a Source,
        key: &'a str,
        reach: Reach,
    ) -> LocalBoxFuture<'a, Result<Lookup<Vec<u8>>, Error>>;
}

/// The CA that `cluster-info` gave, and the pins that it was checked against. It is part of the stored state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DiscoveredCa {
    pub pins: Vec<Sha256Digest>,
    pub pem: String,
}
