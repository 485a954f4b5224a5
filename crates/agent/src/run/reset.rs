//! `nodeup reset`: leaves the cluster if asked to, and makes the node a bare machine again.

use nodeup_cluster::Api;
use nodeup_engine::{Engine, Error, Report, Reset};
use nodeup_fleet::{Leaving, Member};
use nodeup_plan::Effect;

use super::{Attempt, proof};
use crate::{Failure, status, units};

/// With `drains`, the node is drained first and its Node is deleted: by `operator`, or else by the rollout's credential.
pub async fn reset(engine: &Engine, drains: bool, operator: Option<Api>) -> Result<Attempt, Failure> {
    let work = async |report: &Report| {
        let Some(mut reset) = Reset::new(engine, report).await? else { return Ok(()) };
        let leaves_marker = units::is_installed(engine.root());
        let etcd = reset.check_etcd(drains).await?;
        Box::pin(leave_queue(engine, report))
            .await
            .unwrap_or_else(|error| report.warn(format!("its pool still counts this node: {error}")));
        let leaving = match drains {
            true => Some(report.step("drain", Leaving::drain(engine, operator, report)).await?),
            false => None,
        };
        if let Some(etcd) = etcd.as_ref().filter(|etcd| etcd.removes_member()) {
            report.step("leave etcd", etcd.remove_member()).await?;
            report.did(Effect::LeaveEtcd);
        }
        reset.stop().await?;
        if let Some(etcd) = &etcd {
            reset.keep_etcd_data(etcd).await?;
        }
        if let Some(leaving) = leaving {
            leaving.delete_node(report).await?;
        }
        reset.remove(leaves_marker).await
    };
    let attempt = Attempt::run(engine.root(), async |report| Ok(Box::pin(work(report)).await?)).await;
    if attempt.result.is_ok() {
        status::remove(engine.root())?;
    }
    Ok(attempt)
}

/// A slot or a soak would otherwise hold the pool up until the Node is deleted.
async fn leave_queue(engine: &Engine, report: &Report) -> Result<(), Error> {
    let state = engine.state()?;
    match state
        .plan
        .as_ref()
        .filter(|_| state.claim.is_some())
        .and_then(|plan| Member::of(engine, plan, &state, report))
    {
        Some(member) => proof::end_gates(engine).and(member.end_turn().await),
        None => Ok(()),
    }
}
