use std::time::Duration;

use nodeup_engine::{Engine, Report};
use nodeup_plan::{Facts, Plan};

use super::attempt::{Attempt, check_usage, unless_stopped};
use crate::cli::{Apply, Invocation, Output};
use crate::dialect::{Config, Document, Reach};
use crate::failure::{Failure, Status};
use crate::{agent_units, load, machine, show};

/// At a first boot the network, or the config's server, may be a while coming.
pub(super) const PATIENCE: Duration = Duration::from_secs(300);
/// After a reboot the node is already running its stored generation.
const PATIENCE_AFTER_REBOOT: Duration = Duration::from_secs(15);

/// Between two waits for a slot, so that another command can get the lock.
const ROOM_FOR_OTHERS: Duration = Duration::from_millis(500);

struct Run<'a> {
    invocation: &'a Invocation,
    arguments: &'a Apply,
    /// The config has turned out to be kOps', whose scripts expect its output and its retries.
    is_kops: bool,
}

pub(super) async fn run(invocation: &Invocation, arguments: &Apply) -> Result<Status, Failure> {
    if !arguments.against.is_empty() || arguments.exit_code {
        return Err(Failure::Refused("--against and --exit-code are for a preview; add --dry-run".into()));
    }
    if let Err(failure) = check_usage(&arguments.conf, &arguments.machine, &machine::root(arguments.root.as_deref())) {
        return Attempt::not_begun(failure).finish(invocation.output);
    }
    let mut run = Run { invocation, arguments, is_kops: false };
    let attempt = run.converge_with_retries().await?;
    if run.is_kops && attempt.result.is_ok() && invocation.output == Output::Text {
        tracing::info!("{}", show::summary_of_run(&attempt.outcome).trim_end());
        return show::text(show::KOPS_SUCCESS).map(|()| Status::Done);
    }
    attempt.finish(invocation.output)
}

