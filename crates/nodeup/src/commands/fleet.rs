use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use nodeup_agent::config::{Access, Config, Source};
use nodeup_agent::{Failure, Status, kubeconfig};
use nodeup_cluster::{Api, Error};
use nodeup_engine::Report;
use nodeup_fetch::retry;
use nodeup_fleet::operator::{act, look};
use nodeup_fleet::progress::Follower;
use nodeup_plan::Rollout;
use serde_json::json;

use crate::cli::{Fleet, FleetCommand, Invocation, Output, Wait};
use crate::show::{self, progress};

const NO_POOL: &str = "there is no such pool; `nodeup fleet` shows those that nodes are in";
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
/// A rollout of control planes restarts the API server.
const LONGEST_OUTAGE: Duration = Duration::from_secs(300);

pub(super) async fn run(invocation: &Invocation, arguments: &Fleet) -> Result<Status, Failure> {
    let api = kubeconfig::api(arguments.kubeconfig.as_deref(), arguments.context.as_deref()).await?;
    if let Some(FleetCommand::Wait(wait)) = &arguments.command {
        return follow(&api, arguments.pool.as_deref(), wait, invocation.output).await;
    }
    let (mut pools, members) = look(&api, arguments.pool.as_deref()).await.map_err(failed)?;
    let Some(FleetCommand::Act(action)) = &arguments.command else {
        let (text, json) = (show::fleet::text(&pools, &members), show::fleet::json(&pools, &members));
        return invocation.output.print(&text, &json).map(|()| Status::Done);
    };
    if pools.len() > 1 {
        let names = Vec::from_iter(pools.into_keys()).join(", ");
        return Err(Failure::Refused(format!("there are several pools; give --pool with one of {names}")));
    }
    let Some((name, line)) = pools.pop_first() else {
        return Err(Failure::Refused(NO_POOL.into()));
    };
    let done = act(api, &name, &line, action, invocation.is_dry_run()).await.map_err(failed)?;
    let verb = if invocation.is_dry_run() { "Would do" } else { "Done" };
    let (result, text) = match done.is_empty() {
        true => ("unchanged", String::from("There is nothing to do.\n")),
        false => ("changed", done.iter().map(|what| format!("{verb}: {what}\n")).collect()),
    };
    invocation.output.print(&text, &json!({"result": result, "actions": done})).map(|()| Status::Done)
}

async fn follow(api: &Api, pool: Option<&str>, arguments: &Wait, output: Output) -> Result<Status, Failure> {
    let (start, rollout) = (Instant::now(), rollout_of(arguments, output).await?);
    let (pool, config) = (pool.or(rollout.as_ref().map(|it| it.pool.as_str())), rollout.as_ref().map(|it| &it.config));
    let left = || arguments.timeout.map_or(Duration::MAX, |timeout| timeout.0.saturating_sub(start.elapsed()));
    let (mut followers, mut shown) = (BTreeMap::new(), String::new());
    loop {
        let asked = Instant::now();
        let (pools, members) =
            retry(LONGEST_OUTAGE.min(left()), async || look(api, pool).await).await.map_err(failed)?;
        if members.is_empty() {
            return Err(Failure::Refused(NO_POOL.into()));
        }
        let (mut lines, mut failure, mut is_complete) = (Vec::new(), None, true);
        for (name, queue) in &pools {
            let members = Vec::from_iter(members.iter().filter(|member| member.pool == *name).cloned());
            let progress =
                followers.entry(name.clone()).or_insert(Follower::new(config.cloned())).look(queue, &members);
            lines.push(show::fleet::progress(name, &progress, queue, &members));
            is_complete &= progress.is_complete();
            failure = failure.or(progress.failure.map(|(mark, why)| format!("The config {mark} failed on {why}\n")));
        }
        let (result, status, verdict) = match failure {
            Some(failure) => ("failed", Status::Failed, show::printable(&failure)),
            None if is_complete => ("done", Status::Done, String::new()),
            None if left().is_zero() => ("timeout", Status::Differs, "The time is up.\n".into()),
            None => {
                let line = lines.join(" | ");
                if progress::can_redraw() {
                    progress::draw(&line);
                } else if std::mem::replace(&mut shown, line) != shown {
                    tracing::info!("{shown}");
                }
                // Listing a large pool is work for the API server.
                tokio::time::sleep((asked.elapsed() * 10).clamp(SHORTEST_PAUSE, 15 * SHORTEST_PAUSE).min(left())).await;
                continue;
            }
        };
        eprint!("{}", progress::eraser());
        let mut json = show::fleet::json(&pools, &members);
        json["result"] = result.into();
        return output.print(&format!("{}\n{verdict}", lines.join("\n")), &json).map(|()| status);
    }
}

async fn rollout_of(Wait { locations, set, .. }: &Wait, output: Output) -> Result<Option<Rollout>, Failure> {
    if locations.is_empty() {
        return Ok(None);
    }
    let (source, report) =
        (Source { locations: locations.clone(), overrides: set.overrides(), ..Source::default() }, Report::default());
    let config = Config::load(&source, Access::offline(&source, &report, &output)).await?;
    let (plan, diagnostics) = config.render(&config.offline_facts(None)?);
    let in_no_pool =
        || Failure::Refused("this config has no `rollout`; give the layers that the pool's nodes read".into());
    plan.ok_or(diagnostics)?.rollout.ok_or_else(in_no_pool).map(Some)
}

fn failed(error: Error) -> Failure {
    Failure::Failed(error.to_string())
}
