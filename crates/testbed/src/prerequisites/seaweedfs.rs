//! SeaweedFS, for its S3 server. Few tests need it, so it is fetched only when one asks.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::cache::Cache;
use crate::program::{self, Run};

const VERSION: &str = "4.18";

/// The static program `weed`: from conda-forge where the host has micromamba, and otherwise the host's own.
pub fn seaweedfs() -> Result<PathBuf> {
    let Some(micromamba) = program::find("micromamba") else {
        return program::find("weed").context("the S3 tests need micromamba, or SeaweedFS's `weed`, in PATH");
    };
    let cache = Cache::lock(&crate::state_dir::state_dir()?.join("cache"))?;
    let entry = cache.entry("seaweedfs", include_str!("seaweedfs.rs"), |entry, scratch| {
        Command::new(micromamba)
            .args(["create", "--quiet", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"])
            .arg(scratch.join("env"))
            .arg(format!("seaweedfs={VERSION}"))
            .env("MAMBA_ROOT_PREFIX", scratch.join("mamba"))
            .text()?;
        fs::copy(scratch.join("env/bin/weed"), entry.join("weed")).map(drop).context("the package holds no weed")
    })?;
    Ok(entry.join("weed"))
}
