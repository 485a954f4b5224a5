//! `nodeup status`, for a person and for Prometheus. Both are made from its JSON.

use std::fmt::Write;

use nodeup_agent::status::now;
use nodeup_types::items;
use serde_json::Value;

use super::{Paint, paint, printable};

const DAY: i64 = 24 * 3600;

fn words(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), printable)
}

/// Such as `3 minutes`.
pub(super) fn span(seconds: i64) -> String {
    let units = [(DAY, "day"), (3600, "hour"), (60, "minute")];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= 2 * size).unwrap_or((1, "second"));
    super::count((seconds.max(0) / size) as usize, unit)
}

pub(crate) fn text(status: &Value) -> String {
    let mut text = String::new();
    let mut section = |title: &str, entries: Vec<String>| {
        for (index, line) in entries.iter().flat_map(|entry| entry.lines()).enumerate() {
            _ = writeln!(text, "{:14}{line}", if index == 0 { title } else { "" });
        }
    };
    let step =
        |step: &Value| format!("{:6.2} s  {}", step["seconds"].as_f64().unwrap_or_default(), words(&step["name"]));
    section("Run", vec![run(status)]);
    section("Cause", status["error"].as_str().map(printable).into_iter().collect());
    section("Warnings", items(&status["warnings"]).map(words).collect());
    section("Steps", items(&status["steps"]).map(step).collect());
    section("Generation", generation(&status["generation"]));
    if !status["generation"].is_null() && status["state"] != "running" {
        section("Drift", drift(&status["drift"]));
    }
    section("Needs reboot", items(&status["rebootRequired"]).map(words).collect());
    section("Hooks", items(&status["hooks"]).map(hook).collect());
    section("Certificates", items(&status["certificates"]).map(certificate).collect());
    text
}

fn run(status: &Value) -> String {
    let state = words(&status["state"]);
    let colour = match state.as_str() {
        "done" => paint::GREEN,
        "failed" => paint::RED,
        _ => paint::YELLOW,
    };
    let step = status["step"].as_str().map(|step| format!(" at \"{step}\"")).unwrap_or_default();
    let when = match (status["started"].as_i64(), status["ended"].as_i64()) {
        (_, Some(ended)) => format!(", {} ago", span(now() - ended)),
        (Some(started), _) => format!(", begun {} ago", span(now() - started)),
        _ => String::new(),
    };
    format!("{}{step}{when}", Paint::stdout().apply(colour, &state))
}

fn generation(generation: &Value) -> Vec<String> {
    let Some(number) = generation["number"].as_u64() else { return Vec::new() };
    let config = items(&generation["config"]).map(words).collect::<Vec<_>>().join(" + ");
    let doubt = if generation["verified"] == true { "" } else { ", not yet known to work" };
    let mut lines = vec![format!("{number}, from {config}{doubt}")];
    if let Some(left) = generation["rolledBackFrom"].as_u64() {
        let why = generation["rolledBackBecause"].as_str().map(|cause| format!("because {}", printable(cause)));
        lines.push(format!("rolled back from {left}, {}", why.as_deref().unwrap_or("by request")));
    }
    lines.extend(generation["earlier"].as_u64().map(|earlier| format!("`nodeup rollback` goes back to {earlier}")));
    lines
}

fn drift(drift: &Value) -> Vec<String> {
    if let Some(cause) = drift["error"].as_str() {
        return vec![format!("unknown: {}", printable(cause))];
    }
    let changes =
        items(&drift["changes"]).map(|change| format!("{} {}", words(&change["action"]), words(&change["path"])));
    let units = items(&drift["units"]).map(|unit| format!("{} {}", words(&unit["action"]), words(&unit["name"])));
    let kernel = items(&drift["kernel"]).map(|setting| format!("set {}", words(setting)));
    let lines: Vec<String> = changes.chain(units).chain(kernel).chain(items(&drift["effects"]).map(words)).collect();
    if lines.is_empty() {
        vec!["none".into()]
    } else {
        lines.iter().map(|line| format!("a run would {line}")).collect()
    }
}

fn hook(hook: &Value) -> String {
    let output = printable(hook["output"].as_str().unwrap_or_default());
    format!("{} ({}): {}{output}", words(&hook["name"]), words(&hook["stage"]), words(&hook["result"]))
}

fn certificate(certificate: &Value) -> String {
    let (path, left) = (words(&certificate["path"]), certificate["expires"].as_i64().unwrap_or_default() - now());
    if left < 0 { format!("{path} expired {} ago", span(-left)) } else { format!("{path} expires in {}", span(left)) }
}

pub(crate) fn metrics(status: &Value) -> String {
    let label = |name: &str, value: &Value| {
        format!("{{{name}=\"{}\"}}", words(value).replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
    };
    let single = |value: Option<f64>| Vec::from_iter(value.map(|value| (String::new(), value)));
    let states =
        ["running", "failed", "done"].map(|state| (label("state", &state.into()), f64::from(status["state"] == state)));
    let mut steps = std::collections::BTreeMap::new();
    for step in items(&status["steps"]) {
        *steps.entry(label("step", &step["name"])).or_default() += step["seconds"].as_f64().unwrap_or_default();
    }
    let (generation, drift) = (&status["generation"], &status["drift"]);
    let drifted = ["changes", "units", "kernel", "effects"]
        .map(|kind| (label("kind", &kind.into()), items(&drift[kind]).count() as f64));
    let expiry = |entry: &Value| Some((label("path", &entry["path"]), entry["expires"].as_f64()?));
    let hook = |hook: &Value| (label("hook", &hook["name"]), f64::from(hook["result"] == "failed"));
    let (hooks, expiries) = (items(&status["hooks"]).map(hook), items(&status["certificates"]).filter_map(expiry));
    let warnings = items(&status["warnings"]).count() as f64;
    let (is_held, is_unknown) = (generation["rolledBackFrom"].is_u64(), drift["error"].is_string());
    let needs_reboot = items(&status["rebootRequired"]).next().is_some();
    let mut text = String::new();
    for (name, help, samples) in [
        ("run_state", "1 for the state of the last run.", states.to_vec()),
        ("run_end_timestamp_seconds", "When the last run of this boot ended.", single(status["ended"].as_f64())),
        ("run_warnings", "How many warnings the last run gave.", single(Some(warnings))),
        ("step_duration_seconds", "How long each step of the last run took.", steps.into_iter().collect()),
        ("generation", "The number of the node's generation.", single(generation["number"].as_f64())),
        ("rolled_back", "1 while the node is held against a config.", single(Some(is_held.into()))),
        ("reboot_required", "1 if a hook, a setting or the OS asks for a reboot.", single(Some(needs_reboot.into()))),
        ("hook_failed", "1 if a script's last run in this boot has failed.", hooks.collect()),
        ("drift", "How many things a run would mend.", drifted.to_vec()),
        ("drift_unknown", "1 if the node cannot be compared with its generation.", single(Some(is_unknown.into()))),
        ("certificate_expiry_timestamp_seconds", "When a certificate expires.", expiries.collect()),
    ] {
        _ = writeln!(text, "# HELP nodeup_{name} {help}\n# TYPE nodeup_{name} gauge");
        samples.iter().for_each(|(labels, value)| _ = writeln!(text, "nodeup_{name}{labels} {value}"));
    }
    text
}
