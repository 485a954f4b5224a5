//! A dry run.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

use nodeup_agent::Failure;
use nodeup_agent::run::{Against, Preview};
use nodeup_engine::{Outcome, Report};
use nodeup_plan::{Action, Difference, Effect, Plan, UnitAction, UnitSource, Wanted};
use nodeup_types::UnitName;

use super::document::download_json;
use super::{
    KOPS_GREETING, KOPS_SUCCESS, Paint, diff, diffs, download, json, paint, printable, report, summary_of_plan, text,
};
use crate::cli::{Invocation, Output};

/// Says whether anything would change. `root` is what `--root` names.
pub(crate) fn preview(
    invocation: &Invocation,
    root: Option<&Path>,
    preview: Result<Preview, Failure>,
    found: Report,
) -> Result<bool, Failure> {
    let (outcome, output) = (found.into_outcome(), invocation.output);
    let Preview { plan, difference, against } = match preview {
        Ok(preview) => preview,
        Err(failure) => return output.report("", &outcome, Some(&failure)).and(Err(failure)),
    };
    let baseline = match against {
        Against::Node => root.map_or("this node".into(), |root| root.display().to_string()),
        Against::EmptyMachine => "an empty machine".into(),
        Against::Config(names) => format!("a node that has {}", names.join(" + ")),
    };
    let differs = !difference.is_empty();
    let Difference { changes, downloads, units, pods, kernel, effects } = difference;
    let outcome = Outcome { changes, units, pods, kernel, effects, ..outcome };
    let downloads = plan.downloads.iter().filter(|(name, _)| downloads.contains(*name));
    if output == Output::Json {
        // The report that a run would print, with the diffs and the downloads added.
        let mut report = report(&outcome, None);
        let diffs = outcome.changes.iter().map(|change| (change.path.to_string(), diff::diff(change, Paint::PLAIN)));
        report["diffs"] = diffs.collect();
        report["downloads"] = downloads.map(|(name, download)| download_json(name, download)).collect();
        json(&report)?;
    } else {
        let page = page(&plan, &outcome, &baseline, downloads.map(|(name, wanted)| download(name, wanted)).collect());
        text(&if invocation.is_kops_dry_run() { [KOPS_GREETING, &page, KOPS_SUCCESS].concat() } else { page })?;
    }
    Ok(differs)
}

/// `baseline` is what the plan is compared with, in words.
fn page(plan: &Plan, outcome: &Outcome, baseline: &str, downloads: String) -> String {
    let (paint, Outcome { changes, units, pods, kernel, effects, .. }) = (Paint::stdout(), outcome);
    let mut text = format!("Compared with {baseline}:\n\n{}", diffs(changes));
    let mut section = |title: &str, lines: String| {
        if !lines.is_empty() {
            _ = writeln!(text, "{}", paint.apply(paint::BOLD, title));
            text.extend(lines.lines().flat_map(|line| ["  ", line, "\n"]).chain(["\n"]));
        }
    };
    section("Downloads", downloads);
    section("Kernel", kernel.iter().map(|setting| format!("set {setting}\n")).collect());
    let line_of = |effect: &Effect| match effect {
        Effect::TakeSlot { .. } if !effects.contains(&Effect::Drain) => {
            format!("{effect}, with no drain\n")
        }
        _ => printable(&effect.to_string()) + "\n",
    };
    section("Effects", effects.iter().map(line_of).collect());
    let hooks = hooks(plan);
    let (hooks, services): (Vec<_>, Vec<_>) = units.iter().partition(|action| hooks.contains(&action.name));
    section("Hooks that would run", hooks.into_iter().map(|action| line(action, paint)).collect());
    section("Units", services.into_iter().map(|action| line(action, paint)).collect());
    let restart = paint.apply(paint::YELLOW, "restart");
    section("Static pods", pods.iter().map(|pod| format!("{restart} {}: {}\n", pod.name, pod.reason())).collect());
    text + &summary_of_plan(outcome)
}

fn hooks(plan: &Plan) -> BTreeSet<&UnitName> {
    let units = plan.units.iter().filter(|(_, unit)| {
        matches!(unit.source, UnitSource::Text(_)) && unit.wanted == Wanted::Running && !unit.required
    });
    units.map(|(name, _)| name).chain(plan.scripts_by_unit().into_keys()).collect()
}

fn line(action: &UnitAction, paint: Paint) -> String {
    let colour = match action.action {
        Action::Start => paint::GREEN,
        Action::Restart => paint::YELLOW,
        Action::Stop => paint::RED,
    };
    format!("{} {}: {}\n", paint.apply(colour, &action.action.to_string()), action.name, action.reason())
}
