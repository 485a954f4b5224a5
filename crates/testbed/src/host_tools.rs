//! Programs that must be on the host: installed where that is possible, and named where it is not.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::program::{self, Run};

/// A program (or, given as an absolute path, a file) and the Debian package that holds it.
pub struct Tool {
    pub file: &'static str,
    pub package: &'static str,
}

pub const TINYPROXY: Tool = Tool { file: "/usr/bin/tinyproxy", package: "tinyproxy-bin" };

pub const MINISIGN: Tool = Tool { file: "minisign", package: "minisign" };

pub const SWTPM: Tool = Tool { file: "swtpm", package: "swtpm" };

pub const CONFIG_DRIVE_TOOLS: [Tool; 3] = [
    Tool { file: "genisoimage", package: "genisoimage" },
    Tool { file: "mcopy", package: "mtools" },
    Tool { file: "mkfs.vfat", package: "dosfstools" },
];

/// Whether this process runs as root.
pub fn is_root() -> bool {
    Command::new("id").arg("-u").text().is_ok_and(|id| id.trim() == "0")
}

/// Makes sure that the host has `tools`, installing them if this is root on a Debian-family host.
pub fn require(tools: &[Tool]) -> Result<()> {
    let missing: Vec<_> = tools.iter().filter(|tool| program::find(tool.file).is_none()).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let files = missing.iter().map(|tool| tool.file).collect::<Vec<_>>().join(", ");
    let packages: Vec<_> = missing.iter().map(|tool| tool.package).collect();
    ensure!(
        Path::new("/etc/debian_version").exists() && is_root(),
        "this host lacks {files}; install what Debian packages as: {}",
        packages.join(" ")
    );
    eprintln!("installing {}", packages.join(" "));
    // One broken third-party source fails the update, yet the install may well succeed.
    if let Err(error) = apt_get().arg("update").text() {
        eprintln!("warning: {error}");
    }
    apt_get().args(["install", "--yes", "--no-install-recommends"]).args(packages).text()?;
    Ok(())
}

fn apt_get() -> Command {
    let mut command = Command::new("apt-get");
    command.args(["-qq", "-o", "DPkg::Lock::Timeout=120"]);
    command.env("DEBIAN_FRONTEND", "noninteractive").env("PATH", program::SYSTEM_PATH);
    command
}
