//! A node of a pool takes a change in its turn. Killed at any point, the next run picks that turn up.

use std::time::{Duration, Instant};

use nodeup_cluster::{Pool, Turn};
use nodeup_engine::{Engine, Error, Impact, Intent, Purpose, Report, SlotRequest, State};
use nodeup_fleet::{Activity, MarkNames, Member};
use nodeup_identity::KubeletIdentity;
use nodeup_plan::{Effect, Plan};

use super::rollback::is_short_of_space;
use super::{generation, proof};

/// A config that was read this long ago is read again before it disrupts anything.
const STALE: Duration = Duration::from_secs(30);

enum Outcome {
    Applied,
    /// The pool is paused or has marked the config as failed, or its window is closed.
    HeldBack(String),
}

enum Slot {
    Taken,
    NotYet,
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
    let (engine, is_first_boot) = (member.engine, is_first_boot(member.engine, member.plan)?);
    if intent.is_forced {
        proof::end_gates(engine)?;
    }
    let result = match is_first_boot || intent.is_forced {
        true => {
            Box::pin(generation::apply(engine, member.plan, intent, member.report)).await.map(|()| Outcome::Applied)
        }
        false => Box::pin(apply_in_turn(member)).await,
    };
    let outcome = Box::pin(proof::conclude(member, result)).await?;
    if is_first_boot {
        member.warn_if_marked().await;
    }
    match outcome {
        Outcome::Applied => member.announce(Activity::Done).await,
        Outcome::HeldBack(why) => announce_held(member, &why).await,
    }
    Ok(())
}

async fn announce_held(member: &Member<'_>, why: &str) {
    member.report.warn(format!("the node stays as it is: {why}"));
    member.announce(Activity::Held(why)).await;
}

async fn apply_in_turn(member: &Member<'_>) -> Result<Outcome, Error> {
    let state = member.engine.state()?;
    let has_begun = state.has(member.plan) || state.is_held_against(member.plan);
    if !has_begun {
        if let Some(why) = why_held(member, &member.pool().await?, &member.mark_names(&[])).await? {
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

/// A change that is withdrawn before it has proved itself is taken back whether or not the window is open.
async fn why_held(member: &Member<'_>, pool: &Pool, names: &MarkNames) -> Result<Option<String>, Error> {
    match member.why_held(pool, &names.all()).await? {
        None if !member.engine.state()?.is_withdrawn_by(member.plan) => member.why_closed(),
        why => Ok(why),
    }
}

/// What canaries have to pass before the node takes its turn. Repairs and withdrawals wait for none.
fn change_name<'a>(member: &Member<'_>, state: &State, names: &'a MarkNames) -> Option<&'a str> {
    let current = state.plan.as_ref().and_then(|plan| plan.rollout.as_ref());
    let is_same =
        current.is_some_and(|it| (&it.config, it.secrets) == (&member.rollout.config, member.rollout.secrets));
    let name = if is_same { names.with_inputs.as_ref() } else { Some(&names.own) };
    name.filter(|_| !state.is_withdrawn_by(member.plan)).map(String::as_str)
}

async fn take_turn(member: &Member<'_>, mut request: SlotRequest) -> Result<Outcome, Error> {
    let (report, drains) = (member.report, member.rollout.drain.is_some());
    let (pool, names, start) = (member.pool().await?, member.mark_names(&request.new_inputs), Instant::now());
    match begin_turn(member, &pool, &names).await? {
        Slot::HeldBack(why) => return stay(member, why).await,
        Slot::NotYet => return Err(Error::NeedsSlot(request)),
        Slot::Taken => {}
    }
    let state = member.engine.state()?;
    let mut is_new = !state.has(member.plan) || !request.new_inputs.is_empty();
    loop {
        let is_drained = request.impact.drains(member.rollout.drain.as_ref(), request.needs_drain);
        if is_drained {
            report.step("drain", member.drain(&pool)).await.inspect_err(|error| member.abort_turn(error))?;
            // What a script of this turn has begun is finished, whatever the time.
            let why =
                if is_new { why_held(member, &pool, &names).await } else { member.why_held(&pool, &names.all()).await };
            if let Some(why) = why? {
                return stay(member, why).await;
            }
            // The node stays drained and keeps its slot while the config is read again.
            if start.elapsed() >= STALE {
                return Err(Error::NeedsSlot(request));
            }
        }
        if std::mem::take(&mut is_new) && !state.is_held_against(member.plan) {
            member.expect_change(&pool, change_name(member, &state, &names)).await?;
        }
        let allowed = if drains { request.impact } else { Impact::Disruption };
        member.claim(Some(allowed)).await?;
        member.announce(Activity::Applying).await;
        match apply_up_to(member, allowed).await {
            // A script or a package may call for a restart that could not be foreseen.
            Err(Error::NeedsSlot(more)) => request = more,
            Err(error) => {
                after_failure(member, &error, &names.own, is_drained).await;
                return Err(error);
            }
            Ok(()) => return Ok(Outcome::Applied),
        }
    }
}

/// Takes a slot, and notes what is Ready.
async fn begin_turn(member: &Member<'_>, pool: &Pool, names: &MarkNames) -> Result<Slot, Error> {
    let (report, start) = (member.report, Instant::now());
    member.check_backoff()?;
    if let Some(why) = why_held(member, pool, names).await? {
        return Ok(Slot::HeldBack(why));
    }
    let change = change_name(member, &member.engine.state()?, names);
    match report.step("wait for a slot", member.wait_for_slot(pool, &names.all(), change)).await? {
        Turn::Failed(why) => return Ok(Slot::HeldBack(member.describe_mark(&why))),
        Turn::Taken if start.elapsed() < STALE => {}
        Turn::Taken | Turn::NotYet => return Ok(Slot::NotYet),
    }
    if let Some(why) = why_held(member, pool, names).await? {
        return Ok(Slot::HeldBack(why));
    }
    report.did(Effect::TakeSlot { pool: member.rollout.pool.clone() });
    member.begin_gates().await.map(|()| Slot::Taken)
}

/// Takes the slot in which a new agent is to apply the config, and says whether the node has it. The member's plan is
/// the stored one.
pub(super) async fn take_slot_for_agent(member: &Member<'_>) -> Result<bool, Error> {
    generation::finish_boot(member.engine, member.report).await;
    let turn = async { begin_turn(member, &member.pool().await?, &member.mark_names(&[])).await };
    let held = match turn.await {
        Ok(Slot::Taken) => return Ok(true),
        Ok(Slot::NotYet) => return Err(Error::NeedsSlot(SlotRequest::for_impact(Impact::Change))),
        Ok(Slot::HeldBack(why)) => stay(member, why).await,
        Err(error) => Err(error),
    };
    if let Outcome::HeldBack(why) = Box::pin(proof::conclude(member, held)).await? {
        announce_held(member, &why).await;
    }
    Ok(false)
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
    Box::pin(proof::conclude(&member, result)).await
}
