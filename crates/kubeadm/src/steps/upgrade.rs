//! The steps to a new version or to new settings.

use std::convert::Infallible;
use std::time::Duration;

use nodeup_fetch::retry;
use nodeup_host::teardown;
use nodeup_plan::{ClusterConfiguration, KUBEADM_PATCHES, SHARED_KEYS};
use nodeup_types::{Mode, NodePath, Version};
use serde_json::{Value, json};

use super::Kubeadm;
use crate::command::SCRATCH;
use crate::etcd::Members;
use crate::files::{Leaf, admin_api, pki};
use crate::health::{wait_for, wait_until_healthy};
use crate::manifest::{API_SERVER, ETCD};
use crate::versions::publish_versions;
use crate::{Error, Manifest, Operation, backup, snapshot};

/// kubeadm prints this, and goes on, if etcd is newer than the one that it would install.
const ETCD_SKIPPED: &str = "Skipping etcd upgrade";
const MIRROR_TIME_LIMIT: Duration = Duration::from_secs(120);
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
        backup::restore_named_certificates(self.root)?;
        self.wait_for_mirror_pods().await?;
        // kubeadm needs no more. The other two may have lost their leases so often that the kubelet is backing off.
        wait_for(self.root, API_SERVER, self.plan.timeout.0).await?;
        let etcd = Members::connect(self.root, self.plan, None).await?;
        retry(self.plan.timeout.0, async || etcd.check_every_member().await).await?;
        // kubeadm names its backups by the second, and fails if it finds one. Until now, one may have been needed.
        backup::prune(self.root)
    }

    /// The kubelet may have yet to act on a manifest that the interrupted run has written. kubeadm waits for each mirror
    /// pod to change from what it sees first, so it must not see an earlier one.
    async fn wait_for_mirror_pods(&self) -> Result<(), Error> {
        let (api, node) = (admin_api(self.root, self.plan)?, self.plan.node_name().unwrap_or_default());
        let are_current = async || {
            for (component, manifest) in Manifest::read_all(self.root) {
                if !api.mirror_pod(component, node).await.is_ok_and(|pod| manifest.has_command_of(&pod)) {
                    return Err(Error::NotYet(format!("the kubelet has yet to take up the manifest of {component}")));
                }
            }
            Ok(())
        };
        // A webhook may have changed a mirror pod, and what follows tells if a pod is down.
        _ = retry(MIRROR_TIME_LIMIT.min(self.plan.timeout.0), are_current).await;
        Ok(())
    }

    /// kubeadm makes the manifests from the cluster's ConfigMap alone.
    pub(super) async fn upload_configuration(&self) -> Result<(), Error> {
        self.upload(&self.wanted.configuration.clone().unwrap_or_default(), None).await
    }

    /// Without a `version`, the cluster keeps its own.
    pub(super) async fn upload(
        &self,
        configuration: &ClusterConfiguration,
        version: Option<&Version>,
    ) -> Result<(), Error> {
        let documents = self.member_documents(configuration, version).await?;
        self.command("init phase upload-config kubeadm").with_config(documents).run().await
    }

    async fn member_documents(
        &self,
        configuration: &ClusterConfiguration,
        version: Option<&Version>,
    ) -> Result<Vec<Value>, Error> {
        let (cluster, (host, port)) = (self.published().await?, Manifest::own_address(self.root)?);
        let version = version.unwrap_or(&cluster.version);
        Ok(self.documents().of_member((&host, port), configuration, version, cluster.endpoint.as_deref()))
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
        self.expect_manifests().await?;
        let command = self.command(if is_first { "upgrade apply --yes" } else { "upgrade node" });
        let command = command.with_config(self.upgrade_document().await?);
        let upgrading = command.skipping(&["preflight", "kubelet-config"]).output();
        let output = tokio::select! {
            biased;
            never = self.stop_api_server_with_etcd() => match never {},
            never = self.watch_for_crashes() => match never {},
            upgraded = upgrading => upgraded?,
        };
        if output.contains(ETCD_SKIPPED) && self.has_new_etcd_settings().await? {
            let image = Manifest::read(self.root, ETCD).map(|etcd| etcd.image().to_owned()).unwrap_or_default();
            return Err(Error::Failed(format!(
                "kubeadm has left etcd as it was, since {image} is newer than its own; \
                 put that tag in `etcd.local.imageTag` of `controlPlane.clusterConfiguration`"
            )));
        }
        tokio::select! {
            biased;
            healthy = wait_until_healthy(self.root, time_limit) => healthy?,
            never = self.watch_for_crashes() => match never {},
        }
        self.publish_versions().await?;
        backup::prune(self.root)
    }

    /// If kubeadm is interrupted, these tell what it has written from what someone has edited since.
    async fn expect_manifests(&self) -> Result<(), Error> {
        let cluster = self.published().await?;
        let configuration = self.wanted.configuration.as_ref().unwrap_or(&cluster.configuration);
        match self.generator(&cluster).run(configuration, json!({})).await {
            Ok(manifests) => backup::expect(self.root, &manifests)?,
            Err(error) => tracing::warn!("if this is interrupted, kubeadm's changes will count as edits: {error}"),
        }
        Ok(())
    }

    async fn has_new_etcd_settings(&self) -> Result<bool, Error> {
        let (Some(applied), new) = (&self.applied, self.configuration().await?) else { return Ok(false) };
        let is_patch = |path: &NodePath| path.beneath(KUBEADM_PATCHES).is_some_and(|name| name.starts_with(ETCD));
        let has_new_patches = applied.patches != self.wanted.patches && self.plan.files.keys().any(is_patch);
        Ok(has_new_patches || applied.configuration.get("/etcd") != new.get("/etcd"))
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
        // An interrupted run may have given etcd settings that the config has since withdrawn.
        let with_etcd = self.is_resumed && backup::has_new_manifest(self.root, ETCD);
        Ok(self.applied.iter().map(|applied| self.documents().upgrade(applied, &new, has_ca_key, with_etcd)).collect())
    }

    pub(super) async fn publish_versions(&self) -> Result<(), Error> {
        let own = Manifest::read(self.root, API_SERVER).and_then(|manifest| manifest.version());
        publish_versions(self.root, self.plan, own).await
    }
}
