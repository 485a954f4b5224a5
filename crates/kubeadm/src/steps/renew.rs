//! The steps that renew a control plane's certificates. None needs an API server, which expired ones have stopped.

use nodeup_fetch::retry;
use nodeup_host::{containers, teardown};
use nodeup_types::NodePath;
use serde_json::Value;

use super::Kubeadm;
use crate::etcd::Members;
use crate::files::kubernetes;
use crate::manifest::{API_SERVER, COMPONENTS, ETCD};
use crate::{Error, Manifest, health};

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

    /// Restarting the kubelet would not do it. It starts each container again that is stopped.
    pub(super) async fn restart_pods(&self) -> Result<(), Error> {
        let (Some(socket), Some(node)) = (&self.plan.cri_socket, self.plan.node_name()) else { return Ok(()) };
        for component in COMPONENTS.into_iter().filter(|component| self.root.exists(&Manifest::path(component))) {
            if component == ETCD
                && let Err(fault) = Members::connect(self.root, self.plan, None).await?.check_every_member().await
            {
                tracing::warn!("etcd is not restarted, and takes its new certificates at each new connection: {fault}");
                continue;
            }
            let pod = format!("{component}-{node}");
            let running = async || containers::running(socket, "kube-system", &pod, component).await;
            for id in running().await? {
                containers::stop(socket, &id).await?;
            }
            let is_back = async || match running().await?.is_empty() {
                true => Err(Error::NotYet(format!("the kubelet has not started {component} again"))),
                false => Ok(()),
            };
            retry(self.plan.timeout.0, is_back).await?;
            health::wait_for(self.root, component, self.plan.timeout.0).await?;
        }
        Ok(())
    }

    fn local_documents(&self) -> Result<Vec<Value>, Error> {
        let manifest = Manifest::read(self.root, API_SERVER);
        let (address, applied) =
            manifest.as_ref().and_then(Manifest::address).zip(self.applied.as_ref()).ok_or_else(|| {
                Error::Failed(format!("{} is missing or has no address; put it back", Manifest::path(API_SERVER)))
            })?;
        Ok(self.documents().of_member(address, &applied.configuration, &applied.version, None))
    }
}
