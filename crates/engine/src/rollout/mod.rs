//! A node of a pool takes a change in its turn. Killed at any point, the next run picks that turn up.

mod connection;
mod leaving;
pub(crate) mod marks;

use std::pin::pin;
use std::time::{Duration, Instant, SystemTime};

use futures_util::FutureExt;
use futures_util::future::select;
use nodeup_cluster::{Claimant, Notice, Pool, Turn};
use nodeup_fetch::{Retryable, retry};
use nodeup_host::Lock;
use nodeup_plan::{Effect, Plan, Rollout};
use nodeup_types::{NodePath, Secret};
use serde::{Deserialize, Serialize};

pub(crate) use leaving::Leaving;

use crate::permit::{Need, Permit};
use crate::rollback::is_short_of_space;
use crate::state::State;
use crate::{ANTEROOM, Engine, Error, Report};

/// A config that was read this long ago is read again before it disrupts anything.
const STALE: Duration = Duration::from_secs(30);
/// For the API server, where the node can just as well stay as it is.
const PATIENCE: Duration = Duration::from_secs(15);
/// A wait ends after this at the latest.
const LONGEST_ROUND: Duration = Duration::from_secs(600);
const LOOK_FOR_OTHERS: Duration = Duration::from_secs(3);
/// After a turn that drained the node in vain, if no timer sets the pace.
const REST: Duration = Duration::from_secs(600);

/// The node may have a Lease, a cordon or a taint to give back.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Claim {
    rollout: Rollout,
    /// It has its slot, and is as drained as its change needs.
    is_granted: bool,
    /// Its change restarts nothing, so it has not been drained.
    #[serde(default)]
    keeps_pods: bool,
    /// The change may remove the file that this came from.
    credential: Option<Secret>,
}

/// A turn that drained the node, or tried to, and changed nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct VainTurn {
    config: String,
    at: SystemTime,
    cause: String,
}

pub(crate) struct Member<'a> {
    engine: &'a Engine,
    plan: &'a Plan,
    rollout: Rollout,
    node: &'a str,
    report: &'a Report,
}

impl<'a> Member<'a> {
    /// Leaving a pool is a change like any other, so it goes by the settings that the node had.
    pub(crate) fn of(engine: &'a Engine, plan: &'a Plan, state: &State, report: &'a Report) -> Option<Self> {
        let former = state
            .claim
            .as_ref()
            .map(|claim| &claim.rollout)
            .or(state.generation.as_ref().and_then(|plan| plan.rollout.as_ref()));
        let rollout = plan.rollout.clone().or(former.map(|former| Rollout {
            config: marks::UNNAMED.into(),
            secrets: None,
            ..former.clone()
        }))?;
        let node = &plan.join.as_ref().filter(|_| engine.root.is_machine())?.node_name;
        Some(Self { engine, plan, rollout, node, report })
    }

    pub(crate) async fn apply(&self, state: State) -> Result<(), Error> {
        let is_first_boot = self.joined().is_none();
        let result = match is_first_boot || self.engine.is_forced {
            true => self.engine.apply_now(state, self.plan, Permit::Disrupt, self.report).await.map(|()| None),
            false => self.apply_in_turn(state).await,
        };
        if matches!(result, Err(Error::Waiting(_) | Error::Inherits(_) | Error::Rebooting(_))) {
            return result.map(drop);
        }
        let settled = self.settle().await;
        let hold = result?;
        settled?;
        if is_first_boot {
            self.warn_if_marked().await;
        }
        hold.iter().for_each(|why| self.report.warn(format!("the node stays as it is: {why}")));
        self.announce(if hold.is_some() { "held" } else { "done" }, hold.as_deref().unwrap_or_default()).await;
        Ok(())
    }

