//! A node of a pool takes a change in its turn. Killed at any point, the next run picks that turn up.

use std::time::{Duration, Instant};

use nodeup_cluster::Turn;
use nodeup_engine::{Engine, Error, Impact, Intent, Purpose, Report, SlotRequest};
use nodeup_fleet::{Activity, Member};
use nodeup_identity::KubeletIdentity;
use nodeup_plan::{Effect, Plan};

use super::generation;
use super::rollback::is_short_of_space;

/// A config that was read this long ago is read again before it disrupts anything.
const STALE: Duration = Duration::from_secs(30);

enum Outcome {
    Applied,
    /// The pool is paused, or has marked the config as failed.
    HeldBack(String),
}

/// Whether the machine is yet to become a node or, if its plan has one, a control plane.
pub(super) fn is_first_boot(engine: &Engine, plan: &Plan) -> Result<bool, Error> {
    let has_joined = plan.join.as_ref().is_some_and(|join| KubeletIdentity::read(engine.root(), join).is_some());
    let state = engine.state()?;
    // A kubeconfig that has only been written for editing has joined nothing.
    let is_only_configured = state.plan.is_none() && !state.boot.open_files.is_empty();
    Ok(!has_joined || is_only_configured || state.is_building(engine.root(), plan))
}

/// A first boot takes no turn, and neither does a run with `--force`.
pub(super) async fn apply(member: &Member<'_>, intent: Intent) -> Result<(), Error> {
    let is_first_boot = is_first_boot(member.engine, member.plan)?;
    let result = match is_first_boot || intent.is_forced {
        true => generation::apply(member.engine, member.plan, intent, member.report).await.map(|()| Outcome::Applied),
        false => apply_in_turn(member).await,
    };
    if matches!(result, Err(Error::NeedsSlot(_) | Error::RenderAgain(_) | Error::Rebooting(_))) {
        return result.map(drop);
    }
    let ended = member.end_turn().await;
    let outcome = result?;
    ended?;
    if is_first_boot {
        member.warn_if_marked().await;
    }
    match outcome {
        Outcome::Applied => member.announce(Activity::Done).await,
        Outcome::HeldBack(why) => {
            member.report.warn(format!("the node stays as it is: {why}"));
            member.announce(Activity::Held(&why)).await;
        }
    }
    Ok(())
}

async fn apply_in_turn(member: &Member<'_>) -> Result<Outcome, Error> {
    let state = member.engine.state()?;
    let has_begun = state.has(member.plan) || state.is_held_against(member.plan);
    if !has_begun {
        if let Some(why) = member.why_held(&member.pool().await?, &member.mark_names(&[])).await? {
            return stay(member, why).await;
        }
        generation::finish_boot(member.engine, member.report).await;
    }
    // A slot is for finishing the change that it was given for, since it may have been released meanwhile.
    match apply_up_to(member, if has_begun { state.granted_impact() } else { Impact::Repair }).await {
        Err(Error::NeedsSlot(request)) => take_turn(member, request).await,
        result => result.map(|()| Outcome::Applied),
    }
}

async fn take_turn(member: &Member<'_>, mut request: SlotRequest) -> Result<Outcome, Error> {
    member.check_backoff()?;
    let (report, drains) = (member.report, member.rollout.drain.is_some());
    let (pool, names, start) = (member.pool().await?, member.mark_names(&request.new_inputs), Instant::now());
    if let Some(why) = member.why_held(&pool, &names).await? {
        return stay(member, why).await;
    }
    match report.step("wait for a slot", member.wait_for_slot(&pool, &names)).await? {
        Turn::Failed(why) => return stay(member, member.describe_mark(&why)).await,
        Turn::Taken if start.elapsed() < STALE => report.did(Effect::TakeSlot { pool: member.rollout.pool.clone() }),
        Turn::Taken | Turn::NotYet => return Err(Error::NeedsSlot(request)),
    }
    loop {
        let is_drained = request.impact.drains(member.rollout.drain.as_ref(), request.needs_drain);
        if is_drained {
            report.step("drain", member.drain(&pool)).await.inspect_err(|error| member.abort_turn(error))?;
            if let Some(why) = member.why_held(&pool, &names).await? {
                return stay(member, why).await;
            }
            // The node stays drained and keeps its slot while the config is read again.
            if start.elapsed() >= STALE {
                return Err(Error::NeedsSlot(request));
            }
        }
        let allowed = if drains { request.impact } else { Impact::Disruption };
        member.claim(Some(allowed)).await?;
        member.announce(Activity::Applying).await;
        match apply_up_to(member, allowed).await {
            // A script or a package may call for a restart that could not be foreseen.
            Err(Error::NeedsSlot(more)) => request = more,
            Err(error) => {
                after_failure(member, &error, &names[0], is_drained).await;
                return Err(error);
            }
            Ok(()) => return Ok(Outcome::Applied),
        }
    }
}

async fn apply_up_to(member: &Member<'_>, allowed: Impact) -> Result<(), Error> {
    Box::pin(generation::apply(member.engine, member.plan, Intent::to(Purpose::Apply).up_to(allowed), member.report))
        .await
}

/// For a turn that has failed before its first write. One that has rolled back has its mark in the state.
async fn after_failure(member: &Member<'_>, error: &Error, mark: &str, is_drained: bool) {
    let Ok(state) = member.engine.state() else { return };
    let has_begun = state.has(member.plan);
    let is_unwritten = !has_begun && !state.is_held_against(member.plan) && !matches!(error, Error::Rebooting(_));
    if is_unwritten && is_drained {
        member.abort_turn(error);
    }
    // A control plane that has broken does not roll back, and the next one must not follow it.
    let is_broken = has_begun && error.calls_for_rollback() && member.plan.control_plane.is_some();
    // Each other node would be drained for nothing too.
    let is_rejected = is_unwritten && matches!(error, Error::Rejected(_));
    if is_broken || (is_rejected && !is_short_of_space(member.engine.root(), state.plan.as_ref())) {
        _ = member.mark(mark, &error.to_string()).await.inspect_err(|error| member.report.warn(error.to_string()));
    }
}

/// The node keeps the generation that it has, and repairs its drift from that.
async fn stay(member: &Member<'_>, why: String) -> Result<Outcome, Error> {
    let state = member.engine.state()?;
    if let Some(plan) = state.target_plan() {
        generation::reconcile(member.engine, plan, state.granted_impact(), member.report).await?;
    }
    Ok(Outcome::HeldBack(why))
}

/// Ends a turn that an earlier run has left open, for a run that has no config to go on with.
pub(super) async fn end_open_turn(engine: &Engine, report: &Report) -> Result<(), Error> {
    let Ok(state) = engine.state() else { return Ok(()) };
    let has_mark = state.history.hold.as_ref().is_some_and(|hold| hold.unsent_mark.is_some());
    let is_open = (state.claim.is_some() || has_mark) && !state.history.phase.is_reset();
    let (true, Some(plan)) = (is_open, state.target_plan()) else { return Ok(()) };
    let Some(member) = Member::of(engine, plan, &state, report) else { return Ok(()) };
    let result = match state.has_slot() {
        true => generation::reconcile(engine, plan, state.granted_impact(), report).await,
        false => Ok(()),
    };
    member.end_turn().await.and(result)
}
