//! An API server that answered before a change has to answer after it.

use std::time::Duration;

use nodeup_fetch::{Retryable, retry};
use nodeup_identity::kubelet_api;

use crate::{Context, Error};

const BASELINE_TIMEOUT: Duration = Duration::from_secs(3);
/// Longer than a load balancer takes to pass over a server that is restarting.
const TIME_LIMIT: Duration = Duration::from_secs(30);

pub(super) async fn answers(context: &Context<'_>) -> bool {
    matches!(tokio::time::timeout(BASELINE_TIMEOUT, ask(context, Duration::ZERO)).await, Ok(Some(Ok(()))))
}

pub(super) async fn still_answers(context: &Context<'_>, has_answered: bool) -> Result<(), Error> {
    // A control plane's own API server may be restarting for the change.
    let time_limit = context.plan.timeout.0;
    let time_limit = if context.plan.control_plane.is_some() { time_limit } else { time_limit.min(TIME_LIMIT) };
    if has_answered && let Some(Err(error)) = ask(context, time_limit).await {
        return Err(Error::CutOff(format!("the API server answered before the change, and does not now: {error}")));
    }
    Ok(())
}

/// As the kubelet does, over a new connection. None if there is no identity to ask with, or the server is the node's.
async fn ask(context: &Context<'_>, time_limit: Duration) -> Option<Result<(), nodeup_cluster::Error>> {
    if context.plan.runs_api_server() {
        return None;
    }
    let api = kubelet_api(context.root, context.plan)?;
    Some(match retry(time_limit, async || api.version().await).await {
        // A refusal is an answer.
        Err(error) if error.is_retryable() => Err(error),
        _ => Ok(()),
    })
}
