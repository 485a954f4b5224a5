//! Restarts the static pods whose mounted files have changed, which the kubelet does not notice.

use futures_util::future::try_join_all;
use nodeup_host::containers;
use nodeup_host::systemd::Systemd;
use nodeup_plan::{Change, PodRestart, StaticPod};
use nodeup_types::NodePath;

use crate::context::Context;
use crate::state::State;
use crate::{Error, verify};

/// Updates what `state` owes, in memory, and gives every restart that this run is to bring about.
pub(crate) fn assess(context: &Context<'_>, state: &mut State, changes: &[Change]) -> Vec<PodRestart> {
    let earlier = std::mem::take(&mut state.boot.owed_pods);
    let (changes, mut restarts) = (&state.consequential(context.plan, changes), Vec::new());
    for pod in pods(context) {
        let mut because = earlier.get(&pod.manifest).cloned().unwrap_or_default();
        let mut owed = because.clone();
        because.extend(pod.restart_for(context.plan, changes).into_iter().flat_map(|restart| restart.because));
        // For a new manifest the kubelet replaces the pod by itself.
        if !because.contains(&pod.manifest) {
            owed.clone_from(&because);
        }
        state.boot.owed_pods.extend((!owed.is_empty()).then_some((pod.manifest, owed)));
        restarts.extend((!because.is_empty()).then_some(PodRestart { name: pod.name, because }));
    }
    restarts
}

/// Whatever starts after the commit has the new files, so a debt is settled once the old containers have ended.
pub(crate) async fn restart(
    context: &Context<'_>,
    systemd: &Systemd,
    state: &mut State,
    restarts: Vec<PodRestart>,
) -> Result<(), Error> {
    restarts.into_iter().for_each(|restart| context.report.restarted_pod(restart));
    let Some(socket) = context.plan.cri_socket.as_ref().filter(|_| !state.boot.owed_pods.is_empty()) else {
        return Ok(());
    };
    verify::runtime(context, systemd, socket).await?;
    let pods = pods(context);
    let stopping = pods.iter().map(|pod| stop_readers(context, socket, state, pod));
    context.report.step("restart static pods", try_join_all(stopping)).await?;
    state.boot.owed_pods.clear();
    state.save(context.root)
}

async fn stop_readers(context: &Context<'_>, socket: &NodePath, state: &State, pod: &StaticPod) -> Result<(), Error> {
    let Some((changed, node)) = state.boot.owed_pods.get(&pod.manifest).zip(context.plan.node_name()) else {
        return Ok(());
    };
    let name = format!("{}-{node}", pod.name);
    let mut ids = Vec::new();
    for container in pod.readers_of(changed) {
        ids.extend(containers::running(socket, &pod.namespace, &name, container).await?);
    }
    Ok(try_join_all(ids.iter().map(|id| containers::stop(socket, id))).await.map(drop)?)
}

/// A machine without a kubelet runs none.
fn pods(context: &Context<'_>) -> Vec<StaticPod> {
    if context.plan.node_name().is_some() { context.plan.static_pods() } else { Vec::new() }
}
