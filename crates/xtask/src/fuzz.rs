//! `cargo xtask fuzz`: runs the targets in `crates/fuzz`, on the stable toolchain and so with no sanitizer.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use nodeup_testbed::cargo::{cargo, workspace};
use nodeup_testbed::host_tools::{self, Tool};
use nodeup_testbed::program::{self, Run};

const CARGO_FUZZ_VERSION: &str = "0.13.2";
pub(crate) const MANIFEST: &str = "crates/fuzz/Cargo.toml";

/// Runs the named targets, or all of them, each for so many seconds.
pub(crate) fn run(targets: &[String], seconds: u32) -> Result<()> {
    prepare()?;
    let tool = cargo_fuzz()?;
    let fuzz = |verb: &str| {
        let mut command = Command::new(&tool);
        command.args([verb, "--fuzz-dir"]).arg(directory()).current_dir(workspace());
        command
    };
    let all = fuzz("list").text()?.lines().map(str::to_owned).collect::<Vec<_>>();
    for target in if targets.is_empty() { &all } else { targets } {
        let corpus = directory().join("corpus").join(target);
        seed(target, &corpus)?;
        eprintln!("fuzzing {target} for {seconds} s");
        let mut run = fuzz("run");
        run.args(["--sanitizer", "none", "--codegen-units", "16", target]).arg(corpus).arg("--");
        run.arg(format!("-dict={}", directory().join("words.dict").display()));
        run.args([&format!("-max_total_time={seconds}"), "-timeout=10", "-verbosity=0", "-print_final_stats=1"])
            .show()?;
    }
    Ok(())
}

pub(crate) fn clippy() -> Result<()> {
    prepare()?;
    cargo().args(["clippy", "--manifest-path", MANIFEST, "--", "-D", "warnings"]).show()
}

/// The crate's lock file starts as the workspace's, so that it fuzzes the versions that are shipped.
fn prepare() -> Result<()> {
    host_tools::require(&[Tool { file: "c++", package: "g++" }])?;
    fs::copy(workspace().join("Cargo.lock"), directory().join("Cargo.lock")).context("cannot copy Cargo.lock")?;
    Ok(())
}

fn cargo_fuzz() -> Result<PathBuf> {
    let root = workspace().join("target/tools");
    let tool = program::find("cargo-fuzz").unwrap_or(root.join("bin/cargo-fuzz"));
    if !tool.exists() {
        let install = ["install", "cargo-fuzz", "--version", CARGO_FUZZ_VERSION, "--locked", "--debug", "--root"];
        cargo().args(install).arg(root).show()?;
    }
    Ok(tool)
}

/// The targets that read a config start from the configs of the ordinary tests.
fn seed(target: &str, corpus: &Path) -> Result<()> {
    fs::create_dir_all(corpus).with_context(|| format!("cannot make {}", corpus.display()))?;
    if target == "user_data" {
        fs::copy(workspace().join("testdata/cases/eks/user-data"), corpus.join("karpenter"))?;
    }
    if !["config", "pin"].contains(&target) {
        return Ok(());
    }
    for name in ["full.yaml", "secrets.yaml", "pin-cases.txt"] {
        let path = workspace().join("crates/config/tests/dialect").join(name);
        let text = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let text = text.replace("OLD", &"a".repeat(64)).replace("=== ", "=>\n# ");
        for (index, layer) in text.split("=>\n").enumerate() {
            fs::write(corpus.join(format!("{name}-{index}")), layer)?;
        }
    }
    Ok(())
}

fn directory() -> PathBuf {
    workspace().join("crates/fuzz")
}
