//! A node of a pool. It has two identities: the kubelet's for its own Node and pods, and the rollout's for the Leases.

use std::time::Duration;

use nodeup_cluster::{Api, CaBundle, Credential, Kubeconfig, Pool};
use nodeup_engine::resolve::{identity_request, read_source};
use nodeup_engine::{Context, Engine, Error, Intent, Purpose, Report, State};
use nodeup_identity::{KubeletIdentity, credential_of, read_file};
use nodeup_plan::{Plan, Reach, Rollout, Source};
use nodeup_types::{Invalid, Secret};

/// The name of any config that has no `rollout`, while a pool takes it.
pub(crate) const UNNAMED: &str = "without-rollout";
const KEY: &str = "rollout.kubeconfig";
/// For the API server, where the node can just as well stay as it is.
pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(15);

pub struct Member<'a> {
    pub engine: &'a Engine,
    pub plan: &'a Plan,
    pub rollout: Rollout,
    pub report: &'a Report,
    pub(crate) node: &'a str,
}

impl<'a> Member<'a> {
    /// None for a machine that is in no pool. Leaving a pool is a change like any other, so a plan without a `rollout`
    /// goes by the one that the node had.
    pub fn of(engine: &'a Engine, plan: &'a Plan, state: &State, report: &'a Report) -> Option<Self> {
        let claimed = state.claim.as_ref().map(|claim| &claim.rollout);
        let former = claimed.or(state.plan.as_ref().and_then(|plan| plan.rollout.as_ref()));
        let leaving =
            former.map(|former| Rollout { config: UNNAMED.into(), secrets: None, canary: None, ..former.clone() });
        let (rollout, node) = (plan.rollout.clone().or(leaving)?, &plan.join.as_ref()?.node_name);
        (engine.root().is_machine() && !plan.awaits_kubeadm()).then_some(Self { engine, plan, rollout, report, node })
    }

    /// For a turn under the `rollout` of a config that the node has yet to take.
    pub fn under(self, rollout: Option<&Rollout>) -> Self {
        Self { rollout: rollout.cloned().unwrap_or(self.rollout), ..self }
    }

    pub(crate) fn own_api(&self) -> Result<Api, Error> {
        let kubelet = self.plan.join.as_ref().and_then(|join| KubeletIdentity::read(self.engine.root(), join));
        let kubelet = kubelet.ok_or_else(|| Error::Failed("the kubelet has no valid credential".into()))?;
        Ok(kubelet.api(self.engine.root(), self.plan)?)
    }

    /// The text of the rollout's kubeconfig.
    pub(crate) async fn credential(&self, rollout: &Rollout) -> Result<Secret, Error> {
        let read = read_source(&self.context(), &rollout.kubeconfig, KEY, Reach::Network).await;
        // A file of the plan is read from its own source, which may have gone since it was written.
        let written = || match &rollout.kubeconfig {
            Source::File(path) => self.engine.root().read(path).ok()?.map(Secret::new),
            _ => None,
        };
        let kept = || self.engine.state().ok()?.claim.clone()?.credential;
        read.map(|text| Secret::new(text.known().cloned().unwrap_or_default()))
            .or_else(|error| written().or_else(kept).ok_or(error))
    }

    pub async fn pool(&self) -> Result<Pool, Error> {
        self.pool_of(&self.rollout).await
    }

    pub(crate) async fn pool_of(&self, rollout: &Rollout) -> Result<Pool, Error> {
        let kubeconfig = Kubeconfig::parse(self.credential(rollout).await?.expose(), KEY)?;
        let read = |path: &str| read_file(self.engine.root(), path);
        let ca = kubeconfig.ca(&read).or_else(|| read(self.plan.join.as_ref()?.ca_file.as_str())).unwrap_or_default();
        // A file of the plan may not be written yet, and its source may have gone since it was.
        let planned = credential_of(&identity_request(&self.context()), &kubeconfig, KEY).await;
        let credential = planned.unwrap_or_else(|_| kubeconfig.credential(&read));
        if matches!(credential, Credential::Anonymous) {
            let cause = format!("`{KEY}` has no token and no client certificate");
            return Err(Invalid::new(cause, "give it one; no plugin is run").into());
        }
        let api = Api::new(&kubeconfig.endpoint(), &CaBundle::parse(&ca, KEY)?, credential, &self.plan.hosts)?;
        Ok(Pool::new(api.with_token_for("rollouts"), &rollout.pool))
    }

    pub(crate) fn context(&self) -> Context<'a> {
        Context::new(self.engine, self.plan, State::default(), Intent::to(Purpose::Apply), self.report)
    }

    pub(crate) fn time_limit(&self) -> Duration {
        TIME_LIMIT.min(self.plan.timeout.0)
    }
}

pub(crate) fn pool_is_unreachable(error: nodeup_cluster::Error) -> Error {
    Error::Failed(format!("the node stays as it is, since its pool cannot be asked: {error}"))
}
