//! The architecture of the programs that the testbed fetches.

/// The host's architecture, as Kubernetes and Debian spell it.
pub const ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
