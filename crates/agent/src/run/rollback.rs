//! Rolls a node back to its last good generation: after a change that broke it, or on request.

use std::collections::BTreeSet;

use nodeup_engine::state::{Generation, Health};
use nodeup_engine::{Engine, Error, Intent, Report, Run, State};
use nodeup_fleet::{Activity, Member, mark_name};
use nodeup_host::Root;
use nodeup_plan::{CONTAINERD_UNIT, KUBELET_UNIT, Plan, Unit, UnitSource, Wanted};
use nodeup_types::{Invalid, NodePath};

use super::Attempt;

/// With less than this free, anything may fail.
const LEAST_SPACE: u64 = 32 << 20;
const IN_USE: [&str; 3] = ["/etc", "/run", "/var/lib/nodeup"];

/// `nodeup rollback`. The config that the node leaves is not applied again until it changes.
pub async fn roll_back(engine: &Engine) -> Attempt {
    // A node that has no generation to roll back to keeps the status of its last run.
    let check = || Ok::<_, Error>(begin(engine.root(), &mut engine.state()?, None, &Report::quiet())?);
    if let Err(refusal) = check() {
        return match engine.state() {
            Ok(state) if was_killed_at_its_end(engine.root(), &state) => {
                Attempt::run(engine.root(), async |report| Ok(finish(engine, report).await?)).await
            }
            _ => Attempt::not_begun(refusal.into()),
        };
    }
    Attempt::run(engine.root(), async |report| Ok(Box::pin(on_request(engine, report)).await?)).await
}

fn was_killed_at_its_end(root: &Root, state: &State) -> bool {
    let is_by_request = state.history.hold.as_ref().is_some_and(|hold| hold.cause.is_none());
    is_by_request && root.is_machine() && !crate::status::is_done(root)
}

async fn finish(engine: &Engine, report: &Report) -> Result<(), Error> {
    engine.lock().await?;
    let state = engine.load(report)?;
    let Some(plan) = state.plan.clone() else { return Ok(()) };
    let result = apply(engine, &plan, state, report).await;
    tell_pool(engine, &plan, report).await.and(result)
}

async fn tell_pool(engine: &Engine, plan: &Plan, report: &Report) -> Result<(), Error> {
    if let Some(member) = Member::of(engine, plan, &engine.state()?, report) {
        _ = member.end_turn().await.inspect_err(|error| report.warn(format!("the next run tells the pool: {error}")));
        member.announce(Activity::Held("rolled back by request")).await;
    }
    Ok(())
}

async fn on_request(engine: &Engine, report: &Report) -> Result<(), Error> {
    engine.lock().await?;
    let before = engine.load(report)?;
    let mut state = before.clone();
    let previous = begin(engine.root(), &mut state, None, report)?;
    state.save(engine.root())?;
    let result = apply(engine, &previous.plan, state, report).await;
    let mut state = engine.load(report)?;
    if state.history.phase.is_rolling_back() {
        // It has failed before its first write.
        state.cancel_rollback(&before);
        return state.save(engine.root()).and(result);
    }
    tell_pool(engine, &previous.plan, report).await.and(result)
}

/// The error that a failed run then ends with says whose fault it was, and whether the rollback worked.
pub(super) async fn roll_back_if_needed(
    engine: &Engine,
    result: Result<(), Error>,
    report: &Report,
) -> Result<(), Error> {
    let cause = match result {
        Err(cause) if cause.calls_for_rollback() => cause,
        result => return result,
    };
    let (root, mut state) = (engine.root(), engine.load(report)?);
    if !state.history.phase.is_on_trial() || state.history.phase.is_rolling_back() {
        return Err(cause);
    } else if !is_automatic(&state) {
        return Err(Error::Unhealthy(format!("{cause}\n`nodeup rollback` goes back to the generation before")));
    }
    let was_broken = state.history.health_before == Health::Broken;
    let is_full = is_short_of_space(root, state.history.previous.as_ref().map(|previous| &previous.plan));
    let summary = cause.to_string().lines().next().unwrap_or_default().to_owned();
    let Generation { number, plan, .. } = begin(root, &mut state, Some(summary.clone()), report)?;
    state.save(root)?;
    tracing::warn!("going back to generation {number}, because {summary}");
    report.rolled_back_to(number);
    let rolled_back = report.step("roll back", apply(engine, &plan, state, report)).await;

    let mut state = engine.load(report)?;
    let message = match rolled_back {
        Ok(()) if is_full => {
            state.lift_hold();
            format!("the change failed on a disk that is full, and the node is back on generation {number}: {cause}")
        }
        Ok(()) => format!("the new config broke the node, which is back on generation {number}: {cause}"),
        Err(Error::CutOff(_)) if matches!(cause, Error::CutOff(_)) => {
            state.take_unsent_mark();
            format!(
                "{cause}\nThe node is back on generation {number} and still gets no answer, so nodeup cannot tell \
                     an outage from something that the change has left behind, such as a hook's firewall rule; \
                     if it was an outage, apply the config again with --force"
            )
        }
        Err(error) if was_broken || is_full => {
            state.lift_hold();
            format!("the node works neither with the new config: {cause}\nnor back on generation {number}: {error}")
        }
        Err(error) => {
            format!("the new config broke the node: {cause}\nGoing back to generation {number} failed too: {error}")
        }
    };
    state.save(root)?;
    Err(Error::Failed(message))
}

