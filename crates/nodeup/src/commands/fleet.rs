use nodeup_agent::{Failure, Status, kubeconfig};
use nodeup_cluster::Error;
use nodeup_fleet::operator::{act, look};
use serde_json::json;

use crate::cli::{Fleet, Invocation};
use crate::show;

pub(super) async fn run(invocation: &Invocation, arguments: &Fleet) -> Result<Status, Failure> {
    let api = kubeconfig::api(arguments.kubeconfig.as_deref(), arguments.context.as_deref()).await?;
    let (mut pools, members) = look(&api, arguments.pool.as_deref()).await.map_err(failed)?;
    let Some(action) = &arguments.action else {
        let (text, json) = (show::fleet::text(&pools, &members), show::fleet::json(&pools, &members));
        return invocation.output.print(&text, &json).map(|()| Status::Done);
    };
    if pools.len() > 1 {
        let names = Vec::from_iter(pools.into_keys()).join(", ");
        return Err(Failure::Refused(format!("there are several pools; give --pool with one of {names}")));
    }
    let Some((name, line)) = pools.pop_first() else {
        return Err(Failure::Refused("there is no such pool; `nodeup fleet` shows those that nodes are in".into()));
    };
    let done = act(api, &name, &line, action, invocation.is_dry_run()).await.map_err(failed)?;
    let verb = if invocation.is_dry_run() { "Would do" } else { "Done" };
    let (result, text) = match done.is_empty() {
        true => ("unchanged", String::from("There is nothing to do.\n")),
        false => ("changed", done.iter().map(|what| format!("{verb}: {what}\n")).collect()),
    };
    invocation.output.print(&text, &json!({"result": result, "actions": done})).map(|()| Status::Done)
}

fn failed(error: Error) -> Failure {
    Failure::Failed(error.to_string())
}
