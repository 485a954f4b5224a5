//! A long-running child inside the sandbox, with a log.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail};

use super::Sandbox;
use crate::program::tail;
use crate::wait::{TIMEOUT, wait_while};

/// Killed when dropped.
pub(crate) struct Daemon {
    name: String,
    log: PathBuf,
    child: Child,
}

impl Daemon {
    /// Its output goes to `logs/NAME.log`, or its standard output to the end of `stdout` if that is given.
    pub(crate) fn start(sandbox: &Sandbox, name: &str, command: &mut Command, stdout: Option<&Path>) -> Result<Self> {
        let log = sandbox.dir.join(format!("logs/{name}.log"));
        let append = |path: &Path| File::options().create(true).append(true).open(path);
        command.stdin(Stdio::null()).stdout(append(stdout.unwrap_or(&log))?).stderr(append(&log)?);
        let child = sandbox.spawn(command).with_context(|| format!("cannot start {name}"))?;
        Ok(Self { name: name.into(), log, child })
    }

    /// Repeats `attempt` until it succeeds. Fails with the end of the log, and at once if the daemon exits.
    pub(crate) fn wait_for<T>(&mut self, what: &str, attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let running = || match self.child.try_wait()? {
            Some(status) => bail!("{} ended ({status})", self.name),
            None => Ok(()),
        };
        wait_while(what, TIMEOUT, running, attempt).with_context(|| {
            format!("the log of {} ends:\n{}", self.name, tail(&fs::read_to_string(&self.log).unwrap_or_default(), 20))
        })
    }

    pub(crate) fn has_exited(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
