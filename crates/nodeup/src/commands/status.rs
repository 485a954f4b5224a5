use std::time::{Duration, Instant};

use nodeup_engine::{Engine, Outcome, Report};
use nodeup_host::Root;
use nodeup_host::systemd::Systemd;
use nodeup_types::{Mode, NodePath, UnitName};
use serde_json::{Value, json};

use crate::agent_units::AGENT_UNITS;
use crate::cli::{self, Form, Invocation};
use crate::failure::{Failure, Status};
use crate::{machine, show, status_file};

const POLL: Duration = Duration::from_millis(100);

pub(super) async fn run(invocation: &Invocation, arguments: &cli::Status) -> Result<Status, Failure> {
    let root = machine::root(arguments.root.as_deref());
    let has_waited_in_vain = arguments.wait && !wait(&root, arguments.timeout.map(|timeout| timeout.0)).await?;
    let status = gather(Engine::new(root, &invocation.cache)?).await?;
    match (&arguments.textfile, invocation.form) {
        (Some(_), _) if invocation.is_dry_run() => show::text(&show::status::metrics(&status))?,
        (Some(file), _) => {
            let path = std::path::absolute(file).unwrap_or(file.clone()).to_string_lossy().parse::<NodePath>()?;
            Root::machine().write(&path, show::status::metrics(&status).as_bytes(), Mode::PUBLIC)?;
            return Ok(Status::Done);
        }
        (None, Form::Text) => show::text(&show::status::text(&status))?,
        (None, Form::Json) => show::json(&status)?,
        (None, Form::Prometheus) => show::text(&show::status::metrics(&status))?,
    }
    Ok(if status["state"] == "failed" || has_waited_in_vain { Status::Failed } else { Status::Done })
}

/// False if the time ran out. `install` does not wait, so a run may be queued that has yet to say so itself.
async fn wait(root: &Root, timeout: Option<Duration>) -> Result<bool, Failure> {
    let systemd = if root.is_machine() && Systemd::is_running() { Some(Systemd::connect().await?) } else { None };
    let start = Instant::now();
    while timeout.is_none_or(|timeout| start.elapsed() < timeout) {
        let mut is_busy = false;
        for (systemd, unit) in systemd.iter().flat_map(|systemd| AGENT_UNITS.map(|unit| (systemd, unit))) {
            is_busy |= systemd.status(&UnitName::fixed(unit)).await?.has_job;
        }
        if !is_busy && !status_file::is_running(root) {
            return Ok(true);
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(false)
}

/// The last run's report, with how the node stands now.
async fn gather(engine: Engine) -> Result<Value, Failure> {
    let last = status_file::read(engine.root())?;
    let standing = engine.standing(&Report::default()).await?;
    let mut status = last.unwrap_or_else(|| {
        let cause = match &standing.generation {
            _ if standing.is_reset => Some("this machine was reset; apply a config to make it a node again"),
            None => Some("nodeup has not run here"),
            Some(generation) => {
                (!generation.verified).then_some("the last run did not end well, and none has followed")
            }
        };
        let mut status = show::report(&Outcome::default(), cause.map(|cause| Failure::Failed(cause.into())).as_ref());
        status["state"] = if cause.is_some() { "failed" } else { "done" }.into();
        status
    });
    // During a run, what differs is only what it has not done yet.
    let (drift, error) =
        if status["state"] == "running" { Default::default() } else { (standing.drift, standing.drift_error) };
    let changes: Value =
        drift.changes.iter().map(|change| json!({"path": change.path, "action": change.kind()})).collect();
    status["generation"] = json!(standing.generation);
    status["drift"] = json!({"changes": changes, "units": drift.units, "kernel": drift.kernel, "effects": drift.effects, "error": error});
    status["hooks"] = json!(standing.hooks);
    status["certificates"] =
        standing.certificates.iter().map(|expiry| json!({"path": expiry.path, "expires": expiry.at})).collect();
    Ok(status)
}
