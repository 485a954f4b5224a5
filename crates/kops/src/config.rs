//! A node's whole config: the BootConfig, the NodeupConfig, and what has been read from the state store for them.

use nodeup_config::{Diagnostics, Input};
use nodeup_plan::Cloud;
use nodeup_types::{Origin, Problems, Sha256Digest};

use crate::boot::Boot;
use crate::go::Decode;
use crate::node::NodeConfig;
use crate::store::{CLUSTER_CA, Object, SERVICE_ACCOUNTS, StoreObjects};

pub struct Config {
    pub(crate) boot: Boot,
    pub(crate) node: NodeConfig,
    /// The hash of the NodeupConfig.
    digest: Sha256Digest,
    pub store_objects: StoreObjects,
}

impl Boot {
    /// Reads the NodeupConfig, without checking its hash.
    pub fn with(mut self, node_config: &Input) -> Result<Config, Diagnostics> {
        let data = self.files.read(node_config, &mut self.problems);
        let mut node = data.map(|data| NodeConfig::decode(&data, &mut self.problems)).unwrap_or_default();
        refuse_unsupported(&node, &mut self.problems);
        if self.problems.has_errors() {
            return Err(self.files.diagnostics(&self.problems));
        }
        if let Some(server) = self.server() {
            node.authorities.insert(CLUSTER_CA.into(), server.ca.into());
        }
        Ok(Config {
            boot: self,
            node,
            digest: Sha256Digest::of(&node_config.bytes),
            store_objects: StoreObjects::default(),
        })
    }
}

impl Config {
    pub fn boot(&self) -> &Boot {
        &self.boot
    }

    /// Returns the URLs that an object may have in the state store.
    pub(crate) fn urls(&self, object: &Object, base: Option<&str>) -> Vec<String> {
        let own_base = self.boot.config_base();
        let relocate = |url: &str| match (base, own_base.and_then(|own| url.strip_prefix(own))) {
            (Some(base), Some(rest)) if rest.starts_with('/') => format!("{base}{rest}"),
            _ => url.to_owned(),
        };
        let beneath = |folder: &str, usual: &str, path: String| match folder.trim_end_matches('/') {
            "" => base.or(own_base).map(|base| format!("{base}/{usual}/{path}")),
            folder => Some(relocate(&format!("{folder}/{path}"))),
        };
        let store = &self.node.store;
        match object {
            Object::Manifest(url) => vec![relocate(url)],
            Object::Secret(name) => Vec::from_iter(beneath(&store.secrets, "secrets", name.clone())),
            Object::Keyset(name) => {
                let formerly = [(CLUSTER_CA, "ca"), (SERVICE_ACCOUNTS, "master")];
                let former = formerly.into_iter().find_map(|(now, former)| (now == name).then_some(former));
                let url = |name| beneath(&store.keypairs, "pki", format!("private/{name}/keyset.yaml"));
                [name.as_str()].into_iter().chain(former).filter_map(url).collect()
            }
        }
    }

    /// The admin account that Azure creates on the cluster's machines.
    pub fn azure_admin(&self) -> Option<&str> {
        Some(self.node.azure_admin.as_str()).filter(|name| self.boot.cloud() == Cloud::Azure && !name.is_empty())
    }

    /// The hash of the NodeupConfig, and of the manifests and secrets that were read for it.
    pub(crate) fn digest(&self) -> Sha256Digest {
        let StoreObjects { manifests, secrets, .. } = &self.store_objects;
        let supplied = manifests.values().map(Vec::as_slice).chain(secrets.iter().flatten().map(|(_, it)| it.expose()));
        let digests = supplied.map(Sha256Digest::of).chain([self.digest]).map(|digest| digest.to_string());
        Sha256Digest::of(digests.collect::<String>())
    }
}

/// Refuses the configs that would leave a node half configured. A config does not name the kOps release that wrote it,
/// so an old release is recognized by its fields.
fn refuse_unsupported(node: &NodeConfig, problems: &mut Problems) {
    if let Some(gossip) = node.uses_gossip.as_ref().filter(|gossip| gossip.value) {
        problems.error(
            &gossip.origin,
            "this cluster uses gossip DNS, which needs protokube, and nodeup has neither",
            "move the cluster to `--dns=none`, or keep kOps' own nodeup",
        );
    }
    let has_old_sandbox =
        !node.kubelet.text("podInfraContainerImage").is_empty() && node.containerd.sandbox_image.is_none();
    let old_fields = [&node.channels, &node.azure_location].into_iter().flatten().map(|field| field.origin.clone());
    let old_field: Option<Origin> =
        old_fields.chain(has_old_sandbox.then(|| node.kubelet.origin("podInfraContainerImage"))).next();
    if let Some(origin) = old_field {
        problems.error(
            &origin,
            "kOps 1.35 or older wrote this config, and such releases need protokube or other kubelet flags",
            "upgrade to kOps 1.36 or later, or keep kOps' own nodeup",
        );
    }
}
