//! `pin`, `schema`, `completions` and `man` through the binary, and the manual's pages.
#![cfg(test)]

mod docs;
mod guides;
mod manual;
mod pages;
mod pin;
#[cfg(target_os = "linux")]
mod publishers;
mod server;

use std::path::Path;
use std::process::Command;

const NODEUP: &str = env!("CARGO_BIN_EXE_nodeup");

const CLUSTER: &str = "\
apiVersion: nodeup/v1
kind: NodeConfig
cluster:
  apiServer: https://api.test:6443
  caHash: sha256:00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff
  bootstrapToken: k3x9qa.w7m2zp5vj8r4tn6c
";

#[derive(Debug)]
struct RunResult {
    status: i32,
    stdout: String,
    stderr: String,
}

/// A request for anything but loopback goes to a proxy that is not there.
fn command(directory: &Path) -> Command {
    let mut command = Command::new(NODEUP);
    command.env_clear().envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, "http://127.0.0.1:0")));
    command.env("NODEUP_METADATA_URL", "http://127.0.0.1:1").current_dir(directory);
    command
}

fn nodeup(directory: &Path, arguments: &str) -> RunResult {
    let output = command(directory).args(arguments.split(' ')).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    RunResult { status: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}
