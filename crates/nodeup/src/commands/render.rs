use std::path::Path;

use nodeup_agent::config::{Access, Config, facts};
use nodeup_agent::{Failure, Status};
use nodeup_engine::{Outcome, Report};
use nodeup_plan::Change;

use crate::cli::{Output, Render};
use crate::golden::Golden;
use crate::show::{self, Terminal};

pub(super) async fn run(arguments: &Render, output: Output, is_dry_run: bool) -> Result<Status, Failure> {
    let (source, report, terminal) = (arguments.conf.source(), Report::default(), Terminal(output));
    let access = Access::offline(&source, &report, &terminal);
    let config = Config::load(&source, access).await?;
    let plan = config.plan(&facts::offline(arguments.machine.facts())?, access)?;
    match (&arguments.out, &arguments.check, output) {
        (Some(directory), ..) => write(&Golden::new(&plan)?, directory, output, is_dry_run, report)?,
        (_, Some(directory), _) => return check(&Golden::new(&plan)?, directory, output, report),
        (.., Output::Json) if arguments.merged => show::json(&serde_json::json!({"config": merged(&config)?}))?,
        (.., Output::Text) if arguments.merged => show::text(&merged(&config)?)?,
        (.., Output::Json) => show::json(&show::document(&plan))?,
        (.., Output::Text) => show::text(&Golden::new(&plan)?.listing())?,
    }
    Ok(Status::Done)
}

fn merged(config: &Config) -> Result<String, Failure> {
    match config {
        Config::Native(config) => Ok(config.merged()),
        Config::Kops(_) => Err(Failure::Refused("a kOps config has no layers to merge; remove --merged".into())),
    }
}

fn write(golden: &Golden, directory: &Path, output: Output, is_dry_run: bool, report: Report) -> Result<(), Failure> {
    let comparison = golden.compare(directory)?;
    if !is_dry_run {
        golden.write(directory, &comparison)?;
    }
    for change in &comparison.foreign {
        report.warn(format!(
            "{}{} is stale, but nodeup did not write it; delete it yourself",
            directory.display(),
            change.path
        ));
    }
    let (files, place) = (show::count(comparison.ours.len(), "file"), directory.display());
    let text = match (comparison.ours.is_empty(), is_dry_run) {
        (true, _) => format!("{place} is up to date.\n"),
        (false, true) => format!("{}{files} in {place} would change.\n", show::diffs(&comparison.ours)),
        (false, false) => format!("Changed {files} in {place}.\n"),
    };
    print(&text, comparison.ours, output, report)
}

fn check(golden: &Golden, directory: &Path, output: Output, report: Report) -> Result<Status, Failure> {
    let comparison = golden.compare(directory)?;
    let stale: String = comparison
        .foreign
        .iter()
        .map(|change| format!("{} is stale, and not nodeup's; delete it.\n", change.path))
        .collect();
    let (differences, place) = (comparison.ours.len() + comparison.foreign.len(), directory.display());
    let text = match differences {
        0 => format!("{place} is up to date.\n"),
        _ => format!(
            "{}{stale}{place} differs in {}. If the change is meant, run this with --out in place of --check.\n",
            show::diffs(&comparison.ours),
            show::count(differences, "file"),
        ),
    };
    print(&text, [comparison.ours, comparison.foreign].concat(), output, report)?;
    Ok(if differences == 0 { Status::Done } else { Status::Differs })
}

fn print(text: &str, changes: Vec<Change>, output: Output, report: Report) -> Result<(), Failure> {
    match output {
        Output::Text => show::text(text),
        Output::Json => show::json(&show::report(&Outcome { changes, ..report.into_outcome() }, None)),
    }
}
