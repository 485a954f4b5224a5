//! The kubelet's own credential, which a node has once it has joined.

use nodeup_cluster::{Api, CaBundle, ClientCertificate, Kubeconfig};
use nodeup_host::Root;
use nodeup_plan::{BOOTSTRAP_KUBECONFIG, Join, Plan};
use nodeup_types::{Invalid, Mode, NodePath};

use crate::Error;

/// The kubelet's own kubeconfig, with a certificate that has not expired.
pub struct KubeletIdentity {
    pub kubeconfig: Kubeconfig,
    certificate: ClientCertificate,
    /// The file lacks the `tls-server-name` or `proxy-url` that the kubelet joined with, and that `kubeconfig` has.
    pub is_incomplete: bool,
}

impl KubeletIdentity {
    /// None if the node has not joined, or its certificate has expired.
    pub fn read(root: &Root, join: &Join) -> Option<Self> {
        Self::read_even_if_expired(root, join).filter(|joined| !joined.certificate.has_expired)
    }

    pub fn read_even_if_expired(root: &Root, join: &Join) -> Option<Self> {
        let kubeconfig = Kubeconfig::parse(&root.read(&join.kubeconfig).ok()??, join.kubeconfig.as_str()).ok()?;
        let certificate = ClientCertificate::parse(&kubeconfig.client_certificate(&|path| read_file(root, path))?)?;
        let completed = || {
            // It lies beside the kubelet's own kubeconfig, wherever a dialect has that.
            let path = join.kubeconfig.parent()?.join(NodePath::fixed(BOOTSTRAP_KUBECONFIG).name());
            let bootstrap = root.read(&path).ok()??;
            kubeconfig.completed_from(&Kubeconfig::parse(&bootstrap, path.as_str()).ok()?)
        };
        let completed = completed();
        Some(Self { is_incomplete: completed.is_some(), kubeconfig: completed.unwrap_or(kubeconfig), certificate })
    }

    /// Puts back what the kubelet left out of its kubeconfig, without which it would not reach the server after its
    /// next start.
    pub fn save_kubeconfig(&self, root: &Root, join: &Join) -> Result<(), Error> {
        let text = self.kubeconfig.text_for(&self.kubeconfig.endpoint(), &join.ca_file);
        root.write(&join.kubeconfig, text.as_bytes(), Mode::PRIVATE)?;
        Ok(())
    }

    /// The API, as the kubelet reaches it.
    pub fn api(&self, root: &Root, plan: &Plan) -> Result<Api, Error> {
        let read = |path: &str| read_file(root, path);
        let ca = CaBundle::parse(&self.kubeconfig.ca(&read).unwrap_or_default(), "the kubelet's kubeconfig")?;
        Ok(Api::new(&self.kubeconfig.endpoint(), &ca, self.kubeconfig.credential(&read), &plan.hosts)?)
    }

    /// The certificate names the Node, so the config cannot give it another name.
    pub fn check_name(&self, join: &Join) -> Result<(), Invalid> {
        match &self.certificate.node_name {
            Some(name) if *name != join.node_name && !join.node_name.is_empty() => Err(Invalid::new(
                format!("this machine joined as {name}, and a Node cannot be renamed to {}", join.node_name),
                format!("set `node.name: {name}`, or first drain and delete the Node and run `nodeup reset`"),
            )),
            _ => Ok(()),
        }
    }
}

/// The API as the kubelet reaches it, for a caller that does without it on a node that has not joined.
pub fn kubelet_api(root: &Root, plan: &Plan) -> Option<Api> {
    KubeletIdentity::read(root, plan.join.as_ref()?)?.api(root, plan).ok()
}

/// Reads a file that a kubeconfig names.
pub fn read_file(root: &Root, path: &str) -> Option<Vec<u8>> {
    root.read(&path.parse::<NodePath>().ok()?).ok()?
}
