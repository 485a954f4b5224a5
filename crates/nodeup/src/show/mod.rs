//! Everything that is printed.

mod diagnostics;
mod diff;
mod document;
pub(crate) mod fleet;
mod markdown;
mod output;
pub(crate) mod paint;
mod preview;
pub(crate) mod progress;
pub(crate) mod status;
mod summary;
mod unified;

use std::io::{ErrorKind, Write};

pub(crate) use diagnostics::diagnostics;
pub(crate) use diff::{coloured_diff, diffs};
pub(crate) use document::{document, download};
pub(crate) use nodeup_agent::status::{count, report, summary_of_plan, summary_of_run};
pub(crate) use paint::Paint;
pub(crate) use preview::preview;
pub(crate) use unified::unified_diff;

use nodeup_agent::Failure;

/// What kOps' nodeup prints first and last, which scripts look for.
pub(crate) const KOPS_GREETING: &str = concat!("nodeup version ", env!("CARGO_PKG_VERSION"), "\n");
pub(crate) const KOPS_SUCCESS: &str = "success";

/// To stdout. A reader that has seen enough, as `head` has, is no failure.
pub(crate) fn text(text: &str) -> Result<(), Failure> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::Failed(format!("cannot write the result: {error}")))
        }
        _ => Ok(()),
    }
}

pub(crate) fn json(value: &serde_json::Value) -> Result<(), Failure> {
    text(&format!("{value:#}\n"))
}

pub(crate) fn failure(failure: &Failure) {
    match failure {
        Failure::Config { diagnostics: found, .. } => {
            diagnostics(found);
            tracing::error!("the config has {}", count(found.errors, "error"));
        }
        Failure::HandedOver(_) => {}
        _ => tracing::error!("{}", failure.message()),
    }
}

/// A file's content must not drive the terminal, or hide part of a diff.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_control() && !matches!(letter, '\n' | '\t') {
            shown.extend(letter.escape_default())
        } else {
            shown.push(letter)
        }
    }
    shown
}
