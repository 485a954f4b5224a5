//! What a config needs from the state store, and the formats that it has there.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nodeup_config::{Documents, Input};
use nodeup_types::{Invalid, Located, Problems, Secret};

use crate::go::{Decode, Ignored, go_struct};

pub(crate) const CLUSTER_CA: &str = "kubernetes-ca";
pub(crate) const SERVICE_ACCOUNTS: &str = "service-account";
pub(crate) const DOCKER_CONFIG: &str = "dockerconfig";
pub(crate) const ENCRYPTION_CONFIG: &str = "encryptionconfig";
/// The users that early clusters had static tokens for.
pub(crate) const TOKEN_USERS: [&str; 9] = [
    "admin",
    "kube",
    "kube-proxy",
    "kubelet",
    "system:controller_manager",
    "system:dns",
    "system:logging",
    "system:monitoring",
    "system:scheduler",
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Object {
    /// A pod's manifest, by its URL as the config has it.
    Manifest(String),
    Keyset(String),
    Secret(String),
}

impl Object {
    pub fn is_secret(&self) -> bool {
        !matches!(self, Self::Manifest(_))
    }

    /// Whether a cluster may lack this object.
    pub fn is_optional(&self) -> bool {
        matches!(self, Self::Secret(name) if name != ENCRYPTION_CONFIG)
    }
}

/// What has been fetched for a config.
#[derive(Debug, Default)]
pub struct StoreObjects {
    pub(crate) manifests: BTreeMap<String, Vec<u8>>,
    pub(crate) keysets: BTreeMap<String, BTreeMap<String, Keypair>>,
    /// None for a command that reads no secret.
    pub secrets: Option<BTreeMap<String, Secret>>,
    /// The `OS_*` variables, for OpenStack's cloud config.
    pub environment: BTreeMap<String, String>,
}

/// A certificate and its key, in PEM.
#[derive(Debug)]
pub(crate) struct Keypair {
    pub(crate) certificate: Option<String>,
    pub(crate) key: Option<Secret>,
}

go_struct! { StoredSecret { "Data" data: String, } ignores ".." }
go_struct! { Keyset { "spec" spec: KeysetSpec, } ignores ".." }
go_struct! { KeysetSpec { "keys" keys: Vec<KeysetItem>, } ignores ".." }
go_struct! {
    KeysetItem {
        "id" id: String,
        "distrustTimestamp" distrusted: Option<Located<Ignored>>,
        "publicMaterial" certificate: String,
        "privateMaterial" key: String,
    }
    ignores ".."
}

impl StoreObjects {
    /// Decodes an object of the state store and keeps it. No error quotes its content.
    pub fn add(&mut self, object: &Object, input: Input) -> Result<(), Invalid> {
        let damaged = |what: &str| {
            Invalid::new(format!("{} is not a {what} of kOps'", input.name), "restore it from the store's history")
        };
        match object {
            Object::Manifest(url) => _ = self.manifests.insert(url.clone(), input.bytes),
            Object::Secret(name) => {
                let secret = decode::<StoredSecret>(&input).and_then(|secret| STANDARD.decode(secret.data).ok());
                self.secrets
                    .get_or_insert_default()
                    .insert(name.clone(), Secret::new(secret.ok_or_else(|| damaged("secret"))?));
            }
            Object::Keyset(name) => {
                let keyset = decode(&input).and_then(trusted_keypairs).ok_or_else(|| damaged("keyset"))?;
                self.keysets.insert(name.clone(), keyset);
            }
        }
        Ok(())
    }
}

fn decode<T: Decode>(input: &Input) -> Option<T> {
    let mut problems = Problems::default();
    let decoded = T::decode(&Documents::default().read(input, &mut problems)?, &mut problems);
    (!problems.has_errors()).then_some(decoded)
}

fn trusted_keypairs(keyset: Keyset) -> Option<BTreeMap<String, Keypair>> {
    let pem = |text: &str| String::from_utf8(STANDARD.decode(text).ok()?).ok();
    let keypair = |item: KeysetItem| {
        let [certificate, key] =
            [pem(&item.certificate)?, pem(&item.key)?].map(|pem| Some(pem).filter(|pem| !pem.is_empty()));
        Some((item.id, Keypair { certificate, key: key.map(Secret::new) }))
    };
    keyset.spec.keys.into_iter().filter(|item| item.distrusted.is_none()).map(keypair).collect()
}
