//! The steps to a new version or to new settings, and the way back from one that fails.

use std::time::Duration;

use nodeup_fetch::retry;
use nodeup_host::teardown;
use nodeup_plan::{ClusterConfiguration, SHARED_KEYS};
use nodeup_types::{Mode, NodePath, Version};
use serde_json::Value;

use super::Kubeadm;
use super::command::SCRATCH;
use crate::etcd::Store;
use crate::files::{Leaf, admin_api, pki};
use crate::health::wait_until_healthy;
use crate::leave::publish_versions;
use crate::manifest::API_SERVER;
use crate::{Error, Manifest, Operation, backup, snapshot};

/// After kubeadm has failed, pods that work answer within this.
const SETTLING: Duration = Duration::from_secs(20);

impl Kubeadm<'_> {
    pub(super) async fn snapshot(&self) -> Result<(), Error> {
        let store = Store::connect(self.root, None).await?;
        store.check_every_member().await?;
        tracing::info!("kept a snapshot of etcd in {}", snapshot::take(self.root, &store.etcd).await?);
        Ok(())
    }

    pub(super) async fn check_upgrade(&self, is_first: bool) -> Result<(), Error> {
        self.announce_socket().await?;
        let words = if is_first { "upgrade apply phase preflight --yes" } else { "upgrade node phase preflight" };
        self.command(words).with_config([self.upgrade_document(false)]).run().await
    }

    pub(super) async fn repair(&self) -> Result<(), Error> {
        backup::repair(self.root)?;
        match self.operation {
            Operation::Renew => Ok(()),
            _ => wait_until_healthy(self.root, self.plan.timeout.0).await,
        }
    }

    /// kubeadm makes the manifests from the cluster's ConfigMap alone.
    pub(super) async fn upload_configuration(&self) -> Result<(), Error> {
        self.upload(&self.wanted.configuration.clone().unwrap_or_default(), None).await
    }

    /// Without a `version`, the cluster keeps its own.
    async fn upload(&self, configuration: &ClusterConfiguration, version: Option<&Version>) -> Result<(), Error> {
        let documents = self.member_documents(configuration, version).await?;
        self.command("init phase upload-config kubeadm").with_config(documents).run().await
    }

    async fn member_documents(
        &self,
        configuration: &ClusterConfiguration,
        version: Option<&Version>,
    ) -> Result<Vec<Value>, Error> {
        let (cluster, manifest) = (self.published().await?, Manifest::read(self.root, API_SERVER));
        let address = manifest.as_ref().and_then(Manifest::address);
        let address = address.ok_or_else(|| Error::Failed(format!("{} has no address", Manifest::path(API_SERVER))))?;
        let version = version.unwrap_or(&cluster.version);
        Ok(self.documents().of_member(address, configuration, version, cluster.endpoint.as_deref()))
    }

    /// kubeadm keeps a certificate that exists, and a renewal keeps its names. So the new one is made elsewhere.
    /// Servers read theirs again by themselves.
    pub(super) async fn reissue(&self, certificate: &str) -> Result<(), Error> {
        let scratch = NodePath::fixed(SCRATCH).join("pki");
        let issue = async {
            for name in SHARED_KEYS.as_flattened() {
                let copy = |pem: Vec<u8>| self.root.write(&scratch.join(name), &pem, Mode::PRIVATE);
                self.root.read(&pki(name))?.map(copy).transpose()?;
            }
            let mut documents =
                self.member_documents(&self.wanted.configuration.clone().unwrap_or_default(), None).await?;
            documents[1]["certificatesDir"] = scratch.as_str().into();
            self.command(&format!("init phase certs {certificate}")).with_config(documents).run().await?;
            for path in Leaf::named(&certificate.replace('-', "/")).files {
                let issued = scratch.join(path.beneath("/etc/kubernetes/pki").unwrap_or_default());
                let mode = if path.name().ends_with(".key") { Mode::PRIVATE } else { Mode::PUBLIC };
                self.root.read(&issued)?.map(|pem| self.root.write(&path, &pem, mode)).transpose()?;
            }
            Ok(())
        };
        teardown::remove_tree(self.root, &scratch)?;
        let issued = issue.await;
        teardown::remove_tree(self.root, &scratch)?;
        issued
    }

    pub(super) async fn upgrade(&self, is_first: bool) -> Result<(), Error> {
        let old = self.applied.as_ref().map(|applied| &applied.version).filter(|old| **old != self.wanted.version);
        let (api, time_limit) = (admin_api(self.root, self.plan)?, self.plan.timeout.0);
        if let Some(old) = old.filter(|old| is_first && old.line() != self.wanted.version.line()) {
            retry(time_limit, async || api.publish_oldest_api_server(Some(old)).await).await?;
        }
        let command = self.command(if is_first { "upgrade apply --yes" } else { "upgrade node" });
        let command = command.with_config([self.upgrade_document(old.is_some() && self.root.exists(&pki("ca.key")))]);
        command.skipping(&["preflight", "kubelet-config"]).run().await?;
        wait_until_healthy(self.root, time_limit).await?;
        self.publish_versions().await?;
        backup::prune(self.root)
    }

    fn upgrade_document(&self, renews: bool) -> Value {
        let old = self.applied.as_ref().map(|applied| applied.configuration.clone());
        self.documents().upgrade(&old.unwrap_or_default(), renews)
    }

    async fn publish_versions(&self) -> Result<(), Error> {
        let api = admin_api(self.root, self.plan)?;
        let own = Manifest::read(self.root, API_SERVER).and_then(|manifest| manifest.version());
        let node = self.plan.node_name().unwrap_or_default();
        retry(self.plan.timeout.0, async || publish_versions(&api, node, own.clone()).await).await
    }

    /// Comes after a step of an upgrade has failed. New pods that work are kept, so that a later run can finish.
    /// Otherwise the manifests and the ConfigMap are put back, and this says so.
    pub async fn undo(&self) -> Result<bool, Error> {
        let (Operation::Upgrade { is_first, .. }, Some(applied)) = (self.operation, &self.applied) else {
            return Ok(false);
        };
        let time_limit = self.plan.timeout.0;
        if backup::has_new_manifests(self.root) && wait_until_healthy(self.root, SETTLING.min(time_limit)).await.is_ok()
        {
            return Ok(false);
        }
        backup::restore(self.root)?;
        wait_until_healthy(self.root, time_limit).await?;
        if *is_first || self.wanted.configuration.is_some() {
            self.upload(&applied.configuration, is_first.then_some(&applied.version)).await?;
        }
        self.publish_versions().await.map(|()| true)
    }
}
