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
        if self.may_restart_etcd().await? {
            // An API server without its etcd would keep its clients, and answer none.
            tokio::try_join!(self.restart(ETCD), self.restart(API_SERVER))?;
        } else {
            self.restart(API_SERVER).await?;
        }
        for component in COMPONENTS.into_iter().filter(|component| ![ETCD, API_SERVER].contains(component)) {
            self.restart(component).await?;
        }
        Ok(())
    }

    async fn may_restart_etcd(&self) -> Result<bool, Error> {
        if !self.root.exists(&Manifest::path(ETCD)) {
            return Ok(false);
        }
        let health = Members::connect(self.root, self.plan, None).await?.check_every_member().await;
        if let Err(fault) = &health {
            tracing::warn!("etcd is not restarted, and takes its new certificates at each new connection: {fault}");
        }
        Ok(health.is_ok())
    }

    async fn restart(&self, component: &str) -> Result<(), Error> {
        self.stop(component).await?;
        let is_back = async || match self.containers(component).await?.is_empty() {
            true => Err(Error::NotYet(format!("the kubelet has not started {component} again"))),
            false => Ok(()),
        };
        retry(self.plan.timeout.0, is_back).await?;
        health::wait_for(self.root, component, self.plan.timeout.0).await
    }

    pub(super) async fn stop(&self, component: &str) -> Result<(), Error> {
        let Some(socket) = &self.plan.cri_socket else { return Ok(()) };
        for id in self.containers(component).await? {
            containers::stop(socket, &id).await?;
        }
        Ok(())
    }

    async fn containers(&self, component: &str) -> Result<Vec<String>, Error> {
        let (Some(socket), Some(node)) = (&self.plan.cri_socket, self.plan.node_name()) else { return Ok(Vec::new()) };
        Ok(containers::running(socket, "kube-system", &format!("{component}-{node}"), component).await?)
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
