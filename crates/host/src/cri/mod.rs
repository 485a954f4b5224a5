//! The Container Runtime Interface (CRI), which containerd serves by gRPC on a Unix socket.

pub(crate) mod client;
pub(crate) mod messages;

use std::time::Duration;

use nodeup_types::NodePath;

use client::CallError;

const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    Serving,
    /// The daemon answers, but has no CRI. Waiting will not help.
    Missing,
    NotYet(String),
}

/// Asks whether the runtime serves the CRI. containerd keeps running even if its CRI plugin fails to load.
pub async fn probe(socket: &NodePath) -> Readiness {
    match client::call(socket, "RuntimeService/Version", &(), PROBE_TIMEOUT).await {
        Ok(()) => Readiness::Serving,
        Err(CallError::Unimplemented(_)) => Readiness::Missing,
        Err(error) => Readiness::NotYet(error.to_string()),
    }
}
