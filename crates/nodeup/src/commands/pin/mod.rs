//! `nodeup pin`.

mod files;
mod hashes;

use nodeup_agent::{Failure, Status};
use nodeup_config::{Config, Input, Pin, Pinned};
use nodeup_engine::Report;
use serde_json::{Value, json};
use time::OffsetDateTime;

use crate::cli::{self, Output};
use crate::show::{self, Paint};

#[derive(Default)]
struct Outcome {
    /// As they were found.
    pins: Vec<Pin>,
    pinned: Vec<Pinned>,
    /// The name of each file that changes, and its diff.
    diffs: Vec<(String, String)>,
}

pub(super) async fn run(arguments: &cli::Pin, output: Output, is_dry_run: bool) -> Result<Status, Failure> {
    let report = Report::default();
    let (pinned, found) = (pin(arguments, is_dry_run, &report).await, report.into_outcome());
    let outcome = match pinned {
        Ok(outcome) => outcome,
        Err(failure) => return output.report("", &found, Some(&failure)).and(Err(failure)),
    };
    output.print(&outcome.text(arguments.check, is_dry_run), &outcome.json(show::report(&found, None)))?;
    Ok(if !outcome.was_pinned() && arguments.check { Status::Differs } else { Status::Done })
}

async fn pin(arguments: &cli::Pin, is_dry_run: bool, report: &Report) -> Result<Outcome, Failure> {
    let inputs = files::read(&arguments.locations)?;
    // The layers may add to a NodeConfig, which says how to join.
    let config = Config::read(&inputs).without_credentials();
    let facts = nodeup_agent::config::facts::offline(arguments.machine.facts.as_deref())?;
    let pins = config.pins(&facts, &arguments.architectures)?;
    warn_of_ended_support(&pins, report);
    if arguments.check {
        return Ok(Outcome { pins, ..Outcome::default() });
    }
    let pinned = hashes::fetch(&pins, &facts, arguments, report).await?;
    let edited = config.write_pins(&inputs, &pinned)?;
    let changes: Vec<(&Input, &Input)> =
        inputs.iter().zip(&edited).filter(|(old, new)| old.bytes != new.bytes).collect();
    if !is_dry_run {
        files::replace(&changes)?;
    }
    let after = Config::read(&edited);
    let changed = (0..inputs.len()).filter(|&file| inputs[file].bytes != edited[file].bytes);
    let diffs = changed.map(|file| {
        let (name, old, new) = (&inputs[file].name, config.masked_text(file), after.masked_text(file));
        (
            name.clone(),
            if old == new {
                String::new()
            } else {
                format!("--- {name}\n+++ {name}\n{}", show::unified_diff(&old, &new))
            },
        )
    });
    Ok(Outcome { pins, pinned, diffs: diffs.collect() })
}

/// Only a warning, so that a check which passes today does not fail tomorrow.
fn warn_of_ended_support(pins: &[Pin], report: &Report) {
    let today = OffsetDateTime::now_utc().date();
    for Pin { component, version, .. } in pins {
        let Some(day) = component.end_of_life(version).filter(|day| *day < today) else { continue };
        let supported = component.default_version().filter(|it| component.end_of_life(it) >= Some(today));
        let choice = supported.map_or("a supported release".into(), |it| format!("a supported release, such as {it},"));
        let name = component.name();
        report.warn(format!(
            "{name} {version} is past its end of life, and has had no fixes since {day}; \
             set `{name}.version` to {choice} and run `nodeup pin`"
        ));
    }
}

impl Outcome {
    fn was_pinned(&self) -> bool {
        self.pins.iter().all(|pin| pin.gaps().is_empty())
    }

    fn text(&self, is_check: bool, is_dry_run: bool) -> String {
        if self.was_pinned() {
            return "Everything is pinned.\n".into();
        }
        let open = self.pins.iter().filter(|pin| !pin.gaps().is_empty());
        let release = |pin: &Pin| format!("{} {}", pin.component.name(), pin.version);
        if is_check {
            let lines: String = open.map(|pin| format!("{}: {}.\n", release(pin), pin.gaps().join("; "))).collect();
            return lines + "To pin them, run this without --check.\n";
        }
        let diffs = self.diffs.iter().filter(|_| is_dry_run);
        let text: String =
            diffs.map(|(_, diff)| show::coloured_diff(&show::printable(diff), Paint::stdout())).collect();
        let releases = open.map(release).collect::<Vec<_>>().join(", ");
        let files = self.diffs.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ");
        format!("{text}{} {releases} in {files}.\n", if is_dry_run { "Would pin" } else { "Pinned" })
    }

    /// The report that every command prints, with `pins`.
    fn json(&self, mut report: Value) -> Value {
        let pin = |(index, pin): (usize, &Pin)| {
            let mut entry = json!({"name": pin.component.name(), "version": pin.version, "gaps": pin.gaps()});
            if let Some(pinned) = self.pinned.get(index) {
                entry["sha256"] = json!(pinned.hashes);
            }
            entry
        };
        let change = |(name, diff): &(String, String)| json!({"path": name, "action": "update", "diff": diff});
        report["result"] = if self.was_pinned() { "unchanged" } else { "changed" }.into();
        report["changes"] = self.diffs.iter().map(change).collect();
        report["pins"] = self.pins.iter().enumerate().map(pin).collect();
        report
    }
}
