//! The same files and script, for each program that may read user data.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use clap::ValueEnum;
use nodeup_render::quote::shell_word;
use serde_json::{Value, json};

pub(super) const DIRECTORY: &str = "/etc/nodeup";
const SCRIPT: &str = "/etc/nodeup/bootstrap.sh";
const SCRIPT_HEAD: &str = "#!/bin/sh\nset -eu\n\n";
const BOOTSTRAP_UNIT: &str = include_str!("../../../../systemd/nodeup-bootstrap.service");
/// The newest that Ignition 2.14 reads. Later releases read it too.
const IGNITION_SPEC: &str = "3.3.0";

/// A file that only root may read.
pub(super) struct File {
    pub(super) path: String,
    pub(super) bytes: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    CloudInit,
    Ignition,
    Shell,
}

impl Format {
    pub(super) fn write(self, mut files: Vec<File>, script: &str, starts_early: bool) -> String {
        if self != Self::Shell {
            files.push(File { path: SCRIPT.into(), bytes: [SCRIPT_HEAD, script].concat().into_bytes() });
        }
        match self {
            Self::CloudInit if starts_early => cloud_config(&files) + &early_commands(),
            Self::CloudInit => cloud_config(&files) + &format!("runcmd:\n- [/bin/sh, {SCRIPT}]\n"),
            Self::Ignition => ignition(&files),
            Self::Shell => shell(&files, script),
        }
    }
}

/// Text that every YAML reader, and every cloud's API, passes on unchanged as a block.
fn as_plain_text(bytes: &[u8]) -> Option<&str> {
    let is_plain = bytes.iter().all(|&byte| byte == b'\n' || (b' '..=b'~').contains(&byte));
    let is_trimmed = bytes.strip_suffix(b"\n").is_some_and(|body| !body.is_empty() && body.trim_ascii() == body);
    str::from_utf8(bytes).ok().filter(|_| is_plain && is_trimmed)
}

fn cloud_config(files: &[File]) -> String {
    let mut text = String::from("#cloud-config\nwrite_files:\n");
    for File { path, bytes } in files {
        text += &format!("- path: {path}\n  permissions: \"0600\"\n");
        match as_plain_text(bytes) {
            Some(content) => {
                text += "  content: |\n";
                text.extend(content.lines().flat_map(|line| [if line.is_empty() { "" } else { "    " }, line, "\n"]));
            }
            None => text += &format!("  encoding: b64\n  content: \"{}\"\n", STANDARD.encode(bytes)),
        }
    }
    text
}

/// `bootcmd` comes before `write_files`, so it only queues a unit, which runs once cloud-init's network stage has set
/// up the disks, the host name and the files. `runcmd` waits for that unit, and runs the script itself if that fails.
fn early_commands() -> String {
    let (unit, install) = ("nodeup-early.service", format!("/bin/sh {SCRIPT}"));
    format!(
        "bootcmd:
- >-
  cloud-init-per instance nodeup systemd-run --no-block --remain-after-exit --unit={unit}
  -p Type=oneshot -p StandardError=journal+console
  -p 'After=cloud-config.target dbus.service network-online.target time-sync.target'
  {install}
runcmd:
- systemctl start {unit} || {install}
"
    )
}

/// Ignition could fetch the agent itself, but from one source and for one architecture.
fn ignition(files: &[File]) -> String {
    let file = |File { path, bytes }: &File| {
        let source = format!("data:;base64,{}", STANDARD.encode(bytes));
        json!({"path": path, "mode": 0o600, "overwrite": true, "contents": {"source": source}})
    };
    let config = json!({
        "ignition": {"version": IGNITION_SPEC},
        "storage": {"files": files.iter().map(file).collect::<Value>()},
        "systemd": {"units": [{"name": "nodeup-bootstrap.service", "enabled": true, "contents": BOOTSTRAP_UNIT}]},
    });
    format!("{config}\n")
}

/// `printf` is built into the shell, so the content is on no command line.
fn shell(files: &[File], script: &str) -> String {
    let mut text = format!("{SCRIPT_HEAD}mkdir -p {DIRECTORY}\n");
    for File { path, bytes } in files {
        let content = match as_plain_text(bytes) {
            Some(content) => format!("printf %s {}", shell_word(content)),
            None => format!("printf %s {} | base64 -d", shell_word(&STANDARD.encode(bytes))),
        };
        text += &format!("(umask 077 && {content} >{path}.new)\nmv {path}.new {path}\n");
    }
    text + "\n" + script
}
