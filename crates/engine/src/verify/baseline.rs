//! Finds out what works on a node just before a change. Only that is expected to work after it.

use std::time::Duration;

use nodeup_cluster::Node;
use nodeup_host::cri;
use nodeup_identity::KubeletIdentity;
use nodeup_plan::{KUBELET_UNIT, Plan};
use nodeup_types::UnitName;

use super::kubelet::passes_health_check;
use super::{api, registries, sandbox};
use crate::state::{Baseline, Health, State};
use crate::{Context, Error, Intent, Purpose, Report};

const API_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Before {
    pub(crate) health: Health,
    baseline: Option<Baseline>,
}

impl Before {
    pub(crate) const UNKNOWN: Self = Self { health: Health::Broken, baseline: None };

    /// It fails for a new sandbox image whose registry is down, since the probe could not tell that from a bad image.
    pub(crate) async fn measure(context: &mut Context<'_>) -> Result<Self, Error> {
        if !context.root.is_machine() || context.state.history.phase.is_reset() || context.plan.is_preparation {
            return Ok(Self::UNKNOWN);
        } else if context.intent.purpose == Purpose::Rollback {
            let api_answered = context.state.baseline.as_ref().is_some_and(|baseline| baseline.api_answered);
            return Ok(Self { baseline: Some(Baseline { api_answered, ..Baseline::default() }), ..Self::UNKNOWN });
        }
        let (nothing, report) = (Plan::new(context.plan.timeout), Report::quiet());
        let current = context.state.plan.as_ref().unwrap_or(&nothing);
        let old = &Context::new(context.engine, current, context.state.clone(), Intent::to(Purpose::Apply), &report);
        let new = &*context;
        let health = health(context).await?;
        let looking = async {
            let (api_answered, registries, (could_not_start_pods, network, runtimes)) =
                tokio::join!(api::answers(context), registries::before(old, new), sandbox::before(old, new));
            sandbox::pull_ahead(old, new, &registries).await?;
            let could_pull = sandbox::pulls_before_restart(old, new).await;
            Ok::<_, Error>((Baseline { api_answered, could_not_start_pods, could_pull, network, registries }, runtimes))
        };
        let (mut baseline, runtimes) = context.report.step("look at the node", looking).await?;
        if context.state.runtimes.is_empty() {
            context.state.trust_runtimes(runtimes);
        }
        // During a trial, what fails now may be the doing of the generation on trial.
        if let Some(earlier) = context.state.baseline.clone()
            && context.state.history.phase.is_on_trial()
        {
            baseline.api_answered |= earlier.api_answered;
            baseline.could_not_start_pods &= earlier.could_not_start_pods;
            baseline.network = baseline.network.max(earlier.network);
            baseline.registries.extend(earlier.registries);
        }
        Ok(Self { health, baseline: Some(baseline) })
    }

    /// Comes before the first write of a run. Repairing drift calls for a probe too.
    pub(crate) fn require_probe(&self, state: &mut State, edits_paths: bool) {
        match &self.baseline {
            Some(baseline) => state.require_probe(baseline.clone(), Some(self.health)),
            None if edits_paths && state.baseline.is_none() => state.require_probe(Baseline::default(), None),
            None => {}
        }
    }
}

/// One look at a node that is about to be changed. An API server that does not answer counts for nothing.
async fn health(context: &Context<'_>) -> Result<Health, Error> {
    let plan = context.state.plan.as_ref().unwrap_or(context.plan);
    let Some(join) = &plan.join else { return Ok(Health::Broken) };
    let Some(joined) = KubeletIdentity::read(context.root, join) else { return Ok(Health::Broken) };
    let is_half_changed =
        context.state.restarts.pending.keys().any(|name| plan.units.get(name).is_some_and(|unit| unit.required));
    if is_half_changed
        || !context.status(&UnitName::fixed(KUBELET_UNIT)).await?.is_active()
        || !passes_health_check(join).await
    {
        return Ok(Health::Broken);
    }
    if let Some(socket) = &plan.cri_socket
        && cri::probe(socket).await != cri::Readiness::Serving
    {
        return Ok(Health::Broken);
    }
    let has_to_be_ready =
        context.plan.join.as_ref().is_some_and(|join| join.wait_for_ready) || context.state.has_slot();
    let Some(api) = joined.api(context.root, context.plan).ok().filter(|_| has_to_be_ready) else {
        return Ok(Health::Good);
    };
    Ok(match tokio::time::timeout(API_TIMEOUT, api.node(&join.node_name)).await {
        Ok(Ok(Node { why_not_ready: Some(_), .. })) => Health::NotReady,
        _ => Health::Good,
    })
}
