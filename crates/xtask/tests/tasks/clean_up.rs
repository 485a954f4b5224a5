use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{fs, panic};

use anyhow::ensure;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use nodeup_testbed::program::Run;
use nodeup_testbed::{Cluster, ClusterOptions, NodeOptions, sweep, wait_for};

/// What a running cluster has on the host.
struct Footprint {
    id: String,
    dir: PathBuf,
    processes: Vec<Process>,
}

#[derive(Clone, Debug)]
struct Process {
    pid: i32,
    parent: i32,
    start_time: String,
    command: String,
}

impl Process {
    fn read(pid: i32) -> Option<Self> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let command = String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/cmdline")).ok()?).into_owned();
        if fields[0] == "Z" {
            return None;
        }
        Some(Self { pid, parent: fields[1].parse().ok()?, start_time: fields[19].into(), command })
    }

    fn is_alive(&self) -> bool {
        Self::read(self.pid).is_some_and(|now| now.start_time == self.start_time)
    }
}

impl Footprint {
    /// Its processes are those that name it or are on its network, and their descendants.
    fn of(id: &str) -> Self {
        let pids = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let mut others: Vec<_> = pids.filter_map(Process::read).collect();
        let keeper = others.iter().rfind(|p| p.command.contains("keeper.sh\0") && p.command.contains(id)).unwrap();
        let dir = keeper.command.split('\0').find(|word| word.ends_with(id)).unwrap().into();
        let network = |process: &Process| fs::read_link(format!("/proc/{}/ns/net", process.pid)).ok();
        let cluster_network = network(keeper);
        let mut processes: Vec<Process> = Vec::new();
        while let Some(index) = others.iter().position(|p| {
            p.command.contains(id) || network(p) == cluster_network || processes.iter().any(|own| own.pid == p.parent)
        }) {
            processes.push(others.swap_remove(index));
        }
        let footprint = Self { id: id.into(), dir, processes };
        for program in ["etcd", "kube-apiserver", "docker-registry", "systemd-journald"] {
            assert!(footprint.processes.iter().any(|process| process.command.contains(program)), "no {program}");
        }
        assert!(!footprint.cgroups().is_empty() && footprint.dir.exists());
        footprint
    }

    fn cgroups(&self) -> String {
        // Other tests' cgroups vanish while it runs, so its exit status means nothing.
        let found = Command::new("find").args(["/sys/fs/cgroup", "-name", &format!("*{}*", self.id)]).output();
        String::from_utf8(found.unwrap().stdout).unwrap()
    }

    fn assert_gone_within(&self, seconds: u64) {
        wait_for("the cluster to vanish", Duration::from_secs(seconds), || {
            let alive: Vec<_> = self.processes.iter().filter(|process| process.is_alive()).collect();
            ensure!(alive.is_empty(), "processes are left: {alive:?}");
            ensure!(!self.dir.exists(), "its directory is left");
            ensure!(self.cgroups().is_empty(), "cgroups are left: {}", self.cgroups());
            ensure!(!fs::read_to_string("/proc/self/mountinfo")?.contains(&self.id), "mounts are left");
            ensure!(!Path::new("/sys/class/net/bridge0").exists(), "its bridge is on the host");
            Ok(())
        })
        .unwrap();
    }
}

/// `xtask testbed up`, in a process group of its own as if at a terminal.
struct Owner {
    child: Child,
    footprint: Footprint,
}

impl Owner {
    fn start() -> Self {
        let mut child = xtask().arg("up").stdout(Stdio::piped()).process_group(0).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let id = lines.find_map(|line| Some(line.strip_prefix("Cluster ")?.split(' ').next()?.to_owned()));
        Self { child, footprint: Footprint::of(&id.unwrap()) }
    }

    fn xtask(&self, arguments: &[&str]) -> String {
        xtask().args(["--cluster", &self.footprint.id]).args(arguments).text().unwrap()
    }

    fn signal(&self, signal: Signal) {
        killpg(Pid::from_raw(self.child.id().try_into().unwrap()), signal).unwrap();
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn xtask() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_xtask"));
    command.arg("testbed");
    command
}

#[test]
#[ignore = "needs root on Linux"]
fn a_panic_leaves_nothing() {
    let cluster = Cluster::start(ClusterOptions::default()).unwrap();
    let node = cluster.boot(NodeOptions::default()).unwrap();
    let footprint = Footprint::of(cluster.id());
    let unwound = panic::catch_unwind(panic::AssertUnwindSafe(move || {
        let _held = (cluster, node);
        panic!("a test fails");
    }));
    assert!(unwound.is_err());
    footprint.assert_gone_within(0);
}

#[test]
#[ignore = "needs root on Linux"]
fn a_kept_cluster_can_be_explored_and_taken_down() {
    let mut owner = Owner::start();
    assert_eq!(owner.xtask(&["shell", "--", "hostname"]), "node1\n");
    assert_eq!(owner.xtask(&["kubectl", "-n", "default", "get", "services", "-o", "name"]), "service/kubernetes\n");
    owner.xtask(&["down"]);
    assert!(owner.child.wait().unwrap().success());
    owner.footprint.assert_gone_within(0);
}

#[test]
#[ignore = "needs root on Linux"]
fn ctrl_c_and_sigkill_leave_nothing() {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let owner = Owner::start();
        owner.signal(signal);
        owner.footprint.assert_gone_within(30);
    }
}

#[test]
#[ignore = "needs root on Linux"]
fn a_sweep_does_the_work_of_a_killed_janitor() {
    let mut owner = Owner::start();
    let is_janitor = |p: &&Process| p.command.contains("janitor.sh\0") && p.parent.cast_unsigned() == owner.child.id();
    let janitor = owner.footprint.processes.iter().find(is_janitor).unwrap();
    kill(Pid::from_raw(janitor.pid), Signal::SIGKILL).unwrap();
    wait_for("the janitor to die", Duration::from_secs(10), || {
        ensure!(!janitor.is_alive(), "it lives");
        Ok(())
    })
    .unwrap();
    sweep().unwrap();
    assert_eq!(owner.xtask(&["shell", "--", "hostname"]), "node1\n", "a cluster with a live owner is not swept");

    owner.signal(Signal::SIGKILL);
    owner.child.wait().unwrap();
    sweep().unwrap();
    owner.footprint.assert_gone_within(30);
}
