//! Runs a program with a timeout, and collects its output.

use std::ffi::OsStr;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use crate::{Error, Lock, cannot};

/// The timeout for a program that should finish at once.
pub const SHORT_TIMEOUT: Duration = Duration::from_secs(90);
/// The timeout for a download or an install, which gives up by itself if its server stops sending.
pub const LONG_TIMEOUT: Duration = Duration::from_secs(3600);
const LOG_EVERY: Duration = Duration::from_secs(15);
/// How long output is still read after the exit. A daemon that the program started may keep the pipes open.
const OUTPUT_GRACE: Duration = Duration::from_millis(200);
pub const LARGEST_OUTPUT: u64 = 256 << 20;
const LINES_QUOTED: usize = 10;

pub struct Program {
    name: String,
    command: Command,
    has_group: bool,
}

/// Kills a process group when it is dropped.
struct ProcessGroup(Option<Pid>);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.0.inspect(|group| _ = killpg(*group, Signal::SIGKILL));
    }
}

/// The exit status and the output of a program that has ended.
pub struct Output {
    name: String,
    pub status: ExitStatus,
    /// The raw bytes of its standard output.
    pub output: Vec<u8>,
    pub(crate) stdout: String,
    pub stderr: String,
}

impl Program {
    /// Prepares a system tool. It runs in the C locale, so that its error messages can be recognized.
    pub fn new<S: AsRef<str>>(name: &str, arguments: impl IntoIterator<Item = S>) -> Self {
        let mut command = Command::new(name);
        arguments.into_iter().for_each(|argument| _ = command.arg(argument.as_ref()));
        command.env("LC_ALL", "C").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.kill_on_drop(true);
        Self { name: name.to_owned(), command, has_group: false }
    }

    /// Prepares a program that the config names. It keeps the locale, and its children are killed if it is interrupted.
    pub fn user_defined<S: AsRef<str>>(name: &str, arguments: impl IntoIterator<Item = S>) -> Self {
        let mut program = Self::new(name, arguments);
        program.command.env_clear().envs(std::env::vars_os()).process_group(0);
        Self { has_group: true, ..program }
    }

    /// Prepares a program that an operator has chosen, and that may talk to the terminal.
    pub fn interactive<S: AsRef<str>>(name: &str, arguments: impl IntoIterator<Item = S>) -> Self {
        let mut program = Self::new(name, arguments);
        program.command.env_clear().envs(std::env::vars_os()).stdin(Stdio::inherit()).stderr(Stdio::inherit());
        program
    }

    pub fn environment(mut self, variables: &[(impl AsRef<OsStr>, impl AsRef<OsStr>)]) -> Self {
        self.command.envs(variables.iter().map(|(name, value)| (name, value)));
        self
    }

    /// The program shares the lock, so that it stays held if nodeup is killed and the program runs on.
    pub fn holding(self, lock: &Lock) -> Result<Self, Error> {
        let shared = lock.directory.try_clone().map_err(cannot("share a lock with", &self.name))?;
        Ok(self.input(shared))
    }

    pub(crate) fn input(mut self, input: impl Into<Stdio>) -> Self {
        self.command.stdin(input);
        self
    }

    /// Fails if the program cannot start, times out or prints too much. For its exit status, see [`Output::success`].
    pub async fn run(self, timeout: Duration) -> Result<Output, Error> {
        let Self { name, mut command, has_group } = self;
        let mut child = command.spawn().map_err(cannot("run", &name))?;
        let mut group =
            ProcessGroup(if has_group { child.id().map(|id| Pid::from_raw(id.cast_signed())) } else { None });
        // `command` holds the reading end of the input pipe, and a writer must notice when the program is gone.
        drop(command);
        let (mut stdout, mut stderr, start) = (Vec::new(), Vec::new(), Instant::now());
        let status = {
            let pipes = (child.stdout.take(), child.stderr.take());
            let mut reading =
                std::pin::pin!(async { tokio::join!(drain(pipes.0, &mut stdout), drain(pipes.1, &mut stderr)) });
            let mut is_read = false;
            let status = loop {
                tokio::select! {
                    status = child.wait() => break status.map_err(cannot("wait for", &name))?,
                    _ = &mut reading, if !is_read => is_read = true,
                    () = tokio::time::sleep(LOG_EVERY.min(timeout.saturating_sub(start.elapsed()))) => {
                        if start.elapsed() >= timeout {
                            return Err(Error::Failed(format!("{name} did not end in {}s", timeout.as_secs())));
                        }
                        tracing::info!("waiting for {name}");
                    }
                }
            };
            group.0 = None;
            if !is_read {
                _ = tokio::time::timeout(OUTPUT_GRACE, reading).await;
            }
            status
        };
        if stdout.len() as u64 > LARGEST_OUTPUT {
            return Err(Error::Failed(format!("{name} printed more than the limit of {} MiB", LARGEST_OUTPUT >> 20)));
        }
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ok(Output { name, status, stdout: text(&stdout), stderr: text(&stderr), output: stdout })
    }
}

async fn drain(pipe: Option<impl AsyncRead + Unpin>, bytes: &mut Vec<u8>) {
    if let Some(pipe) = pipe {
        _ = pipe.take(LARGEST_OUTPUT + 1).read_to_end(bytes).await;
    }
}

impl Output {
    /// Returns the standard output or, if the program failed, a message with its exit status and last lines.
    pub fn success(&self) -> Result<&str, String> {
        if self.status.success() {
            return Ok(&self.stdout);
        }
        let output = if self.stderr.trim().is_empty() { &self.stdout } else { &self.stderr };
        Err(format!("{} failed with {}{}", self.name, self.status, quote(output)))
    }
}

/// Returns the last lines of an output, indented to follow a message, and with the logins in URLs redacted.
pub fn quote(output: &str) -> String {
    let lines: Vec<&str> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    let word = |word: &str| if word.contains("://") { nodeup_types::redact_url(word) } else { word.to_owned() };
    let line =
        |line: &&str| line.split(' ').map(word).collect::<Vec<_>>().join(" ").chars().take(400).collect::<String>();
    lines.iter().skip(lines.len().saturating_sub(LINES_QUOTED)).map(|text| format!("\n  | {}", line(text))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_failure_is_quoted_without_its_login_and_a_hang_ends() {
        let script = "echo 'no https://user:hunter2@a.test/x' >&2; exit 3";
        let cause = Program::new("sh", ["-c", script]).run(SHORT_TIMEOUT).await.unwrap().success().unwrap_err();
        assert!(cause.contains("a.test/x") && cause.contains('3') && !cause.contains("hunter2"), "{cause}");
        assert!(Program::new("sleep", ["600"]).run(Duration::from_millis(10)).await.is_err());
    }
}
