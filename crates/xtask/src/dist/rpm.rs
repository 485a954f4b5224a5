//! The RPM package.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use nodeup_testbed::host_tools::{self, Tool};
use nodeup_testbed::program::Run;

use super::Architecture;
use super::package_tree::{self, VERSION};

/// Writes the package into `directory`, and returns its path.
pub(super) fn build(directory: &Path, architecture: Architecture, binary: &Path, notices: &str) -> Result<PathBuf> {
    host_tools::require(&[Tool { file: "rpmbuild", package: "rpm" }])?;
    let (tree, scratch) = (package_tree::make(architecture, binary, notices, "site-functions")?, tempfile::tempdir()?);
    let files = Command::new("find").arg(tree.path()).args(["-type", "f", "-printf", "/%P\n"]).text()?;
    let name = format!("nodeup-{VERSION}-1.{}.rpm", architecture.machine());
    // The binary is to stay the same bytes as the one that is released beside it.
    let spec = format!(
        "%define __os_install_post %{{nil}}\n%define _build_id_links none\n%define _binary_payload w6.xzdio\n\
         Name: nodeup\nVersion: {VERSION}\nRelease: 1\nLicense: Apache-2.0\nAutoReqProv: no\n\
         Summary: Turns a bare Linux machine into a Kubernetes node\nRecommends: ca-certificates\n\
         %description\nIt installs containerd and the kubelet as a config describes them, and joins the cluster.\n\
         %install\ncp -a '{}/usr' %{{buildroot}}\n%files\n%defattr(-,root,root)\n{files}",
        tree.path().display()
    );
    fs::write(scratch.path().join("nodeup.spec"), spec)?;
    let mut pack = Command::new("rpmbuild");
    pack.args(["-bb", "--target", &format!("{}-linux", architecture.machine()), "nodeup.spec"]).current_dir(&scratch);
    let (top, out) = (scratch.path().display().to_string(), directory.display().to_string());
    for (key, value) in [("_topdir", &*top), ("_rpmdir", &out), ("_rpmfilename", &name), ("_buildhost", "localhost")] {
        pack.args(["--define", &format!("{key} {value}")]);
    }
    pack.text().map(|_| directory.join(name))
}
