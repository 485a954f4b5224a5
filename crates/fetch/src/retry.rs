//! The retry policy of all network calls: exponential backoff with jitter, up to a deadline, for transient errors only.

use std::fmt::Display;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// Jitter adds up to as much again.
const MAX_PAUSE: Duration = Duration::from_secs(3);
/// With jitter, this is half a minute on average.
const MAX_PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(20);
const LOG_EVERY: Duration = Duration::from_secs(15);

pub trait Retryable {
    fn is_retryable(&self) -> bool;

    /// The delay that the server asked for in `Retry-After`.
    fn retry_after(&self) -> Option<Duration> {
        None
    }

    /// Whether the server is overloaded, or did expensive work before it refused, in which case the pauses grow much longer.
    fn is_costly(&self) -> bool {
        false
    }
}

pub(crate) struct Backoff {
    time_limit: Duration,
    since: Instant,
    pauses: ExponentialBackoff,
    pauses_after_refusal: ExponentialBackoff,
    logged: Option<Instant>,
}

impl Backoff {
    pub(crate) fn new(time_limit: Duration) -> Self {
        let up_to = |longest| {
            let pauses = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(longest);
            pauses.with_jitter().without_max_times().build()
        };
        Self {
            time_limit,
            since: Instant::now(),
            pauses: up_to(MAX_PAUSE),
            pauses_after_refusal: up_to(MAX_PAUSE_AFTER_REFUSAL),
            logged: None,
        }
    }

    /// Restarts the deadline and the backoff, because new data has arrived.
    pub(crate) fn progress(&mut self) {
        *self = Self { logged: self.logged, ..Self::new(self.time_limit) };
    }

    /// The pauses after a costly refusal also start short, because a server that is starting may refuse for a moment.
    fn next_pause(&mut self, is_costly: bool) -> Duration {
        let pauses = if is_costly { &mut self.pauses_after_refusal } else { &mut self.pauses };
        pauses.next().unwrap_or(MAX_PAUSE)
    }

    /// Waits before the next attempt, and logs the message now and then. Returns false when it is time to give up.
    pub(crate) async fn pause(&mut self, message: &str, error: &impl Retryable) -> bool {
        let at_least = error.retry_after();
        let left = self.time_limit.saturating_sub(self.since.elapsed());
        if left.is_zero() || at_least.is_some_and(|asked| asked > left) {
            return false;
        }
        if self.logged.is_none_or(|at| at.elapsed() >= LOG_EVERY) {
            tracing::info!("{message} (trying for {}s more)", left.as_secs_f64().ceil());
            self.logged = Some(Instant::now());
        }
        let pause = self.next_pause(error.is_costly()).max(at_least.unwrap_or_default());
        tokio::time::sleep(pause.min(left)).await;
        true
    }
}

pub async fn retry<T, E: Retryable + Display>(
    time_limit: Duration,
    mut attempt: impl AsyncFnMut() -> Result<T, E>,
) -> Result<T, E> {
    let mut backoff = Backoff::new(time_limit);
    loop {
        match attempt().await {
            Err(error) if error.is_retryable() && backoff.pause(&error.to_string(), &error).await => {}
            outcome => return outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_after_refusals_does_the_pause_grow_to_half_a_minute() {
        let mut backoff = Backoff::new(Duration::MAX);
        let mut seconds = |is_costly| [(); 20].map(|()| backoff.next_pause(is_costly).as_secs_f64());
        let (refused, unreachable) = (seconds(true), seconds(false));
        assert!(refused[0] < 1.0 && refused[10..].iter().all(|pause| (19.9..40.1).contains(pause)), "{refused:?}");
        assert!(unreachable.iter().all(|pause| *pause < 6.1), "{unreachable:?}");
    }
}