    /// Gives the reason if the pool holds the config back.
    async fn apply_in_turn(&self, state: State) -> Result<Option<String>, Error> {
        let is_begun = state.has(self.plan) || state.is_held_against(self.plan);
        if !is_begun {
            let (pool, names) = (self.pool(&self.rollout).await?, self.names(&[]));
            if let Some(why) = self.why_held(&pool, &names).await? {
                return self.stay(why).await;
            }
            self.engine.come_back(self.report).await;
        }
        // A grant is for finishing the change that it was given for, since the slot may have been released meanwhile.
        let permit = if is_begun { state.permit() } else { Permit::Mend };
        match self.engine.apply_now(self.state()?, self.plan, permit, self.report).await {
            Err(Error::Waiting(need)) => self.take_turn(need).await,
            result => result.map(|()| None),
        }
    }

    async fn take_turn(&self, mut need: Need) -> Result<Option<String>, Error> {
        self.rest()?;
        let (pool, names, start) = (self.pool(&self.rollout).await?, self.names(&need.news), Instant::now());
        if let Some(why) = self.why_held(&pool, &names).await? {
            return self.stay(why).await;
        }
        match self.report.step("wait for a slot", self.wait(&pool, &names)).await? {
            Turn::Failed(why) => return self.stay(self.has_failed(&why)).await,
            Turn::Taken if start.elapsed() < STALE => {
                self.report.did(Effect::TakeSlot { pool: self.rollout.pool.clone() })
            }
            Turn::Taken | Turn::NotYet => return Err(Error::Waiting(need)),
        }
        loop {
            let permit = if self.rollout.drain.is_some() { need.permit } else { Permit::Disrupt };
            if permit == Permit::Disrupt && self.rollout.drain.is_some() {
                self.report.step("drain", self.drain(&pool)).await.inspect_err(|error| self.note_vain_turn(error))?;
                if let Some(why) = self.why_held(&pool, &names).await? {
                    return self.stay(why).await;
                }
                // The node stays drained and keeps its slot while the config is read again.
                if start.elapsed() >= STALE {
                    return Err(Error::Waiting(need));
                }
            }
            self.claim(Some(permit)).await?;
            self.announce("applying", "").await;
            match self.engine.apply_now(self.state()?, self.plan, permit, self.report).await {
                // A script or a package may call for a restart that could not be foreseen.
                Err(Error::Waiting(more)) => need = more,
                Err(error) => return Err(self.judge(error, &names[0], permit).await),
                Ok(()) => return Ok(None),
            }
        }
    }

    /// For a turn that has failed. One that has gone back has left its mark in the state.
    async fn judge(&self, error: Error, name: &str, permit: Permit) -> Error {
        let is_unchanged = self.state().is_ok_and(|state| !state.has(self.plan) && !state.is_held_against(self.plan));
        if !is_unchanged || matches!(error, Error::Rebooting(_)) {
            return error;
        }
        if permit == Permit::Disrupt && self.rollout.drain.is_some() {
            self.note_vain_turn(&error);
        }
        // Each other node would be drained in vain too.
        if matches!(error, Error::Declined(_)) && !is_short_of_space(&self.engine.root) {
            _ = self.mark(name, &error.to_string()).await.inspect_err(|it| self.report.warn(it.to_string()));
        }
        error
    }

    /// The unit restarts a failed run within seconds, which must not drain the node again and again.
    fn rest(&self) -> Result<(), Error> {
        let period = self.rollout.every.map_or(REST, |every| every.0);
        match self.state()?.boot.vain_turn {
            Some(turn) if turn.config == self.rollout.config && turn.at.elapsed().is_ok_and(|age| age < period) => {
                let period = nodeup_types::GoDuration(period);
                Err(Error::Failed(format!("the node rests for {period} after a turn that failed: {}", turn.cause)))
            }
            _ => Ok(()),
        }
    }

    fn note_vain_turn(&self, error: &Error) {
        let Ok(mut state) = self.state() else { return };
        let (config, cause) = (self.rollout.config.clone(), Notice::brief(&error.to_string()));
        state.boot.vain_turn = Some(VainTurn { config, at: SystemTime::now(), cause });
        _ = state.save(&self.engine.root);
    }

