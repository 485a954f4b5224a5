//! The steps that renew a control plane's certificates. None needs an API server, which expired ones have stopped.

use nodeup_host::teardown;
use nodeup_types::NodePath;
use serde_json::Value;

use super::Kubeadm;
use crate::files::kubernetes;
use crate::{Applied, Error, Manifest};

impl Kubeadm<'_> {
    pub(super) async fn renew(&self) -> Result<(), Error> {
        self.command("certs renew all").with_config(self.local_documents()?).run().await
    }

    /// A kubelet rotates its own certificate, unless the machine is off until that has expired.
    pub(super) async fn reissue_kubelet(&self) -> Result<(), Error> {
        teardown::remove_tree(self.root, &NodePath::fixed("/var/lib/kubelet/pki/kubelet-client-current.pem"))?;
        self.root.remove(&kubernetes("kubelet.conf"))?;
        self.command("init phase kubeconfig kubelet").with_config(self.local_documents()?).run().await
    }

    /// Points the kubelet's kubeconfig at the certificate that it rotates.
    pub(super) async fn finalize_kubelet(&self) -> Result<(), Error> {
        self.command("init phase kubelet-finalize all").with_config(self.local_documents()?).run().await
    }

    fn local_documents(&self) -> Result<Vec<Value>, Error> {
        let (host, port) = Manifest::own_address(self.root)?;
        let documents = |it: &Applied| self.documents().of_member((&host, port), &it.configuration, &it.version, None);
        Ok(self.applied.iter().flat_map(documents).collect())
    }
}
