//! A member has two identities: the kubelet's for its own Node and pods, and the rollout's for the Leases.

use nodeup_cluster::{Api, CaBundle, Credential, Kubeconfig, Pool};
use nodeup_plan::{Rollout, Source};
use nodeup_types::{Invalid, Secret};

use super::Member;
use crate::Error;
use crate::context::Context;
use crate::membership::{self, Joined, Reach, read_file};
use crate::sources;

const KEY: &str = "rollout.kubeconfig";

impl Member<'_> {
    pub(super) fn joined(&self) -> Option<Joined> {
        Joined::read(&self.engine.root, self.plan.join.as_ref()?)
    }

    pub(super) fn own_api(&self) -> Result<Api, Error> {
        let joined =
            self.joined().ok_or_else(|| Error::Failed("the kubelet has no valid client certificate".into()))?;
        joined.api(&Context::new(self.engine, self.plan, self.report))
    }

    pub(super) async fn credential(&self, rollout: &Rollout) -> Result<Secret, Error> {
        let context = Context::new(self.engine, self.plan, self.report);
        let read = sources::read(&context, &rollout.kubeconfig, KEY, Reach::Everything).await;
        // A file of the plan is read from its own source, which may have gone since it was written.
        let written = || match &rollout.kubeconfig {
            Source::File(path) => self.engine.root.read(path).ok()?.map(Secret::new),
            _ => None,
        };
        let kept = || self.state().ok()?.claim?.credential;
        read.map(|text| Secret::new(text.known().cloned().unwrap_or_default()))
            .or_else(|error| written().or_else(kept).ok_or(error))
    }

    pub(super) async fn pool(&self, rollout: &Rollout) -> Result<Pool, Error> {
        let text = self.credential(rollout).await?;
        let (kubeconfig, read) =
            (Kubeconfig::parse(text.expose(), KEY)?, |path: &str| read_file(&self.engine.root, path));
        let ca = kubeconfig.ca(&read).or_else(|| read(self.plan.join.as_ref()?.ca_file.as_str())).unwrap_or_default();
        let context = Context::new(self.engine, self.plan, self.report);
        // A file of the plan may not be written yet, and its source may have gone since it was.
        let planned = membership::credential(&context, &kubeconfig, KEY, Reach::Everything).await;
        let credential = planned.unwrap_or_else(|_| kubeconfig.credential(&read));
        if matches!(credential, Credential::Anonymous) {
            return Err(Invalid::new(
                format!("`{KEY}` has no token and no client certificate"),
                "give it one; no plugin is run",
            )
            .into());
        }
        let api = Api::new(&kubeconfig.endpoint(), &CaBundle::parse(&ca, KEY)?, credential, &self.plan.hosts)?;
        Ok(Pool::new(api.with_token_for("rollouts"), &rollout.pool))
    }
}
