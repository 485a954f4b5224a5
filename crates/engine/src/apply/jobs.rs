//! Queues systemd's jobs and waits for them, never for ever.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use nodeup_host::systemd::Systemd;
use nodeup_plan::{Action, Definition, Job, UnitAction, UnitSource};
use nodeup_types::{GoDuration, UnitName};

use crate::observed::Units;
use crate::secrets::journal_tail;
use crate::state::State;
use crate::{Context, Error};

const FIRST_POLL: Duration = Duration::from_millis(5);
const LONGEST_POLL: Duration = Duration::from_millis(100);
/// A job that has not ended by then may be waiting for this very process.
pub(super) const DEADLOCK_CHECK: Duration = Duration::from_millis(500);
pub(super) const LOG_EVERY: Duration = Duration::from_secs(15);

pub(crate) async fn reload(context: &Context<'_>, systemd: &Systemd, state: &mut State) -> Result<(), Error> {
    if state.restarts.needs_reload {
        context.report.step("reload systemd", systemd.reload()).await?;
        state.finish_reload();
    }
    Ok(())
}

/// Sleeps between two looks at a job, and the longer the longer it has taken.
pub(super) async fn pause(since: Instant) {
    tokio::time::sleep((since.elapsed() / 4).clamp(FIRST_POLL, LONGEST_POLL)).await;
}

/// Starts or stops one unit by itself, and waits for its job. The caller judges the result.
pub(crate) async fn run_job(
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
        pause(start).await;
    }
    Ok(())
}

pub(super) struct Jobs<'a> {
    pub(super) context: &'a Context<'a>,
    pub(super) systemd: &'a Systemd,
}

impl Jobs<'_> {
    /// Sends the requests together, so that systemd has them all before it runs any, and gives the units
    /// that now have a job.
    pub(super) async fn queue(&self, units: &Units, actions: &[UnitAction]) -> Result<BTreeSet<UnitName>, Error> {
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

    pub(super) async fn wait(&self, units: &Units, mut pending: BTreeSet<&UnitName>) -> Result<(), Error> {
        let (start, timeout) = (Instant::now(), self.context.plan.timeout);
        let mut deadline = timeout.0;
        let (mut pause, mut next_check, mut next_log) = (FIRST_POLL, DEADLOCK_CHECK, LOG_EVERY);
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
                self.skip_units_waiting_for_us(units, &mut pending).await?;
                next_check = start.elapsed() + LOG_EVERY;
            }
            if pending.is_empty() {
                return Ok(());
            }
            let names = || pending.iter().map(|name| name.as_str()).collect::<Vec<_>>().join(", ");
            if start.elapsed() >= deadline && self.stop_endless(units, &pending).await? {
                // The jobs that waited for them get their own time.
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

    /// A unit that is ordered after the one that nodeup runs in is left queued.
    async fn skip_units_waiting_for_us(&self, units: &Units, pending: &mut BTreeSet<&UnitName>) -> Result<(), Error> {
        let held = self.systemd.units_waiting_for_us().await?;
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
