//! `cargo xtask`.

mod audit;
#[cfg(target_os = "linux")]
mod bench;
mod checks;
mod conda;
#[cfg(target_os = "linux")]
mod demo;
mod deploy;
#[cfg(target_os = "linux")]
mod dist;
mod eks_cases;
mod fuzz;
mod imports;
mod macos;
mod stale;
#[cfg(target_os = "linux")]
mod testbed;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Run every check and test that this machine can
    Test {
        /// Test the nodes with the release binary, and add the long tests, the licences, the macOS build and brief
        /// fuzzing
        #[arg(long)]
        slow: bool,
        /// Run only the tests that boot a kernel in QEMU: modules, sysctls, swap, disks and a power cut (needs root)
        #[arg(long, conflicts_with = "slow")]
        vm: bool,
    },
    /// Check that no crate's files import one another in a circle
    Imports,
    /// Compare what a nodeup renders with the cases of EKS' nodeadm
    EksCases {
        /// The program
        nodeup: PathBuf,
        /// The folder of the cases
        cases: PathBuf,
    },
    /// Check the Terraform module, the alert rules and the release workflow
    Deploy,
    /// Rewrite the golden cases and the generated docs
    Bless,
    /// Boot a node from user data, run a pod on it, and change its config (uses sudo)
    #[cfg(target_os = "linux")]
    Demo(demo::Arguments),
    /// Time a node's way to Ready, beside the bare downloads and kOps' nodeup (needs root)
    #[cfg(target_os = "linux")]
    Bench(bench::Arguments),
    /// Write the release files to dist/
    #[cfg(target_os = "linux")]
    Dist(dist::Arguments),
    /// Check the dependencies' licences, and RustSec's advisories
    Audit,
    /// Say which default releases are near their end of life, or have a newer patch
    Stale {
        /// Go by the dates alone, and do not list the publishers' tags
        #[arg(long)]
        offline: bool,
    },
    /// Fuzz the parsers
    Fuzz {
        /// The targets in crates/fuzz/src/bin [default: all]
        targets: Vec<String>,
        /// How long to run each
        #[arg(long, default_value_t = 60)]
        seconds: u32,
    },
    /// Type-check the workspace for macOS
    CheckMacos,
    /// Prepare, start and explore throwaway clusters (needs root)
    #[cfg(target_os = "linux")]
    Testbed(testbed::Arguments),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Test { vm: true, .. } => checks::run_in_vm(),
        Task::Test { slow, .. } => checks::run(slow),
        Task::Imports => imports::check(),
        Task::EksCases { nodeup, cases } => eks_cases::compare(&nodeup, &cases),
        Task::Deploy => deploy::check(),
        Task::Bless => checks::bless(),
        #[cfg(target_os = "linux")]
        Task::Demo(arguments) => demo::run(arguments),
        #[cfg(target_os = "linux")]
        Task::Bench(arguments) => bench::run(arguments),
        #[cfg(target_os = "linux")]
        Task::Dist(arguments) => dist::run(arguments),
        Task::Audit => audit::licences().and_then(|()| audit::advisories()),
        Task::Stale { offline } => stale::run(offline),
        Task::Fuzz { targets, seconds } => fuzz::run(&targets, seconds),
        Task::CheckMacos => macos::check(),
        #[cfg(target_os = "linux")]
        Task::Testbed(arguments) => testbed::run(arguments),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
