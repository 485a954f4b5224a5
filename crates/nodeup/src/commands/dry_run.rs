use std::path::Path;

use nodeup_engine::{Engine, Installed, Outcome, Report};
use nodeup_host::facts;
use nodeup_plan::{Difference, Facts, Plan};

use crate::cli::{Apply, Invocation, Output};
use crate::dialect::{Config, Document, Reach};
use crate::failure::{Failure, Status};
use crate::kops::Places;
use crate::machine;
use crate::show::{self, Preview};

/// The plan, what separates it from the baseline, and the baseline in words.
pub(super) type Comparison = (Plan, Difference, String);

pub(super) async fn run(invocation: &Invocation, arguments: &Apply) -> Result<Status, Failure> {
    let report = Report::default();
    let compared = compare(invocation, arguments, &report).await;
    let differs = show(invocation, compared, report)?;
    Ok(if arguments.exit_code && differs { Status::Differs } else { Status::Done })
}

pub(super) fn baseline(root: Option<&Path>) -> String {
    root.map_or("this node".into(), |root| root.display().to_string())
}

/// Says whether anything would change.
pub(super) fn show(
    invocation: &Invocation,
    compared: Result<Comparison, Failure>,
    report: Report,
) -> Result<bool, Failure> {
    let (outcome, output) = (report.into_outcome(), invocation.output);
    let (plan, difference, baseline) = match compared {
        Ok(compared) => compared,
        Err(failure) if output == Output::Json => {
            return show::json(&show::report(&outcome, Some(&failure))).and(Err(failure));
        }
        Err(failure) => return Err(failure),
    };
    let preview = Preview { plan: &plan, difference: &difference, baseline: &baseline };
    match output {
        Output::Text if invocation.is_kops_dry_run() => {
            show::text(&[show::KOPS_GREETING, &preview.text(), show::KOPS_SUCCESS].concat())?
        }
        Output::Text => show::text(&preview.text())?,
        Output::Json => {
            let outcome = Outcome {
                changes: difference.changes.clone(),
                units: difference.units.clone(),
                pods: difference.pods.clone(),
                kernel: difference.kernel.clone(),
                effects: difference.effects.clone(),
                ..outcome
            };
            show::json(&preview.json(show::report(&outcome, None)))?;
        }
    }
    Ok(!difference.is_empty())
}

async fn compare(invocation: &Invocation, arguments: &Apply, report: &Report) -> Result<Comparison, Failure> {
    let offline = Reach::offline(&arguments.conf, report);
    let root = machine::root(arguments.root.as_deref()).hashing_anew(arguments.verify);
    // containerd alone makes no node: a workstation may run it for Docker.
    let is_node = !root.is_machine() || Engine::manages(&root) || facts::is_running(&root, "kubelet.service");
    let engine = (is_node && arguments.against.is_empty()).then(|| Engine::new(root, &invocation.cache)).transpose()?;
    let engine = engine.map(|engine| engine.forced(arguments.force));
    let reach = Reach { engine: engine.as_ref(), ..offline };
    let config = Config::load(&arguments.conf, reach).await?;
    if let Config::Native(config) = &config {
        machine::warn(&config.notes(), report);
    }
    if let Some(engine) = &engine {
        let mut facts = config.facts(&arguments.machine, engine, &engine.memory()?, reach).await?;
        loop {
            let plan = config.plan(&facts, report)?;
            match engine.preview(&plan, report).await {
                Err(nodeup_engine::Error::Inherits(inherited)) => facts.inherited = inherited,
                difference => return Ok((plan, difference?, baseline(arguments.root.as_deref()))),
            }
        }
    }
    let facts = arguments.machine.offline()?;
    if arguments.against.is_empty() {
        let plan = config.plan(&facts, report)?;
        let difference = Difference::between(None, &plan);
        return Ok((plan, difference, "an empty machine".into()));
    }
    let old = Document::read(&arguments.against, offline).await?;
    let store = arguments.conf.kops.store.clone().filter(|_| old.is_kops());
    let places = Places { node_config: arguments.against_node_config.clone(), store };
    let (old, diagnostics) = old.complete(&places, offline).await?.render(&facts);
    let old = old.ok_or(diagnostics)?;
    let Installed { versions, sandbox_image } = Installed::by(&old);
    let plan = config.plan(&Facts { installed_versions: versions, sandbox_image, ..facts }, report)?;
    let difference = Difference::between(Some(&old), &plan);
    let names: Vec<String> = arguments.against.iter().map(|location| nodeup_types::redact_url(location)).collect();
    Ok((plan, difference, format!("a node that has {}", names.join(" + "))))
}
