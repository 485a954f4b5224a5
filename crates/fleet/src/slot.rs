//! Takes a slot, drains the node, and releases both. The state notes each before it is asked for, so the run after a
//! kill knows what to release.

use std::time::{Duration, Instant, SystemTime};

use nodeup_cluster::{Claimant, Node, Pool, RolloutStatus, Terms, Turn};
use nodeup_engine::state::AbortedTurn;
use nodeup_engine::{Error, Impact};
use nodeup_fetch::{Retryable, retry};
use nodeup_host::{Lock, facts};
use nodeup_plan::{Effect, KUBELET_UNIT, Rollout};
use nodeup_types::{GoDuration, NodePath};

use crate::member::pool_is_unreachable;
use crate::{Activity, Member, RunEnd, report_run};

/// A command locks this while it waits for another to end. One that is only waiting for a slot then makes room.
pub const WAITER_LOCK: &str = "/run/nodeup/anteroom";
const LOOK_FOR_WAITERS: Duration = Duration::from_secs(3);
/// A wait for a slot ends now and then, so that a config that has changed again is seen.
const SHORTEST_WAIT: Duration = Duration::from_secs(30);
const LONGEST_WAIT: Duration = Duration::from_secs(600);
/// After an aborted turn, if no timer sets the pace.
const BACKOFF: Duration = Duration::from_secs(600);