    async fn wait(&self, pool: &Pool, names: &[String]) -> Result<Turn, Error> {
        if let Some(other) = self.state()?.claim.filter(|claim| claim.rollout.pool != self.rollout.pool) {
            self.give_back(&other.rollout).await?;
        }
        self.claim(None).await?;
        self.announce("waiting", "").await;
        tracing::info!("waiting for a slot of the pool {}", self.rollout.pool);
        // The wait ends now and then, so that a config that has changed again is seen.
        let round = self.rollout.every.unwrap_or(self.plan.timeout).0.clamp(STALE, LONGEST_ROUND);
        let own = self.own_api()?;
        let ask = async || Ok((own.node(self.node).await?.uid, pool.limit(self.rollout.max_unavailable).await?));
        let (uid, limit) = retry(self.patience(), ask).await.map_err(unchanged)?;
        let (claimant, start) = (Claimant { name: self.node, uid: Some(&uid) }, Instant::now());
        let take = async || pool.take_slot(&claimant, limit, names, round).await;
        let make_room = self.until_another_command_waits().map(|()| Ok(Turn::NotYet));
        match select(pin!(retry(self.patience(), take)), pin!(make_room)).await.factor_first().0 {
            // One failed request late in a wait does not cost the place in the line.
            Err(error) if error.is_retryable() && start.elapsed() > self.patience() * 2 => Ok(Turn::NotYet),
            turn => turn.map_err(unchanged),
        }
    }

    async fn until_another_command_waits(&self) {
        loop {
            tokio::time::sleep(LOOK_FOR_OTHERS).await;
            if Lock::is_held(&self.engine.root, &NodePath::fixed(ANTEROOM)) {
                return;
            }
        }
    }

    async fn drain(&self, pool: &Pool) -> Result<(), Error> {
        let (own, Some(drain)) = (self.own_api()?, &self.rollout.drain) else { return Ok(()) };
        self.announce("draining", "").await;
        // First, since the credential may lack the right to it.
        if let Some(taint) = &drain.taint {
            retry(self.patience(), async || pool.api().set_taint(self.node, Some(taint)).await).await?;
        }
        retry(self.patience(), async || own.cordon(self.node).await).await?;
        // Without a kubelet no pod ever ends, and the change may be what brings it back.
        if nodeup_host::facts::is_running(&self.engine.root, "kubelet.service") {
            own.evict_pods(self.node, drain).await?;
        }
        self.report.did(Effect::Drain);
        Ok(())
    }

    async fn stay(&self, why: String) -> Result<Option<String>, Error> {
        let state = self.state()?;
        if let Some(standing) = state.standing_plan() {
            self.engine.uphold_gently(standing, state.permit(), self.report).await?;
        }
        Ok(Some(why))
    }

    /// Marks a config that the node has gone back from, and then gives back what the node has taken, however its
    /// turn has ended. In this order, whoever gets the slot has seen the mark.
    pub(crate) async fn settle(&self) -> Result<(), Error> {
        let mut state = self.state()?;
        if let Some(rejected) = &mut state.history.rejected
            && let Some(name) = rejected.owed_mark.take()
        {
            self.mark(&name, rejected.cause.as_deref().unwrap_or("rolled back by request")).await?;
        }
        match state.claim.clone() {
            Some(claim) => {
                // The right to disrupt must not outlive the Lease, but a full disk must not keep that either.
                state.claim = Some(Claim { is_granted: false, ..claim.clone() });
                _ = state.save(&self.engine.root);
                self.give_back(&claim.rollout).await?;
            }
            // A state that was lost may have had a claim.
            None if state.history.is_verified && !state.boot.has_given_back => {
                if let Err(error) = self.give_back_once(&self.rollout).await {
                    self.report.warn(format!("rollouts will not work: {error}"));
                    return state.save(&self.engine.root);
                }
            }
            None => return state.save(&self.engine.root),
        }
        (state.claim, state.boot.has_given_back) = (None, true);
        state.save(&self.engine.root)
    }

    async fn give_back(&self, rollout: &Rollout) -> Result<(), Error> {
        retry(self.patience(), async || self.give_back_once(rollout).await).await
    }

    async fn give_back_once(&self, rollout: &Rollout) -> Result<(), Error> {
        let own = self.own_api()?;
        own.uncordon(self.node).await?;
        let pool = self.pool(rollout).await?;
        if own.has_our_taint(self.node).await? {
            pool.api().set_taint(self.node, None).await?;
        }
        Ok(pool.release(self.node).await?)
    }

