//! The AWS CLI, whose tokens for EKS a test compares with nodeup's. It is fetched only when a test asks.

use std::process::Command;

use anyhow::Result;

use super::cache::Cache;
use crate::host_tools::{self, Tool};
use crate::program::Run;

const VERSION: &str = "1.46.3";
const PYTHON: &str = "/usr/bin/python3";

/// A command that runs `aws`, from PyPI, with none of the caller's variables.
pub fn aws_cli() -> Result<Command> {
    let cache = Cache::lock(&crate::state_dir::state_dir()?.join("cache"))?;
    host_tools::require(&[Tool { file: "/usr/bin/pip3", package: "python3-pip" }])?;
    let entry = cache.entry("awscli", include_str!("aws_cli.rs"), |entry, _| {
        let mut pip = Command::new(PYTHON);
        pip.args(["-m", "pip", "install", "--quiet", "--no-compile", "--only-binary=:all:", "--target"]).arg(entry);
        pip.arg(format!("awscli=={VERSION}")).text().map(drop)
    })?;
    let mut aws = Command::new(PYTHON);
    aws.args(["-m", "awscli"]).env_clear().env("PYTHONPATH", entry);
    Ok(aws)
}
