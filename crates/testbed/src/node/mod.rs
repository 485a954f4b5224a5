//! A machine with systemd as PID 1 and nothing of Kubernetes on it.

mod disk;
mod disk_file;
mod machine;
mod modules;
mod options;

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

pub(super) use self::disk::CONTAINERD_DROP_IN;
pub use self::disk_file::DiskFile;
pub(super) use self::machine::enter;
use self::machine::{Boot, Machine};
pub use self::options::NodeOptions;
use super::lock::lock;
use super::network::NodeNumber;
use super::sandbox::Sandbox;
use super::wait::scaled;
use crate::program::{Run, stdout_text};

const WRITE_FILE: &str = r#"set -e
mkdir -p "$(dirname "$1")"
cat >"$1.testbed"
chmod "$2" "$1.testbed"
mv -T "$1.testbed" "$1""#;

const DIAGNOSE: &str = "systemctl --failed --no-legend
systemctl list-jobs --no-legend
tail -n 30 /var/log/cloud-init-output.log 2>/dev/null
journalctl --no-pager --no-hostname --lines 80 | cut -c -400";

/// A running node. Dropping it destroys it, after printing its [diagnostics](Self::diagnostics) in a panic.
pub struct Node {
    // Before `machine`, so that the power goes before the disk does.
    boot: Mutex<Option<Boot>>,
    machine: Machine,
    wait_for_startup: bool,
}

impl Node {
    pub(super) fn create(
        sandbox: Arc<Sandbox>,
        rootfs: &Path,
        number: NodeNumber,
        runs_etcd: bool,
        web_ca: &str,
        options: &NodeOptions,
    ) -> Result<Self> {
        modules::require_br_netfilter()?;
        let machine = Machine::new(sandbox, &options.name, number, rootfs, runs_etcd)?;
        disk::create(&machine.disk(), rootfs, number, web_ca, options)?;
        let node = Self { boot: Mutex::new(None), machine, wait_for_startup: options.wait_for_startup };
        node.power_cycle(|_| Ok(()), node.wait_for_startup)?;
        Ok(node)
    }

    pub fn name(&self) -> &str {
        &self.machine.name
    }

    pub fn address(&self) -> Ipv4Addr {
        self.machine.number.address()
    }

    /// The range that its pods take their addresses from.
    pub fn pod_subnet(&self) -> String {
        self.machine.number.pod_subnet()
    }

    /// The kernel's boot ID as the node sees it, which is new at every boot.
    pub fn boot_id(&self) -> Result<String> {
        let id = fs::read_to_string(self.machine.boot_dir().join("id"));
        Ok(id.with_context(|| format!("{} is off", self.name()))?.trim().into())
    }

    /// A command that runs `program` in the node, as root, in `/`. Arguments, environment and standard streams
    /// pass through. Killing the child kills `program` with SIGKILL.
    pub fn command(&self, program: &str) -> Command {
        enter(&self.machine.boot_dir(), program)
    }

    /// Runs a program to its end. Its exit status is the caller's to judge.
    pub fn exec(&self, argv: &[&str]) -> Result<Output> {
        let (program, arguments) = argv.split_first().context("exec needs a program to run")?;
        self.command(program).args(arguments).stdin(Stdio::null()).output().context("cannot start bash")
    }

    /// Runs a bash script, with `-e` and `-o pipefail`, and returns its standard output untrimmed.
    pub fn sh(&self, script: &str) -> Result<String> {
        stdout_text(&format!("on {}, `{script}`", self.name()), self.exec(&["bash", "-eo", "pipefail", "-c", script])?)
    }

    /// Replaces a file atomically, making its directories.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>, mode: u32) -> Result<()> {
        self.writer(path, mode).feed(content.as_ref()).map(drop)
    }

    /// Copies a program from the host, with mode 755. It may replace one that is running.
    pub fn install(&self, host_file: impl AsRef<Path>, path: &str) -> Result<()> {
        let host_file = host_file.as_ref();
        let source = File::open(host_file).with_context(|| format!("cannot open {}", host_file.display()))?;
        let output = self.writer(path, 0o755).stdin(source).output()?;
        stdout_text(&format!("installing {path} on {}", self.name()), output).map(drop)
    }

    fn writer(&self, path: &str, mode: u32) -> Command {
        let mut command = self.command("sh");
        command.args(["-c", WRITE_FILE, "write", path, &format!("{mode:o}")]);
        command
    }

    /// Reads a text file.
    pub fn read(&self, path: &str) -> Result<String> {
        self.command("cat").args(["--", path]).text()
    }

    /// The ID that systemd gives each start of a unit. It is an error if the unit has none.
    pub fn invocation_id(&self, unit: &str) -> Result<String> {
        let id = self.command("systemctl").args(["show", "--value", "--property=InvocationID", unit]).text()?;
        ensure!(!id.trim().is_empty(), "{unit} has no invocation ID on {}: it has not been started", self.name());
        Ok(id.trim().into())
    }

    /// The messages of and about a unit, from every boot, without time stamps.
    pub fn journal(&self, unit: &str) -> Result<String> {
        self.command("journalctl").arg("--sync").text()?;
        self.command("journalctl").args(["--no-pager", "--all", "--output=cat", "--unit", unit]).text()
    }

    /// Failed units, pending jobs, and the ends of cloud-init's output and of the journal.
    pub fn diagnostics(&self) -> String {
        let report = self.command("timeout").args(["20", "sh", "-c", DIAGNOSE]).text();
        format!("--- {} ---\n{}", self.name(), report.unwrap_or_else(|error| format!("{error:#}")))
    }

    /// Waits until every start-up job has ended, well or badly.
    pub fn wait_started(&self) -> Result<()> {
        let seconds = scaled(Duration::from_secs(300))?.as_secs().to_string();
        let state = self.exec(&["timeout", &seconds, "systemctl", "is-system-running", "--wait"])?.stdout;
        ensure!(
            matches!(&state[..], b"running\n" | b"degraded\n"),
            "{} did not finish starting up\n{}",
            self.name(),
            self.diagnostics()
        );
        Ok(())
    }

    /// Shuts down in order and boots again from the same disk.
    pub fn reboot(&self) -> Result<()> {
        self.power_cycle(Boot::shut_down, self.wait_for_startup)
    }

    /// Reboots a node on which a start-up job will not end by itself.
    pub fn reboot_without_waiting(&self) -> Result<()> {
        self.power_cycle(Boot::shut_down, false)
    }

    /// Kills every process at once and boots again from the same disk. Data that was not synced survives.
    pub fn power_cut(&self) -> Result<()> {
        self.power_cycle(|_| Ok(()), self.wait_for_startup)
    }

    /// The same for a node that may reboot again before it has started up.
    pub fn power_cut_without_waiting(&self) -> Result<()> {
        self.power_cycle(|_| Ok(()), false)
    }

    fn power_cycle(&self, stop: impl FnOnce(Boot) -> Result<()>, waits: bool) -> Result<()> {
        let mut boot = lock(&self.boot);
        boot.take().map_or(Ok(()), stop)?;
        *boot = Some(self.machine.power_on().with_context(|| format!("cannot boot {}", self.name()))?);
        drop(boot);
        if waits { self.wait_started() } else { Ok(()) }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.diagnostics());
        }
    }
}
