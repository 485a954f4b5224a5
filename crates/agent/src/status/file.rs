//! What a run is doing or has done, for those who have no shell on the node. It is in `/run`, so no boot inherits it.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use nodeup_engine::{Outcome, Report};
use nodeup_fleet::WAITER_LOCK;
use nodeup_host::systemd::{Systemd, show_status};
use nodeup_host::{Lock, Root};
use nodeup_types::{Mode, NodePath};
use serde_json::{Value, json};

use super::{report, summary_of_run};
use crate::Failure;

const DIRECTORY: &str = "/run/nodeup";
const FILE: &str = "status.json";
/// It exists only while the last run is one that succeeded.
const MARKER: &str = "done";
/// In this step the run has let go of its locks.
const BETWEEN_WAITS: &str = "keep its place in the line";
const FORMAT: u64 = 1;
const TIME_LIMIT: Duration = Duration::from_secs(30 * 60);

pub(crate) struct StatusFile {
    /// Whoever holds it is the run that the file describes. None where no status is kept.
    lock: Option<Lock>,
    started: i64,
    /// The step that began last.
    step: Cell<String>,
}

pub fn now() -> i64 {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_secs() as i64)
}

fn path(name: &str) -> NodePath {
    NodePath::fixed(DIRECTORY).join(name)
}

async fn lock(root: &Root, asks_for_room: bool) -> Option<Lock> {
    let is_busy = asks_for_room && Lock::is_held(root, &path(""));
    let _waiting =
        if is_busy { Lock::acquire(root, &NodePath::fixed(WAITER_LOCK), TIME_LIMIT).await.ok() } else { None };
    Lock::acquire(root, &path(""), TIME_LIMIT).await.ok()
}

impl StatusFile {
    /// Waits for any other run. Gives the report whose steps it follows.
    pub(crate) async fn begin(root: &Root, asks_for_room: bool) -> (Rc<Self>, Report) {
        let is_node = root.is_machine() && Systemd::is_running();
        // Without the right to, the run itself fails with a better message.
        let lock = if is_node { lock(root, asks_for_room).await } else { None };
        lock.iter().for_each(|_| root.sweep(&path("")));
        let status = Rc::new(Self { lock, started: now(), step: Cell::new("start".into()) });
        status.write(&Outcome::default(), None);
        let listener = Rc::clone(&status);
        let report = Report::with_listener(move |outcome, step| {
            listener.step.set(step.to_owned());
            listener.write(outcome, None);
        });
        (status, report)
    }

    pub(crate) fn end(&self, outcome: &Outcome, result: &Result<(), Failure>) {
        if matches!(result, Err(Failure::Waiting)) {
            self.step.set(BETWEEN_WAITS.into());
            return self.write(outcome, None);
        }
        outcome.failed_step.iter().for_each(|step| self.step.set(step.clone()));
        self.write(outcome, Some(result));
    }

    pub(crate) fn is_kept(&self) -> bool {
        self.lock.is_some()
    }

    fn write(&self, outcome: &Outcome, result: Option<&Result<(), Failure>>) {
        if !self.is_kept() {
            return;
        }
        let (root, step) = (Root::machine(), self.step.take());
        let mut status = report(outcome, result.and_then(|result| result.as_ref().err()));
        let (state, line) = match result {
            None => ("running", step.clone()),
            Some(Ok(())) => ("done", summary_of_run(outcome)),
            Some(Err(Failure::Rebooting(message))) => ("running", message.clone()),
            Some(Err(failure)) => ("failed", format!("{step} failed: {}", failure.message())),
        };
        status["format"] = FORMAT.into();
        status["state"] = state.into();
        status["step"] = json!((state != "done").then_some(&step));
        status["started"] = self.started.into();
        status["ended"] = json!(result.map(|_| now()));
        if result.is_none() {
            status["result"] = "running".into();
        }
        show_status(&line);
        self.step.set(step);
        let write = || root.write(&path(FILE), format!("{status:#}\n").as_bytes(), Mode::PRIVATE);
        let written = match state {
            "done" => write().and_then(|_| root.write(&path(MARKER), b"", Mode::PRIVATE)),
            _ => root.remove(&path(MARKER)).and_then(|()| write()),
        };
        if let Err(error) = written {
            tracing::debug!("no status is kept: {error}");
            // What is there would speak for an earlier run.
            _ = remove(&root);
        }
    }
}

/// A run that is alive writes at each step, and between two waits.
pub(crate) fn last_written(root: &Root) -> Option<SystemTime> {
    root.changed_at(&path(FILE))
}

pub(crate) fn last_error(root: &Root) -> String {
    let status = read(root).ok().flatten().unwrap_or_default();
    status["error"].as_str().unwrap_or("the journal has the cause").into()
}

/// Whether the last run of this boot has succeeded.
pub(crate) fn is_done(root: &Root) -> bool {
    root.exists(&path(MARKER))
}

pub(crate) fn is_running(root: &Root) -> bool {
    Lock::is_held(root, &path(""))
}

/// The last run of this boot. One that says it is running, and is not, was killed.
pub(crate) fn read(root: &Root) -> Result<Option<Value>, Failure> {
    let was_running = is_running(root);
    let status = root.read(&path(FILE))?.and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
    let Some(mut status) = status.filter(Value::is_object) else { return Ok(None) };
    // One that has ended so is waiting for a reboot.
    if status["state"] == "running"
        && status["ended"].is_null()
        && status["step"] != BETWEEN_WAITS
        && !was_running
        && !is_running(root)
    {
        status["state"] = "failed".into();
        status["result"] = "failed".into();
        status["error"] = "the run was killed; the next one takes it up".into();
    }
    Ok(Some(status))
}

/// After a reset there is no success to speak of.
pub(crate) fn remove(root: &Root) -> Result<(), Failure> {
    Ok([MARKER, FILE].iter().try_for_each(|name| root.remove(&path(name)))?)
}
