//! Debian 11 as a node's operating system, with a containerd, a runc and CNI plugins that run on its glibc 2.31.
//!
//! The publishers offer static builds, but Debian's need a newer glibc. So copies of those are pointed at a second
//! glibc on the node, which no other program there uses.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::cache::Cache;
use super::{Prerequisites, Release};
use crate::debian;
use crate::digest::sha256_file;
use crate::host_tools::{self, Tool};
use crate::program::{Run, SYSTEM_PATH};

const PACKAGES: &str = "ca-certificates,cloud-init,curl,dbus,iproute2,iptables,kmod,libapparmor1,libseccomp2,\
                        logrotate,procps,systemd,systemd-sysv,xz-utils";

/// Where the node has the second glibc.
const LIBRARY_DIR: &str = "/usr/lib/testbed";
const LOADER: &str = if cfg!(target_arch = "aarch64") { "ld-linux-aarch64.so.1" } else { "ld-linux-x86-64.so.2" };
const LIBRARIES: [&str; 4] = [LOADER, "libc.so.6", "libresolv.so.2", "libseccomp.so.2"];

/// Returns `usual` with Debian 11 and its programs in place. The usual containerd stays on offer, and does not run there.
pub(crate) fn fetch(usual: Prerequisites) -> Result<Prerequisites> {
    host_tools::require(&[Tool { file: "patchelf", package: "patchelf" }])?;
    // A cache of its own, so that no other cluster waits for its lock.
    let cache = Cache::lock(&crate::state_dir::state_dir()?.join("debian-11-cache"))?;
    let recipe = |input: &Path| format!("{}{}", include_str!("debian_11.rs"), input.display());
    let rootfs = cache.entry("debian-11", &recipe(&usual.rootfs), |entry, scratch| {
        debian::bootstrap("bullseye", PACKAGES, entry, scratch)?;
        add_libraries(&usual.rootfs, entry)
    })?;
    let programs = cache.entry("programs", &recipe(&usual.runc.path), |entry, scratch| {
        let containerd = usual.containerd_2.path.parent().context("containerd is in no directory")?;
        relink(containerd, &scratch.join("bin"))?;
        pack(scratch, "bin", &entry.join("containerd"))?;
        relink(&usual.cni.path, &scratch.join("cni"))?;
        pack(&scratch.join("cni"), ".", &entry.join("cni"))?;
        relink(&usual.runc.path, &entry.join("runc"))
    })?;
    let relinked = |release: &Release, name: &str| -> Result<Release> {
        let download = programs.join(name);
        Ok(Release { sha256: sha256_file(&download)?, download, ..release.clone() })
    };
    Ok(Prerequisites {
        rootfs,
        containerd_static: Some(relinked(&usual.containerd_2, "containerd")?),
        runc: relinked(&usual.runc, "runc")?,
        cni: relinked(&usual.cni, "cni")?,
        ..usual
    })
}

fn add_libraries(newer_os: &Path, rootfs: &Path) -> Result<()> {
    let source = newer_os.join(format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH));
    let destination = rootfs.join(LIBRARY_DIR.trim_start_matches('/'));
    fs::create_dir(&destination)?;
    for name in LIBRARIES {
        fs::copy(source.join(name), destination.join(name))
            .with_context(|| format!("cannot copy {name} from {}", source.display()))?;
    }
    Ok(())
}

/// Copies a program, or a directory of them, and points each at [`LIBRARY_DIR`].
fn relink(source: &Path, copy: &Path) -> Result<()> {
    Command::new("cp").arg("--archive").args([source, copy]).text()?;
    let programs: Vec<PathBuf> = if copy.is_dir() {
        fs::read_dir(copy)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?
    } else {
        vec![copy.to_owned()]
    };
    let patchelf = |arguments: &[&str], program: &Path| {
        Command::new("patchelf").args(arguments).arg(program).env("PATH", SYSTEM_PATH).text()
    };
    // A static program names no loader.
    for program in programs.iter().filter(|program| patchelf(&["--print-interpreter"], program).is_ok()) {
        patchelf(&["--set-interpreter", &format!("{LIBRARY_DIR}/{LOADER}")], program)?;
        patchelf(&["--force-rpath", "--set-rpath", LIBRARY_DIR], program)?;
    }
    Ok(())
}

fn pack(directory: &Path, member: &str, archive: &Path) -> Result<()> {
    let mut tar = Command::new("tar");
    tar.args(["--use-compress-program=gzip -1", "-cf"]).arg(archive).arg("-C").arg(directory).arg(member);
    tar.text().map(drop)
}
