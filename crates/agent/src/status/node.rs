//! The last run's report, together with how the node stands now.

use std::time::{Duration, Instant};

use nodeup_engine::{Context, Engine, Intent, Outcome, Report, Run, State, expiries, hook_statuses};
use nodeup_host::Root;
use nodeup_host::systemd::Systemd;
use nodeup_plan::{Difference, Plan};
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
    let (last, log) = (file::read(engine.root())?, &Report::default());
    let state = engine.load(log)?;
    let mut status = last.unwrap_or_else(|| without_a_run(&state));
    let (mut drift, mut hooks, mut certificates) = (Ok(Difference::default()), Vec::new(), Vec::new());
    let plan = state.target_plan().filter(|_| !state.history.phase.is_reset());
    if let Some(plan) = plan {
        let intent = Intent::to(state.target_purpose());
        // During a run, what differs is only what it has not done yet.
        if status["state"] != "running" {
            let changeset = async { Run::new(engine, plan, state.clone(), intent, log).await?.preview().await };
            drift = changeset.await.map(|changeset| changeset.difference());
        }
        hooks = hook_statuses(Context::new(engine, plan, state.clone(), intent, log)).await?;
        certificates = expiries(engine.root(), plan);
    }
    let (error, drift) = (drift.as_ref().err().map(ToString::to_string), drift.unwrap_or_default());
    let changes: Value = drift.changes.iter().map(entry).collect();
    status["generation"] = plan.map(|plan| generation(&state, plan)).into();
    status["drift"] = json!({"changes": changes, "units": drift.units, "kernel": drift.kernel, "effects": drift.effects, "error": error});
    status["rebootRequired"] = crate::run::reboot_reasons(engine.root(), &state, false).await.into();
    status["hooks"] = json!(hooks);
    status["certificates"] = json!(certificates);
    Ok(status)
}

/// What the state tells of the last run, if none has left a status in this boot.
fn without_a_run(state: &State) -> Value {
    let cause = match &state.history.phase {
        phase if phase.is_reset() => Some("this machine was reset; apply a config to make it a node again"),
        _ if state.target_plan().is_none() && state.files.is_empty() => Some("nodeup has not run here"),
        phase => (state.plan.is_none() || !phase.is_verified())
            .then_some("the last run did not end well, and none has followed"),
    };
    let mut status = report(&Outcome::default(), cause.map(|cause| Failure::Failed(cause.into())).as_ref());
    status["state"] = if cause.is_some() { "failed" } else { "done" }.into();
    status
}

fn generation(state: &State, plan: &Plan) -> Value {
    let (history, hold) = (&state.history, state.history.hold.as_ref());
    json!({
        "number": history.number,
        "verified": history.phase.is_verified(),
        "config": plan.origin,
        "earlier": history.previous.as_ref().map(|previous| previous.number),
        "rolledBackFrom": hold.map(|hold| hold.number),
        "rolledBackBecause": hold.and_then(|hold| hold.cause.as_ref()),
    })
}
