//! Packages from Debian's archive, fetched by an apt with its own sources and state, so that the host's stay as they
//! are.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::program::Run;

pub const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

fn mirror() -> String {
    env::var("NODEUP_DEBIAN_MIRROR").unwrap_or_else(|_| "http://deb.debian.org/debian".into())
}

/// Installs a minimal Debian with these packages into a directory.
pub fn bootstrap(suite: &str, packages: &str, directory: &Path, scratch: &Path) -> Result<()> {
    // mmdebstrap ignores the host's apt settings, and a host whose mirror is a dated snapshot has this one.
    let expiry = Command::new("apt-config").args(["dump", "Acquire::Check-Valid-Until"]).text()?;
    // In a mount namespace of its own, an interrupted mmdebstrap leaves no /dev or /proc mounted.
    Command::new("unshare")
        .args(["--mount", "mmdebstrap", "--mode=root", "--variant=minbase", "--format=directory"])
        .args([format!("--include={packages}"), format!("--keyring={KEYRING}")])
        .args(expiry.lines().map(|setting| format!("--aptopt={setting}")))
        .args(["--dpkgopt=force-unsafe-io", suite])
        .arg(directory)
        .arg(format!("deb {} {suite} main", mirror()))
        .env("PATH", crate::program::SYSTEM_PATH)
        .env("TMPDIR", scratch)
        .text()
        .map(drop)
}

pub struct Archive<'a> {
    scratch: &'a Path,
    architecture: &'a str,
}

impl<'a> Archive<'a> {
    pub fn open(scratch: &'a Path, suites: &[&str], architecture: &'a str) -> Result<Self> {
        let source = |suite| format!("deb [signed-by={KEYRING}] {} {suite} main\n", mirror());
        fs::write(scratch.join("sources.list"), suites.iter().map(source).collect::<String>())?;
        fs::write(scratch.join("status"), "")?;
        fs::create_dir_all(scratch.join("lists/partial"))?;
        let archive = Self { scratch, architecture };
        archive.apt_get().args(["update", "--error-on=any"]).text()?;
        Ok(archive)
    }

    /// Unpacks `name/suite` into a directory, and returns the package's file.
    pub fn unpack(&self, package: &str, directory: &Path) -> Result<PathBuf> {
        let download = self.scratch.join(package);
        fs::create_dir_all(&download)?;
        self.apt_get().args(["download", package]).current_dir(&download).text()?;
        let deb = fs::read_dir(&download)?.next().with_context(|| format!("apt fetched no {package}"))??.path();
        Command::new("dpkg-deb").arg("--extract").arg(&deb).arg(directory).text()?;
        Ok(deb)
    }

    fn apt_get(&self) -> Command {
        let (state, architecture) = (self.scratch.display(), self.architecture);
        let mut command = Command::new("apt-get");
        for option in [
            format!("Dir::Etc::SourceList={state}/sources.list"),
            "Dir::Etc::SourceParts=-".into(),
            format!("Dir::State::Lists={state}/lists"),
            format!("Dir::State::Status={state}/status"),
            format!("Dir::Cache={state}"),
            "Acquire::IndexTargets::deb::DEP-11::DefaultEnabled=false".into(),
            "Acquire::Languages=none".into(),
            "Acquire::Retries=3".into(),
            format!("APT::Architecture={architecture}"),
            format!("APT::Architectures={architecture}"),
            "APT::Default-Release=".into(),
            "APT::Sandbox::User=root".into(),
        ] {
            command.arg("-o").arg(option);
        }
        command
    }
}
