//! The steps to a new version or to new settings, and the way back from one that fails.

use std::convert::Infallible;
use std::time::Duration;

use nodeup_fetch::retry;
use nodeup_host::teardown;
use nodeup_plan::{ClusterConfiguration, SHARED_KEYS};
use nodeup_types::{Mode, NodePath, Version};
use serde_json::Value;

use super::Kubeadm;
use crate::command::SCRATCH;
use crate::etcd::Members;
use crate::files::{Leaf, admin_api, pki};
use crate::health::{wait_for, wait_until_healthy};
use crate::manifest::{API_SERVER, ETCD};
use crate::versions::publish_versions;
use crate::{Error, Manifest, Operation, backup, snapshot};

/// After kubeadm has failed, pods that work answer within this.
const SETTLING: Duration = Duration::from_secs(20);
const LOOK_EVERY: Duration = Duration::from_millis(250);

impl Kubeadm<'_> {
    pub(super) async fn snapshot(&self) -> Result<(), Error> {
        let etcd = Members::connect(self.root, self.plan, None).await?;
        etcd.check_every_member().await?;
        tracing::info!("kept a snapshot of etcd in {}", snapshot::take(self.root, &etcd.client).await?);
        Ok(())
    }

    pub(super) async fn check_upgrade(&self, is_first: bool) -> Result<(), Error> {
        self.announce_socket().await?;
        if let Some(configuration) = &self.wanted.configuration {
            self.command("config validate")
                .with_config(self.member_documents(configuration, None).await?)
                .run()
                .await?;
        }
        let words = if is_first { "upgrade apply phase preflight --yes" } else { "upgrade node phase preflight" };
        self.command(words).with_config(self.upgrade_document().await?).run().await
    }

    pub(super) async fn repair(&self) -> Result<(), Error> {
        backup::repair(self.root)?;
        if *self.operation == Operation::Renew {
            return Ok(());
        }
        backup::restore_names(self.root)?;
        // kubeadm names its backups by the second, and fails if it finds one.
        backup::prune(self.root)?;
        // kubeadm needs no more. The other two may have lost their leases so often that the kubelet is backing off.
        wait_for(self.root, API_SERVER, self.plan.timeout.0).await?;
        let etcd = Members::connect(self.root, self.plan, None).await?;
        retry(self.plan.timeout.0, async || etcd.check_every_member().await).await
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
            let mut documents = self.member_documents(&self.configuration().await?, None).await?;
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
        let old = self.applied.as_ref().map(|applied| &applied.version);
        let (api, time_limit) = (admin_api(self.root, self.plan)?, self.plan.timeout.0);
        if let Some(old) = old.filter(|old| is_first && old.line() != self.wanted.version.line()) {
            retry(time_limit, async || api.publish_oldest_api_server(Some(old)).await).await?;
        }
        let command = self.command(if is_first { "upgrade apply --yes" } else { "upgrade node" });
        let command = command.with_config(self.upgrade_document().await?);
        let upgrading = command.skipping(&["preflight", "kubelet-config"]).run();
        tokio::select! {
            biased;
            never = self.stop_api_server_with_etcd() => match never {},
            upgraded = upgrading => upgraded?,
        }
        wait_until_healthy(self.root, time_limit).await?;
        self.publish_versions().await?;
        backup::prune(self.root)
    }

    /// An API server whose etcd restarts keeps its clients and answers none, for long enough that their Nodes turn
    /// NotReady. One that stops sends them to the other control planes, and the kubelet starts it again.
    async fn stop_api_server_with_etcd(&self) -> Infallible {
        let etcd = || Manifest::read(self.root, ETCD).map(|manifest| manifest.digest);
        let before = etcd();
        while etcd() == before {
            tokio::time::sleep(LOOK_EVERY).await;
        }
        _ = self.stop(API_SERVER).await.inspect_err(|error| tracing::warn!("{error}"));
        std::future::pending().await
    }

    async fn upgrade_document(&self) -> Result<Vec<Value>, Error> {
        let (new, has_ca_key) = (self.configuration().await?, self.root.exists(&pki("ca.key")));
        Ok(self.applied.iter().map(|applied| self.documents().upgrade(applied, &new, has_ca_key)).collect())
    }

    async fn publish_versions(&self) -> Result<(), Error> {
        let own = Manifest::read(self.root, API_SERVER).and_then(|manifest| manifest.version());
        publish_versions(self.root, self.plan, own).await
    }

    /// Comes after a step has failed.
    pub async fn undo(&self) -> Aftermath {
        let (Operation::Upgrade { is_first, .. }, Some(applied)) = (self.operation, &self.applied) else {
            return Aftermath::Unfinished;
        };
        let (has_begun, settling) = (backup::has_moved_manifests(self.root), SETTLING.min(self.plan.timeout.0));
        if backup::has_new_manifests(self.root) && wait_until_healthy(self.root, settling).await.is_ok() {
            return Aftermath::Unfinished;
        }
        let restore = async {
            // An etcd that works as a new version may have changed its data for that.
            backup::restore(self.root, wait_for(self.root, ETCD, settling).await.is_ok())?;
            wait_until_healthy(self.root, self.plan.timeout.0).await?;
            backup::prune(self.root)?;
            if *is_first || self.wanted.configuration.is_some() {
                self.upload(&applied.configuration, is_first.then_some(&applied.version)).await?;
            }
            self.publish_versions().await
        };
        match (restore.await, has_begun) {
            (Ok(()), false) => Aftermath::NotBegun,
            (Err(_), false) => Aftermath::Unfinished,
            (Ok(()), true) => Aftermath::Undone,
            (Err(error), true) => Aftermath::Broken(error),
        }
    }
}

/// Where a failed step has left the control plane.
pub enum Aftermath {
    /// No manifest was touched, so the failure says nothing against the new pods.
    NotBegun,
    /// A later run has to finish the operation.
    Unfinished,
    /// The new pods did not work. The manifests and the ConfigMap are as before.
    Undone,
    /// They could not be put back.
    Broken(Error),
}
