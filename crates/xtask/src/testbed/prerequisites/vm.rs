//! A virtual machine's disk, kernel and initramfs. Only `cargo xtask test --vm` needs them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::ARCH;
use super::cache::Cache;
use crate::debian;
use crate::host_tools::{self, Tool};
use crate::program::{Run, SYSTEM_PATH};

const SUITE: &str = "trixie";
const PACKAGES: &str = "ca-certificates,createrepo-c,curl,dbus,dnf,e2fsprogs,fdisk,iproute2,iptables,kmod,libseccomp2,\
                        linux-image-cloud-amd64,policycoreutils,procps,rpm,selinux-policy-default,systemd,\
                        systemd-sysv,udev,xfsprogs";

/// The socket runs each script that it is sent, and ends the output with the exit status.
const FILES: [(&str, &str); 4] = [
    ("etc/fstab", "/dev/vda / ext4 defaults 0 1\n"),
    ("etc/systemd/network/eth0.network", "[Match]\nName=eth0\n[Network]\nAddress=10.0.2.15/24\nGateway=10.0.2.2\n"),
    (
        "etc/systemd/system/script.socket",
        "[Unit]\nDefaultDependencies=no\nAfter=basic.target\n\
         [Socket]\nListenStream=23\nAccept=yes\n[Install]\nWantedBy=multi-user.target\n",
    ),
    (
        "etc/systemd/system/script@.service",
        "[Service]\nUser=root\nStandardInput=socket\nExecStart=-bash -c 'bash -eo pipefail -c \"$$(cat)\"; printf \"|$$?\"'\n",
    ),
];

/// The entry holds `disk`, `vmlinuz` and `initrd.img`.
pub(in crate::testbed) fn fetch() -> Result<PathBuf> {
    ensure!(ARCH == "amd64", "the virtual machine needs an amd64 host, whose programs it runs");
    host_tools::require(&[
        Tool { file: "qemu-system-x86_64", package: "qemu-system-x86" },
        Tool { file: "mke2fs", package: "e2fsprogs" },
    ])?;
    // A cache of its own, so that no cluster waits for its lock.
    Cache::lock(&crate::testbed::state_dir()?.join("vm-cache"))?.entry("vm", include_str!("vm.rs"), build)
}

fn build(entry: &Path, scratch: &Path) -> Result<()> {
    let root = scratch.join("root");
    debian::bootstrap(SUITE, PACKAGES, &root, scratch)?;
    for (path, text) in
        FILES.into_iter().chain([("etc/hostname", "vm\n"), ("etc/resolv.conf", "nameserver 127.0.0.1\n")])
    {
        fs::write(root.join(path), text)?;
    }
    let enable = ["systemctl", "--root=/", "enable", "script.socket", "systemd-networkd.service"];
    Command::new("chroot").arg(&root).args(enable).env("PATH", SYSTEM_PATH).text()?;
    for name in ["vmlinuz", "initrd.img"] {
        fs::copy(root.join(name), entry.join(name))?;
    }
    let mut format = Command::new("mke2fs");
    format.args(["-q", "-t", "ext4", "-d"]).args([root, entry.join("disk")]).arg("6G").env("PATH", SYSTEM_PATH);
    format.text().map(drop)
}
