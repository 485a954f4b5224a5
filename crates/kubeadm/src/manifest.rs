//! The manifests of a control plane's static pods, as they are on the disk.

use std::collections::BTreeMap;

use nodeup_host::Root;
use nodeup_types::{NodePath, Sha256Digest, Version, items};
use serde_json::Value;

use crate::Error;
use crate::files::kubernetes;

pub(crate) const ETCD: &str = "etcd";
pub const API_SERVER: &str = "kube-apiserver";
/// In the order in which they depend on one another.
pub(crate) const COMPONENTS: [&str; 4] = [ETCD, API_SERVER, "kube-controller-manager", "kube-scheduler"];
/// An upgrade takes the node's address from this annotation of the API server, and not from its flags.
const ANNOUNCED_ADDRESS: &str = "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint";

/// By their components.
pub(crate) type Manifests = BTreeMap<&'static str, Manifest>;

#[derive(Clone, Debug)]
pub struct Manifest {
    pub(crate) digest: Sha256Digest,
    pub(crate) pod: Value,
}

impl Manifest {
    pub fn path(component: &str) -> NodePath {
        Self::path_in(&kubernetes("manifests"), component)
    }

    pub(crate) fn path_in(directory: &NodePath, component: &str) -> NodePath {
        directory.join(format!("{component}.yaml"))
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        // As for the kubelet.
        let options = serde_saphyr::options! { duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins };
        let pod = serde_saphyr::from_slice_with_options(text, options).ok()?;
        let manifest = Self { digest: Sha256Digest::of(text), pod };
        manifest.container()["image"].is_string().then_some(manifest)
    }

    pub(crate) fn read(root: &Root, component: &str) -> Option<Self> {
        Self::parse(&root.read(&Self::path(component)).ok()??)
    }

    pub(crate) fn read_all(root: &Root) -> Manifests {
        Self::read_all_in(root, &kubernetes("manifests"))
    }

    pub(crate) fn read_all_in(root: &Root, directory: &NodePath) -> Manifests {
        let read = |component| Self::parse(&root.read(&Self::path_in(directory, component)).ok()??);
        COMPONENTS.into_iter().filter_map(|component| Some((component, read(component)?))).collect()
    }

    /// Files beside the manifests that define one of their pods again. The kubelet may run such a copy in its place.
    pub(crate) fn copies(root: &Root) -> Vec<NodePath> {
        let is_copy = |path: &NodePath| {
            let manifest = root.text(path).and_then(|text| Self::parse(text.as_bytes()));
            let name = manifest.as_ref().and_then(|manifest| manifest.pod["metadata"]["name"].as_str());
            name.is_some_and(|name| COMPONENTS.contains(&name) && *path != Self::path(name))
        };
        root.list(&kubernetes("manifests"))
            .into_iter()
            .filter(|it| !it.name().starts_with('.') && is_copy(it))
            .collect()
    }

    fn container(&self) -> &Value {
        &self.pod["spec"]["containers"][0]
    }

    pub(crate) fn image(&self) -> &str {
        self.container()["image"].as_str().unwrap_or_default()
    }

    /// Whether a pod runs this image with these flags.
    pub(crate) fn has_command_of(&self, pod: &Value) -> bool {
        ["image", "command"].iter().all(|field| self.container()[field] == pod["spec"]["containers"][0][field])
    }

    pub fn version(&self) -> Option<Version> {
        Version::of_image(self.image())
    }

    /// The last value of a flag, which is named without its dashes.
    pub(crate) fn flag(&self, name: &str) -> Option<&str> {
        let words = items(&self.container()["command"]).chain(items(&self.container()["args"]));
        words.filter_map(|word| word.as_str()?.strip_prefix("--")?.strip_prefix(name)?.strip_prefix('=')).last()
    }

    /// What the kubelet asks to learn that the component is ready or, if it does not ask that, alive.
    pub(crate) fn probe_url(&self) -> Option<String> {
        let container = self.container();
        let get = ["readinessProbe", "livenessProbe"].iter().find_map(|probe| container[probe].get("httpGet"))?;
        let named = || items(&container["ports"]).find(|port| port["name"] == get["port"])?["containerPort"].as_u64();
        let (host, port) = (get["host"].as_str().unwrap_or("127.0.0.1"), get["port"].as_u64().or_else(named)?);
        let scheme = get["scheme"].as_str().unwrap_or("http").to_lowercase();
        Some(format!("{scheme}://{}:{port}{}", bracketed(host), get["path"].as_str()?))
    }

    /// Of an API server: where it listens on this node.
    pub fn address(&self) -> Option<(&str, u16)> {
        self.flag("advertise-address").zip(self.flag("secure-port")?.parse().ok())
    }

    /// Where this node's API server listens.
    pub(crate) fn own_address(root: &Root) -> Result<(String, u16), Error> {
        let address = Self::read(root, API_SERVER).and_then(|it| it.address().map(|(host, port)| (host.into(), port)));
        let missing = || format!("{} is missing or has no address; put it back", Self::path(API_SERVER));
        address.ok_or_else(|| Error::Failed(missing()))
    }

    pub(crate) fn announced_address(&self) -> Option<(&str, u16)> {
        let (host, port) = self.pod["metadata"]["annotations"][ANNOUNCED_ADDRESS].as_str()?.rsplit_once(':')?;
        Some((host.trim_matches(['[', ']']), port.parse().ok()?))
    }
}

/// A host as a URL has it.
pub(crate) fn bracketed(host: &str) -> String {
    if host.contains(':') { format!("[{host}]") } else { host.into() }
}
