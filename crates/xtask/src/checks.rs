//! `cargo xtask test`: every check, cheapest first, and a summary of what ran and what could not.

use std::path::Path;
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Result, ensure};
use nodeup_testbed::cargo::{cargo, workspace};
use nodeup_testbed::host_tools::{self, Tool};
use nodeup_testbed::program::Run;

use crate::{audit, deploy, eks_cases, fuzz, imports, macos};

const FUZZ_SECONDS: u32 = 10;
/// In the name of each test that boots a virtual machine.
const IN_A_VM: &str = "in_a_vm_";
/// In the name of each test that builds a release.
const AS_RELEASED: &str = "as_released_";
/// In the name of each other test that only the slow lane has the time for.
const SLOW_LANE: &str = "slow_lane_";

enum Outcome {
    Passed,
    Skipped(String),
    /// It needs what a plain clone does not have, so leaving it out fails nothing.
    Elsewhere(&'static str),
}

const NO_CASES: Outcome = Outcome::Elsewhere("NODEUP_SHARED does not name the folder that has them");

/// Runs the checks and stops at the first that fails. With `CI=true`, a skipped one is a failure too.
pub(crate) fn run(slow: bool) -> Result<()> {
    let mut summary = Vec::new();
    let mut skipped = Vec::new();
    let mut check = |name: &'static str, step: &dyn Fn() -> Result<Outcome>| -> Result<()> {
        eprintln!("==> {name}");
        let started = Instant::now();
        match step()? {
            Outcome::Passed => summary.push(format!("passed   {name} ({} s)", started.elapsed().as_secs())),
            Outcome::Elsewhere(reason) => summary.push(format!("not run  {name}: {reason}")),
            Outcome::Skipped(reason) => {
                summary.push(format!("SKIPPED  {name}: {reason}"));
                skipped.push(name);
            }
        }
        Ok(())
    };

    check("rustfmt", &|| component("fmt", "rustfmt", &["--all", "--check"]))?;
    check("rustfmt, fuzz targets", &|| component("fmt", "rustfmt", &["--manifest-path", fuzz::MANIFEST, "--check"]))?;
    check("imports", &|| imports::check().map(|()| Outcome::Passed))?;
    check("shellcheck", &shellcheck)?;
    check("clippy", &|| component("clippy", "clippy", &["--workspace", "--all-targets", "--", "-D", "warnings"]))?;
    if slow {
        check("licences", &|| audit::licences().map(|()| Outcome::Passed))?;
    }
    check("advisories", &|| advisories(slow))?;
    check("tests", &|| passed(&mut cargo_test(slow)))?;
    check("kOps' cases", &kops_cases)?;
    check("EKS' cases", &eks_cases)?;
    check("real-node tests", &|| real_node_tests(slow))?;
    if slow {
        check("macOS build", &|| match macos::obstacle() {
            Some(obstacle) => Ok(Outcome::Skipped(obstacle)),
            None => macos::check().map(|()| Outcome::Passed),
        })?;
        check("files for other tools", &|| deploy::check().map(|()| Outcome::Passed))?;
        check("clippy, fuzz targets", &|| fuzz::clippy().map(|()| Outcome::Passed))?;
        check("fuzzing", &|| fuzz::run(&[], FUZZ_SECONDS).map(|()| Outcome::Passed))?;
    }

    eprintln!("\n{}", summary.join("\n"));
    let in_ci = env::var("CI").is_ok_and(|value| value == "true");
    ensure!(skipped.is_empty() || !in_ci, "CI must run everything, but skipped: {}", skipped.join(", "));
    Ok(())
}

/// The slow lane, which CI leaves out.
pub(crate) fn run_in_vm() -> Result<()> {
    ensure!(cfg!(target_os = "linux") && host_tools::is_root(), "these tests need root on Linux; run this with sudo");
    cargo_test(false).args(["--test", "node", "--", "--ignored", "--test-threads=1", IN_A_VM]).show()
}

/// Runs the tests that compare with checked-in files, and has them rewrite those.
pub(crate) fn bless() -> Result<()> {
    cargo_test(false).env("NODEUP_BLESS", "1").show()
}

/// Only the slow lane asks GitHub, so that a new advisory does not fail a change that has nothing to do with it.
fn advisories(slow: bool) -> Result<Outcome> {
    if audit::local_database().is_some() || (slow && audit::can_reach_rustsec()) {
        return audit::advisories().map(|()| Outcome::Passed);
    }
    Ok(Outcome::Elsewhere("they need NODEUP_ADVISORY_DB, or --slow and a way to GitHub"))
}

