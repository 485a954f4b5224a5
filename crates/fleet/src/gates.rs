//! What a node has to show after a change and through its soak: it is Ready, its DaemonSets' pods are Ready again, and
//! the user's gate passes.

use std::time::{Duration, Instant, SystemTime};

use nodeup_cluster::Pool;
use nodeup_engine::Error;
use nodeup_engine::state::{Gates, Soak};
use nodeup_fetch::retry;
use nodeup_plan::Gate;
use nodeup_types::GoDuration;

use crate::verdict::Verdict;
use crate::{Activity, Member};

/// As for a pod's probes. In a soak, fewer failures in a row may be chance.
const FAILURE_THRESHOLD: usize = 3;
const POLL: Duration = Duration::from_millis(500);
const LOG_EVERY: Duration = Duration::from_secs(15);

impl Member<'_> {
    /// Notes what is Ready now, before the turn changes anything.
    pub async fn begin_gates(&self) -> Result<(), Error> {
        let own = self.own_api()?;
        let look = async || tokio::try_join!(own.node(self.node), own.daemon_set_pods(self.node));
        let (node, pods) = retry(self.time_limit(), look).await?;
        let (ready, mut state) = (self.ready_daemon_sets(pods).await?, self.engine.state()?);
        let gate = state.plan.as_ref().and_then(|plan| plan.rollout.as_ref()?.gate).filter(|_| state.gates().is_none());
        state.begin_gates(node.why_not_ready.is_none(), ready, self.run_gate(gate).await.is_err());
        self.engine.save(&state)
    }

    /// The turn brings this member's config. The node soaks `change`, unless enough canaries have passed it.
    pub async fn expect_change(&self, pool: &Pool, change: Option<&str>) -> Result<(), Error> {
        let (mut state, mut soak) = (self.engine.state()?, None);
        if let Some((change, canary)) = change.zip(self.rollout.canary)
            && state.gates().is_some_and(|gates| gates.was_ready)
            && retry(self.time_limit(), async || pool.marks().await).await?.passed_by(change).len() < canary.nodes
        {
            let (change, config) = (change.into(), self.rollout.config.clone());
            soak = Some(Soak { change, config, left: canary.soak.0, replacements: 0 });
        }
        state.expect_change(self.plan, soak);
        self.engine.save(&state)
    }

    /// Waits until the node is healthy. [`Error::Unhealthy`] says that it has not become so.
    pub async fn wait_until_healthy(&self, gates: &Gates) -> Result<(), Error> {
        let (own, start, mut next_log) = (self.own_api()?, Instant::now(), LOG_EVERY);
        let timeout = self.time_to_recover();
        loop {
            let (verdict, is_late) = (self.check(&own, gates).await, start.elapsed() >= timeout.0);
            let (lacking, pause) = match verdict {
                Verdict::Healthy => return Ok(()),
                Verdict::Outage(cause) if is_late => return Err(Error::Failed(cause)),
                Verdict::Unreadable(cause) | Verdict::Replacing(cause) if is_late => return Err(self.undecided(cause)),
                Verdict::NotReady(cause) | Verdict::PodStarts(cause) | Verdict::GateFails(cause) if is_late => {
                    return Err(Error::Unhealthy(format!("after {timeout}, {cause}")));
                }
                Verdict::GateFails(cause) => (cause, self.period()),
                Verdict::NotReady(cause)
                | Verdict::PodStarts(cause)
                | Verdict::Outage(cause)
                | Verdict::Unreadable(cause)
                | Verdict::Replacing(cause) => (cause, POLL.max(start.elapsed() / 20)),
            };
            if start.elapsed() >= next_log {
                tracing::info!("waiting, since {}", lacking.lines().next().unwrap_or_default());
                next_log += LOG_EVERY;
            }
            tokio::time::sleep(pause.min(timeout.0.saturating_sub(start.elapsed()))).await;
        }
    }

    /// Waits until the node is healthy, and records that it has passed. A canary begins its soak.
    pub async fn pass_gates(&self, gates: &Gates) -> Result<(), Error> {
        self.wait_until_healthy(gates).await?;
        let mut state = self.engine.state()?;
        state.pass_gates();
        if let Some(soak) = state.soak() {
            let (own, pool) = (self.own_api()?, self.pool().await?);
            let begin = async || {
                Ok::<_, Error>(pool.begin_soak(&self.claimant(&own.node(self.node).await?)?, &soak.change).await?)
            };
            retry(self.time_limit(), begin).await?;
        }
        self.engine.save(&state)
    }

    /// Soaks for one round. It ends with [`Error::Soaking`] if there is time left, and with [`Error::Unhealthy`] if the
    /// node has failed.
    pub async fn soak(&self, gates: &Gates) -> Result<(), Error> {
        self.announce(Activity::Soaking).await;
        let (own, start, mut failures) = (self.own_api()?, Instant::now(), 0);
        // After an outage, or a time in which nothing has looked, the Node and its pods may be slow to read Ready again.
        let (mut state, mut recovers_since) = (self.engine.state()?, Some(start));
        while let Some(soak) = state.soak().cloned() {
            let since = Instant::now();
            if since - start < POLL {
                tracing::info!(
                    "this canary soaks for another {}",
                    GoDuration(Duration::from_secs(soak.left.as_secs()))
                );
            }
            tokio::select! {
                () = tokio::time::sleep(if failures == 0 { self.period().min(soak.left) } else { self.period() }) => {}
                () = self.until_another_command_waits() => return Err(Error::Soaking),
            }
            let is_round_over = start.elapsed() >= self.round();
            let verdict = self.check(&own, gates).await;
            // Someone may have just deleted the pod, and its replacement needs time. But a change may keep evicting it.
            if let (Verdict::PodStarts(cause) | Verdict::Replacing(cause), None) = (&verdict, recovers_since) {
                if soak.replacements + 1 >= FAILURE_THRESHOLD {
                    return Err(Error::Unhealthy(format!("during the soak, pods keep being replaced: {cause}")));
                }
                recovers_since = Some(Instant::now());
                state.record_replacement();
                self.engine.save(&state)?;
            }
            match verdict {
                Verdict::Healthy => {
                    (failures, recovers_since) = (0, None);
                    state.record_soaked(since.elapsed());
                }
                Verdict::Replacing(cause) if is_round_over => {
                    tracing::info!("the soak waits: {cause}");
                    return Err(Error::Soaking);
                }
                Verdict::Outage(cause) if is_round_over => {
                    return Err(Error::Failed(format!("the soak waits: {cause}")));
                }
                Verdict::Unreadable(cause) if is_round_over => {
                    return Err(self.undecided(format!("the soak waits: {cause}")));
                }
                Verdict::Outage(_) | Verdict::Unreadable(_) | Verdict::Replacing(_) => {
                    (failures, recovers_since) = (0, Some(Instant::now()));
                    continue;
                }
                Verdict::NotReady(cause) | Verdict::PodStarts(cause) | Verdict::GateFails(cause) => {
                    failures += 1;
                    let may_recover = recovers_since.is_some_and(|at| at.elapsed() < self.time_to_recover().0);
                    if failures >= FAILURE_THRESHOLD && !may_recover {
                        return Err(Error::Unhealthy(format!("during the soak, {cause}")));
                    }
                    continue;
                }
            }
            if since.elapsed() >= soak.left {
                let pool = self.pool().await?;
                retry(self.time_limit(), async || pool.record_pass(self.node, &soak.change).await).await?;
                state.end_gates();
            }
            self.engine.save(&state)?;
            if is_round_over && state.soak().is_some() {
                return Err(Error::Soaking);
            }
        }
        Ok(())
    }

    /// The run ends with no verdict on the node. An agent that supervises it must not blame the new one for that.
    fn undecided(&self, cause: String) -> Error {
        if let Ok(mut state) = self.engine.state() {
            state.record_undecided(SystemTime::now());
            _ = self.engine.save(&state);
        }
        Error::Failed(cause)
    }

    fn period(&self) -> Duration {
        self.rollout.gate.map_or(Gate::USUAL_PERIOD, |gate| gate.every).0
    }
}
