//! The namespaces and the directory of one cluster, and the guarantee that they go away.
//!
//! The owner holds the only write end of a pipe. When that closes, by `Drop` or by death, the *keeper* exits and
//! takes its PID namespace with it, and the *janitor* removes the cgroups and the directory. No namespace has a
//! name and no mount is made in the host's. If the janitor is killed too, the next [`sweep`] does its work.

mod cgroups;
mod commands;
mod daemon;

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, PipeWriter};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;

use anyhow::{Context, Result, anyhow};
use nix::sched::{CloneFlags, setns, unshare};

pub(super) use self::cgroups::Cgroups;
pub(super) use self::commands::{clean, on_network_of, script};
pub(super) use self::daemon::Daemon;
use super::digest::random_hex;
use super::network::{BALANCER, GATEWAY, PUBLIC_REGISTRY};
use crate::program::Run;

const JANITOR: &str = include_str!("janitor.sh");

pub(super) struct Sandbox {
    pub(super) id: String,
    pub(super) dir: PathBuf,
    pub(super) cgroups: Cgroups,
    keeper_pid: u32,
    _owner_pipe: OwnerPipe,
    _lock: File,
}

/// The pipe, and the processes that wait for it to close.
struct OwnerPipe {
    writer: Option<PipeWriter>,
    watchers: Vec<Child>,
}

impl Drop for OwnerPipe {
    fn drop(&mut self) {
        self.writer = None;
        for watcher in &mut self.watchers {
            let _ = watcher.wait();
        }
    }
}

impl Sandbox {
    pub(super) fn create() -> Result<Self> {
        sweep()?;
        let id = random_hex(8)?;
        let (reader, writer) = io::pipe()?;
        let mut owner_pipe = OwnerPipe { writer: Some(writer), watchers: Vec::new() };

        let dir = clusters_dir()?.join(&id);
        // The lock keeps sweeps away. The janitor shares it, as its standard output, for as long as it lives.
        let lock = create_locked(&dir)?;
        let janitor = script("janitor.sh", JANITOR)
            .arg(&dir)
            .stdin(reader.try_clone()?)
            .stdout(lock.try_clone()?)
            .process_group(0)
            .spawn();
        owner_pipe.watchers.push(janitor.context("cannot start bash")?);
        for name in ["boots", "disks", "logs", "memory"] {
            fs::create_dir(dir.join(name))?;
        }

        let (cgroups, holder) = Cgroups::claim(&id, &reader)?;
        owner_pipe.watchers.extend(holder);

        let log = dir.join("logs/keeper.log");
        let mut keeper = clean("unshare")
            .args(["--pid", "--net", "--mount", "--fork", "--kill-child"])
            .args(["bash", "-c", include_str!("keeper.sh"), "keeper.sh"])
            .arg(&dir)
            .args([GATEWAY, PUBLIC_REGISTRY, BALANCER].map(|address| address.to_string()))
            .stdin(reader)
            .stdout(Stdio::piped())
            .stderr(File::create(&log)?)
            .process_group(0)
            .spawn()
            .context("cannot start unshare")?;
        let stdout = keeper.stdout.take();
        owner_pipe.watchers.push(keeper);
        let line = stdout.and_then(|stdout| BufReader::new(stdout).lines().next()?.ok());
        let keeper_pid = line.and_then(|line| line.parse::<u32>().ok()).with_context(|| {
            let cause = fs::read_to_string(&log).unwrap_or_default();
            format!("cannot make the cluster's namespaces: {}; a container must be privileged for this", cause.trim())
        })?;
        fs::write(dir.join("keeper.pid"), keeper_pid.to_string())?;
        Ok(Self { id, dir, cgroups, keeper_pid, _owner_pipe: owner_pipe, _lock: lock })
    }

    /// A tmpfs that is mounted only inside the sandbox.
    pub(super) fn memory(&self) -> PathBuf {
        self.dir.join("memory")
    }

    pub(super) fn namespace(&self, kind: &str) -> String {
        format!("/proc/{}/ns/{kind}", self.keeper_pid)
    }

    /// A host program that runs on the cluster's network.
    pub(super) fn command(&self, program: impl AsRef<Path>) -> Command {
        on_network_of(self.keeper_pid, program.as_ref())
    }

    /// Calls `work` on the cluster's network. Its sockets stay there.
    pub(super) fn on_network<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.inside(&["net"], work)
    }

    /// Calls `work` where it sees [`Self::memory`].
    pub(super) fn with_mounts<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.inside(&["mnt"], work)
    }

    /// Starts a child that dies with the cluster. The caller must reap it, or the keeper cannot finish exiting.
    fn spawn(&self, command: &mut Command) -> Result<Child> {
        self.inside(&["net", "pid", "mnt"], || Ok(command.process_group(0).spawn()?))
    }

    /// Namespaces belong to threads, so a short-lived one can enter them while the others stay outside.
    fn inside<T: Send>(&self, kinds: &[&str], work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let enter = || {
            unshare(CloneFlags::CLONE_FS)?;
            for kind in kinds {
                let namespace = File::open(self.namespace(kind)).context("the cluster's namespaces are gone")?;
                setns(namespace, CloneFlags::empty()).with_context(|| format!("cannot enter the {kind} namespace"))?;
            }
            work()
        };
        thread::scope(|scope| scope.spawn(enter).join()).map_err(|_| anyhow!("a testbed thread panicked"))?
    }
}

/// Removes what is left of clusters whose owner and janitor are both dead.
pub fn sweep() -> Result<()> {
    let (clusters, _lock) = lock_clusters()?;
    for entry in fs::read_dir(clusters)? {
        let dir = entry?.path();
        if File::open(&dir).is_ok_and(|dir| dir.try_lock().is_ok()) {
            clean_up(&dir)?;
        }
    }
    Ok(())
}

/// Removes `dir` and the cgroups recorded in it, once their processes have died.
pub(super) fn clean_up(dir: &Path) -> Result<()> {
    script("janitor.sh", JANITOR)
        .arg(dir)
        .text()
        .map(drop)
        .with_context(|| format!("cannot clean up {}", dir.display()))
}

pub(super) fn clusters_dir() -> Result<PathBuf> {
    Ok(crate::state_dir::state_dir()?.join("clusters"))
}

fn lock_clusters() -> Result<(PathBuf, File)> {
    let clusters = clusters_dir()?;
    fs::create_dir_all(&clusters).with_context(|| format!("cannot create {}; run as root", clusters.display()))?;
    let lock = File::open(&clusters)?;
    lock.lock()?;
    Ok((clusters, lock))
}

fn create_locked(dir: &Path) -> Result<File> {
    // A sweep must not see the directory before it is locked.
    let _no_sweep = lock_clusters()?;
    fs::create_dir(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    let lock = File::open(dir)?;
    lock.lock()?;
    Ok(lock)
}
