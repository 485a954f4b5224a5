//! Runs every check.

use nodeup_agent::config::Source;
use nodeup_agent::{Console, Failure};
use nodeup_engine::{Context, Engine, Intent, Purpose, Report, redactor, resolve};
use nodeup_plan::Plan;
use nodeup_render::parts::full_image_name;
use nodeup_types::GoDuration;

use crate::check::TIME_LIMIT;
use crate::target::Target;
use crate::{Check, bundle, cluster, machine, mirrors};

pub struct Diagnosis {
    pub checks: Vec<Check>,
    /// The files of the support archive, by name.
    pub bundle: Vec<(String, String)>,
}

/// `images` are further ones to ask their mirrors for.
pub async fn examine(
    engine: &Engine,
    source: Source,
    images: &[String],
    with_bundle: bool,
    console: &dyn Console,
) -> Result<Diagnosis, Failure> {
    let images: Vec<String> = images.iter().map(|image| full_image_name(image)).collect::<Result<_, _>>()?;
    let (target, of_config) = Target::find(engine, source, console).await;
    let (report, timeout, state) = (Report::quiet(), GoDuration(TIME_LIMIT), engine.state().unwrap_or_default());
    let plan = Plan { timeout, ..target.plan.clone().unwrap_or(Plan::new(timeout)) };
    let mut context = Context::new(engine, &plan, state, Intent::to(Purpose::Apply), &report);

    let mut checks = vec![of_config];
    if let Err(error) = resolve::read_sources(&mut context).await {
        checks.push(Check::failed("sources", error.to_string(), "mend that source"));
    }
    let context = &context;
    let (of_cluster, of_mirrors) = tokio::join!(cluster::check(context, &target), mirrors::check(context, &images));
    checks.extend(of_cluster);
    checks.extend(machine::check(context).await);
    checks.extend(of_mirrors);

    let mut redactor = redactor(context);
    target.config_texts.iter().for_each(|text| redactor.add_possible_credentials(text));
    for check in &mut checks {
        check.message = redactor.hide_known(&check.message);
    }
    let bundle = if with_bundle { bundle::gather(context).await } else { Vec::new() };
    Ok(Diagnosis { checks, bundle: bundle.into_iter().map(|(name, text)| (name, redactor.redact(&text))).collect() })
}
