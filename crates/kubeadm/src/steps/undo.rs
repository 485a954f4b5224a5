//! The way back from an upgrade that has failed.

use std::time::Duration;

use super::Kubeadm;
use crate::health::{wait_for, wait_until_healthy};
use crate::manifest::ETCD;
use crate::{Error, Operation, backup};

/// After kubeadm has failed, pods that work answer within this.
const SETTLING: Duration = Duration::from_secs(20);

impl Kubeadm<'_> {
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
            (Ok(()), true) => Aftermath::Undone { has_crashed: self.has_crashed.get() },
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
    /// The new pods did not work in time. The manifests and the ConfigMap are as before.
    Undone {
        /// If none has, the machine may only have been slow.
        has_crashed: bool,
    },
    /// They could not be put back.
    Broken(Error),
}
