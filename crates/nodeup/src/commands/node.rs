//! The commands that change a node: `apply`, `prepare`, `rollback` and `reset`, each with its dry run.

use std::io::IsTerminal;

use nodeup_agent::config::{KopsPlaces, Source};
use nodeup_agent::run::{self, Preview};
use nodeup_agent::{Console, Failure, Status, engine, kubeconfig, root};
use nodeup_engine::{Engine, Report};

use crate::cli::{Apply, Invocation, Output, Prepare, Reset, Rollback};
use crate::show::{self};

const QUESTION: &str = "This stops every pod here, and removes the node's identity and the data in its pods' emptyDir volumes.\n\
                        `nodeup reset --dry-run` shows all of it. Type yes to go on: ";

pub(super) async fn apply(invocation: &Invocation, arguments: &Apply) -> Result<Status, Failure> {
    let (output, directory) = (invocation.output, arguments.root.as_deref());
    let (bundle, allows_older) = (arguments.bundled.bundle.clone(), arguments.force);
    let source = Source { bundle, allows_older, ..arguments.conf.source() };
    let apply = run::Apply {
        source: if directory.is_none() { source.with_flags_of_unit() } else { source },
        facts: arguments.machine.facts.as_deref(),
        root: root(directory).ignoring_cached_hashes(arguments.verify),
        cache: &invocation.cache,
        is_forced: arguments.force,
        console: &output,
    };
    if invocation.is_dry_run() {
        let kops = KopsPlaces { node_config: arguments.against_node_config.clone(), store: None };
        let other = Source { locations: arguments.against.clone(), kops, ..Source::default() };
        let report = Report::default();
        let preview = apply.preview((!other.locations.is_empty()).then_some(other), &report).await;
        let differs = show::preview(invocation, directory, preview, report)?;
        return Ok(if arguments.exit_code && differs { Status::Differs } else { Status::Done });
    } else if !arguments.against.is_empty() || arguments.exit_code {
        return Err(Failure::Refused("--against and --exit-code are for a preview; add --dry-run".into()));
    }
    let (attempt, is_kops) = apply.run(invocation.kops.retries, invocation.kops.retry_pause).await?;
    if is_kops && attempt.result.is_ok() && output == Output::Text {
        tracing::info!("{}", show::summary_of_run(&attempt.outcome).trim_end());
        return show::text(show::KOPS_SUCCESS).map(|()| Status::Done);
    }
    let status = output.finish(&attempt)?;
    match attempt.result {
        Err(Failure::Rebooting(_)) if run::is_candidate() => Err(Failure::HandedOver(Status::CandidateRebooting)),
        _ => Ok(status),
    }
}

pub(super) async fn prepare(invocation: &Invocation, arguments: &Prepare) -> Result<Status, Failure> {
    let (output, directory, report) = (invocation.output, arguments.root.as_deref(), Report::default());
    let source = Source { bundle: arguments.bundled.bundle.clone(), ..arguments.conf.source() };
    let source = if directory.is_none() { source.with_flags_of_unit() } else { source };
    let engine =
        &engine(root(directory), &invocation.cache)?.watched_by(output.downloads()).with_bundle(source.bundle()?);
    let prepare = run::Prepare { source, facts: arguments.machine.facts.as_deref(), engine, console: &output };
    if invocation.is_dry_run() {
        return show::preview(invocation, directory, prepare.preview(&report).await, report).map(|_| Status::Done);
    }
    output.finish(&prepare.run().await)
}

pub(super) async fn rollback(invocation: &Invocation, arguments: &Rollback) -> Result<Status, Failure> {
    let (directory, report) = (arguments.root.as_deref(), Report::default());
    let engine = engine(root(directory), &invocation.cache)?;
    if invocation.is_dry_run() {
        let preview = Preview::of_rollback(&engine, &report).await;
        return show::preview(invocation, directory, preview, report).map(|_| Status::Done);
    }
    invocation.output.finish(&run::roll_back(&engine).await)
}

pub(super) async fn reset(invocation: &Invocation, arguments: &Reset) -> Result<Status, Failure> {
    let (directory, report) = (arguments.root.as_deref(), Report::default());
    let engine = engine(root(directory), &invocation.cache)?;
    if invocation.is_dry_run() {
        let preview = Preview::of_reset(&engine, arguments.drain, &report).await;
        return show::preview(invocation, directory, preview, report).map(|_| Status::Done);
    }
    if !arguments.yes && Engine::manages(engine.root()) {
        confirm()?;
    }
    let operator = match arguments.kubeconfig.as_deref() {
        Some(path) => Some(kubeconfig::api(Some(path), None).await?),
        None => None,
    };
    invocation.output.finish(&run::reset(&engine, arguments.drain, operator).await?)
}

fn confirm() -> Result<(), Failure> {
    if !std::io::stdin().is_terminal() {
        return Err(Failure::Refused("a reset wipes the node, and there is no terminal to ask; give --yes".into()));
    }
    eprint!("{QUESTION}");
    let mut answer = String::new();
    let is_yes =
        std::io::stdin().read_line(&mut answer).is_ok() && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
    if is_yes { Ok(()) } else { Err(Failure::Failed("nothing was reset".into())) }
}
