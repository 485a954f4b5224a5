//! What a run did or would do: as JSON, and in one line.

use nodeup_engine::Outcome;
use nodeup_plan::{Action, Change, ChangeKind};
use serde_json::{Value, json};

use crate::Failure;

pub fn report(outcome: &Outcome, failure: Option<&Failure>) -> Value {
    let mut changes: Vec<&Change> = outcome.changes.iter().collect();
    changes.sort_by_key(|change| &change.path);
    let mut optional = vec![
        ("pods", json!(outcome.pods)),
        ("kernel", json!(outcome.kernel)),
        ("effects", json!(outcome.effects)),
        ("labels", json!(outcome.labels)),
    ];
    optional.retain(|(_, list)| *list != json!([]));
    let is_unchanged = changes.is_empty() && outcome.units.is_empty() && optional.is_empty();
    let mut report = json!({
        "result": if failure.is_some() { "failed" } else if is_unchanged { "unchanged" } else { "changed" },
        "changes": changes.into_iter().map(entry).collect::<Value>(),
        "units": outcome.units,
        "warnings": outcome.warnings,
        "steps": outcome.steps,
    });
    for (key, list) in optional {
        report[key] = list;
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

pub(super) fn entry(change: &Change) -> Value {
    json!({"path": change.path, "action": change.kind()})
}

/// For the outcome that a run would have.
pub fn summary_of_plan(outcome: &Outcome) -> String {
    let parts = tally(outcome, true);
    if parts.is_empty() { "No changes.\n".into() } else { format!("Plan: {}.\n", parts.join(", ")) }
}

pub fn summary_of_run(outcome: &Outcome) -> String {
    let mut parts = tally(outcome, false);
    if parts.is_empty() {
        parts.push("nothing changed".into());
    }
    parts.extend((!outcome.warnings.is_empty()).then(|| count(outcome.warnings.len(), "warning")));
    format!("Done: {}.\n", parts.join(", "))
}

fn tally(outcome: &Outcome, is_plan: bool) -> Vec<String> {
    let paths = |kind| outcome.changes.iter().filter(|change| change.kind() == kind).count();
    let units = |action| outcome.units.iter().filter(|unit| unit.action == action).count();
    let rows = [
        (paths(ChangeKind::Create), "path", " to create", " created"),
        (paths(ChangeKind::Update), "path", " to update", " updated"),
        (paths(ChangeKind::Delete), "path", " to delete", " deleted"),
        (units(Action::Start), "unit", " to start", " started"),
        (units(Action::Restart), "unit", " to restart", " restarted"),
        (units(Action::Stop), "unit", " to stop", " stopped"),
        (outcome.kernel.len(), "kernel setting", " to set", " set"),
        (outcome.pods.len(), "static pod", " to restart", " restarted"),
        (outcome.effects.len(), "effect", "", ""),
        (outcome.labels.len(), "label", " to change", " changed"),
    ];
    let rows = rows.into_iter().filter(|(number, ..)| *number > 0);
    rows.map(|(number, noun, planned, done)| count(number, noun) + if is_plan { planned } else { done }).collect()
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
