//! A node of a pool reboots in its turn. It keeps its slot through the reboot, until it has passed its gates.

use std::time::{Duration, SystemTime};

use nodeup_cluster::Turn;
use nodeup_engine::{Error, Impact, SlotRequest, State};
use nodeup_fleet::{Activity, Member};
use nodeup_host::{Root, facts, reboot};
use nodeup_plan::Effect;

/// How long a request of the OS is ignored that a reboot has not ended. Otherwise the node would do nothing but reboot.
const REST: Duration = Duration::from_secs(24 * 3600);

/// Why the node needs a reboot, each as a clause.
pub(crate) async fn reasons(root: &Root, state: &State, asks_dnf: bool) -> Vec<String> {
    let mut reasons = of_changes(root, state);
    if !is_resting(root, state) {
        reasons.extend(reboot::requested_by_os(root, asks_dnf).await);
    }
    reasons
}

fn is_this_boot(root: &Root, state: &State) -> bool {
    state.boot.id == facts::boot_id(root)
}

fn of_changes(root: &Root, state: &State) -> Vec<String> {
    if is_this_boot(root, state) { state.boot.reboot_reasons.iter().cloned().collect() } else { Vec::new() }
}

fn is_resting(root: &Root, state: &State) -> bool {
    let is_recent = |at: SystemTime| at.elapsed().is_ok_and(|age| age < REST);
    is_this_boot(root, state) && state.boot.repeated_reboot_request.is_some_and(is_recent)
}

/// Ends with [`Error::Rebooting`] if the node does. The member's plan is the node's own.
pub(super) async fn reboot_if_asked(member: &Member<'_>) -> Result<(), Error> {
    let (engine, root, report) = (member.engine, member.engine.root(), member.report);
    let mut state = engine.state()?;
    if !member.plan.reboots_in_turn() || state.soak().is_some() {
        return Ok(());
    }
    let mut because = reasons(root, &state, true).await;
    let has_rebooted = state
        .gates()
        .and_then(|gates| gates.rebooted_from.clone())
        .is_some_and(|boot| Some(boot) != facts::boot_id(root));
    if has_rebooted && because.len() > of_changes(root, &state).len() {
        let request = because.pop().unwrap_or_default();
        report.warn(format!("{request} even after a reboot, so that is ignored for a day; find out what asks for it"));
        state.record_repeated_reboot_request(Some(SystemTime::now()));
        engine.save(&state)?;
    }
    // A change proves itself before the OS gets its reboot, so that neither is blamed for the other.
    if because.is_empty() || (state.has_unproven_change() && of_changes(root, &state).is_empty()) {
        return Ok(());
    }
    let (pool, reason) = (member.pool().await?, because.join(" and "));
    // A change that has begun is finished, whatever the time.
    let is_own_turn = !(state.has_slot() && state.has_unproven_change());
    let is_held = async || {
        let why = if is_own_turn { member.why_held(&pool, &[]).await?.or(member.why_closed()?) } else { None };
        Ok::<_, Error>(
            why.inspect(|why| report.warn(format!("the node needs a reboot, since {reason}, but {why}"))).is_some(),
        )
    };
    if is_own_turn {
        engine.save(&member.send_mark().await?)?;
        member.check_backoff()?;
        if is_held().await? {
            return Ok(());
        } else if report.step("wait for a slot", member.wait_for_slot(&pool, &[], None)).await? != Turn::Taken {
            return Err(Error::NeedsSlot(SlotRequest::for_impact(Impact::Disruption)));
        } else if is_held().await? {
            return Ok(());
        }
        report.did(Effect::TakeSlot { pool: member.rollout.pool.clone() });
        member.begin_gates().await?;
    }
    report.step("drain", member.drain(&pool)).await.inspect_err(|error| member.abort_turn(error))?;
    if is_held().await? {
        return Ok(());
    }
    member.claim(Some(Impact::Disruption)).await?;
    member.announce(Activity::Rebooting(&reason)).await;
    let mut state = engine.state()?;
    state.begin_reboot();
    engine.save(&state)?;
    report.did(Effect::RebootInTurn { because });
    reboot::start().await?;
    Err(Error::Rebooting(format!("since {reason}")))
}
