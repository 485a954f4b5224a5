//! A dry run.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

use nodeup_agent::Failure;
use nodeup_agent::run::{Against, Preview};
use nodeup_engine::{Outcome, Report};
use nodeup_plan::{Action, Difference, Plan, UnitAction, UnitSource, Wanted};
use nodeup_types::UnitName;

use super::document::download_json;
use super::{
    KOPS_GREETING, KOPS_SUCCESS, Paint, diff, download, json, markdown, paint, printable, report, summary,
    summary_of_plan, text,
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
    let baseline = match &against {
        Against::Node => root.map_or("this node".into(), |root| root.display().to_string()),
        Against::EmptyMachine => "an empty machine".into(),
        Against::Config(names) => format!("a node that has {}", names.join(" + ")),
    };
    let differs = !difference.is_empty();
    let rows = summary::rows(&difference, &against);
    let Difference { changes, downloads, units, pods, kernel, effects, .. } = difference;
    let outcome = Outcome { changes, units, pods, kernel, effects, ..outcome };
    let downloads = plan.downloads.iter().filter(|(name, _)| downloads.contains(*name));
    if output == Output::Json {
        // The report that a run would print, with the diffs and the downloads added.
        let mut report = report(&outcome, None);
        let diffs = outcome.changes.iter().map(|change| (change.path.to_string(), diff::diff(change, Paint::PLAIN)));
        report["diffs"] = diffs.collect();
        report["downloads"] = downloads.map(|(name, download)| download_json(name, download)).collect();
        json(&report)?;
        return Ok(differs);
    }
    let (title, tally) = (format!("Compared with {baseline}:"), summary_of_plan(&outcome));
    let downloads = downloads.map(|(name, wanted)| download(name, wanted)).collect();
    if output == Output::Markdown {
        let details = details(&plan, &outcome, downloads, Paint::PLAIN);
        text(&markdown::comment(&title, &rows, &outcome.warnings, &tally, &details))?;
    } else {
        let summary: String = rows.iter().map(|(name, value)| format!("  {name:10}{value}\n")).collect();
        let gap = if summary.is_empty() { "" } else { "\n" };
        let page = format!("{title}\n\n{summary}{gap}{}{tally}", details(&plan, &outcome, downloads, Paint::stdout()));
        text(&if invocation.is_kops_dry_run() { [KOPS_GREETING, &page, KOPS_SUCCESS].concat() } else { page })?;
    }
    Ok(differs)
}

fn details(plan: &Plan, outcome: &Outcome, downloads: String, paint: Paint) -> String {
    let Outcome { changes, units, pods, kernel, effects, .. } = outcome;
    let mut text: String = changes.iter().map(|change| diff::diff(change, paint) + "\n").collect();
    let mut section = |title: &str, lines: String| {
        if !lines.is_empty() {
            _ = writeln!(text, "{}", paint.apply(paint::BOLD, title));
            text.extend(lines.lines().flat_map(|line| ["  ", line, "\n"]).chain(["\n"]));
        }
    };
    section("Downloads", downloads);
    section("Kernel", kernel.iter().map(|setting| format!("set {setting}\n")).collect());
    section("Effects", effects.iter().map(|effect| printable(&effect.to_string()) + "\n").collect());
    let hooks = hooks(plan);
    let (hooks, services): (Vec<_>, Vec<_>) = units.iter().partition(|action| hooks.contains(&action.name));
    section("Hooks that would run", hooks.into_iter().map(|action| line(action, paint)).collect());
    section("Units", services.into_iter().map(|action| line(action, paint)).collect());
    let restart = paint.apply(paint::YELLOW, "restart");
    section("Static pods", pods.iter().map(|pod| format!("{restart} {}: {}\n", pod.name, pod.reason())).collect());
    text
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
