//! Programs taken from Debian's packages, which are unpacked and never installed on the host.
//!
//! The entry has a directory per package, with its files, its upstream `version` and, for those that the
//! testbed publishes, a `release` file in the publisher's format.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::ARCH;
use super::cache::Cache;
use crate::debian::Archive;
use crate::digest::sha256_file;
use crate::program::Run;

struct Package {
    dir: &'static str,
    /// As apt spells it: `name/suite`.
    source: &'static str,
    release: Option<Shape>,
}

enum Shape {
    Binary(&'static str),
    Archive { root: &'static str, member: &'static str },
}

const CONTAINERD: Option<Shape> = Some(Shape::Archive { root: "usr", member: "bin" });

const PACKAGES: &[Package] = &[
    Package { dir: "containerd-2", source: "containerd/forky", release: CONTAINERD },
    Package { dir: "containerd-1.7", source: "containerd/trixie", release: CONTAINERD },
    Package { dir: "runc", source: "runc/forky", release: Some(Shape::Binary("usr/sbin/runc")) },
    Package {
        dir: "cni",
        source: "containernetworking-plugins/forky",
        release: Some(Shape::Archive { root: "usr/lib/cni", member: "." }),
    },
    Package { dir: "registry", source: "docker-registry/trixie", release: None },
    Package { dir: "busybox", source: "busybox-static/trixie", release: None },
    Package { dir: "ignition", source: "ignition/trixie", release: None },
];

pub(super) fn fetch(cache: &Cache) -> Result<PathBuf> {
    cache.entry("packages", include_str!("packages.rs"), build)
}

fn build(entry: &Path, scratch: &Path) -> Result<()> {
    let archive = Archive::open(scratch, &["trixie", "forky"], ARCH)?;
    PACKAGES.iter().try_for_each(|package| unpack(&archive, package, &entry.join(package.dir)))
}

fn unpack(archive: &Archive<'_>, package: &Package, dir: &Path) -> Result<()> {
    let deb = archive.unpack(package.source, dir)?;
    let version = Command::new("dpkg-deb").arg("--field").arg(deb).arg("Version").text()?;
    fs::write(dir.join("version"), upstream_version(&version))?;
    let release = dir.join("release");
    match package.release {
        None => return Ok(()),
        Some(Shape::Binary(path)) => fs::hard_link(dir.join(path), &release)?,
        Some(Shape::Archive { root, member }) => {
            Command::new("tar").arg("-czf").arg(&release).arg("-C").arg(dir.join(root)).arg(member).text()?;
        }
    }
    Ok(fs::write(dir.join("release.sha256"), sha256_file(&release)?)?)
}

fn upstream_version(debian: &str) -> &str {
    let without_epoch = debian.split_once(':').map_or(debian, |(_, rest)| rest);
    without_epoch.split(['~', '+', '-', '\n']).next().unwrap_or(without_epoch)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debian_suffixes_and_epochs_are_dropped() {
        assert_eq!(upstream_version("1.7.24~ds1-6+deb13u1\n"), "1.7.24");
        assert_eq!(upstream_version("2.1.9+ds1-5"), "2.1.9");
        assert_eq!(upstream_version("1:1.37.0-6+b9"), "1.37.0");
    }
}
