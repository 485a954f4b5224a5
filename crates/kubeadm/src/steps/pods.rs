//! Stops, restarts and watches a control plane's static pods.

use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use nodeup_fetch::retry;
use nodeup_host::containers;

use super::Kubeadm;
use crate::etcd::Members;
use crate::manifest::{API_SERVER, COMPONENTS, ETCD};
use crate::{Error, Manifest, backup, health};

const LOOK_FOR_CRASHES: Duration = Duration::from_secs(1);
/// The restarts of one pod's container. The first may be due to another component that was down.
const CRASH_LOOP: u32 = 2;

impl Kubeadm<'_> {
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

    /// kubeadm reports a pod that crashes and one that is slow to start alike, as a timeout.
    pub(super) async fn watch_for_crashes(&self) -> Infallible {
        while !self.has_crashed.get() {
            tokio::time::sleep(LOOK_FOR_CRASHES).await;
            let Some((socket, node)) = self.plan.cri_socket.as_ref().zip(self.plan.node_name()) else { break };
            for component in COMPONENTS.into_iter().filter(|it| backup::has_new_manifest(self.root, it)) {
                let (pod, replaced) = (format!("{component}-{node}"), self.root.changed_at(&Manifest::path(component)));
                let restart = containers::last_restart(socket, "kube-system", &pod, component).await.ok().flatten();
                let is_of_new_pod = |at: &SystemTime| replaced.is_some_and(|replaced| *at > replaced);
                if restart.is_some_and(|(count, at)| count >= CRASH_LOOP && is_of_new_pod(&at)) {
                    self.has_crashed.set(true);
                }
            }
        }
        std::future::pending().await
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
}
