//! Runs other programs, with errors that name the program and quote what it said.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::{env, thread};

use anyhow::{Context, Result, ensure};

/// Where root finds programs. `sudo` and CI runners often leave the `sbin` directories out of `PATH`.
pub const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Finds a program in the caller's `PATH` or in [`SYSTEM_PATH`].
pub fn find(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).chain(env::split_paths(SYSTEM_PATH)).map(|dir| dir.join(name)).find(|file| file.is_file())
}

/// Ways to run a [`Command`] that treat a non-zero exit as an error.
pub trait Run {
    /// Returns its standard output.
    fn text(&mut self) -> Result<String>;

    /// Gives it `input` and returns its standard output.
    fn feed(&mut self, input: &[u8]) -> Result<String>;

    /// Lets it use the terminal.
    fn show(&mut self) -> Result<()>;
}

impl Run for Command {
    fn text(&mut self) -> Result<String> {
        let output = self.stdin(Stdio::null()).output().with_context(|| format!("cannot start {}", describe(self)))?;
        stdout_text(&describe(self), output)
    }

    fn feed(&mut self, input: &[u8]) -> Result<String> {
        self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self.spawn().with_context(|| format!("cannot start {}", describe(self)))?;
        let mut stdin = child.stdin.take().context("the child has no standard input")?;
        let output = thread::scope(|scope| {
            // A program that stops reading explains itself better than the broken pipe does.
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output()
        })?;
        stdout_text(&describe(self), output)
    }

    fn show(&mut self) -> Result<()> {
        let status = self.status().with_context(|| format!("cannot start {}", describe(self)))?;
        ensure!(status.success(), "{} failed ({status})", describe(self));
        Ok(())
    }
}

/// The standard output of a finished program, or an error that quotes it if it failed.
pub fn stdout_text(what: &str, output: Output) -> Result<String> {
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{what} failed ({}):\n{}", output.status, tail(&format!("{stdout}{stderr}"), 60));
    Ok(stdout)
}

/// The last `count` lines of `text`.
pub fn tail(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

fn describe(command: &Command) -> String {
    let words: Vec<_> = std::iter::once(command.get_program())
        .chain(command.get_args())
        .map(|word| word.to_string_lossy())
        .map(|word| if word.contains('\n') { "<script>".into() } else { word })
        .collect();
    format!("`{}`", words.join(" "))
}
