//! Waits until this invocation of the kubelet has stayed up, and has reported to the API server.

use std::time::{Duration, Instant};

use nodeup_cluster::{Api, Lease, Node};
use nodeup_fetch::{Fetcher, Options, Retryable, Route};
use nodeup_host::systemd::Status;
use nodeup_identity::KubeletIdentity;
use nodeup_plan::{Action, Join, KUBELET_UNIT};

use super::watch::Watch;
use crate::state::Health;
use crate::{Context, Error};

const HEALTH_CHECK_TIMEOUT: Duration = Duration::from_secs(2);
/// The kubelet renews its Lease before it has started everything, and can still exit for this long.
const STARTUP: Duration = Duration::from_secs(1);
/// An invocation of this age is past its startup.
const ESTABLISHED: Duration = Duration::from_secs(10);
/// A kubelet that has been backing off needs this long to notice that the API server is up again.
const RECOVERY: Duration = Duration::from_secs(60);

/// Gives the API, and the Node if that had to be read. None if there is no API server to ask.
pub(super) async fn wait(context: &mut Context<'_>) -> Result<Option<(Api, Option<Node>)>, Error> {
    let Some(join) = context.plan.join.as_ref().filter(|join| !join.awaits_kubeadm()) else { return Ok(None) };
    // A turn ends once the node can take pods again, if it could before.
    let is_in_turn = context.state.has_slot() && context.state.history.health_before != Health::NotReady;
    let join = &Join { wait_for_ready: join.wait_for_ready || is_in_turn, ..join.clone() };
    // A node's own API server may need a quorum of etcd, and so nodes that are made only once this one is done.
    let is_alone = context.plan.runs_api_server() && !join.wait_for_ready;
    let is_user_checked = !join.is_direct();
    // A run that has changed nothing has left the kubelet's server and credential as they were.
    let api = context.engine.kubelet_api.take().filter(|_| !is_alone && context.report.is_empty());
    let mut kubelet = Kubelet { context, join, is_alone, is_user_checked, api, first_lease: None, reported: None };
    let node = kubelet.verify().await?;
    Ok(kubelet.api.map(|api| (api, node)))
}

/// Waits only until the kubelet can run static pods, which takes no API server.
pub(crate) async fn wait_for_kubelet(context: &Context<'_>) -> Result<(), Error> {
    let Some(join) = &context.plan.join else { return Ok(()) };
    let mut watch = Watch::new(KUBELET_UNIT);
    while !(watch.status(context).await?.is_active() && passes_health_check(join).await) {
        watch.pause(context, "its health check fails").await?;
    }
    Ok(())
}

pub(super) async fn passes_health_check(join: &Join) -> bool {
    let Some(url) = &join.healthz_url else { return true };
    let once = Fetcher::new(Options { silence: HEALTH_CHECK_TIMEOUT, ..Options::new(Duration::ZERO) });
    // This client does not first read the system's roots.
    let Ok(client) = once.client(Route::Metadata) else { return false };
    client.get(url).send().await.is_ok_and(|answer| answer.status().is_success())
}

struct Kubelet<'a, 'c> {
    context: &'a mut Context<'c>,
    join: &'a Join,
    /// It is verified without the API server.
    is_alone: bool,
    api: Option<Api>,
    /// The Lease as first seen during an invocation.
    first_lease: Option<(String, Option<Lease>)>,
    /// The invocation that has reported, and since when that is known.
    reported: Option<(String, Instant)>,
    is_user_checked: bool,
}

/// What is still lacking, or an error that waiting will not end.
enum NotWorking {
    Yet(String),
    /// The API server does not answer, which says nothing against the node.
    Outage(String),
    /// The Node is not Ready, and was not before the change.
    AsBefore(String),
    Fatal(Error),
}

impl From<nodeup_cluster::Error> for NotWorking {
    fn from(error: nodeup_cluster::Error) -> Self {
        if error.is_retryable() { Self::Outage(error.to_string()) } else { Self::Fatal(error.into()) }
    }
}

impl Kubelet<'_, '_> {
    /// Gives the Node, unless nothing had to be asked of the API server.
    async fn verify(&mut self) -> Result<Option<Node>, Error> {
        let (mut watch, mut last_outage) = (Watch::new(KUBELET_UNIT), None::<Instant>);
        loop {
            if self.api.is_none() {
                self.complete_kubeconfig(&mut watch).await?;
            }
            let status = watch.status(self.context).await?;
            let (lacking, is_excused) = match self.look(&status).await {
                Ok(node) => {
                    self.context.state.record_verified_kubelet(status.invocation);
                    return Ok(node);
                }
                Err(NotWorking::Yet(lacking)) => (lacking, last_outage.is_some_and(|at| at.elapsed() < RECOVERY)),
                Err(NotWorking::Outage(cause)) => {
                    last_outage = Some(Instant::now());
                    (cause, true)
                }
                Err(NotWorking::AsBefore(lacking)) => (lacking, true),
                Err(NotWorking::Fatal(error)) => return Err(error),
            };
            // A failure that is excused rolls nothing back.
            let paused = watch.pause(self.context, &lacking).await;
            paused.map_err(|error| if is_excused { Error::Failed(error.to_string()) } else { error })?;
        }
    }

