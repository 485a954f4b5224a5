//! Commands that do not depend on the caller's environment.

use std::path::Path;
use std::process::Command;

use crate::program::SYSTEM_PATH;

/// A command that inherits nothing from the caller's environment, such as proxies and credentials.
pub(crate) fn clean(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env_clear().env("PATH", SYSTEM_PATH).env("LANG", "C.UTF-8").current_dir("/");
    command
}

pub(crate) fn script(name: &str, text: &str) -> Command {
    let mut command = clean("bash");
    command.args(["--norc", "-c", text, name]);
    command
}

pub(crate) fn on_network_of(pid: u32, program: &Path) -> Command {
    let mut command = clean("nsenter");
    command.arg(format!("--net=/proc/{pid}/ns/net")).arg(program);
    command
}
