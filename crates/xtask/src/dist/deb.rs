//! The Debian package.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use nodeup_testbed::program::Run;

use super::Architecture;
use super::package_tree::{self, VERSION, place};

/// Writes the package into `directory`, and returns its path.
pub(super) fn build(directory: &Path, architecture: Architecture, binary: &Path, notices: &str) -> Result<PathBuf> {
    let tree = package_tree::make(architecture, binary, notices, "vendor-completions")?;
    place(tree.path(), "DEBIAN/control", control(architecture, binary.metadata()?.len()).as_bytes(), 0o644)?;
    let mut pack = Command::new("dpkg-deb");
    let package = directory.join(format!("nodeup_{VERSION}_{}.deb", architecture.name()));
    pack.args(["--root-owner-group", "-Zxz", "--build"]).arg(tree.path()).arg(&package).text()?;
    Ok(package)
}

fn control(architecture: Architecture, size: u64) -> String {
    format!(
        "Package: nodeup\nVersion: {VERSION}\nArchitecture: {}\nSection: admin\nPriority: optional\n\
         Maintainer: The nodeup project\nInstalled-Size: {}\nRecommends: ca-certificates, dbus, systemd\n\
         Description: turns a bare Linux machine into a Kubernetes node\n \
         It installs containerd and the kubelet as a config describes them, joins\n \
         the cluster, and restarts exactly the services whose inputs have changed.\n",
        architecture.name(),
        size / 1024
    )
}
