//! Queues systemd's jobs and waits for them, never for ever.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use nodeup_host::facts;
use nodeup_host::systemd::Systemd;
use nodeup_plan::{Action, Definition, Goal, Job, UnitAction, UnitSource, UnitState};
use nodeup_types::{GoDuration, UnitName};

use crate::Error;
use crate::context::Context;
use crate::scrub::journal_tail;
use crate::state::State;
use crate::units::{Units, owe};

const FIRST_POLL: Duration = Duration::from_millis(5);
const LONGEST_POLL: Duration = Duration::from_millis(100);
/// A job that has not ended by then may be waiting for this process.
const SUSPICION: Duration = Duration::from_millis(500);
const LOG_EVERY: Duration = Duration::from_secs(15);

/// Comes before the commit, while systemd still has their files and so knows how to stop them.
pub(crate) async fn stop_unwanted(
    context: &Context<'_>,
    systemd: &Systemd,
    state: &mut State,
    units: &Units,
) -> Result<(), Error> {
    let actions: Vec<UnitAction> =
        units.actions(state).into_iter().filter(|action| action.action == Action::Stop).collect();
    if !actions.is_empty() {
        let (runner, running) = (Runner { context, systemd }, facts::running_units(context.root));
        runner.queue(units, &actions).await?;
        runner.wait(units, actions.iter().map(|action| &action.name).collect()).await?;
        state.effects.os_units.note_dependents(context, &actions, running);
        state.save(context.root)?;
    }
    for (name, _) in units.definitions.iter().filter(|(_, unit)| unit.goal == Goal::Remove) {
        systemd.reset_failed(name).await;
    }
    Ok(())
}

pub(crate) async fn reload(context: &Context<'_>, systemd: &Systemd, state: &mut State) -> Result<(), Error> {
    if state.reload_is_owed {
        context.report.step("reload systemd", systemd.reload()).await?;
        state.reload_is_owed = false;
    }
    Ok(())
}

/// Starts or stops one unit outside a run's rounds, and waits for its job. The caller judges the result.
pub(crate) async fn run_alone(
    systemd: &Systemd,
    action: Action,
    name: &UnitName,
    timeout: GoDuration,
) -> Result<(), Error> {
    systemd.reset_failed(name).await;
    systemd.queue(&[(action, name)]).await.into_iter().collect::<Result<(), _>>()?;
    let start = Instant::now();
    while systemd.status(name).await?.has_job {
        if start.elapsed() >= timeout.0 {
            return Err(Error::Failed(format!(
                "after {timeout}, the job to {action} {name} has not ended; see `systemctl list-jobs`"
            )));
        }
        tokio::time::sleep((start.elapsed() / 4).clamp(FIRST_POLL, LONGEST_POLL)).await;
    }
    Ok(())
}

/// Brings up these units and no more. They are then dealt with.
pub(crate) async fn start_ahead(
    context: &Context<'_>,
    systemd: &Systemd,
    state: &mut State,
    units: &mut Units,
    mut first: BTreeSet<UnitName>,
    dealt_with: &mut BTreeSet<UnitName>,
) -> Result<(), Error> {
    if !first.iter().any(|name| units.definitions.get(name).is_some()) {
        dealt_with.extend(first);
        return Ok(());
    }
    units.observe(systemd).await?;
    // Units that share a job cannot be parted.
    let shared = |action: UnitAction| if let Job::With(other) = action.job { Some([action.name, other]) } else { None };
    let mut pairs: Vec<[UnitName; 2]> = units.actions(state).into_iter().filter_map(shared).collect();
    while let Some(index) = pairs.iter().position(|pair| pair.iter().any(|name| first.contains(name))) {
        first.extend(pairs.swap_remove(index));
    }
    Runner { context, systemd }
        .round(state, units, |name, _| first.contains(name) && !dealt_with.contains(name))
        .await?;
    dealt_with.extend(first);
    Ok(())
}

pub(crate) async fn converge(
    context: &Context<'_>,
    systemd: &Systemd,
    state: &mut State,
    units: &mut Units,
    dealt_with: &BTreeSet<UnitName>,
) -> Result<(), Error> {
    let runner = Runner { context, systemd };
    runner.round(state, units, |name, _| !dealt_with.contains(name)).await?;
    // A hook may have changed another unit's inputs, or a write reached one through a link.
    let stale = units.stale(context.root, state);
    if !stale.is_empty() {
        owe(state, stale.clone());
        state.save(context.root)?;
        let is_stale = |name: &UnitName, job: Option<&Job>| {
            stale.contains_key(name) || matches!(job, Some(Job::With(other)) if stale.contains_key(other))
        };
        runner.round(state, units, is_stale).await?;
    }
    for (name, _) in units.definitions.iter().filter(|(_, unit)| unit.required && unit.goal == Goal::Run) {
        if units
            .statuses
            .get(name)
            .is_some_and(|status| !status.is_active() && !status.has_job && status.active != "activating")
        {
            return Err(Error::Unhealthy(format!("{name} did not start{}", journal_tail(context, name).await)));
        }
    }
    Ok(())
}