impl Member<'_> {
    /// `names` are those of the marks that would end the wait. `change` is what canaries have to pass first, if anything.
    pub async fn wait_for_slot(&self, pool: &Pool, names: &[String], change: Option<&str>) -> Result<Turn, Error> {
        if let Some(other) = self.engine.state()?.claim.clone().filter(|claim| claim.rollout.pool != self.rollout.pool)
        {
            self.release(&other.rollout, other.waits_since, false).await?;
        }
        self.claim(None).await?;
        tokio::join!(self.announce(Activity::Waiting), report_run(self.engine.root(), self.plan, RunEnd::GoesOn));
        tracing::info!("waiting for a slot of the pool {}", self.rollout.pool);
        let own = self.own_api()?;
        let ask = async || Ok((own.node(self.node).await?, pool.limit(self.rollout.max_unavailable).await?));
        let (node, limit) = retry(self.time_limit(), ask).await.map_err(pool_is_unreachable)?;
        // A node that is not Ready could prove nothing, and the change may be what repairs it.
        let count = self.rollout.canary.filter(|_| node.why_not_ready.is_none()).map(|canary| canary.nodes);
        let (claimant, terms, start) =
            (self.claimant(&node)?, Terms { limit, canaries: change.zip(count) }, Instant::now());
        let take = async || pool.take_slot(&claimant, terms, names, self.round()).await;
        let turn = tokio::select! {
            biased;
            turn = retry(self.time_limit(), take) => turn,
            () = self.until_another_command_waits() => Ok(Turn::NotYet),
        };
        match turn {
            // One failed request late in a wait does not cost the place in the line.
            Err(error) if error.is_retryable() && start.elapsed() > self.time_limit() * 2 => Ok(Turn::NotYet),
            // It may have found the front short while it held a ticket.
            Ok(Turn::Taken) => {
                _ = pool.return_ticket(self.node, claimant.waits_since).await;
                Ok(Turn::Taken)
            }
            turn => turn.map_err(pool_is_unreachable),
        }
    }

    pub(crate) fn claimant<'b>(&'b self, node: &'b Node) -> Result<Claimant<'b>, Error> {
        let waits_since = self.engine.state()?.claim.as_ref().and_then(|claim| claim.waits_since).unwrap_or_default();
        Ok(Claimant { name: self.node, uid: Some(&node.uid), is_available: node.is_available(), waits_since })
    }

    /// How long a wait or a soak goes on before the config is read again.
    pub(crate) fn round(&self) -> Duration {
        self.rollout.every.unwrap_or(self.plan.timeout).0.clamp(SHORTEST_WAIT, LONGEST_WAIT)
    }

    pub(crate) async fn until_another_command_waits(&self) {
        loop {
            tokio::time::sleep(LOOK_FOR_WAITERS).await;
            if Lock::is_held(self.engine.root(), &NodePath::fixed(WAITER_LOCK)) {
                return;
            }
        }
    }

    pub async fn drain(&self, pool: &Pool) -> Result<(), Error> {
        let (own, drain) = (self.own_api()?, &self.rollout.drain.clone().unwrap_or_default());
        self.announce(Activity::Draining("")).await;
        // The taint comes first, since the credential may lack the right to it.
        if let Some(taint) = &drain.taint {
            retry(self.time_limit(), async || pool.api().set_taint(self.node, Some(taint)).await).await?;
        }
        retry(self.time_limit(), async || own.cordon(self.node).await).await?;
        // Without a kubelet no pod ever ends, and the change may be what repairs it.
        if facts::is_running(self.engine.root(), KUBELET_UNIT) {
            own.evict_pods(self.node, drain, async |why| self.announce(Activity::Draining(why)).await).await?;
        }
        if !self.report.has_done(&Effect::Drain) {
            self.report.did(Effect::Drain);
        }
        Ok(())
    }

    /// With no `granted` impact, the node is waiting.
    pub async fn claim(&self, granted: Option<Impact>) -> Result<(), Error> {
        let (credential, mut state) = (self.credential(&self.rollout).await?, self.engine.state()?);
        state.claim_slot(&self.rollout, credential, granted);
        self.engine.save(&state)
    }

    /// Marks a config that the node has rolled back from, and then releases what the node has taken, however its turn
    /// has ended. In this order, whoever gets the slot has seen the mark. A canary keeps its claim until its soak ends.
    pub async fn end_turn(&self) -> Result<(), Error> {
        let mut state = self.send_mark().await?;
        if let Some(claim) = state.claim.clone() {
            // The right to disrupt must not outlive the slot, but a full disk must not keep the slot either.
            state.end_grant();
            _ = self.engine.save(&state);
            self.release(&claim.rollout, claim.waits_since, state.soak().is_some()).await?;
            if state.soak().is_none() {
                state.release_claim();
            }
        } else if state.history.phase.is_verified() && !state.boot.has_released_claim {
            // A state that was lost may have had a claim.
            match self.release_once(&self.rollout, None, false).await {
                Ok(()) => state.release_claim(),
                Err(error) => self.report.warn(format!("rollouts will not work: {error}")),
            }
        }
        self.engine.save(&state)
    }

    async fn release(&self, rollout: &Rollout, waits_since: Option<u64>, soaks: bool) -> Result<(), Error> {
        retry(self.time_limit(), async || self.release_once(rollout, waits_since, soaks).await).await
    }

    async fn release_once(&self, rollout: &Rollout, waits_since: Option<u64>, soaks: bool) -> Result<(), Error> {
        let own = self.own_api()?;
        own.uncordon(self.node).await?;
        let pool = self.pool_of(rollout).await?;
        if own.has_our_taint(self.node).await? {
            pool.api().set_taint(self.node, None).await?;
        }
        if let Some(since) = waits_since {
            pool.return_ticket(self.node, since).await?;
        }
        if !soaks {
            pool.end_soak(self.node).await?;
        }
        Ok(pool.release(self.node).await?)
    }

    /// Notes that the node was drained, or was being, and has then changed nothing.
    pub fn abort_turn(&self, error: &Error) {
        let Ok(mut state) = self.engine.state() else { return };
        let (config, cause) = (self.rollout.config.clone(), RolloutStatus::brief(&error.to_string()));
        state.abort_turn(AbortedTurn { config, at: SystemTime::now(), cause });
        _ = self.engine.save(&state);
    }

    /// Fails for a while after that. The unit restarts a failed run within seconds, and each would drain the node.
    pub fn check_backoff(&self) -> Result<(), Error> {
        let period = self.rollout.every.map_or(BACKOFF, |every| every.0);
        // A control plane's timer is slow, and the other nodes' upgrade waits for it.
        let period = if self.plan.control_plane.is_some() { period.min(BACKOFF) } else { period };
        match &self.engine.state()?.boot.aborted_turn {
            Some(turn) if turn.config == self.rollout.config && turn.at.elapsed().is_ok_and(|age| age < period) => {
                let period = GoDuration(period);
                Err(Error::Failed(format!("the node rests for {period} after a turn that failed: {}", turn.cause)))
            }
            _ => Ok(()),
        }
    }
}
