//! The operating system of a node: a minimal Debian that every node shares as its read-only layer.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::cache::Cache;
use crate::debian;

/// Its systemd, 257, is the last that boots on cgroup v1.
const SUITE: &str = "trixie";

const PACKAGES: &[&str] = &[
    "ca-certificates",
    "cloud-init",
    "curl",
    "dbus",
    "iproute2",
    "iptables",
    "kmod",
    "libapparmor1",
    "libseccomp2",
    "logrotate",
    "procps",
    "strace",
    "systemd",
    "systemd-sysv",
    "time",
    "xz-utils",
];

pub(super) fn fetch(cache: &Cache) -> Result<PathBuf> {
    let build = |entry: &Path, scratch: &Path| debian::bootstrap(SUITE, &PACKAGES.join(","), entry, scratch);
    cache.entry("rootfs", include_str!("rootfs.rs"), build)
}
