//! `cargo xtask deploy`: gives the files that are for other tools to those tools.

#[cfg(target_os = "linux")]
mod alerts;
mod terraform;

use std::process::Command;

use anyhow::Result;
use nodeup_testbed::cargo::{cargo, workspace};
use nodeup_testbed::program::Run;

use crate::conda;

pub(crate) fn check() -> Result<()> {
    let tools = workspace().join("target/actionlint");
    conda::install(&tools, &["actionlint".into()])?;
    Command::new(tools.join("bin/actionlint")).current_dir(workspace()).show()?;
    #[cfg(target_os = "linux")]
    alerts::check()?;
    cargo().args(["build", "--workspace", "--bins"]).show()?;
    terraform::check()
}