    /// Only news costs a request, and a notice that is lost fails nothing.
    pub(crate) async fn announce(&self, result: &str, detail: &str) {
        let Ok(mut state) = self.state() else { return };
        let config = state
            .standing_plan()
            .and_then(|plan| plan.rollout.as_ref())
            .map(|rollout| rollout.config.clone())
            .unwrap_or_default();
        let wanted = Some(self.rollout.config.clone()).filter(|wanted| *wanted != config && result != "done");
        // A node that is held against a config by itself is not done with it.
        let notice = match result == "done" && state.is_held_against(self.plan) {
            true => Notice {
                config,
                wanted: self.rollout.config.clone(),
                result: "held".into(),
                detail: "rolled back by request".into(),
            },
            false => Notice {
                config,
                wanted: wanted.unwrap_or_default(),
                result: result.into(),
                detail: Notice::brief(detail),
            },
        };
        if state.boot.notice.as_ref() == Some(&notice) {
            return;
        }
        let published = async {
            self.own_api()?.publish(self.node, &notice).await?;
            state.boot.notice = Some(notice);
            state.save(&self.engine.root)
        };
        _ = published.await.inspect_err(|error| tracing::info!("the Node does not show this result: {error}"));
    }

    /// With no `permit`, the node waits.
    async fn claim(&self, permit: Option<Permit>) -> Result<(), Error> {
        let (credential, mut state) = (Some(self.credential(&self.rollout).await?), self.state()?);
        let (is_granted, keeps_pods) = (permit.is_some(), permit == Some(Permit::Change));
        state.claim = Some(Claim { rollout: self.rollout.clone(), is_granted, keeps_pods, credential });
        state.save(&self.engine.root)
    }

    fn state(&self) -> Result<State, Error> {
        State::load(&self.engine.root, &Report::quiet())
    }

    fn patience(&self) -> Duration {
        PATIENCE.min(self.plan.timeout.0)
    }
}

fn unchanged(error: nodeup_cluster::Error) -> Error {
    Error::Failed(format!("the node stays as it is, since its pool cannot be asked: {error}"))
}

impl State {
    pub(crate) fn has_slot(&self) -> bool {
        self.claim.as_ref().is_some_and(|claim| claim.is_granted)
    }

    /// What a turn that an earlier run has left unfinished allows.
    fn permit(&self) -> Permit {
        match self.claim.as_ref().filter(|_| !self.history.is_verified || !self.owed.is_empty()) {
            Some(Claim { is_granted: true, keeps_pods: true, .. }) => Permit::Change,
            Some(Claim { is_granted: true, .. }) => Permit::Disrupt,
            _ => Permit::Mend,
        }
    }
}

impl Engine {
    /// Ends a turn that an earlier run has left open, for a run that has no config to go on with.
    pub async fn end_turn(&self, report: &Report) -> Result<(), Error> {
        let Ok(state) = State::load(&self.root, &Report::quiet()) else { return Ok(()) };
        let owes_mark = state.history.rejected.as_ref().is_some_and(|rejected| rejected.owed_mark.is_some());
        let plan = state.standing_plan().filter(|_| (state.claim.is_some() || owes_mark) && !state.history.is_reset);
        let Some(member) = plan.and_then(|plan| Member::of(self, plan, &state, report)) else { return Ok(()) };
        let result =
            if state.has_slot() { self.uphold_gently(member.plan, state.permit(), report).await } else { Ok(()) };
        member.settle().await.and(result)
    }

    /// Shows on the Node why a run has failed, if the node is in a pool. `plan` is None for a config that made none.
    pub async fn announce_failure(&self, plan: Option<&Plan>, cause: &str) {
        let report = Report::quiet();
        let Ok(state) = State::load(&self.root, &report) else { return };
        if let Some(member) = plan.or(state.standing_plan()).and_then(|plan| Member::of(self, plan, &state, &report)) {
            member.announce("failed", cause).await;
        }
    }
}
