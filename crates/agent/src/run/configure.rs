//! nodeadm's phase `config`: writes the files that users' scripts may edit, and starts nothing.

use nodeup_engine::{Engine, Report, edits};
use nodeup_host::facts::is_running;
use nodeup_plan::{KUBELET_UNIT, Plan};
use nodeup_types::NodePath;

use super::load::{TIME_LIMIT, TIME_LIMIT_AFTER_REBOOT};
use super::{Apply, Attempt, copied_disk};
use crate::config::{Access, Config};
use crate::{Failure, Memory, units};

/// The cache of nodeadm's own units.
const USUAL_CACHE: &str = "/run/eks/nodeadm/config.json";

impl Apply<'_> {
    /// The phase `run` does not follow a failure, so that is kept as the node's status.
    pub async fn configure(&self, report: &Report) -> Result<(), Failure> {
        nodeup_host::read_ahead(&self.root);
        match self.write_files(report).await {
            Err(failure) => Attempt::run(&self.root, async move |_| Err(failure)).await.result,
            done => done,
        }
    }

    async fn write_files(&self, report: &Report) -> Result<(), Failure> {
        let (engine, nodeadm) =
            (&crate::engine(self.root.anew(), self.cache)?, self.source.nodeadm.clone().unwrap_or_default());
        copied_disk::forget_other_instance(engine, self.facts, report).await?;
        let (root, memory) = (engine.root(), Memory::of(engine)?);
        if memory.state.history.phase.is_reset() && units::is_unattended() {
            return Ok(());
        } else if is_running(root, KUBELET_UNIT) {
            tracing::info!(
                "the kubelet is running, so its files are left to the phase `run`, which can take them back"
            );
            return Ok(());
        }
        // A node that has a generation has to reach the phase `run`, which starts it and says what is wrong.
        let stored = memory.plan_to_boot();
        let plan = match (self.rendered(engine, &memory, report).await, stored) {
            (Ok(plan), Some(stored)) if stored.rollout.is_some() || memory.state.is_held_against(&plan) => {
                stored.clone()
            }
            (Err(failure), Some(stored)) => {
                report.warn(format!("keeping the stored generation: {}", failure.message()));
                stored.clone()
            }
            (plan, _) => plan?,
        };
        // A script that calls nodeadm between the two units edits their files with it.
        let starts_anew = nodeadm.cache.is_some() || !root.exists(&NodePath::fixed(USUAL_CACHE));
        Ok(edits::write_for_editing(engine, &plan, |path| !nodeadm.leaves_out(path), starts_anew, report).await?)
    }

    async fn rendered(&self, engine: &Engine, memory: &Memory, report: &Report) -> Result<Plan, Failure> {
        let usual = if memory.plan_to_boot().is_some() { TIME_LIMIT_AFTER_REBOOT } else { 2 * TIME_LIMIT };
        let time_limit = self.source.timeout.unwrap_or(usual);
        let access = Access { engine: Some(engine), applies: true, time_limit, report, console: self.console };
        let config = Config::load(&self.source, access).await?;
        config.plan(&config.facts(self.facts, engine, memory, access).await?, access)
    }
}
