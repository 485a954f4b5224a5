//! Where the testbed keeps its files on the host.

use std::path::{self, PathBuf};

use anyhow::{Context, Result};

/// The directory that holds the cache and the running clusters.
pub(crate) fn state_dir() -> Result<PathBuf> {
    let dir = std::env::var_os("NODEUP_TESTBED_DIR").unwrap_or_else(|| "/var/cache/nodeup-testbed".into());
    path::absolute(dir).context("NODEUP_TESTBED_DIR is not a usable path")
}
