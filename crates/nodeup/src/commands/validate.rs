use nodeup_agent::config::{Access, Config};
use nodeup_agent::{Failure, Status};
use nodeup_config::Diagnostics;
use nodeup_engine::Report;
use nodeup_host::Root;
use serde_json::json;

use crate::cli::{Output, Validate};
use crate::show::{self};

pub(super) async fn run(arguments: &Validate, output: Output) -> Result<Status, Failure> {
    let checked = check(arguments, output).await;
    if output == Output::Json {
        let mut result = json!({"valid": checked.is_ok(), "diagnostics": []});
        if let Ok(diagnostics) | Err(Failure::Config { diagnostics, .. }) = &checked {
            result["diagnostics"] = json!(diagnostics.shown);
        }
        if let Err(failure) = &checked {
            result["error"] = failure.message().into();
        }
        show::json(&result)?;
        return Ok(checked.map_or_else(|failure| failure.status(), |_| Status::Done));
    }
    let diagnostics = checked?;
    show::diagnostics(&diagnostics);
    match diagnostics.warnings {
        0 => show::text("The config is valid.\n")?,
        warnings => show::text(&format!("The config is valid, with {}.\n", show::count(warnings, "warning")))?,
    }
    Ok(Status::Done)
}

async fn check(arguments: &Validate, output: Output) -> Result<Diagnostics, Failure> {
    let source = arguments.conf.source().with_flags_of_unit();
    let config = Config::load(&source, Access::offline(&source, &Report::default(), &output)).await?;
    match config.render(&config.offline_facts(arguments.machine.facts.as_deref())?) {
        (Some(plan), mut diagnostics) => {
            nodeup_engine::resolve::lapsed_init(&plan)
                .into_iter()
                .for_each(|it| diagnostics.warn("controlPlane.init", it));
            let window = plan.rollout.and_then(|rollout| rollout.window);
            window.iter().try_for_each(|window| nodeup_fleet::check_time_zone(&Root::machine(), window))?;
            Ok(diagnostics)
        }
        (None, diagnostics) => Err(diagnostics.into()),
    }
}
