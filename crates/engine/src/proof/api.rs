//! An API server that answered before a change has to answer after it.

use std::time::Duration;

use nodeup_fetch::{Retryable, retry};

use crate::Error;
use crate::membership::Joined;
use crate::planned::Files;

const GLANCE: Duration = Duration::from_secs(3);
/// Longer than a load balancer takes to pass over a server that is restarting.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) async fn answers(files: Files<'_>) -> bool {
    matches!(tokio::time::timeout(GLANCE, ask(files, Duration::ZERO)).await, Ok(Some(Ok(()))))
}

pub(super) async fn still_answers(files: Files<'_>, has_answered: bool) -> Result<(), Error> {
    if has_answered && let Some(Err(error)) = ask(files, PATIENCE.min(files.context.plan.timeout.0)).await {
        return Err(Error::CutOff(format!("the API server answered before the change, and does not now: {error}")));
    }
    Ok(())
}

/// As the kubelet does, over a new connection. None if there is no identity to ask with, or the server is the node's.
async fn ask(Files { context, .. }: Files<'_>, patience: Duration) -> Option<Result<(), nodeup_cluster::Error>> {
    let join = context.plan.join.as_ref().filter(|_| !context.plan.runs_api_server())?;
    let api = Joined::read(context.root, join)?.api(context).ok()?;
    Some(match retry(patience, async || api.version().await).await {
        // A refusal is an answer.
        Err(error) if error.is_retryable() => Err(error),
        _ => Ok(()),
    })
}
