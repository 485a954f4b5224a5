//! Finds the config that a run is to apply, and keeps the node up where there is none to be had.

use std::cell::Cell;
use std::time::Duration;

use nodeup_engine::{Engine, Impact};
use nodeup_plan::{Facts, Plan};

use super::generation;
use crate::config::{Access, Config, Document, Source};
use crate::{Failure, Memory, units};

/// At a first boot the network, or the config's server, may be a while coming.
pub(super) const TIME_LIMIT: Duration = Duration::from_secs(300);
/// After a reboot the node is already running its stored generation.
pub(super) const TIME_LIMIT_AFTER_REBOOT: Duration = Duration::from_secs(15);

/// None if there is no config to apply, and the node has been kept up without one.
pub(super) async fn load(
    source: &Source,
    stated_facts: Option<&str>,
    engine: &Engine,
    is_kops: &Cell<bool>,
    access: Access<'_>,
) -> Result<Option<(Config, Facts)>, Failure> {
    let (memory, report) = (Memory::of(engine)?, access.report);
    if memory.state.history.phase.is_reset() && units::is_unattended() {
        report.warn(
            "this machine was reset, so it stays as it is; run `nodeup` or `nodeup install` yourself to make it a node",
        );
        return Ok(None);
    }
    // This would start a kubelet that waits for the config's files. Only a pool's node has to be up to take them.
    if let Some(stored) = memory.plan_to_boot().filter(|it| !it.starts_kubelet_at_boot() || it.rollout.is_some())
        && let Err(error) = generation::restore_files(engine, stored, report).await
    {
        report.warn(format!("the stored generation could not be restored: {error}"));
    }

    // If someone asks for another config now, the stored generation is no stand-in for it.
    let of_script = memory.applied_in_this_boot().filter(|plan| plan.origin != source.origin());
    let stored = memory
        .plan_to_boot()
        .or(of_script)
        .filter(|stored| stored.origin == source.origin() || (source.nodeadm.is_some() && units::is_unattended()));
    let keep = async |stored: &Plan, cause: &str| {
        report.warn(format!("keeping the stored generation: {cause}"));
        let needs_slot = stored.rollout.is_some() && !engine.state()?.has_slot();
        let allowed = if needs_slot { Impact::Repair } else { Impact::Disruption };
        Ok(generation::reconcile(engine, stored, allowed, report).await.map(|()| None)?)
    };
    let default_time_limit = if stored.is_some() { TIME_LIMIT_AFTER_REBOOT } else { TIME_LIMIT };
    let access = Access { time_limit: source.timeout.unwrap_or(default_time_limit), ..access };
    let loading = async {
        let document = Document::read(source, access).await?;
        if document.is_kops() && !is_kops.replace(true) {
            access.console.kops_config()?;
        }
        document.complete(&source.kops, access).await
    };
    let config = match (report.step("load config", loading).await, stored) {
        (Err(Failure::Unavailable(_, cause) | Failure::AlreadyRegistered(cause)), Some(stored)) => {
            return keep(stored, &cause).await;
        }
        (Err(Failure::AlreadyRegistered(cause)), None) => {
            report
                .warn(format!("the node is left as it is: {cause}. To converge it now, give --node-config or --store"));
            return Ok(None);
        }
        (config, _) => config?,
    };
    // A script of the user data may have run nodeadm itself, with other sources.
    if let Some(other) = of_script
        && matches!(&config, Config::Eks(config) if config.only_starts())
    {
        return keep(other, &format!("it was applied in this boot, from {}", other.origin.join(" and "))).await;
    }
    match (config.facts(stated_facts, engine, &memory, access).await, stored) {
        // A kOps node's stored generation may be that of a warm pool, which it now has to leave.
        (Err(Failure::Failed(cause)), Some(stored)) if !is_kops.get() => keep(stored, &cause).await,
        (facts, _) => Ok(Some((config, facts?))),
    }
}