struct Runner<'a> {
    context: &'a Context<'a>,
    systemd: &'a Systemd,
}

impl Runner<'_> {
    /// `admits` picks the units, each with its job unless it is starting by itself.
    async fn round(
        &self,
        state: &mut State,
        units: &mut Units,
        admits: impl Fn(&UnitName, Option<&Job>) -> bool,
    ) -> Result<(), Error> {
        let root = self.context.root;
        reload(self.context, self.systemd, state).await?;
        // Only what is seen after the writes and the reload can tell an old invocation from a new one.
        units.observe(self.systemd).await?;
        let is_current =
            |action: &UnitAction| units.definitions.get(&action.name).is_some_and(|unit| unit.goal != Goal::Remove);
        let (actions, later): (Vec<UnitAction>, Vec<UnitAction>) = units
            .actions(state)
            .into_iter()
            .filter(is_current)
            .partition(|action| admits(&action.name, Some(&action.job)));
        let invocations: BTreeMap<_, _> =
            units.statuses.iter().map(|(name, status)| (name.clone(), status.invocation.clone())).collect();
        self.warn_of_missing(state, units);

        actions.iter().for_each(|action| units.note_inputs_before_job(root, state, &action.name));
        let queued = self.queue(units, &actions).await?;
        // A unit that is not to run owes nothing: it reads its files whenever it next starts.
        state.owed.retain(|name, _| {
            actions.iter().chain(&later).any(|action| action.name == *name && action.action != Action::Stop)
                || units.is_to_run(name)
        });
        for action in actions.iter().filter(|action| queued.contains(&action.name)) {
            state
                .owed
                .entry(action.name.clone())
                .and_modify(|owed| owed.replaces = invocations.get(&action.name).cloned());
        }
        state.save(root)?;

        let starting = units
            .definitions
            .keys()
            .filter(|name| units.is_to_run(name) && units.state_of(name) == UnitState::Starting && admits(name, None));
        let waited = self.wait(units, actions.iter().map(|action| &action.name).chain(starting).collect()).await;
        units.observe(self.systemd).await?;
        units.settle(root, state);
        state.save(root)?;
        waited
    }

    fn warn_of_missing(&self, state: &State, units: &Units) {
        for name in
            state.owed.keys().filter(|name| units.definitions.get(name).is_some_and(|unit| unit.goal == Goal::Follow))
        {
            if units.statuses.get(name).is_some_and(|status| status.load == "not-found") {
                self.context.report.warn(format!("{name} would be restarted, but there is no such unit"));
            }
        }
    }

    /// Sends the requests together, so that systemd has them all before it runs any, and gives the units
    /// that now have a job.
    async fn queue(&self, units: &Units, actions: &[UnitAction]) -> Result<BTreeSet<UnitName>, Error> {
        for action in actions {
            self.context.report.acted(action);
            // This also clears the count of starts, past which systemd would stop a unit and not start it again.
            let has_failed = units.statuses.get(&action.name).is_some_and(|status| status.active == "failed");
            if has_failed || action.action == Action::Restart {
                self.systemd.reset_failed(&action.name).await;
            }
        }
        let own: Vec<(Action, &UnitName)> = actions
            .iter()
            .filter_map(|action| match action.job {
                Job::Own(kind) => Some((kind, &action.name)),
                Job::With(_) => None,
            })
            .collect();
        let mut refused = BTreeSet::new();
        for ((_, name), outcome) in own.iter().zip(self.systemd.queue(&own).await) {
            match outcome {
                Ok(()) => {}
                Err(error) if units.is_required(name) => return Err(Error::Unhealthy(error.to_string())),
                Err(error) => {
                    self.context.report.warn(error.to_string());
                    refused.insert(*name);
                }
            }
        }
        let mut queued: BTreeSet<UnitName> =
            own.iter().filter(|(_, name)| !refused.contains(name)).map(|(_, name)| (*name).clone()).collect();
        // What was to come with another unit's job, and has not, needs its own.
        for action in actions.iter().filter(|action| matches!(action.job, Job::With(_))) {
            let (now, then) = (self.systemd.status(&action.name).await?, units.statuses.get(&action.name));
            let has_come = now.has_job || then.is_some_and(|then| then.invocation != now.invocation);
            let outcomes =
                if has_come { Vec::new() } else { self.systemd.queue(&[(Action::Restart, &action.name)]).await };
            match outcomes.into_iter().find_map(Result::err) {
                Some(error) => self.context.report.warn(error.to_string()),
                None => _ = queued.insert(action.name.clone()),
            }
        }
        Ok(queued)
    }

    async fn wait(&self, units: &Units, mut pending: BTreeSet<&UnitName>) -> Result<(), Error> {
        let (start, timeout) = (Instant::now(), self.context.plan.timeout);
        let mut deadline = timeout.0;
        let (mut pause, mut next_check, mut next_log) = (FIRST_POLL, SUSPICION, LOG_EVERY);
        loop {
            let statuses = join_all(pending.iter().map(|name| self.systemd.status(name))).await;
            let mut is_hook_in_time = false;
            for (name, status) in pending.clone().into_iter().zip(statuses) {
                let status = status?;
                // A unit that systemd keeps restarting can keep its job; verifying says what became of it.
                if !status.has_job || status.has_failed_since(units.statuses.get(name)) {
                    pending.remove(name);
                } else if status.sub.starts_with("start") && !units.is_required(name) {
                    is_hook_in_time |= units.definitions.get(name).is_some_and(|it| it.file.start_timeout().is_some());
                }
            }
            // systemd ends such a hook at its own limit, which may be the longer one. What waits for it gets its time then.
            if is_hook_in_time && pending.iter().any(|name| units.is_required(name)) {
                deadline = start.elapsed() + timeout.0;
            }
            if !pending.is_empty() && start.elapsed() >= next_check {
                self.release_held_up(units, &mut pending).await?;
                next_check = start.elapsed() + LOG_EVERY;
            }
            if pending.is_empty() {
                return Ok(());
            }
            let names = || pending.iter().map(|name| name.as_str()).collect::<Vec<_>>().join(", ");
            if start.elapsed() >= deadline && self.stop_endless(units, &pending).await? {
                // What they have held up gets its own time.
                deadline = start.elapsed() + timeout.0;
            } else if start.elapsed() >= deadline {
                let message = format!(
                    "after {timeout}, systemd's jobs for {} have not ended; see `systemctl list-jobs`",
                    names()
                );
                if pending.iter().any(|name| units.is_required(name)) {
                    return Err(Error::Unhealthy(message));
                }
                self.context.report.warn(message);
                return Ok(());
            }
            if start.elapsed() >= next_log {
                tracing::info!("waiting for {}", names());
                next_log += LOG_EVERY;
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(LONGEST_POLL);
        }
    }

    /// Stops each hook that is still starting and that systemd would wait for without end. False if there is none.
    async fn stop_endless(&self, units: &Units, pending: &BTreeSet<&UnitName>) -> Result<bool, Error> {
        let (context, mut has_stopped) = (self.context, false);
        for name in pending.iter().filter(|name| !units.is_required(name)) {
            let is_hook = context.plan.units.get(name).is_some_and(|unit| matches!(unit.source, UnitSource::Text(_)));
            let is_endless = units.definitions.get(name).is_some_and(|Definition { file, .. }| {
                file.value("Service", "Type") == Some("oneshot") && file.start_timeout().is_none()
            });
            if is_hook && is_endless && self.systemd.status(name).await?.active == "activating" {
                let (timeout, said) = (context.plan.timeout, journal_tail(context, name).await);
                context.report.warn(format!(
                    "the hook {name} did not end in {timeout}, and is stopped; give it a longer `timeout`{said}"
                ));
                self.systemd.queue(&[(Action::Stop, name)]).await.into_iter().collect::<Result<(), _>>()?;
                has_stopped = true;
            }
        }
        Ok(has_stopped)
    }

    /// A unit that is ordered after the one we run in is left queued.
    async fn release_held_up(&self, units: &Units, pending: &mut BTreeSet<&UnitName>) -> Result<(), Error> {
        let held = self.systemd.held_up_by_us().await?;
        if let Some(name) = pending.iter().find(|name| held.contains(**name) && units.is_required(name)) {
            let chain: Vec<&str> = held.iter().map(UnitName::as_str).collect();
            let remedy = format!("remove the `After=` or `before` that orders it so, among {}", chain.join(", "));
            return Err(Error::Failed(format!("{name} cannot start until nodeup has ended; {remedy}")));
        }
        for name in pending.extract_if(.., |name| held.contains(*name)) {
            tracing::info!("{name} is queued, and runs once nodeup has ended");
        }
        Ok(())
    }
}
