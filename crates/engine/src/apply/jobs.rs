//! Queues systemd's jobs and waits for them, never for ever.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use nodeup_plan::{Action, Definition, Job, UnitAction, UnitSource};
use nodeup_types::UnitName;

use crate::observed::Units;
use crate::secrets::journal_tail;
use crate::{Context, Error};

const FIRST_POLL: Duration = Duration::from_millis(5);
const LONGEST_POLL: Duration = Duration::from_millis(100);
/// A job that has not ended by then may be waiting for this very process.
pub(super) const DEADLOCK_CHECK: Duration = Duration::from_millis(500);
pub(super) const LOG_EVERY: Duration = Duration::from_secs(15);

pub(crate) async fn reload(context: &mut Context<'_>) -> Result<(), Error> {
    if context.state.restarts.needs_reload {
        context.report.step("reload systemd", context.systemd()?.reload()).await?;
        context.state.finish_reload();
    }
    Ok(())
}

/// Sleeps between two looks at a job, and the longer the longer it has taken.
pub(super) async fn pause(since: Instant) {
    tokio::time::sleep((since.elapsed() / 4).clamp(FIRST_POLL, LONGEST_POLL)).await;
}

/// Queues one job, for a unit that may have hit its start limit.
pub(super) async fn queue_anew(context: &Context<'_>, action: Action, name: &UnitName) -> Result<(), Error> {
    context.systemd()?.reset_failed(name).await;
    Ok(context.systemd()?.queue_one(action, name).await?)
}

/// Starts or stops one unit by itself, and waits for its job. The caller judges the result.
pub(crate) async fn run_job(context: &Context<'_>, action: Action, name: &UnitName) -> Result<(), Error> {
    queue_anew(context, action, name).await?;
    let (start, timeout) = (Instant::now(), context.plan.timeout);
    while context.status(name).await?.has_job {
        if start.elapsed() >= timeout.0 {
            return Err(Error::Failed(format!(
                "after {timeout}, the job to {action} {name} has not ended; see `systemctl list-jobs`"
            )));
        }
        pause(start).await;
    }
    Ok(())
}

/// Sends the requests together, so that systemd has them all before it runs any, and gives the units
/// that now have a job.
pub(super) async fn queue(
    context: &Context<'_>,
    units: &Units,
    actions: &[UnitAction],
) -> Result<BTreeSet<UnitName>, Error> {
    for action in actions {
        context.report.acted(action);
        // This also clears the count of starts, past which systemd would stop a unit and not start it again.
        let has_failed = units.statuses.get(&action.name).is_some_and(|status| status.active == "failed");
        if has_failed || action.action == Action::Restart {
            context.systemd()?.reset_failed(&action.name).await;
        }
    }
    let own = actions.iter().filter_map(|it| if let Job::Own(kind) = it.job { Some((kind, &it.name)) } else { None });
    let own: Vec<(Action, &UnitName)> = own.collect();
    let mut queued = BTreeSet::new();
    for ((_, name), outcome) in own.iter().zip(context.systemd()?.queue(&own).await) {
        match outcome {
            Ok(()) => _ = queued.insert((*name).clone()),
            Err(error) if units.is_required(name) => return Err(Error::Unhealthy(error.to_string())),
            Err(error) => context.report.warn(error.to_string()),
        }
    }
    // What was to come with another unit's job, and has not, needs its own.
    for action in actions.iter().filter(|action| matches!(action.job, Job::With(_))) {
        let (now, then) = (context.status(&action.name).await?, units.statuses.get(&action.name));
        let has_come = now.has_job || then.is_some_and(|then| then.invocation != now.invocation);
        if !has_come && let Err(error) = context.systemd()?.queue_one(Action::Restart, &action.name).await {
            context.report.warn(error.to_string());
        } else {
            queued.insert(action.name.clone());
        }
    }
    Ok(queued)
}

pub(super) async fn wait(context: &Context<'_>, units: &Units, mut pending: BTreeSet<&UnitName>) -> Result<(), Error> {
    let (start, timeout) = (Instant::now(), context.plan.timeout);
    let mut deadline = timeout.0;
    let (mut pause, mut next_check, mut next_log) = (FIRST_POLL, DEADLOCK_CHECK, LOG_EVERY);
    loop {
        let statuses = join_all(pending.iter().map(|name| context.status(name))).await;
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
            skip_units_waiting_for_us(context, units, &mut pending).await?;
            next_check = start.elapsed() + LOG_EVERY;
        }
        if pending.is_empty() {
            return Ok(());
        }
        let names = || pending.iter().map(|name| name.as_str()).collect::<Vec<_>>().join(", ");
        if start.elapsed() >= deadline && stop_endless(context, units, &pending).await? {
            // The jobs that waited for them get their own time.
            deadline = start.elapsed() + timeout.0;
        } else if start.elapsed() >= deadline {
            let message =
                format!("after {timeout}, systemd's jobs for {} have not ended; see `systemctl list-jobs`", names());
            if pending.iter().any(|name| units.is_required(name)) {
                return Err(Error::Unhealthy(message));
            }
            context.report.warn(message);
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
async fn stop_endless(context: &Context<'_>, units: &Units, pending: &BTreeSet<&UnitName>) -> Result<bool, Error> {
    let mut has_stopped = false;
    for name in pending.iter().filter(|name| !units.is_required(name)) {
        let is_hook = context.plan.units.get(name).is_some_and(|unit| matches!(unit.source, UnitSource::Text(_)));
        let is_endless = units.definitions.get(name).is_some_and(|Definition { file, .. }| {
            file.value("Service", "Type") == Some("oneshot") && file.start_timeout().is_none()
        });
        if is_hook && is_endless && context.status(name).await?.active == "activating" {
            let (timeout, said) = (context.plan.timeout, journal_tail(context, name).await);
            context.report.warn(format!(
                "the hook {name} did not end in {timeout}, and is stopped; give it a longer `timeout`{said}"
            ));
            context.systemd()?.queue_one(Action::Stop, name).await?;
            has_stopped = true;
        }
    }
    Ok(has_stopped)
}

/// A unit that is ordered after the one that nodeup runs in is left queued.
async fn skip_units_waiting_for_us(
    context: &Context<'_>,
    units: &Units,
    pending: &mut BTreeSet<&UnitName>,
) -> Result<(), Error> {
    let held = context.systemd()?.units_waiting_for_us().await?;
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