fn passed(command: &mut Command) -> Result<Outcome> {
    command.show().map(|()| Outcome::Passed)
}

fn component(subcommand: &str, name: &str, arguments: &[&str]) -> Result<Outcome> {
    if cargo().args([subcommand, "--version"]).text().is_err() {
        return Ok(Outcome::Skipped(format!("it is not installed; run `rustup component add {name}`")));
    }
    passed(cargo().arg(subcommand).args(arguments))
}

fn shellcheck() -> Result<Outcome> {
    if let Err(error) = host_tools::require(&[Tool { file: "shellcheck", package: "shellcheck" }]) {
        return Ok(Outcome::Skipped(format!("{error:#}")));
    }
    // Under sudo, git distrusts a checkout that belongs to the user.
    let mut git = Command::new("git");
    let tracked = match git.args(["-c", "safe.directory=*", "ls-files", "-z"]).current_dir(workspace()).text() {
        Ok(tracked) => tracked,
        Err(error) => return Ok(Outcome::Skipped(format!("git cannot list the tracked files: {error:#}"))),
    };
    let scripts = tracked
        .split('\0')
        .filter(|path| fs::read_to_string(workspace().join(path)).is_ok_and(|text| is_shell(path, &text)));
    passed(Command::new("shellcheck").args(scripts).current_dir(workspace()))
}

fn is_shell(path: &str, text: &str) -> bool {
    let interpreter = text.lines().next().and_then(|line| line.strip_prefix("#!")).unwrap_or_default();
    path.ends_with(".sh") || interpreter.split([' ', '/']).any(|word| matches!(word, "sh" | "bash" | "dash"))
}

/// Compares our renders with what kOps' own builders make. The cases and their tool are not in this repository.
fn kops_cases() -> Result<Outcome> {
    let Some(shared) = env::var_os("NODEUP_SHARED") else {
        return Ok(NO_CASES);
    };
    host_tools::require(&[Tool { file: "/usr/lib/python3/dist-packages/yaml/__init__.py", package: "python3-yaml" }])?;
    let nodeup = env::current_exe()?.with_file_name("nodeup");
    let mut compare = Command::new("/usr/bin/python3");
    compare.arg(Path::new(&shared).join("tools/compare-kops")).arg(nodeup).env("PYTHONDONTWRITEBYTECODE", "1");
    passed(compare.arg("--allow").arg(workspace().join("testdata/kops-differences.txt")))
}

fn eks_cases() -> Result<Outcome> {
    let Some(shared) = env::var_os("NODEUP_SHARED") else { return Ok(NO_CASES) };
    let nodeup = env::current_exe()?.with_file_name("nodeup");
    eks_cases::compare(&nodeup, &Path::new(&shared).join("eks-cases")).map(|()| Outcome::Passed)
}

fn real_node_tests(slow: bool) -> Result<Outcome> {
    if !cfg!(target_os = "linux") || !host_tools::is_root() {
        return Ok(Outcome::Skipped("they need root on Linux".into()));
    }
    let ignored = |options: &[&str]| {
        let mut tests = cargo_test(slow);
        // Without --tests, --ignored would also run the doc examples that are marked `ignore`.
        tests.args(["--tests", "--", "--ignored"]).args(options);
        tests
    };
    let mut tests = ignored(&["--test-threads=2", "--skip", IN_A_VM, "--skip", AS_RELEASED]);
    if !slow {
        tests.args(["--skip", SLOW_LANE]);
    }
    #[cfg(target_os = "linux")]
    {
        eprintln!("{}", nodeup_testbed::prepare()?);
        if slow {
            // On their own, since a compiler beside them would starve the other nodes.
            ignored(&["--test-threads=1", AS_RELEASED]).show()?;
            tests.env("NODEUP_BINARY", crate::dist::native_binary()?.canonicalize()?);
        }
    }
    passed(&mut tests)
}

fn cargo_test(slow: bool) -> Command {
    let mut command = cargo();
    command.args(["test", "--workspace", "--no-fail-fast"]);
    if slow {
        command.env("NODEUP_SLOW", "1");
    }
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shell_files_are_known_by_name_or_interpreter() {
        assert!(is_shell("lib.sh", "true\n"));
        assert!(is_shell(".ci/run", "#!/usr/bin/env bash\n"));
        assert!(is_shell("hook", "#!/bin/sh -e\n"));
        assert!(!is_shell("tool", "#!/usr/bin/python3\n"));
        assert!(!is_shell("lib.rs", "#![cfg(test)]\n"));
    }
}
