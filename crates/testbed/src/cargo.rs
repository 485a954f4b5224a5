//! Runs cargo in this workspace.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::program::Run;

pub fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // Cargo set these for this program. Build scripts that watch them would run again whenever they differ.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            command.env_remove(name);
        }
    }
    command.current_dir(workspace());
    command
}

pub fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Builds one of the workspace's programs, and returns its path.
pub fn build(program: &str) -> Result<PathBuf> {
    let mut build = cargo();
    build.args(["build", "--workspace", "--bin", program, "--message-format=json-render-diagnostics"]);
    let messages = build.stderr(Stdio::inherit()).text()?;
    let executable = |line| Some(serde_json::from_str::<Value>(line).ok()?["executable"].as_str()?.into());
    messages.lines().find_map(executable).with_context(|| format!("cargo built no {program}"))
}
