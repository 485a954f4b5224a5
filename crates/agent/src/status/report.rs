//! What a run did or would do: as JSON, and in one line.

use nodeup_engine::Outcome;
use nodeup_plan::{Action, Change, ChangeKind, Difference, UnitAction};
use serde_json::{Value, json};

use crate::Failure;

pub fn report(outcome: &Outcome, failure: Option<&Failure>) -> Value {
    let mut changes: Vec<&Change> = outcome.changes.iter().collect();
    changes.sort_by_key(|change| &change.path);
    let is_unchanged = changes.is_empty()
        && outcome.units.is_empty()
        && outcome.pods.is_empty()
        && outcome.kernel.is_empty()
        && outcome.effects.is_empty()
        && outcome.labels.is_empty();
    let entry = |change: &Change| json!({"path": change.path, "action": change.kind()});
    let mut report = json!({
        "result": if failure.is_some() { "failed" } else if is_unchanged { "unchanged" } else { "changed" },
        "changes": changes.into_iter().map(entry).collect::<Value>(),
        "units": outcome.units,
        "warnings": outcome.warnings,
        "steps": outcome.steps,
    });
    if !outcome.pods.is_empty() {
        report["pods"] = json!(outcome.pods);
    }
    if !outcome.kernel.is_empty() {
        report["kernel"] = json!(outcome.kernel);
    }
    if !outcome.effects.is_empty() {
        report["effects"] = json!(outcome.effects);
    }
    if !outcome.labels.is_empty() {
        report["labels"] = json!(outcome.labels);
    }
    if let Some(generation) = outcome.rolled_back_to {
        report["rolledBackTo"] = generation.into();
    }
    match failure {
        Some(Failure::Rebooting(_)) => report["result"] = "running".into(),
        Some(failure) => report["error"] = failure.message().into(),
        None => {}
    }
    if let Some(Failure::Config { diagnostics, .. }) = failure {
        report["diagnostics"] = json!(diagnostics.shown);
    }
    report
}

pub fn summary_of_plan(Difference { changes, units, pods, kernel, effects, .. }: &Difference) -> String {
    let words = ["to create", "to update", "to delete", "to start", "to restart", "to stop", "to set"];
    let mut parts = tally(changes, units, kernel, words);
    parts.extend((!pods.is_empty()).then(|| count(pods.len(), "static pod") + " to restart"));
    parts.extend((!effects.is_empty()).then(|| count(effects.len(), "effect")));
    if parts.is_empty() { "No changes.\n".into() } else { format!("Plan: {}.\n", parts.join(", ")) }
}

pub fn summary_of_run(outcome: &Outcome) -> String {
    let mut parts = tally(
        &outcome.changes,
        &outcome.units,
        &outcome.kernel,
        ["created", "updated", "deleted", "started", "restarted", "stopped", "set"],
    );
    parts.extend((!outcome.pods.is_empty()).then(|| count(outcome.pods.len(), "static pod") + " restarted"));
    parts.extend((!outcome.effects.is_empty()).then(|| count(outcome.effects.len(), "effect")));
    parts.extend((!outcome.labels.is_empty()).then(|| count(outcome.labels.len(), "label") + " changed"));
    if parts.is_empty() {
        parts.push("nothing changed".into());
    }
    parts.extend((!outcome.warnings.is_empty()).then(|| count(outcome.warnings.len(), "warning")));
    format!("Done: {}.\n", parts.join(", "))
}

fn tally(changes: &[Change], units: &[UnitAction], kernel: &[String], words: [&str; 7]) -> Vec<String> {
    let kinds = [ChangeKind::Create, ChangeKind::Update, ChangeKind::Delete];
    let paths = kinds.map(|kind| (changes.iter().filter(|change| change.kind() == kind).count(), "path"));
    let actions = [Action::Start, Action::Restart, Action::Stop];
    let units = actions.map(|action| (units.iter().filter(|unit| unit.action == action).count(), "unit"));
    let counted = paths
        .into_iter()
        .chain(units)
        .chain([(kernel.len(), "kernel setting")])
        .zip(words)
        .filter(|((number, _), _)| *number > 0);
    counted.map(|((number, noun), word)| format!("{} {word}", count(number, noun))).collect()
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
