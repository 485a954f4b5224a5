//! A node with a kernel of its own, in QEMU. It is slow, so it is for what cannot be tested in namespaces.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::network::NodeNumber;
use super::node::CONTAINERD_DROP_IN;
use super::prerequisites::{self, VmOs};
use super::sandbox::{Daemon, Sandbox};
use super::wait::wait_for;
use crate::program::Run;

/// The address is on the cluster's own loopback, so a cluster can have only one virtual machine.
const SCRIPT_ADDRESS: &str = "127.0.0.1:2323";
const DISK_BYTES: u64 = 1 << 30;
/// One script may be a whole demo.
const TIMEOUT: Duration = Duration::from_secs(3600);
/// On a busy host, emulation is too slow for systemd's own deadlines and the kernel's watchdog.
const COMMAND_LINE: &str = "root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 mitigations=off nowatchdog \
                            systemd.firstboot=off systemd.show_status=no systemd.default_timeout_start_sec=15min \
                            systemd.default_device_timeout_sec=15min";

/// What the machine is for.
#[derive(Clone, Copy)]
pub(super) enum Role {
    /// It joins a cluster outside it, so it keeps real time.
    Node,
    /// It runs a whole cluster. Its clock counts instructions, a nanosecond each, so that however slow the emulation
    /// and however busy the real host, the deadlines built into etcd and the API server are met.
    Host,
}

/// Its host name is `vm`. It reaches the cluster's servers, and nothing reaches it but [`Vm::sh`].
pub struct Vm {
    /// `None` while it is off. It is declared before the sandbox, which must outlive it.
    qemu: Option<Daemon>,
    sandbox: Arc<Sandbox>,
    image: PathBuf,
    role: Role,
    disks: Vec<String>,
}

impl Vm {
    /// Makes its disks, and leaves it off.
    pub(super) fn create(sandbox: Arc<Sandbox>, os: VmOs, role: Role, disks: &[&str]) -> Result<Self> {
        let disks = disks.iter().map(|name| (*name).to_owned()).collect();
        let vm = Self { qemu: None, sandbox, image: prerequisites::vm::fetch(os)?, role, disks };
        Command::new("cp").arg("--sparse=always").args([vm.image.join("disk"), vm.disk("root")]).text()?;
        vm.disks.iter().try_for_each(|name| vm.erase(name))?;
        Ok(vm)
    }

    /// Gives it what every node has: the names of the cluster's servers, their CA, and containerd's drop-in.
    pub(super) fn set_up_as_node(&self, number: NodeNumber, web_ca: &str) -> Result<()> {
        let (path, text) = CONTAINERD_DROP_IN;
        self.sh(&format!("printf '{text}' | install -Dm644 /dev/stdin /{path}"))?;
        let hosts = number.hosts_file("vm").replace(&number.address().to_string(), "10.0.2.15");
        self.sh(&format!("echo '{hosts}' >/etc/hosts; echo '{web_ca}' >>/etc/ssl/certs/ca-certificates.crt; sync"))
            .map(drop)
    }

    /// Boots with these words added to the kernel's command line, and waits until the start-up has ended.
    pub fn power_on(&mut self, arguments: &str) -> Result<()> {
        let mut qemu = self.sandbox.command("qemu-system-x86_64");
        qemu.args(["-accel", "tcg", "-cpu", "Nehalem", "-no-reboot", "-nodefaults"]);
        match self.role {
            Role::Node => qemu.args(["-m", "2G"]),
            Role::Host => qemu.args(["-m", "6G", "-icount", "shift=0"]),
        };
        qemu.args(["-display", "none", "-serial", "stdio"]);
        qemu.args(["-nic", &format!("user,model=virtio-net-pci,hostfwd=tcp:{SCRIPT_ADDRESS}-:23")]);
        qemu.arg("-kernel").arg(self.image.join("vmlinuz")).arg("-initrd").arg(self.image.join("initrd.img"));
        qemu.args(["-append", &format!("{COMMAND_LINE} {arguments}")]);
        for name in ["root"].into_iter().chain(self.disks.iter().map(String::as_str)) {
            qemu.args(["-drive", &format!("id={name},if=none,format=raw,file={}", self.disk(name).display())]);
            let device = if name.starts_with("nvme") { "nvme" } else { "virtio-blk-pci" };
            qemu.args(["-device", &format!("{device},drive={name},serial={name}")]);
        }
        self.qemu = Some(Daemon::start(&self.sandbox, "vm", &mut qemu, None)?);
        // QEMU accepts a connection before the machine does, and then retries ever more slowly.
        let booted = wait_for("the machine to boot", TIMEOUT, || self.run("true", Duration::from_secs(30)));
        booted.with_context(|| format!("its console is in {}/logs/vm.log", self.sandbox.dir.display()))?;
        self.sh("systemctl is-system-running --wait || true").map(drop)
    }

    /// Whatever the machine has not synced is lost.
    pub fn power_cut(&mut self) {
        self.qemu = None;
    }

    /// Makes one of the extra disks blank, as a cloud does with a local disk while the machine is off.
    pub fn erase(&self, name: &str) -> Result<()> {
        Ok(File::create(self.disk(name))?.set_len(DISK_BYTES)?)
    }

    /// Runs a bash script as root, and returns its output and errors together.
    pub fn sh(&self, script: &str) -> Result<String> {
        self.run(script, TIMEOUT)
    }

    fn run(&self, script: &str, time_limit: Duration) -> Result<String> {
        let mut stream = self.sandbox.on_network(|| Ok(TcpStream::connect(SCRIPT_ADDRESS)?))?;
        stream.set_read_timeout(Some(time_limit))?;
        stream.write_all(script.as_bytes())?;
        stream.shutdown(Shutdown::Write)?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer)?;
        let (output, status) = answer.rsplit_once('|').context("the machine does not answer")?;
        ensure!(status == "0", "on the virtual machine, `{script}` failed ({status}):\n{output}");
        Ok(output.to_owned())
    }

    pub(super) fn disk(&self, name: &str) -> PathBuf {
        self.sandbox.dir.join(format!("vm-{name}.img"))
    }
}