/// The same for a generation that has passed its health checks, and has then been found to be bad.
pub(super) async fn after_verification(engine: &Engine, cause: &str, report: &Report) -> Result<(), Error> {
    let mut state = engine.state()?;
    state.resume_trial();
    engine.save(&state)?;
    roll_back_if_needed(engine, Err(Error::Unhealthy(cause.into())), report).await
}

/// On a control plane, what looks like a fault may be an upgrade that only goes forward.
pub(super) fn is_automatic(state: &State) -> bool {
    !state.plan.as_ref().is_some_and(Plan::runs_api_server) && !state.has_changed_control_plane()
}

pub(super) fn begin(
    root: &Root,
    state: &mut State,
    cause: Option<String>,
    report: &Report,
) -> Result<Generation, Invalid> {
    let previous = state.begin_rollback(cause, mark_name, &|path| root.exists(path)).ok_or_else(|| {
        Invalid::new("there is no earlier good generation to go back to", "apply the config that you want")
    })?;
    for effect in lasting_effects(state, &previous.plan) {
        report.warn(format!("going back does not undo {effect}"));
    }
    Ok(previous)
}

async fn apply(engine: &Engine, plan: &Plan, state: State, report: &Report) -> Result<(), Error> {
    let intent = Intent::to(state.target_purpose());
    Box::pin(Run::new(engine, plan, state, intent, report).await?.complete()).await
}

/// `good` is the plan from before the change. A full disk that only the change makes use of is the config's fault.
pub(super) fn is_short_of_space(root: &Root, good: Option<&Plan>) -> bool {
    let data = good.map(Plan::pod_settings).unwrap_or_default().data_directories();
    let mut spaces = IN_USE.map(NodePath::fixed).into_iter().chain(data).filter_map(|path| root.space(&path));
    spaces.any(|space| (space.bytes < LEAST_SPACE && space.percent < 5.0) || space.percent_of_inodes < 0.1)
}

/// What a rollback leaves behind, each in a few words.
fn lasting_effects(state: &State, previous: &Plan) -> Vec<String> {
    let Some(left) = &state.plan else { return Vec::new() };
    let is_hook = |name: &str, unit: &Unit| {
        let is_ours = matches!(unit.source, UnitSource::Text(_)) && unit.wanted == Wanted::Running;
        is_ours && !matches!(name, CONTAINERD_UNIT | KUBELET_UNIT)
    };
    let scripts = left.scripts_by_unit();
    let hooks = left.units.iter().filter(|(name, unit)| match scripts.get(name) {
        Some(script) => !script.stage.is_of_reset() && left.script_hashes(script) != previous.script_hashes(script),
        None => is_hook(name.as_str(), unit) && previous.units.get(name) != Some(unit),
    });
    let added = |names: fn(&Plan) -> BTreeSet<String>| Vec::from_iter(&names(left) - &names(previous));
    let modules = |plan: &Plan| plan.modules.iter().map(|module| module.name.clone()).collect();
    let mut sysctls = added(|plan| plan.sysctls.iter().map(|sysctl| sysctl.name.clone()).collect());
    sysctls.retain(|name| !state.boot.sysctls.contains_key(name));
    let kinds = [
        ("whatever these hooks did", hooks.map(|(name, _)| name.to_string()).collect()),
        ("the packages", added(|plan| plan.packages.iter().flat_map(|packages| packages.names.clone()).collect())),
        ("the images", added(|plan| plan.images.keys().cloned().collect())),
        ("the users", added(|plan| plan.accounts.keys().cloned().collect())),
        ("until the next boot, the modules and sysctls", [added(modules), sysctls].concat()),
    ];
    let lasting = kinds.into_iter().filter(|(_, names)| !names.is_empty());
    lasting.map(|(what, names)| format!("{what}: {}", names.join(", "))).collect()
}
