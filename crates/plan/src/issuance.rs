//! Certificates that a control-plane node issues to itself, and what it takes from the key store.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_types::Secret;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Issuance {
    /// By the name that [`crate::Content::Issued`] has for each.
    pub certificates: BTreeMap<String, Leaf>,
    /// By signer. Never stored, since a node that only signs with a key must not keep it.
    #[serde(skip)]
    pub authorities: BTreeMap<String, Authority>,
    pub registration: Option<Registration>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Leaf {
    /// Such as `kubernetes-ca`.
    pub signer: String,
    /// Which of the signer's keys is to sign.
    pub keypair_id: String,
    pub usage: Usage,
    pub common_name: String,
    pub organizations: Vec<String>,
    /// DNS names and addresses.
    pub alternate_names: BTreeSet<String>,
    /// Its file holds the signer's certificate too.
    pub has_chain: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Usage {
    Client,
    Server,
}

/// A signer's certificate and key, in PEM.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Authority {
    pub certificate: String,
    pub key: Secret,
}

/// The service accounts' public keys, which the node publishes to kOps' discovery service.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Registration {
    pub url: String,
    pub namespace: String,
    pub name: String,
    /// The one of [`Issuance::certificates`] that the service is called with.
    pub client: String,
    /// The trusted certificates of the service accounts' keyset, in PEM, by ID.
    pub keys: BTreeMap<String, String>,
}

/// Something of the state store's, which offline commands do not read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stored {
    pub kind: StoredKind,
    /// What it is, in words that give nothing away.
    pub reference: String,
    /// Never stored, since it may be a signer's key. Without it, the file is left as it is.
    #[serde(skip)]
    pub value: Option<Secret>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StoredKind {
    Certificate,
    Key,
    Secret,
}
