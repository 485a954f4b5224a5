use nodeup_agent::{Failure, Status, kubeconfig};
use nodeup_cluster::{Error, Pool};
use nodeup_fleet::operator::{Action, act, look};
use serde_json::json;

use crate::cli::{Fleet, FleetAction, Invocation, Output};
use crate::show;

pub(super) async fn run(invocation: &Invocation, arguments: &Fleet) -> Result<Status, Failure> {
    let api = kubeconfig::api(arguments.kubeconfig.as_deref(), arguments.context.as_deref())?;
    let (mut pools, members) = look(&api, arguments.pool.as_deref()).await.map_err(failed)?;
    let Some(action) = &arguments.action else {
        return match invocation.output {
            Output::Text => show::text(&show::fleet::text(&pools, &members)),
            Output::Json => show::json(&show::fleet::json(&pools, &members)),
        }
        .map(|()| Status::Done);
    };
    let names = pools.keys().cloned().collect::<Vec<_>>().join(", ");
    let (name, line) = match (pools.pop_first(), pools.is_empty()) {
        (Some(only), true) => only,
        (Some(_), false) => {
            return Err(Failure::Refused(format!("there are several pools; give --pool with one of {names}")));
        }
        (None, _) => {
            return Err(Failure::Refused("there is no such pool; `nodeup fleet` shows those that nodes are in".into()));
        }
    };
    let action = match action {
        FleetAction::Pause => Action::Pause,
        FleetAction::Resume => Action::Resume,
        FleetAction::Clear { config } => Action::Clear { config: config.as_deref() },
        FleetAction::Release { node } => Action::Release { node },
    };
    let done = act(&Pool::new(api, &name), &name, &line, action, invocation.is_dry_run()).await.map_err(failed)?;
    match invocation.output {
        Output::Text if done.is_empty() => show::text("There is nothing to do.\n")?,
        Output::Text => show::text(
            &done
                .iter()
                .map(|what| format!("{}: {what}\n", if invocation.is_dry_run() { "Would do" } else { "Done" }))
                .collect::<String>(),
        )?,
        Output::Json => {
            show::json(&json!({"result": if done.is_empty() { "unchanged" } else { "changed" }, "actions": done}))?
        }
    }
    Ok(Status::Done)
}

fn failed(error: Error) -> Failure {
    Failure::Failed(error.to_string())
}
