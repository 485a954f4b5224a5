//! Takes a control plane's steps. Each can be taken again after a kill.

mod build;
mod pods;
mod renew;
mod undo;
mod upgrade;

use std::cell::Cell;

use nodeup_cluster::KubeadmConfig;
use nodeup_fetch::retry;
use nodeup_host::{Lock, Root};
use nodeup_plan::{ClusterConfiguration, ControlPlane, KubeadmStep, Plan};
use nodeup_types::NodePath;
use serde_json::json;

pub use self::undo::Aftermath;
use crate::command::Command;
use crate::documents::{Documents, Secrets};
use crate::files::admin_api;
use crate::generate::Generator;
use crate::manifest::Manifests;
use crate::{Applied, Error, Manifest, Operation, Record, backup, written};

pub struct Kubeadm<'a> {
    root: &'a Root,
    plan: &'a Plan,
    wanted: &'a ControlPlane,
    operation: &'a Operation,
    /// As it was before the operation.
    applied: Option<Applied>,
    /// An earlier run has begun the operation.
    is_resumed: bool,
    secrets: Secrets,
    program: NodePath,
    lock: Lock,
    /// A pod has been seen in a crash loop since its manifest was replaced.
    has_crashed: Cell<bool>,
}

impl<'a> Kubeadm<'a> {
    /// Waits for any kubeadm that a killed run has left behind.
    pub async fn new(
        root: &'a Root,
        (plan, wanted): (&'a Plan, &'a ControlPlane),
        operation: &'a Operation,
        record: &Record,
        secrets: Secrets,
    ) -> Result<Self, Error> {
        let (lock, applied) = (Command::lock(root).await?, record.applied.clone());
        let is_resumed = record.pending.is_some();
        let (program, has_crashed) = (wanted.kubeadm.clone(), Cell::new(false));
        Ok(Self { root, plan, wanted, operation, applied, is_resumed, secrets, program, lock, has_crashed })
    }

    /// For the steps that come before the new kubeadm is in its place.
    pub fn with_program(self, program: NodePath) -> Self {
        Self { program, ..self }
    }

    /// Comes before the operation is recorded as pending.
    pub fn begin(&self) -> Result<(), Error> {
        match self.operation {
            Operation::Upgrade { .. } | Operation::Renew => backup::save(self.root),
            Operation::Init | Operation::Join | Operation::Adopt => Ok(()),
        }
    }

    pub async fn take(&self, step: &KubeadmStep) -> Result<(), Error> {
        match step {
            KubeadmStep::WriteCaFiles => self.write_ca_files(),
            KubeadmStep::Preflight => match self.operation {
                Operation::Upgrade { is_first, .. } => self.check_upgrade(*is_first).await,
                _ => self.check_machine().await,
            },
            KubeadmStep::PrepareInit => self.prepare_init().await,
            KubeadmStep::FinishInit => self.finish_init().await,
            KubeadmStep::PrepareJoin => self.prepare_join().await,
            KubeadmStep::FinishJoin => self.finish_join().await,
            KubeadmStep::UseOwnServer => self.use_own_server().await,
            KubeadmStep::Adopt => Ok(()),
            KubeadmStep::Snapshot => self.snapshot().await,
            KubeadmStep::Repair => self.repair().await,
            KubeadmStep::UploadConfiguration => self.upload_configuration().await,
            KubeadmStep::Reissue { certificate } => self.reissue(certificate).await,
            KubeadmStep::UpgradeCluster { .. } => self.upgrade(true).await,
            KubeadmStep::UpgradeNode { .. } => self.upgrade(false).await,
            KubeadmStep::Renew => self.renew().await,
            KubeadmStep::ReissueKubelet => self.reissue_kubelet().await,
            KubeadmStep::RestartPods => self.restart_pods().await,
            KubeadmStep::FinalizeKubelet => self.finalize_kubelet().await,
        }
    }

    /// What the static pods are made from once every step has been taken.
    pub async fn finish(&self) -> Result<Applied, Error> {
        if let (Operation::Renew, Some(applied)) = (self.operation, &self.applied) {
            return Ok(applied.clone());
        }
        let is_adopted = *self.operation == Operation::Adopt;
        let mut manifests = if is_adopted { self.without_edits().await? } else { Manifest::read_all(self.root) };
        if is_adopted {
            // Copies that have outlasted a lost state were written with the node's patches.
            manifests.extend(written::read(self.root));
        }
        written::save(self.root, &manifests)?;
        let kube_proxy = match &self.applied {
            Some(applied) => applied.kube_proxy.clone(),
            None => self.wanted.founding.as_ref().map(|founding| founding.kube_proxy.clone().unwrap_or_default()),
        };
        Ok(Applied {
            version: self.wanted.version.clone(),
            configuration: self.configuration().await?,
            patches: self.wanted.patches.filter(|_| !is_adopted),
            kube_proxy,
        })
    }

    /// Someone may have edited the manifests that are taken over. They are generated now, since a package manager may
    /// have replaced this kubeadm by the time of an upgrade.
    async fn without_edits(&self) -> Result<Manifests, Error> {
        let cluster = self.published().await?;
        let overrides = json!({"patches": null, "timeouts": null});
        let generated = self.generator(&cluster).run(&cluster.configuration, overrides).await;
        let warn = |error: &Error| tracing::warn!("the next upgrade needs a kubeadm that works: {error}");
        Ok(generated.inspect_err(warn).unwrap_or_default())
    }

    fn generator<'b>(&'b self, cluster: &'b KubeadmConfig) -> Generator<'b> {
        let Self { root, plan, wanted, lock, .. } = self;
        Generator { root, plan, wanted, lock, version: &wanted.version, endpoint: cluster.endpoint.as_deref() }
    }

    fn documents(&self) -> Documents<'_> {
        Documents { plan: self.plan, wanted: self.wanted, secrets: &self.secrets }
    }

    fn command(&self, words: &str) -> Command<'_> {
        Command::new(self.root, &self.program, &self.lock, words).hiding(&self.secrets)
    }

    /// The config's or, if it has none, the cluster's.
    async fn configuration(&self) -> Result<ClusterConfiguration, Error> {
        match &self.wanted.configuration {
            Some(configuration) => Ok(configuration.clone()),
            None => Ok(self.published().await?.configuration),
        }
    }

    async fn published(&self) -> Result<KubeadmConfig, Error> {
        let api = admin_api(self.root, self.plan)?;
        Ok(retry(self.plan.timeout.0, async || api.kubeadm_config().await).await?)
    }
}
