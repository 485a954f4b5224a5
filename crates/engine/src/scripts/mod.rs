//! Runs the hooks that are scripts, stage by stage and one at a time. None runs beneath `--root`.

mod markers;

use std::time::{Duration, Instant};

use nodeup_host::program::{BRIEF, Program};
use nodeup_host::systemd::{Status, Systemd};
use nodeup_host::{Root, teardown};
use nodeup_plan::{Action, Difference, Effect, Script, Stage};
use nodeup_types::{NodePath, UnitName};
use serde::Serialize;

use crate::context::Context;
use crate::membership::Membership;
use crate::scrub::journal_tail;
use crate::state::State;
use crate::survey::{Owners, Survey};
use crate::{Error, commit, jobs};
use markers::Markers;

const FIRST_POLL: Duration = Duration::from_millis(5);
const LONGEST_POLL: Duration = Duration::from_millis(100);
/// A job that has not begun by then may be waiting for this process.
const SUSPICION: Duration = Duration::from_millis(500);
const LOG_EVERY: Duration = Duration::from_secs(15);

#[derive(Debug, Serialize)]
pub struct HookStatus {
    name: UnitName,
    stage: &'static str,
    /// `pending`, `running`, `awaiting-reboot`, `passed` or `failed`.
    result: &'static str,
    /// The last lines of one that has failed.
    output: Option<String>,
}

fn markers<'a>(context: &Context<'a>, script: &'a Script) -> Markers<'a> {
    Markers { root: context.root, plan: context.plan, script }
}

/// Those of a stage whose units have to start.
pub(crate) fn outstanding<'a>(context: &Context<'a>, stage: Stage) -> Vec<&'a Script> {
    let is_outstanding = |script: &&'a Script| context.root.is_machine() && markers(context, script).is_outstanding();
    context.plan.scripts_of(stage).filter(is_outstanding).collect()
}

/// Whether a changed config runs a script that is meant for a node without pods.
pub(crate) fn may_disrupt(context: &Context<'_>, state: &State) -> bool {
    let is_due = |script: &Script| script.stage.precedes_kubelet() && markers(context, script).due().is_some();
    !state.has(context.plan) && context.plan.scripts.iter().any(is_due)
}

/// Adds the runs and the reboots that are due.
pub(crate) async fn predict(
    context: &Context<'_>,
    systemd: &Systemd,
    difference: &mut Difference,
) -> Result<(), Error> {
    let (mut early, mut late) = (Vec::new(), Vec::new());
    for script in context.plan.scripts.iter().filter(|script| !script.stage.is_of_reset()) {
        let markers = markers(context, script);
        if !is_under_way(&systemd.status(&script.unit).await?, &markers) {
            if script.stage.precedes_kubelet() { &mut early } else { &mut late }.extend(markers.due());
        }
        let asks = markers.will_ask_for_reboot() && !is_spared_reboot(context, systemd, script).await?;
        if (asks || markers.awaits_reboot()) && !context.plan.is_preparation {
            difference.effects.push(Effect::Reboot { hook: script.unit.clone() });
        }
    }
    difference.units = [early, std::mem::take(&mut difference.units), late].concat();
    Ok(())
}

/// Writes the files of the first stage ahead of all others, and runs it.
pub(crate) async fn before_install(context: &Context<'_>, systemd: &Systemd, state: &mut State) -> Result<(), Error> {
    let scripts = outstanding(context, Stage::BeforeInstall);
    if scripts.is_empty() {
        return Ok(());
    }
    let own = context.plan.only_scripts_of(Stage::BeforeInstall).layout();
    let survey = Survey::take(context, state, &Membership::default(), Owners::MayCome)?;
    let survey = survey.only(|path| own.contains_key(path));
    state.reload_is_owed |= !survey.edits.is_empty();
    commit::write_ahead(context, state, &survey)?;
    jobs::reload(context, systemd, state).await?;
    for script in scripts {
        run(context, systemd, script).await?;
    }
    Ok(())
}

/// Queues the scripts that follow a verified node, and waits for none.
pub(crate) async fn after_ready(context: &Context<'_>, systemd: &Systemd) -> Result<(), Error> {
    for script in outstanding(context, Stage::AfterReady) {
        if systemd.status(&script.unit).await?.has_failed() {
            context.report.warn(format!(
                "the hook {} failed, and runs again{}",
                script.unit,
                output(context, script).await
            ));
        }
        if let Err(error) = queue(context, systemd, script).await {
            context.report.warn(error.to_string());
        }
    }
    Ok(())
}

