//! The end of a turn: the node reboots if it has to, passes its gates, gives up its slot, and soaks if it is a canary.
//! The state says how far it has come, so any later run goes on from there.

use nodeup_engine::{Engine, Error, Intent, Purpose, Report, Run, State};
use nodeup_fleet::{Member, mark_name};
use nodeup_host::facts;

use super::reboot::reboot_if_asked;
use super::rollback;

/// `result` is that of the turn's work, and `member` has the plan that it was for.
pub(super) async fn conclude<T>(member: &Member<'_>, result: Result<T, Error>) -> Result<T, Error> {
    if matches!(result, Err(Error::RenderAgain(_) | Error::Rebooting(_) | Error::Soaking)) {
        return result;
    }
    let (engine, state) = (member.engine, member.engine.state()?);
    let plan = state.target_plan().unwrap_or(member.plan);
    let current = Member::of(engine, plan, &state, member.report);
    let current = current.as_ref().unwrap_or(member);
    match result {
        Err(waiting @ Error::NeedsSlot(_)) => Box::pin(check_waiting_canary(current, &state)).await.and(Err(waiting)),
        // The error is of a config that the node does not have.
        Err(error) if !state.has(member.plan) && state.history.phase.is_verified() => {
            match Box::pin(prove(current)).await {
                Err(proving) if proving.goes_on() || state.has_unproven_change() => {
                    member.report.warn(error.to_string());
                    Err(proving)
                }
                _ => Err(error),
            }
        }
        Err(Error::Unhealthy(cause)) if state.soak().is_some() => Err(Box::pin(take_back(current, cause)).await),
        Err(error) => {
            _ = end_failed_turn(current, &state).await;
            Err(error)
        }
        // The pool is paused. A change that has been withdrawn must not pass meanwhile.
        Ok(done) if state.soak().is_some() && state.is_withdrawn_by(member.plan) => {
            Box::pin(check_waiting_canary(current, &state)).await?;
            current.end_turn().await.map(|()| done)
        }
        Ok(done) => Box::pin(prove(current)).await.map(|()| done),
    }
}

/// Its soak stands still while it waits to take another config, but it has pods, and must not stay broken meanwhile.
async fn check_waiting_canary(member: &Member<'_>, state: &State) -> Result<(), Error> {
    let Some(gates) = state.gates().filter(|_| state.soak().is_some()) else { return Ok(()) };
    roll_back_if_unhealthy(member, member.wait_until_healthy(gates).await).await
}

/// A node that has failed after a reboot, or halfway through a change that has to be proved, keeps its slot.
async fn end_failed_turn(member: &Member<'_>, state: &State) -> Result<(), Error> {
    let has_rebooted = state.gates().is_some_and(|gates| gates.rebooted_from.is_some());
    if state.soak().is_some() || has_rebooted || (state.has_unproven_change() && member.rollout.asks_for_proof()) {
        return member.engine.save(&member.send_mark().await?);
    }
    end_gates(member.engine)?;
    member.end_turn().await
}

async fn prove(member: &Member<'_>) -> Result<(), Error> {
    let (engine, report) = (member.engine, member.report);
    let rebooting = reboot_if_asked(member).await;
    let state = engine.state()?;
    let has_changed = state.has_unproven_change();
    if rebooting.as_ref().is_err_and(|error| error.goes_on() || has_changed) {
        return rebooting;
    }
    match state.gates() {
        Some(gates) if !has_changed && gates.rebooted_from.is_none() => end_gates(engine)?,
        Some(gates) if gates.passed_in.is_none() || gates.passed_in != facts::boot_id(engine.root()) => {
            roll_back_if_unhealthy(member, report.step("pass the gates", member.pass_gates(gates)).await).await?;
        }
        _ => {}
    }
    member.end_turn().await?;
    let state = engine.state()?;
    if let Some(gates) = state.gates().filter(|_| state.soak().is_some()) {
        roll_back_if_unhealthy(member, report.step("soak", member.soak(gates)).await).await?;
        member.end_turn().await?;
    }
    if has_changed { reboot_after_change(member).await } else { rebooting }
}

async fn reboot_after_change(member: &Member<'_>) -> Result<(), Error> {
    let result = reboot_if_asked(member).await;
    if result.as_ref().is_err_and(Error::goes_on) || member.engine.state()?.claim.is_none() {
        return result;
    }
    end_gates(member.engine)?;
    result.and(member.end_turn().await)
}

async fn roll_back_if_unhealthy(member: &Member<'_>, result: Result<(), Error>) -> Result<(), Error> {
    match result {
        Err(Error::Unhealthy(cause)) => Err(Box::pin(take_back(member, cause)).await),
        result => result,
    }
}

/// For a node that has failed its gates or its soak. Gives the error that the run ends with.
async fn take_back(member: &Member<'_>, cause: String) -> Error {
    let (engine, report) = (member.engine, member.report);
    let attempt = async {
        let state = engine.state()?;
        let gates = state.gates().cloned().unwrap_or_default();
        if gates.is_withdrawal || !state.has_unproven_change() {
            // No config is to blame.
            return if gates.rebooted_from.is_some() { Ok(()) } else { end_gates(engine).and(member.end_turn().await) };
        }
        if state.has_unproven_generation() && rollback::is_automatic(&state) {
            drain_for_rollback(member, &state).await.unwrap_or_else(|error| report.warn(error.to_string()));
            if !gates.has_failed_before {
                return rollback::after_verification(engine, &cause, report).await;
            }
            let cause = format!("its gate had failed before the change too, so the config is not marked; {cause}");
            let result = rollback::after_verification(engine, &cause, report).await;
            let mut state = engine.state()?;
            state.take_unsent_mark();
            return engine.save(&state).and(result);
        }
        let name = gates.soak.map_or_else(|| mark_name(Some(&member.rollout), &[]), |soak| soak.change);
        member.mark(&name, &cause).await
    };
    let error = attempt.await.err().unwrap_or_else(|| Error::Failed(cause.clone()));
    let Ok(state) = engine.state() else { return error };
    if state.gates().is_some() {
        return Error::Failed(format!("{error}\nThe pool waits until this node passes, or gets another config"));
    }
    // The generation that it is back on may need a reboot of its own.
    let back = state.target_plan().and_then(|plan| Member::of(engine, plan, &state, report));
    let back = back.as_ref().unwrap_or(member);
    match if state.history.phase.is_verified() { Box::pin(prove(back)).await } else { back.end_turn().await } {
        Err(next) if next.goes_on() => {
            report.warn(error.to_string());
            next
        }
        _ => error,
    }
}

/// A canary has taken pods again, and they may not survive the way back.
async fn drain_for_rollback(member: &Member<'_>, state: &State) -> Result<(), Error> {
    let (engine, quiet, mut state) = (member.engine, &Report::quiet(), state.clone());
    let previous = rollback::begin(engine.root(), &mut state, None, quiet)?.plan;
    let changeset = Run::new(engine, &previous, state, Intent::to(Purpose::Rollback), quiet).await?.preview().await?;
    if changeset.needs_drain && member.rollout.drain.is_some() {
        member.report.step("drain", member.drain(&member.pool().await?)).await?;
    }
    Ok(())
}

pub(super) fn end_gates(engine: &Engine) -> Result<(), Error> {
    let mut state = engine.state()?;
    if state.gates().is_none() {
        return Ok(());
    }
    state.end_gates();
    engine.save(&state)
}
