//! Runs the hooks that are scripts, one at a time.

use std::time::Instant;

use nodeup_host::program::Program;
use nodeup_host::systemd::Status;
use nodeup_host::{facts, reboot};
use nodeup_plan::{Action, Effect, KUBELET_UNIT, Script, Stage};
use nodeup_types::{NodePath, UnitName};

use super::files::{begin_generation, decide_files, write_ahead};
use super::jobs::{self, DEADLOCK_CHECK, LOG_EVERY};
use super::staging::stage;
use crate::observe::scripts::{Markers, outstanding};
use crate::secrets::journal_tail;
use crate::state::Health;
use crate::{Context, Error, Purpose, decide};

/// Writes the files of the `before-install` scripts ahead of all others, and runs them. If one fails, the plan becomes
/// a generation all the same, so that the node rolls back from it and is held against it.
pub(crate) async fn run_first_scripts(context: &mut Context<'_>, health: Health) -> Result<(), Error> {
    let plan = context.plan;
    let is_on_a_volume = |path: &NodePath| plan.mounts.iter().any(|mount| path.beneath(mount.path.as_str()).is_some());
    let files = decide_files(context)?.only(|path| !is_on_a_volume(path));
    if facts::is_running(context.root, KUBELET_UNIT) {
        stage(context, &files)?;
    }
    let is_new = decide::begins_generation(&context.state, context.is_change(), !files.edits.is_empty());
    let is_on_trial = is_new
        && context.intent.purpose == Purpose::Apply
        && (health != Health::Broken || context.state.could_roll_back());

    let own = plan.only_scripts_of(Stage::BeforeInstall).layout();
    let own = decide_files(context)?.only(|path| own.contains_key(path));
    if !own.edits.is_empty() {
        context.state.require_reload();
    }
    write_ahead(context, &own)?;
    jobs::reload(context).await?;
    for script in outstanding(context, Stage::BeforeInstall) {
        let outcome = run_script(context, script).await;
        if is_on_trial && matches!(outcome, Err(Error::Unhealthy(_))) {
            begin_generation(context, &files, health);
            context.state.record_unwritten_plan(plan, Purpose::Apply);
            context.save()?;
        }
        outcome?;
    }
    Ok(())
}

/// Queues the scripts that follow a verified node, and waits for none.
pub(crate) async fn queue_last_scripts(context: &Context<'_>) -> Result<(), Error> {
    for script in outstanding(context, Stage::AfterReady) {
        if context.status(&script.unit).await?.has_failed() {
            let output = script_output(context, script).await;
            context.report.warn(format!("the hook {} failed, and runs again{output}", script.unit));
        }
        if let Err(error) = queue(context, script).await {
            context.report.warn(error.to_string());
        }
    }
    Ok(())
}

/// Runs one to its end. It fails if that was required and has failed, or if the machine is now rebooting.
pub(crate) async fn run_script(context: &Context<'_>, script: &Script) -> Result<(), Error> {
    let (markers, report, name) = (Markers::of(context, script), context.report, &script.unit);
    // At boot, systemd may have run it in the meantime.
    if !markers.is_outstanding() || is_left_to_next_boot(context) {
        return Ok(());
    }
    // The runner asks for no reboot of a node whose kubelet has run.
    let is_left_to_operator = markers.will_ask_for_reboot() && !context.plan.reboots_in_turn();
    if is_left_to_operator && context.status(&UnitName::fixed(KUBELET_UNIT)).await?.age.is_some() {
        report.warn(script.reboot_warning());
    }
    let running = async {
        queue(context, script).await.map_err(|error| Error::Unhealthy(error.to_string()))?;
        let status = wait(context, script).await?;
        if status.is_active() {
            return Ok(());
        }
        let what = match status.exit_status {
            _ if !status.has_failed() => "did not start".to_owned(),
            Some(code) => format!("failed with status {code}"),
            None if status.age >= Some(script.timeout.0) => format!("did not end in {}", script.timeout),
            None => "was killed".to_owned(),
        };
        Err(Error::Unhealthy(format!("the hook {name} {what}{}", script_output(context, script).await)))
    };
    match report.step(&format!("run {name}"), running).await {
        Err(error) if !script.required => report.warn(error.to_string()),
        outcome => outcome?,
    }
    if !markers.awaits_reboot() || is_left_to_next_boot(context) {
        return Ok(());
    }
    report.did(Effect::Reboot { hook: name.clone() });
    reboot::start().await?;
    Err(Error::Rebooting(format!("for the hook {name}")))
}

/// Whoever builds an image or warms a machine boots it again anyway, and would take a reboot for a failure.
fn is_left_to_next_boot(context: &Context<'_>) -> bool {
    let plan = context.plan;
    if !plan.is_preparation {
        return false;
    }
    let waiting = plan.scripts.iter().find(|script| Markers::of(context, script).awaits_reboot());
    if let Some(Script { unit, .. }) = waiting {
        context.report.warn(format!("the hook {unit} needs a reboot, so the scripts after it run at the next boot"));
    }
    waiting.is_some()
}

async fn queue(context: &Context<'_>, script: &Script) -> Result<(), Error> {
    let markers = Markers::of(context, script);
    if markers.is_under_way(&context.status(&script.unit).await?) {
        return Ok(());
    }
    markers.due().inspect(|action| context.report.acted(action));
    jobs::queue_anew(context, Action::Restart, &script.unit).await
}

async fn wait(context: &Context<'_>, script: &Script) -> Result<Status, Error> {
    let (name, start, mut next_check) = (&script.unit, Instant::now(), DEADLOCK_CHECK);
    loop {
        let status = context.status(name).await?;
        if !status.has_job {
            return Ok(status);
        }
        // systemd keeps the script's own deadline. This one is for what it is ordered after.
        if status.active == "inactive" && start.elapsed() >= context.plan.timeout.0 {
            let timeout = context.plan.timeout;
            return Err(Error::Unhealthy(format!("after {timeout}, {name} has not begun; see `systemctl list-jobs`")));
        }
        if start.elapsed() >= next_check {
            let held = context.systemd()?.units_waiting_for_us().await?;
            if held.contains(name) {
                let chain = held.iter().map(UnitName::as_str).collect::<Vec<_>>().join(", ");
                let remedy = format!("use the stage after-ready, or remove what orders it so, among {chain}");
                return Err(Error::Failed(format!("the hook {name} cannot start until nodeup has ended; {remedy}")));
            }
            if next_check > DEADLOCK_CHECK {
                tracing::info!("waiting for {name}");
            }
            next_check += LOG_EVERY;
        }
        jobs::pause(start).await;
    }
}

/// Its last lines, which the journal may not have stored yet.
pub(crate) async fn script_output(context: &Context<'_>, script: &Script) -> String {
    _ = Program::new("journalctl", ["--sync"]).run(LOG_EVERY).await;
    journal_tail(context, &script.unit).await
}
