//! The small steps: requests to the cloud, checkpoints, the host name, swap, and the commands that files call for.

use nodeup_cloud::Provider;
use nodeup_host::kernel;
use nodeup_host::program::{LONG_TIMEOUT, Program};
use nodeup_plan::{Cloud, CloudTask, Command, Effect};
use nodeup_types::NodePath;

use crate::state::CloudStep;
use crate::{Context, Error};

pub(crate) async fn ask_cloud(context: &mut Context<'_>, steps: Vec<CloudStep>) -> Result<(), Error> {
    for step in steps {
        let cloud = match step.task {
            CloudTask::Ipv6Prefix | CloudTask::CompleteLifecycleAction { .. } => Cloud::Aws,
        };
        let (provider, task) = (Provider::new(cloud, context.plan.timeout.0), &step.task);
        let outcome = context.report.step("ask the cloud", provider.perform(task)).await;
        outcome.map_err(|cause| Error::Failed(format!("cannot {task}: {cause}")))?;
        context.report.did(Effect::AskCloud { task: task.clone() });
        context.state.finish_cloud_step(step);
        context.save()?;
    }
    Ok(())
}

pub(crate) fn remove_checkpoints(context: &Context<'_>, paths: Vec<NodePath>) -> Result<(), Error> {
    for path in paths {
        context.root.remove(&path)?;
        context.report.did(Effect::RemoveCheckpoint { path });
    }
    Ok(())
}

pub(crate) async fn set_host(context: &Context<'_>, name: Option<String>, disables_swap: bool) -> Result<(), Error> {
    if let Some(name) = name {
        kernel::set_hostname(&name)?;
        context.report.did(Effect::SetHostname { name });
    }
    if disables_swap {
        let ran = Program::new("swapoff", ["--all"]).run(LONG_TIMEOUT).await?;
        ran.success().map_err(|cause| Error::Failed(format!("cannot turn swap off: {cause}")))?;
        context.report.did(Effect::DisableSwap);
    }
    Ok(())
}

/// Runs the pending commands one at a time, while nothing else is under way, since one may restart the network.
/// One that fails stays pending for as long as a file of the plan names it.
pub(crate) async fn run_commands(context: &mut Context<'_>) -> Result<(), Error> {
    for command in context.state.effects.commands.clone() {
        context.report.did(Effect::Run { command: command.clone() });
        if let Err(cause) = context.report.step(&format!("run {command}"), execute(context, &command)).await {
            context.report.warn(format!("`{command}` did not succeed: {cause}"));
            if context.plan.files.values().any(|file| file.on_change.contains(&command)) {
                continue;
            }
        }
        context.state.finish_command(&command);
        context.save()?;
    }
    Ok(())
}

pub(super) async fn execute(context: &Context<'_>, command: &Command) -> Result<(), String> {
    let (program, arguments) = command.0.split_first().ok_or("it is empty")?;
    let ran = Program::new(program, arguments).run(context.plan.timeout.0).await;
    ran.map_err(|error| error.to_string())?.success().map(drop)
}
