//! Removes the pods that a drain has left, and restarts the static pods whose mounted files have changed.

use futures_util::future::try_join_all;
use nodeup_host::{containers, cri, teardown};
use nodeup_plan::{Action, Effect, KUBELET_UNIT, PodRestart, StaticPod};
use nodeup_types::{NodePath, UnitName};

use super::jobs::run_job;
use crate::changeset::PodRemoval;
use crate::{Context, Error, verify};

/// Comes before the first write, while the runtime still knows the pods. The kubelet stays stopped.
pub(crate) async fn remove_pods(context: &Context<'_>, removal: PodRemoval) -> Result<(), Error> {
    let kubelet = UnitName::fixed(KUBELET_UNIT);
    run_job(context, Action::Stop, &kubelet).await?;
    let removing = async {
        if let Some(socket) = context.running_socket()
            && cri::probe(socket).await == cri::Readiness::Serving
        {
            containers::remove_pods(socket).await?;
        }
        if let Some(volumes) = &removal.volumes {
            teardown::unmount(context.root, volumes).await?;
        }
        Ok::<_, Error>(())
    };
    if let Err(error) = context.report.step("remove pods", removing).await {
        run_job(context, Action::Start, &kubelet).await?;
        return Err(error);
    }
    context.report.did(Effect::RemovePods { because: removal.because });
    Ok(())
}

/// Whatever starts after the commit has the new files, so it is enough to end the old containers.
pub(crate) async fn restart_static_pods(context: &mut Context<'_>, restarts: Vec<PodRestart>) -> Result<(), Error> {
    restarts.into_iter().for_each(|restart| context.report.restarted_pod(restart));
    let Some(socket) = &context.plan.cri_socket else { return Ok(()) };
    if context.state.boot.stale_static_pods.is_empty() {
        return Ok(());
    }
    verify::wait_for_runtime(context, socket).await?;
    let pods = context.plan.static_pods();
    let stopping = pods.iter().map(|pod| stop_readers(context, socket, pod));
    context.report.step("restart static pods", try_join_all(stopping)).await?;
    context.state.record_stale_static_pods([].into());
    context.save()
}

async fn stop_readers(context: &Context<'_>, socket: &NodePath, pod: &StaticPod) -> Result<(), Error> {
    let Some((changed, node)) = context.state.boot.stale_static_pods.get(&pod.manifest).zip(context.plan.node_name())
    else {
        return Ok(());
    };
    let name = format!("{}-{node}", pod.name);
    let mut ids = Vec::new();
    for container in pod.readers_of(changed) {
        ids.extend(containers::running(socket, &pod.namespace, &name, container).await?);
    }
    Ok(try_join_all(ids.iter().map(|id| containers::stop(socket, id))).await.map(drop)?)
}
