//! Applies a plan to a node now: a config's, unless the node is held against it, or the one that it already has.

use nodeup_engine::resolve::has_new_content;
use nodeup_engine::state::Hold;
use nodeup_engine::{Context, Engine, Error, Impact, Intent, Purpose, Report, Run, State};
use nodeup_host::facts;
use nodeup_plan::{Inherited, Plan};
use nodeup_types::Invalid;

use super::first_release_holds;
use super::rollback::roll_back_if_needed;
use crate::Memory;

/// Converges to a config's plan and verifies the node. If that breaks the node, it rolls back.
pub(super) async fn apply(engine: &Engine, plan: &Plan, intent: Intent, report: &Report) -> Result<(), Error> {
    let mut state = engine.load(report)?;
    if let Some((hold, current)) = hold_against(engine, plan, &state, intent).await.zip(state.target_plan()) {
        reconcile(engine, current, intent.allowed, report).await?;
        return report_hold(hold, report);
    }
    state.end_reset();
    let result = Box::pin(Run::new(engine, plan, state, intent, report).await?.complete()).await;
    if matches!(result, Err(Error::Refused(_))) {
        finish_boot(engine, report).await;
    }
    roll_back_if_needed(engine, result, report).await
}

/// Converges to the plan that the node already has, and verifies. A restart that is not `allowed` is left out.
/// A generation whose trial a reboot has interrupted may still be rolled back.
pub(super) async fn reconcile(engine: &Engine, plan: &Plan, allowed: Impact, report: &Report) -> Result<(), Error> {
    engine.lock().await?;
    let state = engine.load(report)?;
    // A rollback needs no slot.
    let allowed = if state.history.phase.is_rolling_back() { Impact::Disruption } else { allowed };
    let intent = Intent::to(state.target_purpose()).up_to(allowed);
    match Box::pin(Run::new(engine, plan, state, intent, report).await?.complete()).await {
        Err(Error::NeedsSlot(_)) => {
            report.warn("a restart that the node's own config calls for is put off until it may be disrupted");
            Ok(())
        }
        result => roll_back_if_needed(engine, result, report).await,
    }
}

/// At a boot, restores the files that the stored generation has lost. It does not verify, since the config that is
/// loaded next may be what repairs the node.
pub(super) async fn restore_files(engine: &Engine, plan: &Plan, report: &Report) -> Result<(), Error> {
    engine.lock().await?;
    let state = engine.load(report)?;
    let intent = Intent::to(if state.history.phase.is_rolling_back() { Purpose::Rollback } else { Purpose::Boot });
    let changeset = Run::new(engine, plan, state.clone(), intent, &Report::quiet()).await?.preview().await?;
    if changeset.files.edits.is_empty() {
        return Ok(());
    }
    Box::pin(Run::new(engine, plan, state, intent, report).await?.converge()).await
}

/// Finishes a boot on the stored generation, last scripts included, where no config is going to do that soon.
/// It tries once in a boot and fails nothing, since a later config may be what repairs the node.
pub(super) async fn finish_boot(engine: &Engine, report: &Report) {
    let attempt = async {
        let memory = Memory::of(engine)?;
        let Some(plan) = memory.plan_to_boot() else { return Ok(()) };
        let mut state = memory.state.clone();
        state.enter_boot(facts::boot_id(engine.root()));
        if state.boot.has_tried_without_config {
            return Ok(());
        }
        state.try_boot_without_config();
        state.save(engine.root())?;
        let allowed = if awaits_start(engine, plan) { Impact::Disruption } else { Impact::Repair };
        reconcile(engine, plan, allowed, report).await
    };
    if let Err(error) = attempt.await {
        report.warn(format!("the node has not come back on its own generation: {error}"));
    }
}

/// Whether the node stays down until nodeup starts it. It then has no pod that a restart could disrupt.
pub(super) fn awaits_start(engine: &Engine, plan: &Plan) -> bool {
    plan.starts_kubelet_at_boot() && !facts::is_running(engine.root(), nodeup_plan::KUBELET_UNIT)
}

/// A config that cannot be read, or that is refused for months, must not let a control plane's certificates expire.
pub(super) async fn renew_if_urgent(engine: &Engine, report: &Report) {
    if let Ok(state) = engine.state()
        && let Some(plan) =
            state.target_plan().filter(|_| engine.root().is_machine() && !state.history.phase.is_reset())
        && state.is_renewal_urgent(engine.root())
        && let Err(error) = reconcile(engine, plan, Impact::Repair, report).await
    {
        report.warn(format!("the control plane's certificates are near their end, and were not renewed: {error}"));
    }
}

/// The first release stored a hold without its config's hash. If such a hold is against this plan's config, it gets
/// that hash, and this says so. Only a plan without the cluster's settings counts, since that release read none.
pub(super) fn identify_old_hold(state: &mut State, plan: &Plan) -> bool {
    if plan.inherited.is_some() {
        return false;
    }
    let unnamed = state.history.hold.as_ref().filter(|hold| hold.config.is_none()).zip(state.target_plan());
    let is_held = unnamed.is_some_and(|(hold, current)| first_release_holds::is_held(plan, hold.fingerprint, current));
    if is_held {
        state.identify_hold(plan);
    }
    is_held
}

/// The hold that keeps the node from this plan. It ends when an input that it suspects has changed.
pub(super) async fn hold_against<'a>(
    engine: &Engine,
    plan: &Plan,
    state: &'a State,
    intent: Intent,
) -> Option<&'a Hold> {
    if intent.is_forced || !state.is_held_against(plan) {
        return None;
    }
    let hold = state.history.hold.as_ref()?;
    let has_ended = (hold.inherited.is_some() && hold.inherited != plan.inherited.as_ref().map(Inherited::digest))
        || (hold.suspects_sources
            && has_new_content(Context::new(engine, plan, state.clone(), intent, &Report::quiet())).await);
    (!has_ended).then_some(hold)
}

/// What a run says that was given a held config again. Only one that broke the node is an error.
pub(super) fn report_hold(hold: &Hold, report: &Report) -> Result<(), Error> {
    let other_suspect = match (hold.suspects_sources, hold.inherited) {
        (true, _) => " or its sources",
        (false, Some(_)) => " or the cluster's kubelet-config",
        (false, None) => "",
    };
    let what = format!("this config is generation {}, which was rolled back", hold.number);
    let remedy = format!("change the config{other_suspect}, or give --force to try it again");
    let Some(cause) = &hold.cause else {
        report.warn(format!("{what} by request; {remedy}"));
        return Ok(());
    };
    Err(Invalid::new(format!("{what} because {cause}"), remedy).into())
}
