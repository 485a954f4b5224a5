//! What every command that changes a node does around its work: keep the status, and end in order when told to.

use std::cell::Cell;

use nodeup_engine::{Outcome, Report};
use nodeup_host::Root;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::Failure;
use crate::status::StatusFile;

pub struct Attempt {
    pub result: Result<(), Failure>,
    pub outcome: Outcome,
    /// `nodeup status` tells of it.
    pub is_on_node: bool,
}

impl Attempt {
    pub(super) fn not_begun(failure: Failure) -> Self {
        Self { result: Err(failure), outcome: Outcome::default(), is_on_node: false }
    }

    pub(super) async fn run(root: &Root, work: impl AsyncFnOnce(&Report) -> Result<(), Failure>) -> Self {
        Self::run_as(root, true, Outcome::default(), work).await
    }

    /// Only a command's first attempt asks a run that waits for a slot to release the lock. Otherwise two waiting
    /// runs would pass it back and forth. `earlier` is what attempts have done that ended in a wait.
    pub(super) async fn run_as(
        root: &Root,
        is_first: bool,
        earlier: Outcome,
        work: impl AsyncFnOnce(&Report) -> Result<(), Failure>,
    ) -> Self {
        let (status, report) = match unless_stopped(StatusFile::begin(root, is_first)).await {
            Ok(begun) => begun,
            Err(stopped) => return Self::not_begun(stopped),
        };
        let result = unless_stopped(Box::pin(work(&report))).await.and_then(|result| result);
        let outcome = report.into_outcome().after(earlier);
        status.end(&outcome, &result);
        Self { result, outcome, is_on_node: status.is_kept() }
    }
}

thread_local! {
    /// Once a signal is caught it stays caught, so one that comes between two pieces of work has to be kept.
    static SIGNALS: Cell<Option<(Signal, Signal)>> = const { Cell::new(None) };
}

/// Work that is dropped leaves no staged file behind, and the next run takes it up.
pub(crate) async fn unless_stopped<T>(work: impl Future<Output = T>) -> Result<T, Failure> {
    let listen = || signal(SignalKind::terminate()).ok().zip(signal(SignalKind::interrupt()).ok());
    let Some((mut terminate, mut interrupt)) = SIGNALS.take().or_else(listen) else { return Ok(work.await) };
    let result = tokio::select! {
        biased;
        _ = terminate.recv() => Err(Failure::Stopped),
        _ = interrupt.recv() => Err(Failure::Stopped),
        done = work => Ok(done),
    };
    SIGNALS.set(Some((terminate, interrupt)));
    result
}
