//! Watches a service while something is expected of it, and ends the wait early if it is in a crash loop.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use nodeup_host::cri;
use nodeup_host::systemd::Status;
use nodeup_plan::CONTAINERD_UNIT;
use nodeup_types::{NodePath, UnitName};

use crate::secrets::journal_tail;
use crate::{Context, Error};

const POLL: Duration = Duration::from_millis(50);
const LONGEST_POLL: Duration = Duration::from_secs(2);
const LOG_EVERY: Duration = Duration::from_secs(15);
/// One failure may be chance. This many in a row is a crash loop.
const MOST_FAILURES: usize = 3;

pub(super) struct Watch {
    pub(super) unit: UnitName,
    start: Instant,
    next_log: Duration,
    /// The invocations that have been seen to end.
    failures: BTreeSet<String>,
    current: Option<String>,
}

impl Watch {
    pub(super) fn new(unit: &'static str) -> Self {
        let (unit, start) = (UnitName::fixed(unit), Instant::now());
        Self { unit, start, next_log: LOG_EVERY, failures: BTreeSet::new(), current: None }
    }

    pub(super) async fn status(&mut self, context: &Context<'_>) -> Result<Status, Error> {
        let status = context.status(&self.unit).await?;
        self.failures.extend(self.current.replace(status.invocation.clone()).filter(|old| *old != status.invocation));
        self.failures.extend(status.has_failed().then(|| status.invocation.clone()));
        if self.failures.len() >= MOST_FAILURES || (status.active == "failed" && !status.has_job) {
            return Err(self.failure(context, "keeps failing").await);
        }
        Ok(status)
    }

    /// Waits for the next look, or fails at the deadline with what is still lacking.
    pub(super) async fn pause(&mut self, context: &Context<'_>, lacking: &str) -> Result<(), Error> {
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

pub(crate) async fn wait_for_runtime(context: &Context<'_>, socket: &NodePath) -> Result<(), Error> {
    let mut watch = Watch::new(CONTAINERD_UNIT);
    loop {
        match cri::probe(socket).await {
            cri::Readiness::Serving => return Ok(()),
            cri::Readiness::Missing => {
                return Err(watch.failure(context, "runs without its CRI plugin; check `containerd.config`").await);
            }
            cri::Readiness::NotYet(cause) => {
                watch.status(context).await?;
                watch.pause(context, &cause).await?;
            }
        }
    }
}
