//! Powering a node on and off.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::network::{GATEWAY, NodeNumber};
use crate::program::Run;
use crate::sandbox::{self, Daemon, Sandbox};
use crate::wait::{TIMEOUT, wait_for};

/// These reach past any namespace: the clock, modules, raw devices, the kernel's log and security policy.
const DROPPED_CAPABILITIES: &str = "-audit_control,-audit_read,-mac_admin,-mac_override,-sys_boot,\
    -sys_module,-sys_rawio,-sys_time,-syslog,-wake_alarm";

/// What stays the same from one boot to the next. Dropping it erases the disk.
pub(super) struct Machine {
    sandbox: Arc<Sandbox>,
    pub(super) name: String,
    pub(super) number: NodeNumber,
    rootfs: PathBuf,
    runs_etcd: bool,
}

/// One boot of a machine. Dropping it cuts the power.
pub(super) struct Boot {
    dir: PathBuf,
    init: Option<Daemon>,
}

impl Machine {
    /// Claims the name, and makes an empty disk.
    pub(super) fn new(
        sandbox: Arc<Sandbox>,
        name: &str,
        number: NodeNumber,
        rootfs: &Path,
        runs_etcd: bool,
    ) -> Result<Self> {
        ensure!(
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '.'),
            "{name:?} is not a host name; use letters, digits, dashes and dots"
        );
        fs::create_dir(sandbox.dir.join("disks").join(name))
            .with_context(|| format!("cannot make a disk for {name}; is the name taken?"))?;
        Ok(Self { sandbox, name: name.into(), number, rootfs: rootfs.to_owned(), runs_etcd })
    }

    /// The part of the disk that is in memory.
    fn memory(&self) -> PathBuf {
        self.sandbox.memory().join("nodes").join(&self.name)
    }

    pub(super) fn disk(&self) -> PathBuf {
        self.sandbox.dir.join("disks").join(&self.name)
    }

    pub(super) fn boot_dir(&self) -> PathBuf {
        self.sandbox.dir.join("boots").join(&self.name)
    }

    /// Returns once systemd answers on D-Bus.
    pub(super) fn power_on(&self) -> Result<Boot> {
        let Self { sandbox, name, number, rootfs, runs_etcd } = self;
        let dir = self.boot_dir();
        fs::create_dir(&dir).with_context(|| format!("the last boot of {name} is not over"))?;
        let mut boot = Boot { dir: dir.clone(), init: None };
        fs::write(dir.join("id"), fs::read_to_string("/proc/sys/kernel/random/uuid")?)?;
        sandbox.cgroups.create(name, &dir.join("cgroups"))?;

        let mut unshare = sandbox::clean("unshare");
        unshare
            .args(["--pid", "--mount", "--net", "--uts", "--ipc", "--fork", "--kill-child"])
            .args(["bash", "-c", include_str!("boot.sh"), "boot.sh"])
            .args([&dir, rootfs, &self.disk(), &self.memory()])
            .args([sandbox.namespace("net"), number.bridge_port(), number.mac(), number.address().to_string()])
            .args([GATEWAY.to_string(), number.pod_subnet(), DROPPED_CAPABILITIES.into()])
            .args(runs_etcd.then_some("etcd"));
        let init = boot.init.insert(Daemon::start(sandbox, &format!("node-{name}"), &mut unshare, None)?);
        init.wait_for("systemd to start", || {
            let pid = fs::read_to_string(dir.join("init.pid"))?;
            let process = Path::new("/proc").join(pid.trim());
            // Until it is systemd, its root may still be the host's.
            ensure!(fs::read_to_string(process.join("comm"))? == "systemd\n", "the root is not assembled");
            ensure!(process.join("root/run/dbus/system_bus_socket").exists(), "D-Bus is not listening");
            Ok(())
        })?;
        Ok(boot)
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        // Whatever this misses is removed with the cluster.
        let _ = fs::remove_dir_all(self.disk());
        let _ = self.sandbox.with_mounts(|| Ok(fs::remove_dir_all(self.memory())?));
    }
}

impl Boot {
    /// Stops every unit in order, as the power button does.
    pub(super) fn shut_down(mut self) -> Result<()> {
        // The shutdown may kill the command before it returns, so only the outcome counts.
        let request = enter(&self.dir, "systemctl").args(["poweroff", "--no-block", "--ignore-inhibitors"]).text();
        wait_for("the node to shut down", TIMEOUT, || {
            ensure!(self.init.as_mut().is_none_or(Daemon::has_exited), "systemctl poweroff gave {request:?}");
            Ok(())
        })
    }
}

impl Drop for Boot {
    fn drop(&mut self) {
        self.init = None;
        if let Err(error) = sandbox::clean_up(&self.dir) {
            eprintln!("testbed: {error:#}");
        }
    }
}

/// A command that runs `program` in the node whose boot is recorded in `boot_dir`.
pub(crate) fn enter(boot_dir: &Path, program: &str) -> Command {
    let mut command = sandbox::script("enter.sh", include_str!("enter.sh"));
    command.arg(boot_dir).args([DROPPED_CAPABILITIES, program]).env("HOME", "/root");
    command
}
