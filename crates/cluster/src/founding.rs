//! A cluster that is being founded answers before it has its token and its ConfigMaps.

use std::time::{Duration, Instant};

use nodeup_fetch::{Retryable, retry};

use crate::Error;

/// Longer than `kubeadm init` takes from a ready API server to its last phase.
const FOUNDING: Duration = Duration::from_secs(60);

/// Like [`retry`], but a server that has only just come up is also asked again if it refuses.
pub async fn retry_while_founding<T>(
    time_limit: Duration,
    mut attempt: impl AsyncFnMut() -> Result<T, Error>,
) -> Result<T, Error> {
    let mut last_outage = None;
    let judged = async || match attempt().await {
        Err(error) if error.is_retryable() => {
            last_outage = Some(Instant::now());
            Err(error)
        }
        Err(refusal @ (Error::Unauthorized { .. } | Error::Unread { .. }))
            if last_outage.is_some_and(|outage| outage.elapsed() < FOUNDING) =>
        {
            Err(Error::Starting(Box::new(refusal)))
        }
        outcome => outcome,
    };
    retry(time_limit, judged).await
}
