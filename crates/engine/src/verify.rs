//! Success means working: the runtime answers, and this invocation of the kubelet stays up and has reported.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use nodeup_cluster::{Api, Lease, Node};
use nodeup_fetch::{Fetcher, Options, Retryable, Route};
use nodeup_host::cri;
use nodeup_host::systemd::{Status, Systemd};
use nodeup_plan::{Action, Join, UnitSource, Wanted};
use nodeup_types::{NodePath, UnitName};

use crate::context::Context;
use crate::membership::Joined;
use crate::scrub::journal_tail;
use crate::state::State;
use crate::{Error, node_object};

const POLL: Duration = Duration::from_millis(50);
const LONGEST_POLL: Duration = Duration::from_secs(2);
const LOG_EVERY: Duration = Duration::from_secs(15);
/// The kubelet renews its Lease before it has started everything, and can still exit then.
const PROBATION: Duration = Duration::from_secs(1);
/// An invocation of this age is past that.
const ESTABLISHED: Duration = Duration::from_secs(10);
const RECOVERY: Duration = Duration::from_secs(60);
/// One failure may be chance. This many in a row is a crash loop.
const MOST_FAILURES: usize = 3;

pub(crate) async fn node(
    context: &Context<'_>,
    systemd: &Systemd,
    state: &mut State,
    was_joined: bool,
    resting: &BTreeMap<UnitName, Status>,
) -> Result<(), Error> {
    let working = async {
        if let Some(socket) = &context.plan.cri_socket {
            runtime(context, systemd, socket).await?;
        }
        let Some(join) = &context.plan.join else { return Ok(None) };
        let join = &Join { wait_for_ready: has_to_be_ready(context, state), ..join.clone() };
        // Its API server may need a quorum of etcd, and so nodes that are made only once this one is done.
        let is_alone = context.plan.runs_api_server() && !join.wait_for_ready;
        let mut kubelet = Kubelet { context, join, was_joined, is_alone, api: None, first_lease: None, reported: None };
        let node = kubelet.verify(systemd, state).await?;
        Ok::<_, Error>(kubelet.api.map(|api| (api, node)))
    };
    let working = working.await;
    let reconcile = async {
        let Some(((api, node), join)) = working?.zip(context.plan.join.as_ref()) else { return Ok(()) };
        node_object::reconcile(context, join, state, &api, node).await
    };
    // Last, since a hook that is no oneshot may fail some time after it has started.
    let (outcome, warned) = tokio::join!(reconcile, warn_of_failed_units(context, systemd, resting));
    warned.and(outcome)
}

/// How a node was just before a change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Health {
    /// Or no node yet, or not looked at.
    Broken,
    /// Its services work, and its Node, which will have to be Ready, is not.
    NotReady,
    Good,
}

/// One look at a node that is about to be changed. An API server that does not answer counts for nothing.
pub(crate) async fn health(context: &Context<'_>, systemd: &Systemd, state: &State) -> Result<Health, Error> {
    let plan = state.generation.as_ref().unwrap_or(context.plan);
    let Some((join, joined)) = plan.join.as_ref().and_then(|join| Some((join, Joined::read(context.root, join)?)))
    else {
        return Ok(Health::Broken);
    };
    let is_half_changed = state.owed.keys().any(|name| plan.units.get(name).is_some_and(|unit| unit.required));
    if is_half_changed
        || !systemd.status(&UnitName::fixed("kubelet.service")).await?.is_active()
        || !passes_health_check(join).await
    {
        return Ok(Health::Broken);
    }
    if let Some(socket) = &plan.cri_socket
        && cri::probe(socket).await != cri::Answer::Serving
    {
        return Ok(Health::Broken);
    }
    let Some(api) = joined.api(context).ok().filter(|_| asks_for_ready(context) || state.has_slot()) else {
        return Ok(Health::Good);
    };
    Ok(match tokio::time::timeout(LONGEST_POLL, api.node(&join.node_name)).await {
        Ok(Ok(Node { why_not_ready: Some(_), .. })) => Health::NotReady,
        _ => Health::Good,
    })
}

fn asks_for_ready(context: &Context<'_>) -> bool {
    context.plan.join.as_ref().is_some_and(|join| join.wait_for_ready)
}

/// A turn ends once the node can take pods again, if it could before.
fn has_to_be_ready(context: &Context<'_>, state: &State) -> bool {
    asks_for_ready(context) || (state.has_slot() && !state.history.was_not_ready)
}

async fn passes_health_check(join: &Join) -> bool {
    let Some(url) = &join.healthz_url else { return true };
    let once = Fetcher::new(Options { silence: LONGEST_POLL, ..Options::new(Duration::ZERO) });
    // This client does not first read the system's roots.
    let Ok(client) = once.client(Route::Metadata) else { return false };
    client.get(url).send().await.is_ok_and(|answer| answer.status().is_success())
}

/// Makes a failure one that the node is not to blame for.
fn excuse(error: Error) -> Error {
    Error::Failed(error.to_string())
}

