//! `cargo xtask audit`: the dependencies against `deny.toml`.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use nodeup_testbed::cargo::workspace;
use nodeup_testbed::program::Run;

use crate::conda;

/// As cargo-deny spells it, which fetches it with git.
const RUSTSEC: &str = "https://github.com/RustSec/advisory-db";

pub(crate) fn licences() -> Result<()> {
    deny()?.args(["licenses", "sources"]).show()
}

/// A clone of RustSec's database, for a machine that cannot reach GitHub.
pub(crate) fn local_database() -> Option<PathBuf> {
    env::var_os("NODEUP_ADVISORY_DB").map(PathBuf::from)
}

pub(crate) fn can_reach_rustsec() -> bool {
    Command::new("git").args(["ls-remote", RUSTSEC, "HEAD"]).env("GIT_TERMINAL_PROMPT", "0").text().is_ok()
}

pub(crate) fn advisories() -> Result<()> {
    let mut deny = deny()?;
    if let Some(clone) = local_database() {
        let clone = fs::canonicalize(&clone)
            .with_context(|| format!("NODEUP_ADVISORY_DB names {}; name a clone of {RUSTSEC}", clone.display()))?;
        deny.env("GIT_CONFIG_COUNT", "1");
        deny.env("GIT_CONFIG_KEY_0", format!("url.{}.insteadOf", clone.display())).env("GIT_CONFIG_VALUE_0", RUSTSEC);
    }
    deny.arg("advisories").show()
}

fn deny() -> Result<Command> {
    let directory = workspace().join("target/cargo-deny");
    conda::install(&directory, &["cargo-deny=0.19".into()])?;
    let mut deny = Command::new(directory.join("bin/cargo-deny"));
    deny.args(["--locked", "check"]).current_dir(workspace());
    Ok(deny)
}
