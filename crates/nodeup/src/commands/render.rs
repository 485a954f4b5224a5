use std::path::Path;

use nodeup_agent::config::{Access, Config};
use nodeup_agent::{Failure, Status};
use nodeup_engine::{Outcome, Report};

use crate::cli::{Output, Render};
use crate::golden::{Comparison, Golden};
use crate::show::{self};

pub(super) async fn run(arguments: &Render, output: Output, is_dry_run: bool) -> Result<Status, Failure> {
    let (source, report) = (arguments.conf.source(), Report::default());
    let access = Access::offline(&source, &report, &output);
    let config = Config::load(&source, access).await?;
    let plan = config.plan(&config.offline_facts(arguments.machine.facts.as_deref())?, access)?;
    match (&arguments.out, &arguments.check, &config) {
        (Some(directory), ..) => write(&Golden::new(&plan)?, directory, output, is_dry_run, report)?,
        (_, Some(directory), _) => return check(&Golden::new(&plan)?, directory, output, report),
        (.., Config::Native(config)) if arguments.merged => {
            let merged = config.merged();
            output.print(&merged, &serde_json::json!({"config": merged}))?;
        }
        (.., Config::Eks(config)) if arguments.merged => {
            let merged = config.merged.merged();
            output.print(&merged, &serde_json::json!({"config": merged}))?;
        }
        _ if arguments.merged => {
            return Err(Failure::Refused("a kOps config has no layers to merge; remove --merged".into()));
        }
        _ if output == Output::Json => show::json(&show::document(&plan))?,
        _ => show::text(&Golden::new(&plan)?.listing())?,
    }
    Ok(Status::Done)
}

fn write(golden: &Golden, directory: &Path, output: Output, is_dry_run: bool, report: Report) -> Result<(), Failure> {
    let comparison = golden.compare(directory)?;
    if !is_dry_run {
        golden.write(directory, &comparison)?;
    }
    let (files, place) = (show::count(comparison.ours.len(), "file"), directory.display());
    for change in &comparison.foreign {
        report.warn(format!("{place}{} is stale, but nodeup did not write it; delete it yourself", change.path));
    }
    let text = match (comparison.ours.is_empty(), is_dry_run) {
        (true, _) => format!("{place} is up to date.\n"),
        (false, true) => format!("{}{files} in {place} would change.\n", show::diffs(&comparison.ours)),
        (false, false) => format!("Changed {files} in {place}.\n"),
    };
    output.report(&text, &Outcome { changes: comparison.ours, ..report.into_outcome() }, None)
}

fn check(golden: &Golden, directory: &Path, output: Output, report: Report) -> Result<Status, Failure> {
    let Comparison { ours, foreign, .. } = golden.compare(directory)?;
    let stale: String =
        foreign.iter().map(|it| format!("{} is stale, and not nodeup's; delete it.\n", it.path)).collect();
    let (differences, place) = (ours.len() + foreign.len(), directory.display());
    let text = match differences {
        0 => format!("{place} is up to date.\n"),
        _ => format!(
            "{}{stale}{place} differs in {}. If the change is meant, run this with --out in place of --check.\n",
            show::diffs(&ours),
            show::count(differences, "file"),
        ),
    };
    output.report(&text, &Outcome { changes: [ours, foreign].concat(), ..report.into_outcome() }, None)?;
    Ok(if differences == 0 { Status::Done } else { Status::Differs })
}