async fn warn_of_failed_units(
    context: &Context<'_>,
    systemd: &Systemd,
    resting: &BTreeMap<UnitName, Status>,
) -> Result<(), Error> {
    let scripts = context.plan.scripts_by_unit();
    let units = context.plan.units.iter().filter(|(name, _)| !scripts.contains_key(name));
    for (name, unit) in units.filter(|(_, unit)| unit.wanted == Wanted::Running && !unit.required) {
        let status = match resting.get(name) {
            Some(status) => status.clone(),
            None => systemd.status(name).await?,
        };
        let never_ran = status.invocation.is_empty() && !status.is_active() && !status.has_job && !status.was_skipped;
        if status.has_failed() || never_ran {
            let what = if never_ran { "did not start" } else { "failed" };
            let kind = if matches!(unit.source, UnitSource::Text(_)) { "hook" } else { "OS's unit" };
            context.report.warn(format!("the {kind} {name} {what}{}", journal_tail(context, name).await));
        }
    }
    for name in context.report.started_units().iter().filter(|name| !context.plan.units.contains_key(name)) {
        if systemd.status(name).await?.has_failed() {
            context.report.warn(format!("{name} failed after its restart{}", journal_tail(context, name).await));
        }
    }
    Ok(())
}

/// Watches a unit while something is expected of it.
struct Watch {
    unit: UnitName,
    start: Instant,
    next_log: Duration,
    /// The invocations that have been seen to end.
    failures: BTreeSet<String>,
    current: Option<String>,
}

impl Watch {
    fn new(unit: &'static str) -> Self {
        Self {
            unit: UnitName::fixed(unit),
            start: Instant::now(),
            next_log: LOG_EVERY,
            failures: BTreeSet::new(),
            current: None,
        }
    }

    async fn status(&mut self, context: &Context<'_>, systemd: &Systemd) -> Result<Status, Error> {
        let status = systemd.status(&self.unit).await?;
        self.failures.extend(self.current.replace(status.invocation.clone()).filter(|old| *old != status.invocation));
        self.failures.extend(status.has_failed().then(|| status.invocation.clone()));
        if self.failures.len() >= MOST_FAILURES || (status.active == "failed" && !status.has_job) {
            return Err(self.failure(context, "keeps failing").await);
        }
        Ok(status)
    }

    /// Waits for the next look, or fails at the deadline with what is still lacking.
    async fn pause(&mut self, context: &Context<'_>, lacking: &str) -> Result<(), Error> {
        let (elapsed, timeout) = (self.start.elapsed(), context.plan.timeout);
        if elapsed >= timeout.0 {
            return Err(self.failure(context, &format!("is not working after {timeout}: {lacking}")).await);
        }
        if elapsed >= self.next_log {
            tracing::info!("waiting for {}: {lacking}", self.unit);
            self.next_log += LOG_EVERY;
        }
        tokio::time::sleep((elapsed / 20).clamp(POLL, LONGEST_POLL)).await;
        Ok(())
    }

    async fn failure(&self, context: &Context<'_>, what: &str) -> Error {
        Error::Unhealthy(format!("{} {what}{}", self.unit, journal_tail(context, &self.unit).await))
    }
}

pub(crate) async fn runtime(context: &Context<'_>, systemd: &Systemd, socket: &NodePath) -> Result<(), Error> {
    let mut watch = Watch::new("containerd.service");
    loop {
        match cri::probe(socket).await {
            cri::Answer::Serving => return Ok(()),
            cri::Answer::Missing => {
                return Err(watch.failure(context, "runs without its CRI plugin; check `containerd.config`").await);
            }
            cri::Answer::NotYet(cause) => {
                watch.status(context, systemd).await?;
                watch.pause(context, &cause).await?;
            }
        }
    }
}

struct Kubelet<'a> {
    context: &'a Context<'a>,
    join: &'a Join,
    was_joined: bool,
    /// It is verified without the API server.
    is_alone: bool,
    api: Option<Api>,
    /// The Lease as first seen during an invocation.
    first_lease: Option<(String, Option<Lease>)>,
    /// The invocation that has reported, and since when that is known.
    reported: Option<(String, Instant)>,
}

/// What is still lacking, or an error that waiting will not mend.
enum Lack {
    Yet(String),
    /// The API server does not answer, which says nothing against the node.
    Outage(String),
    /// The Node is not Ready, and was not before the change.
    AsBefore(String),
    Fatal(Error),
}

impl From<nodeup_cluster::Error> for Lack {
    fn from(error: nodeup_cluster::Error) -> Self {
        if error.is_retryable() { Self::Outage(error.to_string()) } else { Self::Fatal(error.into()) }
    }
}

