//! Where kubeadm keeps a control plane's certificates and kubeconfigs.

use nodeup_cluster::{Api, Keypair, Kubeconfig, PrivateKey, first_expiry};
use nodeup_host::Root;
use nodeup_identity::{api_of, read_file};
use nodeup_plan::{ADMIN_KUBECONFIG, Plan, SHARED_KEYS};
use nodeup_types::NodePath;

use crate::Error;

/// Each is a `.crt` and a `.key` in `pki`.
const LEAVES: [&str; 7] = [
    "apiserver",
    "apiserver-etcd-client",
    "apiserver-kubelet-client",
    "etcd/healthcheck-client",
    "etcd/peer",
    "etcd/server",
    "front-proxy-client",
];
const KUBECONFIGS: [&str; 4] = ["admin.conf", "controller-manager.conf", "scheduler.conf", "super-admin.conf"];

pub(crate) fn kubernetes(name: &str) -> NodePath {
    NodePath::fixed("/etc/kubernetes").join(name)
}

pub(crate) fn pki(name: &str) -> NodePath {
    kubernetes("pki").join(name)
}

/// A certificate that kubeadm issues and renews.
pub(crate) struct Leaf {
    /// The certificate's file and the key's, or one kubeconfig that holds both.
    pub(crate) files: Vec<NodePath>,
}

impl Leaf {
    pub(crate) fn named(name: &str) -> Self {
        Self { files: ["crt", "key"].map(|kind| pki(&format!("{name}.{kind}"))).into() }
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        LEAVES.into_iter().map(Self::named).chain(KUBECONFIGS.map(|name| Self { files: vec![kubernetes(name)] }))
    }

    /// In seconds since 1970. None unless the certificate and its key are both whole, and belong together.
    pub(crate) fn expiry(&self, root: &Root) -> Option<i64> {
        let read = |path: &str| read_file(root, path);
        let (certificate, key) = match &self.files[..] {
            [certificate, key] => (read(certificate.as_str())?, read(key.as_str())?),
            files => {
                let kubeconfig = kubeconfig(root, files.first()?)?;
                (kubeconfig.client_certificate(&read)?, kubeconfig.client_key(&read)?)
            }
        };
        // rustls cannot sign with every key that Go can, so such a key is taken on trust.
        let fits = match PrivateKey::parse(key.clone()) {
            Some(key) => Keypair::new(&certificate, key).is_some(),
            None => is_whole_pem(&key),
        };
        first_expiry(&certificate).filter(|_| fits)
    }
}

pub(crate) fn is_whole_pem(text: &[u8]) -> bool {
    String::from_utf8_lossy(text).contains("\n-----END ") && text.trim_ascii_end().ends_with(b"-----")
}

/// The files with a control plane's certificates, those of its CAs included.
pub fn certificate_files() -> Vec<NodePath> {
    let cas = SHARED_KEYS.iter().filter(|[name, _]| name.ends_with(".crt")).map(|[name, _]| pki(name));
    cas.chain(Leaf::all().map(|mut leaf| leaf.files.swap_remove(0))).collect()
}

pub(crate) fn kubeconfig(root: &Root, path: &NodePath) -> Option<Kubeconfig> {
    Kubeconfig::parse(&root.read(path).ok()??, path.as_str()).ok()
}

/// The API at the cluster's endpoint, as its administrator.
pub(crate) fn admin_api(root: &Root, plan: &Plan) -> Result<Api, Error> {
    let admin = kubeconfig(root, &NodePath::fixed(ADMIN_KUBECONFIG)).ok_or_else(|| {
        Error::Failed(format!("{ADMIN_KUBECONFIG} cannot be read; run `kubeadm init phase kubeconfig admin` as root"))
    })?;
    Ok(api_of(root, plan, &admin, ADMIN_KUBECONFIG)?)
}
