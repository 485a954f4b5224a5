//! Programs from conda-forge, each set in a directory of its own.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use nodeup_testbed::program::{self, Run};

/// Installs exactly these packages, without what they depend on, unless they are there.
pub(crate) fn install(directory: &Path, packages: &[String]) -> Result<()> {
    let (marker, wanted) = (directory.join("installed"), packages.join("\n"));
    if fs::read_to_string(&marker).is_ok_and(|installed| installed == wanted) {
        return Ok(());
    }
    let lacking = || format!("{} would come from conda-forge; install micromamba", packages.join(", "));
    let mut create = Command::new(program::find("micromamba").with_context(lacking)?);
    create.args(["create", "--yes", "--quiet", "--no-deps", "--override-channels", "--channel", "conda-forge"]);
    create.arg("--prefix").arg(directory).args(packages).show()?;
    Ok(fs::write(marker, wanted)?)
}