    /// A kubelet that does not rotate its certificate has already read the file as it was, so it is restarted.
    async fn complete_kubeconfig(&mut self, watch: &mut Watch) -> Result<(), Error> {
        let Some(joined) = KubeletIdentity::read(self.context.root, self.join).filter(|joined| joined.is_incomplete)
        else {
            return Ok(());
        };
        joined.save_kubeconfig(self.context.root, self.join)?;
        self.context.systemd()?.queue_one(Action::Restart, &watch.unit).await?;
        loop {
            let status = watch.status(self.context).await?;
            if !status.has_job {
                // It has started with the same inputs as before.
                self.context.state.carry_inputs_over(&watch.unit, status.invocation);
                return Ok(());
            }
            watch.pause(self.context, "it is restarting").await?;
        }
    }

    async fn look(&mut self, status: &Status) -> Result<Option<Node>, NotWorking> {
        let (root, state) = (self.context.root, &self.context.state);
        let lacks = |text: &str| NotWorking::Yet(text.to_owned());
        if !status.is_active() {
            return Err(NotWorking::Yet(format!("it is {} ({})", status.active, status.sub)));
        }
        if self.api.is_none() && !self.is_alone {
            let joined = KubeletIdentity::read(root, self.join).filter(|joined| !joined.is_incomplete);
            let joined = joined.ok_or_else(|| lacks("it has no client certificate yet; see `kubectl get csr`"))?;
            self.api = Some(joined.api(root, self.context.plan).map_err(|error| NotWorking::Fatal(error.into()))?);
        }
        let is_verified = state.boot.verified_kubelet.as_ref() == Some(&status.invocation);
        if let Some(api) = self.api.as_ref().filter(|_| !is_verified && !self.is_user_checked) {
            let checked = api.user().await?.map_or(Ok(()), |user| user.check_is_node(&self.join.node_name));
            checked.map_err(|invalid| NotWorking::Fatal(Error::Unhealthy(invalid.to_string())))?;
            self.is_user_checked = true;
        }
        if !passes_health_check(self.join).await {
            return Err(lacks("its health check fails"));
        }
        if is_verified && !self.join.wait_for_ready {
            return Ok(None);
        }

        let Some(api) = &self.api else { return self.check_has_reported(status).await.map(|()| None) };
        let node = match api.node(&self.join.node_name).await {
            Err(error) if error.is_not_found() => return Err(lacks("its Node is not registered")),
            node => node?,
        };
        if state.boot.id.as_ref().is_some_and(|boot| *boot != node.boot_id) {
            return Err(lacks("its Node's status is not from this boot of this machine"));
        }
        let is_as_before = state.history.phase.is_on_trial() && state.history.health_before == Health::NotReady;
        if !is_verified {
            self.check_has_reported(status).await?;
        }
        match &node.why_not_ready {
            Some(why) if self.join.wait_for_ready => {
                let lacking = format!("its Node is not Ready: {why}");
                Err(if is_as_before { NotWorking::AsBefore(lacking) } else { NotWorking::Yet(lacking) })
            }
            _ => Ok(Some(node)),
        }
    }

    /// A Node reads Ready long after its kubelet has died, so the evidence has to come from this invocation.
    async fn check_has_reported(&mut self, status: &Status) -> Result<(), NotWorking> {
        if self.reported.as_ref().is_none_or(|(invocation, _)| *invocation != status.invocation) {
            // On a new node, the certificate and the Node are evidence enough for the first invocation.
            let is_first = self.context.resolved.is_new && self.reported.is_none();
            if !is_first && !self.is_alone && !self.has_renewed_lease(status).await? {
                return Err(NotWorking::Yet("it has not renewed its Lease with the API server".into()));
            }
            self.reported = Some((status.invocation.clone(), Instant::now()));
        }
        let has_lasted = self.reported.as_ref().is_some_and(|(_, since)| since.elapsed() >= STARTUP);
        if has_lasted || status.age.is_some_and(|age| age >= ESTABLISHED) {
            Ok(())
        } else {
            Err(NotWorking::Yet("it has only just started".into()))
        }
    }

    /// Either the Lease is younger than the invocation or, should the clock have jumped, it has changed during it.
    async fn has_renewed_lease(&mut self, status: &Status) -> Result<bool, NotWorking> {
        let Some(api) = &self.api else { return Ok(false) };
        let lease = match api.lease(&self.join.node_name).await {
            Err(error) if error.is_not_found() => None,
            lease => Some(lease?),
        };
        let first = self.first_lease.take().filter(|(invocation, _)| *invocation == status.invocation);
        let (_, first) = self.first_lease.insert(first.unwrap_or((status.invocation.clone(), lease.clone())));
        let is_young =
            lease.as_ref().and_then(Lease::age).zip(status.age).is_some_and(|(lease, kubelet)| lease < kubelet);
        Ok(is_young || (lease.is_some() && lease != *first))
    }
}
