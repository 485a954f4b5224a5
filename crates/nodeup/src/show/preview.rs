//! A dry run.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

use nodeup_agent::Failure;
use nodeup_agent::run::{Against, Preview};
use nodeup_engine::{Outcome, Report};
use nodeup_plan::{Action, Difference, Download, Plan, UnitAction, UnitSource, Wanted};
use nodeup_types::UnitName;
use serde_json::{Map, Value};

use super::document::download_json;
use super::{
    Colour, KOPS_GREETING, KOPS_SUCCESS, Paint, diff, diffs, download, json, printable, report, summary_of_plan, text,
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
        Err(failure) if output == Output::Json => return json(&report(&outcome, Some(&failure))).and(Err(failure)),
        preview => preview?,
    };
    let baseline = match against {
        Against::Node => root.map_or("this node".into(), |root| root.display().to_string()),
        Against::EmptyMachine => "an empty machine".into(),
        Against::Config(names) => format!("a node that has {}", names.join(" + ")),
    };
    let page = Page { plan: &plan, difference: &difference, baseline: &baseline };
    match output {
        Output::Text if invocation.is_kops_dry_run() => text(&[KOPS_GREETING, &page.text(), KOPS_SUCCESS].concat())?,
        Output::Text => text(&page.text())?,
        Output::Json => {
            let Difference { changes, units, pods, kernel, effects, .. } = difference.clone();
            json(&page.json(report(&Outcome { changes, units, pods, kernel, effects, ..outcome }, None)))?;
        }
    }
    Ok(!difference.is_empty())
}

struct Page<'a> {
    plan: &'a Plan,
    difference: &'a Difference,
    /// What the plan is compared with, in words.
    baseline: &'a str,
}

impl Page<'_> {
    fn text(&self) -> String {
        let (paint, Difference { changes, units, pods, kernel, effects, .. }) = (Paint::stdout(), self.difference);
        let mut text = format!("Compared with {}:\n\n{}", self.baseline, diffs(changes));
        let mut section = |title: &str, lines: String| {
            if !lines.is_empty() {
                _ = writeln!(text, "{}", paint.apply(Colour::Bold, title));
                text.extend(lines.lines().flat_map(|line| ["  ", line, "\n"]).chain(["\n"]));
            }
        };
        section("Downloads", self.downloads().map(|(name, wanted)| download(name, wanted)).collect());
        section("Kernel", kernel.iter().map(|setting| format!("set {setting}\n")).collect());
        section("Effects", effects.iter().map(|effect| printable(&effect.to_string()) + "\n").collect());
        let hooks = self.hooks();
        let (hooks, services): (Vec<_>, Vec<_>) = units.iter().partition(|action| hooks.contains(&action.name));
        section("Hooks that would run", hooks.into_iter().map(|action| line(action, paint)).collect());
        section("Units", services.into_iter().map(|action| line(action, paint)).collect());
        let restart = paint.apply(Colour::Yellow, "restart");
        section("Static pods", pods.iter().map(|pod| format!("{restart} {}: {}\n", pod.name, pod.reason())).collect());
        text + &summary_of_plan(self.difference)
    }

    /// The report that a run would print, with the downloads and the diffs added.
    fn json(&self, mut report: Value) -> Value {
        let diffs = self
            .difference
            .changes
            .iter()
            .map(|change| (change.path.to_string(), diff::diff(change, Paint::PLAIN).into()));
        report["diffs"] = diffs.collect::<Map<_, _>>().into();
        report["downloads"] = self.downloads().map(|(name, download)| download_json(name, download)).collect();
        report
    }

    fn downloads(&self) -> impl Iterator<Item = (&String, &Download)> {
        self.plan.downloads.iter().filter(|(name, _)| self.difference.downloads.contains(*name))
    }

    fn hooks(&self) -> BTreeSet<&UnitName> {
        let units = self.plan.units.iter().filter(|(_, unit)| {
            matches!(unit.source, UnitSource::Text(_)) && unit.wanted == Wanted::Running && !unit.required
        });
        units.map(|(name, _)| name).chain(self.plan.scripts_by_unit().into_keys()).collect()
    }
}

fn line(action: &UnitAction, paint: Paint) -> String {
    let colour = match action.action {
        Action::Start => Colour::Green,
        Action::Restart => Colour::Yellow,
        Action::Stop => Colour::Red,
    };
    format!("{} {}: {}\n", paint.apply(colour, &action.action.to_string()), action.name, action.reason())
}