/// Runs one to its end. It fails if that was required and has failed, or if the machine is now rebooting.
pub(crate) async fn run(context: &Context<'_>, systemd: &Systemd, script: &Script) -> Result<(), Error> {
    let (markers, report, name) = (markers(context, script), context.report, &script.unit);
    // At boot, systemd may have run it in the meantime.
    if !markers.is_outstanding() || is_left_to_next_boot(context) {
        return Ok(());
    }
    if markers.will_ask_for_reboot() {
        is_spared_reboot(context, systemd, script).await?;
    }
    let running = async {
        queue(context, systemd, script).await.map_err(|error| Error::Unhealthy(error.to_string()))?;
        let status = wait(context, systemd, script).await?;
        if status.is_active() {
            return Ok(());
        }
        let what = match status.exit_status {
            _ if !status.has_failed() => "did not start".to_owned(),
            Some(code) => format!("failed with status {code}"),
            None if status.age >= Some(script.timeout.0) => format!("did not end in {}", script.timeout),
            None => "was killed".to_owned(),
        };
        Err(Error::Unhealthy(format!("the hook {name} {what}{}", output(context, script).await)))
    };
    match report.step(&format!("run {name}"), running).await {
        Err(error) if !script.required => report.warn(error.to_string()),
        outcome => outcome?,
    }
    if !markers.awaits_reboot() || is_left_to_next_boot(context) {
        return Ok(());
    }
    report.did(Effect::Reboot { hook: name.clone() });
    let asked = Program::new("systemctl", ["--no-block", "reboot"]).run(BRIEF).await?;
    asked.success().map_err(|cause| Error::Failed(format!("the hook {name} needs a reboot: {cause}")))?;
    Err(Error::Rebooting(name.clone()))
}

/// Whoever builds an image or warms a machine boots it again anyway, and would take a reboot for a failure.
fn is_left_to_next_boot(context: &Context<'_>) -> bool {
    let plan = context.plan;
    if !plan.is_preparation {
        return false;
    }
    let waiting = plan.scripts.iter().find(|script| markers(context, script).awaits_reboot());
    if let Some(Script { unit, .. }) = waiting {
        context.report.warn(format!("the hook {unit} needs a reboot, so the scripts after it run at the next boot"));
    }
    waiting.is_some()
}

/// Nothing has drained a node whose kubelet has run. The runner decides in the same way.
async fn is_spared_reboot(context: &Context<'_>, systemd: &Systemd, script: &Script) -> Result<bool, Error> {
    let has_run = systemd.status(&UnitName::fixed("kubelet.service")).await?.age.is_some();
    if has_run {
        let name = &script.unit;
        context.report.warn(format!("the hook {name} needs a reboot; this node is in service, so drain it and reboot"));
    }
    Ok(has_run)
}

/// As at boot, when systemd starts it.
fn is_under_way(status: &Status, markers: &Markers<'_>) -> bool {
    status.has_job && !(status.active == "activating" && markers.has_started_outdated())
}

async fn queue(context: &Context<'_>, systemd: &Systemd, script: &Script) -> Result<(), Error> {
    let markers = markers(context, script);
    if is_under_way(&systemd.status(&script.unit).await?, &markers) {
        return Ok(());
    }
    markers.due().inspect(|action| context.report.acted(action));
    systemd.reset_failed(&script.unit).await;
    Ok(systemd.queue(&[(Action::Restart, &script.unit)]).await.into_iter().collect::<Result<(), _>>()?)
}

async fn wait(context: &Context<'_>, systemd: &Systemd, script: &Script) -> Result<Status, Error> {
    let (name, start, mut next_check) = (&script.unit, Instant::now(), SUSPICION);
    loop {
        let status = systemd.status(name).await?;
        if !status.has_job {
            return Ok(status);
        }
        // systemd keeps the script's own deadline. This one is for what it is ordered after.
        if status.active == "inactive" && start.elapsed() >= context.plan.timeout.0 {
            let timeout = context.plan.timeout;
            return Err(Error::Unhealthy(format!("after {timeout}, {name} has not begun; see `systemctl list-jobs`")));
        }
        if start.elapsed() >= next_check {
            let held = systemd.held_up_by_us().await?;
            if held.contains(name) {
                let chain = held.iter().map(UnitName::as_str).collect::<Vec<_>>().join(", ");
                let remedy = format!("use the stage after-ready, or remove what orders it so, among {chain}");
                return Err(Error::Failed(format!("the hook {name} cannot start until nodeup has ended; {remedy}")));
            }
            if next_check > SUSPICION {
                tracing::info!("waiting for {name}");
            }
            next_check += LOG_EVERY;
        }
        tokio::time::sleep((start.elapsed() / 4).clamp(FIRST_POLL, LONGEST_POLL)).await;
    }
}

/// The journal may not have its last words yet.
async fn output(context: &Context<'_>, script: &Script) -> String {
    _ = Program::new("journalctl", ["--sync"]).run(LOG_EVERY).await;
    journal_tail(context, &script.unit).await
}

pub(crate) async fn statuses(context: &Context<'_>, systemd: &Systemd) -> Result<Vec<HookStatus>, Error> {
    let mut statuses = Vec::new();
    for script in context.plan.scripts.iter().filter(|script| !script.stage.is_of_reset()) {
        let (markers, status) = (markers(context, script), systemd.status(&script.unit).await?);
        let result = match markers.due() {
            _ if status.has_job => "running",
            _ if status.has_failed() => "failed",
            _ if markers.awaits_reboot() => "awaiting-reboot",
            Some(_) => "pending",
            None => "passed",
        };
        let output = if result == "failed" { Some(output(context, script).await) } else { None };
        statuses.push(HookStatus { name: script.unit.clone(), stage: script.stage.name(), result, output });
    }
    Ok(statuses)
}

/// Every script then counts as never run.
pub(crate) fn forget(root: &Root) -> Result<(), Error> {
    let directories = [Script::BOOT_MARKERS, Script::LASTING_MARKERS].map(NodePath::fixed);
    Ok(directories.iter().try_for_each(|directory| teardown::remove_tree(root, directory))?)
}
