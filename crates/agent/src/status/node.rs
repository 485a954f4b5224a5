//! The last run's report, together with how the node stands now.

use std::time::{Duration, Instant};

use nodeup_engine::{Engine, NodeStatus, Outcome, Report};
use nodeup_host::Root;
use nodeup_host::systemd::Systemd;
use nodeup_types::UnitName;
use serde_json::{Value, json};

use super::file;
use super::report::{entry, report};
use crate::Failure;
use crate::units::AGENT_UNITS;

const POLL: Duration = Duration::from_millis(100);

/// False if the time ran out. `install` does not wait, so a run may be queued that has yet to say so itself.
pub async fn wait(root: &Root, timeout: Option<Duration>) -> Result<bool, Failure> {
    let systemd = if root.is_machine() && Systemd::is_running() { Some(Systemd::connect().await?) } else { None };
    let start = Instant::now();
    while timeout.is_none_or(|timeout| start.elapsed() < timeout) {
        let mut is_busy = false;
        for (systemd, unit) in systemd.iter().flat_map(|systemd| AGENT_UNITS.map(|unit| (systemd, unit))) {
            is_busy |= systemd.status(&UnitName::fixed(unit)).await?.has_job;
        }
        if !is_busy && !file::is_running(root) {
            return Ok(true);
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(false)
}

pub async fn read(engine: &Engine) -> Result<Value, Failure> {
    let last = file::read(engine.root())?;
    let node = NodeStatus::read(engine, &Report::default()).await?;
    let mut status = last.unwrap_or_else(|| {
        let cause = match &node.generation {
            _ if node.is_reset => Some("this machine was reset; apply a config to make it a node again"),
            None => Some("nodeup has not run here"),
            Some(generation) => {
                (!generation.verified).then_some("the last run did not end well, and none has followed")
            }
        };
        let mut status = report(&Outcome::default(), cause.map(|cause| Failure::Failed(cause.into())).as_ref());
        status["state"] = if cause.is_some() { "failed" } else { "done" }.into();
        status
    });
    // During a run, what differs is only what it has not done yet.
    let (drift, error) = if status["state"] == "running" { Default::default() } else { (node.drift, node.drift_error) };
    let changes: Value = drift.changes.iter().map(entry).collect();
    status["generation"] = json!(node.generation);
    status["drift"] = json!({"changes": changes, "units": drift.units, "kernel": drift.kernel, "effects": drift.effects, "error": error});
    status["hooks"] = json!(node.hooks);
    status["certificates"] =
        node.certificates.iter().map(|expiry| json!({"path": expiry.path, "expires": expiry.at})).collect();
    Ok(status)
}
