//! A virtual machine that is itself a host for the testbed, set up as a laptop is: with systemd, cgroup v2 only,
//! swap, modules that load on demand, and a user who has sudo.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::prerequisites::{VmOs, prepare};
use super::sandbox::Sandbox;
use super::vm::{Role, Vm};
use super::wait::TIMEOUT_SCALE;
use crate::program::{Run, SYSTEM_PATH};

/// By its own clock, the machine has one processor of a gigahertz.
const SCALE: u32 = 5;

const SET_UP: &str = "
mkdir /var/cache/nodeup-testbed
mount /dev/disk/by-id/virtio-testbed /var/cache/nodeup-testbed
cp --archive --symbolic-link /var/cache/nodeup-testbed/programs/* /
mkswap --quiet /dev/disk/by-id/virtio-swap
swapon /dev/disk/by-id/virtio-swap
printf '127.0.0.1 localhost vm\\n' >/etc/hosts
useradd --create-home --shell /bin/bash user
echo 'user ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/user";

/// It has no route out, so its cache is a copy of this host's.
pub struct VmHost {
    vm: Vm,
}

impl VmHost {
    /// Boots one that has these programs, at the same absolute paths as here.
    pub fn boot(programs: &[&Path]) -> Result<Self> {
        let sandbox = Arc::new(Sandbox::create()?);
        let mut vm = Vm::create(sandbox.clone(), VmOs::Debian13, Role::Host, &["testbed", "swap"])?;
        write_disk(&vm.disk("testbed"), &sandbox.dir.join("staging"), programs)?;
        vm.power_on("")?;
        vm.sh(SET_UP)?;
        Ok(Self { vm })
    }

    /// Runs a bash script as root, and returns its output and errors together.
    pub fn sh(&self, script: &str) -> Result<String> {
        self.vm.sh(script)
    }

    /// The same in a login session of the user, with the testbed's deadlines lengthened to suit emulation.
    pub fn sh_as_user(&self, script: &str) -> Result<String> {
        self.vm.sh(&format!(
            "cat >/run/user.sh <<'END'\nexport {TIMEOUT_SCALE}={SCALE}\n{script}\nEND\n\
             runuser --login user --command 'bash -eo pipefail /run/user.sh'"
        ))
    }
}

fn write_disk(disk: &Path, staging: &Path, programs: &[&Path]) -> Result<()> {
    let (cache, copies) = (staging.join("cache"), staging.join("programs"));
    fs::create_dir_all(&cache)?;
    fs::create_dir(&copies)?;
    // Copies, since a hard link would alter the change time of files that running nodes see.
    Command::new("cp").arg("--archive").args(prepare()?.cache_entries).arg(cache).text()?;
    Command::new("cp").arg("--parents").args(programs).arg(&copies).text()?;
    // The checkout may be in a directory that only root can enter.
    Command::new("chmod").args(["--recursive", "a+rX"]).arg(copies).text()?;
    let mut format = Command::new("mke2fs");
    format.args(["-q", "-t", "ext4", "-d"]).args([staging, disk]).arg("8G").env("PATH", SYSTEM_PATH).text()?;
    fs::remove_dir_all(staging).with_context(|| format!("cannot remove {}", staging.display()))
}
