//! Polling with a deadline.

use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result};

/// How long anything may take. Far above the usual, because CI hosts are small and busy.
#[cfg(target_os = "linux")]
pub(super) const TIMEOUT: Duration = Duration::from_secs(120);

/// The variable that multiplies every deadline, for a host as slow as an emulated one.
pub const TIMEOUT_SCALE: &str = "NODEUP_TESTBED_TIMEOUT_SCALE";

/// Multiplies `timeout` by the value of [`TIMEOUT_SCALE`].
pub fn scaled(timeout: Duration) -> Result<Duration> {
    let Some(value) = env::var_os(TIMEOUT_SCALE) else { return Ok(timeout) };
    let scale = value.to_str().and_then(|text| text.parse().ok()).filter(|scale| (1..=100).contains(scale));
    Ok(timeout * scale.with_context(|| format!("{TIMEOUT_SCALE} is {value:?}; give a whole number from 1 to 100"))?)
}

/// Repeats `attempt` until it succeeds. After `timeout`, [`scaled`], it gives up with the last error.
pub fn wait_for<T>(what: &str, timeout: Duration, attempt: impl FnMut() -> Result<T>) -> Result<T> {
    wait_while(what, timeout, || Ok(()), attempt)
}

/// Like [`wait_for`], but gives up as soon as `precondition` fails.
pub(super) fn wait_while<T>(
    what: &str,
    timeout: Duration,
    mut precondition: impl FnMut() -> Result<()>,
    mut attempt: impl FnMut() -> Result<T>,
) -> Result<T> {
    let timeout = scaled(timeout)?;
    let started = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return Ok(value),
            Err(error) if started.elapsed() >= timeout => {
                return Err(error.context(format!("waited {} s for {what}", timeout.as_secs())));
            }
            Err(_) => precondition()?,
        }
        thread::sleep((started.elapsed() / 4).clamp(Duration::from_millis(10), Duration::from_millis(200)));
    }
}
