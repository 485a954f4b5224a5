//! What a command prints in the form that `--output` names, during its work and after it.

use nodeup_agent::run::Attempt;
use nodeup_agent::{Console, Failure, Status};
use nodeup_config::Diagnostics;
use nodeup_engine::Outcome;
use nodeup_fetch::Watcher;
use serde_json::Value;

use super::{KOPS_GREETING, diagnostics, failure, json, progress, report, summary_of_run, text};
use crate::cli::Output;

impl Console for Output {
    fn warnings(&self, found: &Diagnostics) {
        diagnostics(found);
    }

    fn downloads(&self) -> Option<Watcher> {
        progress::watcher()
    }

    fn kops_config(&self) -> Result<(), Failure> {
        if *self == Self::Text { text(KOPS_GREETING) } else { Ok(()) }
    }

    fn relay(&self, output: &str) -> Result<(), Failure> {
        text(output)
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

impl Output {
    pub(crate) fn print(self, as_text: &str, as_json: &Value) -> Result<(), Failure> {
        if self == Self::Json { json(as_json) } else { text(as_text) }
    }

    /// As text, a failure prints nothing here, since it goes to stderr.
    pub(crate) fn report(self, success: &str, outcome: &Outcome, failure: Option<&Failure>) -> Result<(), Failure> {
        self.print(if failure.is_none() { success } else { "" }, &report(outcome, failure))
    }

    pub(crate) fn finish(self, attempt: &Attempt) -> Result<Status, Failure> {
        self.report(&summary_of_run(&attempt.outcome), &attempt.outcome, attempt.result.as_ref().err())?;
        self.failed_attempt(attempt);
        Ok(attempt.result.as_ref().map_or_else(Failure::status, |()| Status::Done))
    }
}
