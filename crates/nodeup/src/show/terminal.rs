//! What a command that changes a node prints, during its work and after it.

use nodeup_agent::run::Attempt;
use nodeup_agent::{Console, Failure, Status};
use nodeup_config::Diagnostics;
use nodeup_fetch::Watcher;

use super::{KOPS_GREETING, diagnostics, failure, json, progress, report, summary_of_run, text};
use crate::cli::Output;

pub(crate) struct Terminal(pub(crate) Output);

impl Console for Terminal {
    fn warnings(&self, found: &Diagnostics) {
        diagnostics(found);
    }

    fn downloads(&self) -> Option<Watcher> {
        progress::watcher()
    }

    fn kops_config(&self) -> Result<(), Failure> {
        if self.0 == Output::Text { text(KOPS_GREETING) } else { Ok(()) }
    }

    /// The machine's console may be all that anyone sees, and only its last lines.
    fn failed_attempt(&self, attempt: &Attempt) {
        match &attempt.result {
            Ok(()) => {}
            Err(Failure::Rebooting(message)) => tracing::info!("{message}"),
            Err(cause) => {
                failure(cause);
                if attempt.is_on_node {
                    let step =
                        attempt.outcome.failed_step.as_ref().map(|step| format!(" at \"{step}\"")).unwrap_or_default();
                    tracing::info!(
                        "nodeup failed{step}. `nodeup status` has the cause, and `nodeup doctor` looks for what is behind it."
                    );
                }
            }
        }
    }
}

impl Terminal {
    pub(crate) fn finish(&self, attempt: &Attempt) -> Result<Status, Failure> {
        match self.0 {
            Output::Json => json(&report(&attempt.outcome, attempt.result.as_ref().err()))?,
            Output::Text if attempt.result.is_ok() => text(&summary_of_run(&attempt.outcome))?,
            Output::Text => {}
        }
        self.failed_attempt(attempt);
        Ok(attempt.result.as_ref().map_or_else(Failure::status, |()| Status::Done))
    }
}
