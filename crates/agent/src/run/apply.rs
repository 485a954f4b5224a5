//! `nodeup apply`: its attempts, and the order of each.

use std::cell::Cell;
use std::mem::take;
use std::time::Duration;

use nodeup_engine::resolve::check_cluster_settings;
use nodeup_engine::{Context, Engine, Error, Intent, Outcome, Purpose, Report};
use nodeup_fleet::{Activity, Member, RunEnd, report_run};
use nodeup_host::Root;
use nodeup_host::systemd::Systemd;
use nodeup_plan::{Facts, Plan};
use nodeup_types::{GoDuration, NodePath};

use super::attempt::{Attempt, unless_stopped};
use super::load::{TIME_LIMIT, load};
use super::update::{self, Ended, Update};
use super::usage::check_usage;
use super::{copied_disk, generation, turn};
use crate::config::{Access, Config, Source};
use crate::{Console, Failure, Status};

/// Between two waits for a slot, so that another command can get the lock.
const ROOM_FOR_OTHERS: Duration = Duration::from_millis(500);

pub struct Apply<'a> {
    pub source: Source,
    /// What `--facts` names.
    pub facts: Option<&'a str>,
    pub root: Root,
    pub cache: &'a NodePath,
    /// Neither a hold nor the pool keeps the config back.
    pub is_forced: bool,
    pub console: &'a dyn Console,
}

impl Apply<'_> {
    /// Gives the last attempt, and whether the config was kOps'. Negative `retries` are for ever, and None leaves
    /// their number to the dialect.
    pub async fn run(&self, retries: Option<i64>, pause: GoDuration) -> Result<(Attempt, bool), Failure> {
        if let Err(failure) = check_usage(&self.source, self.facts, &self.root) {
            return Ok((Attempt::not_begun(failure), false));
        }
        nodeup_host::read_ahead(&self.root);
        let (is_kops, mut is_first, mut retried) = (Cell::new(false), true, 0);
        let mut earlier = Outcome::default();
        loop {
            if let Some(Ended { status, output }) = unless_stopped(update::supervise(&self.root)).await?? {
                return self.console.relay(&output).and(Err(Failure::HandedOver(status)));
            }
            let work = async |report: &Report| Box::pin(self.attempt(&is_kops, report)).await;
            let attempt = Attempt::run_as(&self.root, take(&mut is_first), take(&mut earlier), work).await;
            if matches!(attempt.result, Err(Failure::Waiting)) {
                if update::is_dismissed(&self.root) {
                    return Err(Failure::HandedOver(Status::CandidateNotWanted));
                }
                earlier = attempt.outcome;
                unless_stopped(tokio::time::sleep(ROOM_FOR_OTHERS)).await?;
                continue;
            }
            // kOps' unit does not restart, so there the agent itself has to go on.
            let most = retries.unwrap_or(if is_kops.get() && self.root.is_machine() { -1 } else { 0 });
            let is_retryable = |failure: &Failure| {
                failure.status() == Status::Failed && !matches!(failure, Failure::Stopped | Failure::Rebooting(_))
            };
            if !attempt.result.as_ref().is_err_and(is_retryable) || (0..=retried).contains(&most) {
                return Ok((attempt, is_kops.get()));
            }
            self.console.failed_attempt(&attempt);
            tracing::warn!("trying again in {pause}");
            unless_stopped(tokio::time::sleep(pause.0)).await?;
            retried += 1;
        }
    }

    async fn attempt(&self, is_kops: &Cell<bool>, report: &Report) -> Result<(), Failure> {
        let engine = crate::engine(self.root.anew(), self.cache)?.watched_by(self.console.downloads());
        let engine = &engine.with_bundle(self.source.bundle().unwrap_or_default());
        let mut abandoned = Ok(());
        if Engine::manages(engine.root()) {
            engine.lock().await?;
            abandoned = update::abandon_candidate(engine, report).await;
            copied_disk::forget_other_instance(engine, self.facts, report).await?;
        }
        let access =
            Access { engine: Some(engine), applies: true, time_limit: TIME_LIMIT, report, console: self.console };
        let loaded = match abandoned {
            // This run would otherwise try the same agent again and again.
            Err(failure) if self.is_forced => Err(failure),
            abandoned => {
                abandoned.unwrap_or_else(|failure| report.warn(failure.message()));
                load(&self.source, self.facts, engine, is_kops, access).await
            }
        };
        update::excuse_unless_own(loaded.iter().flatten().map(|(config, _)| config).next(), engine.root())?;
        let (plan, mut result) = match loaded {
            Ok(Some((config, facts))) => self.apply_with_agent(engine, &config, facts, access).await,
            without_config => (None, without_config.map(drop)),
        };
        if plan.is_none() && !matches!(result, Err(Failure::Waiting | Failure::Rebooting(_))) {
            if result.as_ref().is_err_and(|failure| failure.status() == Status::Refused) {
                generation::finish_boot(engine, report).await;
            }
            let has_gates = engine.state().is_ok_and(|state| state.gates().is_some());
            match Box::pin(turn::end_open_turn(engine, report)).await {
                Err(error) if error.goes_on() || (has_gates && result.is_ok()) => {
                    result.unwrap_or_else(|failure| report.warn(failure.message()));
                    result = Err(error.into());
                }
                ended => ended.unwrap_or_else(|error| report.warn(error.to_string())),
            }
        }
        if result.as_ref().is_err_and(|failure| !matches!(failure, Failure::Rebooting(_)))
            && engine
                .state()
                .is_ok_and(|state| state.target_plan().is_some_and(|it| generation::awaits_start(engine, it)))
        {
            generation::finish_boot(engine, report).await;
        }
        if result.is_err() {
            generation::renew_if_urgent(engine, report).await;
        }
        tell_cluster(engine, plan.as_ref(), &result, report).await;
        result
    }

    /// Leaves the config to the agent that it names, if that is another.
    async fn apply_with_agent(
        &self,
        engine: &Engine,
        config: &Config,
        facts: Facts,
        access: Access<'_>,
    ) -> (Option<Plan>, Result<(), Failure>) {
        let (root, report) = (engine.root(), access.report);
        let goes_on = match Update::of(config, &facts, root) {
            Some(update) if update.is_this_process(root) => {
                let (plan, result) = self.apply(engine, config, facts, access).await;
                let result =
                    plan.iter().fold(result, |result, plan| result.and_then(|()| update.install(engine, plan, report)));
                return (plan, result);
            }
            _ if update::is_candidate() => update::end_candidacy(root).and(Err(Failure::Waiting)),
            Some(update) => Box::pin(update.begin(&self.source, self.is_forced, engine, &facts, report)).await,
            None => update::end_candidacy(root).map(|()| true),
        };
        match goes_on {
            Ok(true) => self.apply(engine, config, facts, access).await,
            ended => (None, ended.map(drop)),
        }
    }

    /// Gives the plan too, unless the config makes none.
    async fn apply(
        &self,
        engine: &Engine,
        config: &Config,
        mut facts: Facts,
        access: Access<'_>,
    ) -> (Option<Plan>, Result<(), Failure>) {
        loop {
            let plan = match self.render(config, &facts, access) {
                Ok(plan) => plan,
                Err(failure) => return (None, Err(failure)),
            };
            match apply_plan(engine, &plan, self.is_forced, access.report).await {
                Err(Error::RenderAgain(settings)) => facts.inherited = settings,
                // kOps' scripts expect success after a 409, and trying again would not end.
                Err(Error::AlreadyRegistered(cause)) => {
                    access.report.warn(cause);
                    return (None, Ok(()));
                }
                result => return (Some(plan), result.map_err(Failure::from)),
            }
        }
    }

    fn render(&self, config: &Config, facts: &Facts, access: Access<'_>) -> Result<Plan, Failure> {
        let plan = config.plan_with_bundle(&self.source, facts, access)?;
        if self.root.is_machine() && plan.join.as_ref().is_some_and(|join| join.is_provisional) {
            return Err(Failure::Refused(
                "--facts lacks a fact that names this node; leave it out, or give a file from `nodeup facts --cloud`"
                    .into(),
            ));
        }
        Ok(Plan { origin: self.source.origin(), ..plan })
    }
}

