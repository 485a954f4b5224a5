//! `nodeup reset`: leaves the cluster if asked to, and makes the node a bare machine again.

use nodeup_cluster::Api;
use nodeup_engine::{Engine, Report, Reset};
use nodeup_fleet::Leaving;
use nodeup_plan::Effect;

use super::Attempt;
use crate::{Failure, status, units};

/// With `drains`, the node is drained first and its Node is deleted: by `operator`, or else by the rollout's credential.
pub async fn reset(engine: &Engine, drains: bool, operator: Option<Api>) -> Result<Attempt, Failure> {
    let work = async |report: &Report| {
        let Some(mut reset) = Reset::new(engine, report).await? else { return Ok(()) };
        let leaves_marker = units::is_installed(engine.root());
        let etcd = reset.check_etcd(drains).await?;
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
    let attempt = Attempt::run(engine.root(), async |report| Ok(work(report).await?)).await;
    if attempt.result.is_ok() {
        status::remove(engine.root())?;
    }
    Ok(attempt)
}
