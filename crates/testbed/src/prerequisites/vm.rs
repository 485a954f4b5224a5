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

const PACKAGES: &str = "ca-certificates,curl,dbus,e2fsprogs,iproute2,iptables,kmod,libseccomp2,\
                        linux-image-cloud-amd64,procps,systemd,systemd-sysv,udev";
/// For the tests of disks, dnf and SELinux.
const NODE_TOOLS: &str = "createrepo-c,dnf,fdisk,mdadm,policycoreutils,rpm,selinux-policy-default,xfsprogs";
/// For a user who logs in and runs the testbed. The machine has no network to install them from.
const TESTBED_TOOLS: &str = "dosfstools,genisoimage,libpam-systemd,mmdebstrap,mtools,openssl,sudo,swtpm";

/// The operating system of a virtual machine.
#[derive(Clone, Copy, Debug)]
pub enum VmOs {
    Debian13,
    /// Whatever forky, Debian's testing release, held when the disk was built.
    DebianTesting,
}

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
pub(crate) fn fetch(os: VmOs) -> Result<PathBuf> {
    ensure!(ARCH == "amd64", "the virtual machine needs an amd64 host, whose programs it runs");
    host_tools::require(&[
        Tool { file: "qemu-system-x86_64", package: "qemu-system-x86" },
        Tool { file: "mke2fs", package: "e2fsprogs" },
    ])?;
    let (suite, packages) = match os {
        VmOs::Debian13 => ("trixie", [PACKAGES, NODE_TOOLS, TESTBED_TOOLS].join(",")),
        VmOs::DebianTesting => ("forky", PACKAGES.to_owned()),
    };
    // A cache of its own, so that no cluster waits for its lock.
    let cache = Cache::lock(&crate::state_dir::state_dir()?.join("vm-cache"))?;
    cache.entry(&format!("vm-{suite}"), include_str!("vm.rs"), |entry, scratch| build(suite, &packages, entry, scratch))
}

fn build(suite: &str, packages: &str, entry: &Path, scratch: &Path) -> Result<()> {
    let root = scratch.join("root");
    debian::bootstrap(suite, packages, &root, scratch)?;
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
