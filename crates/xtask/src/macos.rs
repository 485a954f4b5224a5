//! `cargo xtask check-macos`: type-checks the workspace and its tests for macOS, from any host. Nothing is linked.

use std::env;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use nodeup_testbed::cargo::{cargo, workspace};
use nodeup_testbed::program::{self, Run};

use crate::conda;

const TARGET: &str = "aarch64-apple-darwin";
/// The oldest Rust that the workspace supports, so this checks that too.
const RUST_VERSION: &str = env!("CARGO_PKG_RUST_VERSION");

/// Why the check cannot run here, if it cannot.
pub(crate) fn obstacle() -> Option<String> {
    let lacks_both = !has_target() && program::find("micromamba").is_none();
    lacks_both.then(|| format!("it needs `rustup target add {TARGET}`, or micromamba"))
}

pub(crate) fn check() -> Result<()> {
    if let Some(obstacle) = obstacle() {
        anyhow::bail!(obstacle);
    }
    let directory = workspace().join("target/macos");
    let mut check = cargo();
    check
        .args(["check", "--workspace", "--all-targets", "--locked", "--target", TARGET, "--target-dir"])
        .arg(&directory);
    if !has_target() {
        let toolchain = directory.join(format!("rust-{RUST_VERSION}"));
        let host = format!("rust-std-{}-unknown-linux-gnu", env::consts::ARCH);
        let packages = ["rust", &host, &format!("rust-std-{TARGET}")].map(|name| format!("{name}={RUST_VERSION}"));
        conda::install(&toolchain, &packages)?;
        check.env("RUSTC", toolchain.join("bin/rustc"));
    }
    // AWS-LC's C needs Apple's SDK. Its Rust bindings are pregenerated, so its build script gives way to their name.
    let script = format!("target.{TARGET}.{}", aws_lc_links()?);
    for setting in [r#"rustc-cfg=["universal", "aws_lc_has_native_private_seed"]"#, r#"include="""#] {
        check.args(["--config", &format!("{script}.{setting}")]);
    }
    check.show()
}

fn has_target() -> bool {
    let directory = Command::new("rustc").args(["--print", "target-libdir", "--target", TARGET]).text();
    directory.is_ok_and(|directory| Path::new(directory.trim()).is_dir())
}

/// The `links` key of aws-lc-sys, which holds its version.
fn aws_lc_links() -> Result<String> {
    let id = cargo().args(["pkgid", "aws-lc-sys"]).text()?;
    let (_, version) = id.trim().rsplit_once('@').context("cargo names no version of aws-lc-sys")?;
    Ok(format!("aws_lc_{}", version.replace('.', "_")))
}