impl Kubelet<'_> {
    /// Gives the Node, unless nothing had to be asked of the API server.
    async fn verify(&mut self, systemd: &Systemd, state: &mut State) -> Result<Option<Node>, Error> {
        let (mut watch, mut last_outage) = (Watch::new("kubelet.service"), None::<Instant>);
        loop {
            if self.api.is_none() {
                self.complete_kubeconfig(systemd, state, &mut watch).await?;
            }
            let status = watch.status(self.context, systemd).await?;
            match self.look(&status, state).await {
                Ok(node) => {
                    state.boot.verified_kubelet = Some(status.invocation);
                    return Ok(node);
                }
                Err(Lack::Yet(lacking)) => {
                    // A kubelet that has been backing off needs a while to notice that the server is back.
                    let is_excused = last_outage.is_some_and(|outage| outage.elapsed() < RECOVERY);
                    watch
                        .pause(self.context, &lacking)
                        .await
                        .map_err(|error| if is_excused { excuse(error) } else { error })?;
                }
                Err(Lack::Outage(cause)) => {
                    last_outage = Some(Instant::now());
                    watch.pause(self.context, &cause).await.map_err(excuse)?;
                }
                Err(Lack::AsBefore(lacking)) => watch.pause(self.context, &lacking).await.map_err(excuse)?,
                Err(Lack::Fatal(error)) => return Err(error),
            }
        }
    }

    /// A kubelet that does not rotate its certificate has already read the file as it was, so it is restarted.
    async fn complete_kubeconfig(&self, systemd: &Systemd, state: &mut State, watch: &mut Watch) -> Result<(), Error> {
        let Some(joined) = Joined::read(self.context.root, self.join).filter(|joined| joined.is_incomplete) else {
            return Ok(());
        };
        joined.save_kubeconfig(self.context.root, self.join)?;
        systemd.queue(&[(Action::Restart, &watch.unit)]).await.into_iter().collect::<Result<(), _>>()?;
        loop {
            let status = watch.status(self.context, systemd).await?;
            if !status.has_job {
                // It has started with the same inputs as before.
                state.boot.inputs.entry(watch.unit.clone()).and_modify(|inputs| inputs.invocation = status.invocation);
                return Ok(());
            }
            watch.pause(self.context, "it is restarting").await?;
        }
    }

    async fn look(&mut self, status: &Status, state: &State) -> Result<Option<Node>, Lack> {
        let lacks = |text: &str| Lack::Yet(text.to_owned());
        if !status.is_active() {
            return Err(Lack::Yet(format!("it is {} ({})", status.active, status.sub)));
        }
        if self.api.is_none() && !self.is_alone {
            let joined = Joined::read(self.context.root, self.join);
            let joined = joined
                .filter(|joined| !joined.is_incomplete)
                .ok_or_else(|| lacks("it has no client certificate yet; see `kubectl get csr`"))?;
            self.api = Some(joined.api(self.context).map_err(Lack::Fatal)?);
        }
        if !passes_health_check(self.join).await {
            return Err(lacks("its health check fails"));
        }
        let is_proven = state.boot.verified_kubelet.as_ref() == Some(&status.invocation);
        if is_proven && !self.join.wait_for_ready {
            return Ok(None);
        }

        let Some(api) = &self.api else { return self.prove(status).await.map(|()| None) };
        let node = match api.node(&self.join.node_name).await {
            Err(error) if error.is_not_found() => return Err(lacks("its Node is not registered")),
            node => node?,
        };
        if state.boot.id.as_ref().is_some_and(|boot| *boot != node.boot_id) {
            return Err(lacks("its Node's status is not from this boot of this machine"));
        }
        if !is_proven {
            self.prove(status).await?;
        }
        match &node.why_not_ready {
            Some(why) if self.join.wait_for_ready => {
                let is_as_before = state.history.is_on_trial && state.history.was_not_ready;
                Err(if is_as_before { Lack::AsBefore } else { Lack::Yet }(format!("its Node is not Ready: {why}")))
            }
            _ => Ok(Some(node)),
        }
    }

    /// A Node reads Ready long after its kubelet has died, so the proof has to come from this invocation.
    async fn prove(&mut self, status: &Status) -> Result<(), Lack> {
        if self.reported.as_ref().is_none_or(|(invocation, _)| *invocation != status.invocation) {
            // On a new node, the certificate and the Node are proof enough for the first invocation.
            let is_first = !self.was_joined && self.reported.is_none();
            if !is_first && !self.is_alone && !self.has_renewed_lease(status).await? {
                return Err(Lack::Yet("it has not renewed its Lease with the API server".into()));
            }
            self.reported = Some((status.invocation.clone(), Instant::now()));
        }
        let has_lasted = self.reported.as_ref().is_some_and(|(_, since)| since.elapsed() >= PROBATION);
        if has_lasted || status.age.is_some_and(|age| age >= ESTABLISHED) {
            Ok(())
        } else {
            Err(Lack::Yet("it has only just started".into()))
        }
    }

    /// Either the Lease is younger than the invocation or, should the clock have jumped, it has changed during it.
    async fn has_renewed_lease(&mut self, status: &Status) -> Result<bool, Lack> {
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
