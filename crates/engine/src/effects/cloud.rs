//! What the plan asks of the cloud: once in each boot, and again when a warm node enters service.

use nodeup_cloud::Provider;
use nodeup_plan::{Cloud, CloudTask, Effect, Wanted};
use nodeup_types::UnitName;

use crate::Error;
use crate::context::Context;
use crate::state::{DoneTask, State};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Moment {
    BeforeWriting,
    AfterSuccess,
}

fn due(context: &Context<'_>, state: &State, moment: Moment) -> Vec<DoneTask> {
    let kubelet = context.plan.units.get(&UnitName::fixed("kubelet.service"));
    let is_in_service = kubelet.is_some_and(|unit| unit.wanted == Wanted::Running);
    let is_now = |task: &&CloudTask| match task {
        CloudTask::Ipv6Prefix => moment == Moment::BeforeWriting,
        CloudTask::CompleteLifecycleAction { .. } => moment == Moment::AfterSuccess,
    };
    let tasks =
        context.plan.cloud_tasks.iter().filter(is_now).map(|task| DoneTask { task: task.clone(), is_in_service });
    tasks.filter(|task| !state.boot.cloud_tasks.contains(task)).collect()
}

pub(crate) fn pending(context: &Context<'_>, state: &State, moment: Moment) -> impl Iterator<Item = Effect> {
    due(context, state, moment).into_iter().map(|due| Effect::AskCloud { task: due.task })
}

pub(crate) async fn perform(context: &Context<'_>, state: &mut State, moment: Moment) -> Result<(), Error> {
    for due in due(context, state, moment) {
        let cloud = match due.task {
            CloudTask::Ipv6Prefix | CloudTask::CompleteLifecycleAction { .. } => Cloud::Aws,
        };
        let (provider, task) = (Provider::new(cloud, context.plan.timeout.0), &due.task);
        let outcome = context.report.step("ask the cloud", provider.perform(task)).await;
        outcome.map_err(|cause| Error::Failed(format!("cannot {task}: {cause}")))?;
        context.report.did(Effect::AskCloud { task: task.clone() });
        state.boot.cloud_tasks.push(due);
        state.save(context.root)?;
    }
    Ok(())
}
