//! nodeup as people install it. These tests build a release, so only `cargo xtask test --slow` runs them.

use std::path::Path;
use std::path::PathBuf;
use std::process::Command;

use nodeup_testbed::cargo::{cargo, workspace};
use nodeup_testbed::program::Run;
use nodeup_testbed::{ARCH, DiskFile, NodeOptions, sha256_file};

use crate::world::{agent_result, cluster, minimal};

pub(crate) struct ReleaseFiles {
    pub(crate) binary: PathBuf,
    package: PathBuf,
}

/// Runs `cargo xtask dist` for this machine's architecture.
pub(crate) fn build_release() -> ReleaseFiles {
    cargo().args(["xtask", "dist", "--arch", ARCH]).show().unwrap();
    let dist = workspace().join("dist");
    ReleaseFiles {
        binary: dist.join("linux").join(ARCH).join("nodeup"),
        package: dist.join(format!("nodeup_{}_{ARCH}.deb", env!("CARGO_PKG_VERSION"))),
    }
}

/// Boots a node with this file, runs the script, and waits for the agent's unit to make it a node.
fn assert_bootstraps(file: DiskFile, script: &str) {
    let cluster = cluster();
    let config = DiskFile::new("/etc/nodeup/config.yaml", minimal(&cluster, &cluster.create_token().unwrap()), 0o600);
    let node = cluster.boot(NodeOptions { files: vec![file, config], ..NodeOptions::default() }).unwrap();
    node.sh(script).unwrap();
    assert_eq!(agent_result(&node), "0");
    cluster.run_pod(&node, "probe", "registry.k8s.io/busybox:1").unwrap();
}

#[test]
#[ignore = "needs root on Linux"]
fn as_released_the_package_bootstraps_a_node() {
    let ReleaseFiles { binary, package } = build_release();
    for file in [binary.with_extension("xz"), binary, package.clone()] {
        let stated = std::fs::read_to_string(file.with_added_extension("sha256")).unwrap();
        assert_eq!(stated.trim(), sha256_file(&file).unwrap());
    }
    let script = "dpkg --install /nodeup.deb
        zgrep -q '^.TH nodeup' /usr/share/man/man*/nodeup.*
        . /usr/share/bash-completion/completions/nodeup; complete -p nodeup
        systemctl preset nodeup; [[ $(systemctl is-enabled nodeup) == disabled ]]
        systemctl enable --now --no-block nodeup";
    assert_bootstraps(DiskFile::new("/nodeup.deb", package, 0o644), script);
}

#[test]
#[ignore = "needs root on Linux"]
fn as_released_through_cargo_install_it_bootstraps_a_node() {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap();
    let home = tempfile::tempdir().unwrap();
    let mut install = Command::new(env!("CARGO"));
    install.args(["install", "--locked", "--git", &format!("file://{}", checkout.display()), "nodeup", "--root", "."]);
    install.arg("--target-dir").arg(checkout.join("target/installed")).current_dir(home.path()).text().unwrap();
    let binary = DiskFile::new("/root/nodeup", home.path().join("bin/nodeup"), 0o755);
    assert_bootstraps(binary, "/root/nodeup install --conf /etc/nodeup/config.yaml");
}
