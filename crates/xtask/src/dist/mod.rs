//! `cargo xtask dist`: static binaries in the layout that kOps expects, and Debian and RPM packages.

mod architecture;
mod deb;
mod notices;
mod package_tree;
mod rpm;
mod toolchain;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use clap::Args;
use nodeup_testbed::cargo::workspace;
use nodeup_testbed::host_tools::{self, Tool};
use nodeup_testbed::program::Run;
use nodeup_testbed::sha256_file;

use self::architecture::Architecture;
use crate::audit;

/// Each new node downloads it.
const LARGEST_BINARY: u64 = 12_000_000;

#[derive(Args)]
pub(crate) struct Arguments {
    /// An architecture to build for; may be repeated
    #[arg(long = "arch", default_values = ["amd64", "arm64"])]
    architectures: Vec<Architecture>,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    audit::licences()?;
    arguments.architectures.into_iter().try_for_each(release)
}

/// Builds this machine's binary as it would be released.
pub(crate) fn native_binary() -> Result<PathBuf> {
    toolchain::build(Architecture::NATIVE)
}

fn directory() -> PathBuf {
    workspace().join("dist")
}

fn release(architecture: Architecture) -> Result<()> {
    host_tools::require(&[Tool { file: "xz", package: "xz-utils" }])?;
    let built = toolchain::build(architecture)?;
    smoke_test(architecture, &built)?;

    let place = directory().join("linux").join(architecture.name());
    let [binary, packed] = ["nodeup", "nodeup.xz"].map(|name| place.join(name));
    fs::create_dir_all(&place)?;
    fs::copy(&built, &binary)?;
    Command::new("xz").args(["-6", "--threads=1", "--keep", "--force"]).arg(&binary).text()?;
    let notices = notices::gather(architecture)?;
    fs::write(place.join("LICENSES.txt"), &notices)?;
    let [deb, rpm] = [deb::build, rpm::build].map(|build| build(&directory(), architecture, &binary, &notices));
    for file in [deb?, rpm?, binary, packed] {
        // kOps takes the first word of such a file as the hash.
        fs::write(file.with_added_extension("sha256"), sha256_file(&file)? + "\n")?;
        println!("{:>10}  dist/{}", file.metadata()?.len(), file.strip_prefix(directory())?.display());
    }
    Ok(())
}

/// Checks that the binary is small and static, and that it renders an example to the same bytes as every other build.
fn smoke_test(architecture: Architecture, binary: &Path) -> Result<()> {
    let size = binary.metadata()?.len();
    ensure!(size < LARGEST_BINARY, "{} has {size} bytes, and the limit is {LARGEST_BINARY}", binary.display());
    let headers = Command::new("readelf").arg("--program-headers").arg(binary).text()?;
    ensure!(!headers.contains("INTERP"), "{} is not static", binary.display());
    let mut render = architecture.command(binary)?;
    render.args(["render", "--conf", "node.yaml", "--check", "expected"]);
    render.current_dir(workspace().join("examples/kubeadm-worker")).text().map(drop)
}