impl Run<'_> {
    async fn converge_with_retries(&mut self) -> Result<Attempt, Failure> {
        let (kops, root, mut retried) = (&self.invocation.kops, machine::root(self.arguments.root.as_deref()), 0);
        let mut is_first = true;
        loop {
            let attempt =
                Attempt::run_as(&root, std::mem::take(&mut is_first), async |report| self.converge(report).await).await;
            if matches!(attempt.result, Err(Failure::Waiting)) {
                unless_stopped(tokio::time::sleep(ROOM_FOR_OTHERS)).await?;
                continue;
            }
            // kOps' unit does not restart, so there the agent itself has to go on.
            let retries = kops.retries.unwrap_or(if self.is_kops && root.is_machine() { -1 } else { 0 });
            let is_retryable = |failure: &Failure| {
                failure.status() == Status::Failed && !matches!(failure, Failure::Stopped | Failure::Rebooting(_))
            };
            if !attempt.result.as_ref().is_err_and(is_retryable) || (0..=retried).contains(&retries) {
                return Ok(attempt);
            }
            attempt.show_failure();
            tracing::warn!("trying again in {}", kops.retry_pause);
            unless_stopped(tokio::time::sleep(kops.retry_pause.0)).await?;
            retried += 1;
        }
    }

    async fn converge(&mut self, report: &Report) -> Result<(), Failure> {
        let root = machine::root(self.arguments.root.as_deref()).hashing_anew(self.arguments.verify);
        let engine = Engine::new(root, &self.invocation.cache)?
            .watched_by(show::progress::watcher())
            .forced(self.arguments.force);
        if Engine::manages(engine.root()) {
            engine.lock().await?;
        }
        let (plan, result) = match self.load(&engine, report).await {
            Ok(Some((config, facts))) => self.apply(&engine, &config, facts, report).await,
            settled => (None, settled.map(drop)),
        };
        if plan.is_none() {
            if result.as_ref().is_err_and(|failure| failure.status() == Status::Refused) {
                engine.come_back(report).await;
            }
            _ = engine.end_turn(report).await.inspect_err(|error| report.warn(error.to_string()));
        }
        if let Some(failure) =
            result.as_ref().err().filter(|failure| !matches!(failure, Failure::Waiting | Failure::Rebooting(_)))
        {
            engine.announce_failure(plan.as_ref(), &failure.message()).await;
        }
        result
    }

    /// Gives the plan too, unless the config makes none.
    async fn apply(
        &self,
        engine: &Engine,
        config: &Config,
        mut facts: Facts,
        report: &Report,
    ) -> (Option<Plan>, Result<(), Failure>) {
        loop {
            let plan = match self.render(engine, config, &facts, report) {
                Ok(plan) => plan,
                Err(failure) => return (None, Err(failure)),
            };
            match engine.apply(&plan, report).await {
                Err(nodeup_engine::Error::Inherits(inherited)) => facts.inherited = inherited,
                // kOps' scripts expect success after a 409, and trying again would not end.
                Err(error) if error.is_already_registered() => {
                    report.warn(error.to_string());
                    return (None, Ok(()));
                }
                result => return (Some(plan), result.map_err(Failure::from)),
            }
        }
    }

    fn render(&self, engine: &Engine, config: &Config, facts: &Facts, report: &Report) -> Result<Plan, Failure> {
        let plan = config.plan(facts, report)?;
        if engine.root().is_machine() && plan.join.as_ref().is_some_and(|join| join.is_provisional) {
            return Err(Failure::Refused(
                "--facts lacks a fact that names this node; leave it out, or give a file from `nodeup facts --cloud`"
                    .into(),
            ));
        }
        Ok(Plan { origin: self.arguments.conf.origin(), ..plan })
    }

    /// None if there is no config to apply, and the node has been seen to without one.
    async fn load(&mut self, engine: &Engine, report: &Report) -> Result<Option<(Config, Facts)>, Failure> {
        let (conf, memory) = (&self.arguments.conf, engine.memory()?);
        if memory.is_reset() && agent_units::is_unattended() {
            report.warn("this machine was reset, so it stays as it is; run `nodeup` or `nodeup install` yourself to make it a node");
            return Ok(None);
        }
        let stored = memory.generation_to_resume();
        if let Some(stored) = stored
            && let Err(error) = engine.resume(stored, report).await
        {
            report.warn(format!("the stored generation could not be restored: {error}"));
        }

        // Another config is what someone asks for now, and the stored one is no answer to that.
        let stored = stored.filter(|stored| stored.origin == self.arguments.conf.origin());
        let default_patience = if stored.is_some() { PATIENCE_AFTER_REBOOT } else { PATIENCE };
        let patience = conf.timeout.map_or(default_patience, |timeout| timeout.0);
        let reach = Reach { engine: Some(engine), applies: true, patience, report };
        let loading = async {
            let document = Document::read(&conf.locations, reach).await?;
            if document.is_kops()
                && !std::mem::replace(&mut self.is_kops, true)
                && self.invocation.output == Output::Text
            {
                show::text(show::KOPS_GREETING).map_err(load::Error::Invalid)?;
            }
            document.complete(&conf.kops, reach).await
        };
        match (report.step("load config", loading).await, stored) {
            (Err(load::Error::Unavailable(failure)), Some(stored)) => {
                report.warn(format!("keeping the stored generation: {}", failure.message()));
                Ok(engine.uphold(stored, report).await.map(|()| None)?)
            }
            (Err(load::Error::Unavailable(Failure::AlreadyRegistered(cause))), None) => {
                report.warn(format!(
                    "the node is left as it is: {cause}. To converge it now, give --node-config or --store"
                ));
                Ok(None)
            }
            (config, _) => {
                let config = config?;
                match (config.facts(&self.arguments.machine, engine, &memory, reach).await, stored) {
                    // A kOps node's stored generation may be that of a warm pool, which it now has to leave.
                    (Err(Failure::Failed(cause)), Some(stored)) if !self.is_kops => {
                        report.warn(format!("keeping the stored generation: {cause}"));
                        Ok(engine.uphold(stored, report).await.map(|()| None)?)
                    }
                    (facts, _) => Ok(Some((config, facts?))),
                }
            }
        }
    }
}
