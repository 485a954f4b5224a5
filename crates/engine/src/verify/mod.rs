//! Success means that a pod can start. After any run, containerd answers, and this invocation of the kubelet stays up
//! and has reported. After a change there is also a probe: the runtime starts a sandbox, the registries that the change
//! bears on still resolve their images, and the API server still answers.

mod api;
mod baseline;
mod control_plane;
mod hooks;
mod kubelet;
mod network;
mod node_object;
mod registries;
mod sandbox;
mod watch;

use futures_util::future::try_join;

pub(crate) use self::baseline::Before;
pub(crate) use self::kubelet::wait_for_kubelet;
pub(crate) use self::watch::wait_for_runtime;
use crate::observed::Statuses;
use crate::state::{Baseline, Runtimes};
use crate::{Context, Error};

/// Says whether it has probed. `idle_units` are the statuses that a run with nothing to do has just seen.
pub(crate) async fn verify(context: &mut Context<'_>, idle_units: &Statuses) -> Result<bool, Error> {
    if context.plan.is_preparation {
        context.state.end_probe();
    } else if context.state.baseline.is_none() && !context.report.is_empty() {
        context.state.require_probe(Baseline::default(), None);
        context.save()?;
    }
    // The probe overlaps the kubelet's start, so that a new node is Ready no later for it.
    let before = context.clone();
    let services = context.report.step("verify", check_services(context, &before, idle_units));
    let verdict = join_checks(services, probe(&before)).await;
    if let (Err(_), Some(socket)) = (&verdict, &context.plan.cri_socket) {
        _ = nodeup_host::sandbox::sweep(socket).await;
    }
    let ((), runtimes) = verdict?;
    context.state.trust_runtimes(runtimes);
    context.state.end_probe();
    Ok(before.state.baseline.is_some())
}

/// `before` is for the checks that only read, and that overlap the others.
async fn check_services(context: &mut Context<'_>, before: &Context<'_>, idle_units: &Statuses) -> Result<(), Error> {
    let working = async {
        if let Some(socket) = &context.plan.cri_socket {
            wait_for_runtime(context, socket).await?;
        }
        let reported = kubelet::wait(context).await?;
        control_plane::wait(context).await?;
        Ok::<_, Error>(reported)
    };
    let working = working.await;
    let reconcile = async {
        let Some(((api, node), join)) = working?.zip(context.plan.join.as_ref()) else { return Ok(()) };
        node_object::reconcile(context, join, &api, node).await
    };
    // Hooks come last, since one that is no oneshot may fail some time after it has started.
    let (outcome, warned) = tokio::join!(reconcile, hooks::warn_of_failures(before, idle_units));
    warned.and(outcome)
}

/// Gives the runtimes that are now known to work.
async fn probe(context: &Context<'_>) -> Result<Runtimes, Error> {
    let Some((baseline, socket)) = context.state.baseline.as_ref().zip(context.plan.cri_socket.as_ref()) else {
        return Ok(context.state.runtimes.clone());
    };
    let pods = async {
        wait_for_runtime(context, socket).await?;
        let starting = context.report.step("start a sandbox", sandbox::probe(context, socket, baseline));
        let ((), runtimes) = join_checks(check_registries(context), starting).await?;
        Ok(runtimes)
    };
    Ok(join_checks(pods, api::still_answers(context, baseline.api_answered)).await?.0)
}

pub(crate) async fn check_registries(context: &Context<'_>) -> Result<(), Error> {
    match context.state.baseline.as_ref().zip(context.plan.cri_socket.as_ref()) {
        Some((Baseline { registries, .. }, socket)) if !registries.is_empty() => {
            let asking = registries::check(context, socket, registries);
            context.report.step("ask the registries", asking).await
        }
        _ => Ok(()),
    }
}

/// Runs two checks at once. A failure that calls for a rollback ends both. Any other waits, since the other check may
/// yet find one that does.
pub(crate) async fn join_checks<A, B>(
    first: impl Future<Output = Result<A, Error>>,
    second: impl Future<Output = Result<B, Error>>,
) -> Result<(A, B), Error> {
    async fn judged<T>(check: impl Future<Output = Result<T, Error>>) -> Result<Result<T, Error>, Error> {
        match check.await {
            Err(error) if error.calls_for_rollback() => Err(error),
            outcome => Ok(outcome),
        }
    }
    let (first, second) = try_join(judged(Box::pin(first)), judged(Box::pin(second))).await?;
    Ok((first?, second?))
}