/// `plan` is the config's, if it has made one.
async fn tell_cluster(engine: &Engine, plan: Option<&Plan>, result: &Result<(), Failure>, report: &Report) {
    let Some(state) = engine.state().ok().filter(|state| !state.history.phase.is_reset()) else { return };
    let Some(plan) = plan.or(state.target_plan()) else { return };
    let cause = result.as_ref().err().map(Failure::message).unwrap_or_default();
    let end = match result {
        Ok(()) => RunEnd::Passed,
        Err(Failure::Waiting | Failure::Rebooting(_)) => RunEnd::GoesOn,
        Err(_) => {
            if let Some(member) = Member::of(engine, plan, &state, report) {
                member.announce(Activity::Failed(&cause)).await;
            }
            RunEnd::Failed(&cause)
        }
    };
    report_run(engine.root(), state.target_plan().unwrap_or(plan), end).await;
}

/// In its pool's turn, if the node is in a pool.
pub(super) async fn apply_plan(engine: &Engine, plan: &Plan, is_forced: bool, report: &Report) -> Result<(), Error> {
    if engine.root().is_machine() {
        Systemd::require()?;
    }
    engine.lock().await?;
    let mut state = engine.load(report)?;
    if generation::identify_old_hold(&mut state, plan) {
        state.save(engine.root())?;
    }
    let intent = Intent { is_forced, ..Intent::to(Purpose::Apply) };
    let context = Context::new(engine, plan, state, intent, report);
    check_cluster_settings(&context).await?;
    match Member::of(engine, plan, &context.state, report) {
        Some(member) => Box::pin(turn::apply(&member, intent)).await?,
        None => Box::pin(generation::apply(engine, plan, intent, report)).await?,
    }
    // A node whose exec plugin came with this run could not ask before.
    check_cluster_settings(&context).await
}
