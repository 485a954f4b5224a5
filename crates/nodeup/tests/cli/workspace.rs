//! A scratch directory to run nodeup in.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) const TOKEN: &str = "abcdef.0123456789abcdef";
pub(crate) const MINIMAL: &str = "\
apiVersion: nodeup/v1
kind: NodeConfig
cluster:
  apiServer: https://127.0.0.1:1
  caHash: sha256:1111111111111111111111111111111111111111111111111111111111111111
  bootstrapToken: abcdef.0123456789abcdef
kubelet:
  version: 1.34.3
wait: {timeout: 5s}
";

#[derive(Debug)]
pub(crate) struct RunResult {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl RunResult {
    #[track_caller]
    pub(crate) fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn says(self, words: &[&str]) -> Self {
        for word in words {
            assert!(
                self.stdout.contains(word) || self.stderr.contains(word),
                "no {word:?} in:\n{}{}",
                self.stdout,
                self.stderr
            );
        }
        self
    }

    #[track_caller]
    pub(crate) fn hides(self, word: &str) -> Self {
        assert!(
            !self.stdout.contains(word) && !self.stderr.contains(word),
            "{word:?} in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// The report's changes, each as `ACTION PATH`.
    pub(crate) fn changes(&self) -> Vec<String> {
        let text =
            |change: &Value| format!("{} {}", change["action"].as_str().unwrap(), change["path"].as_str().unwrap());
        self.json()["changes"].as_array().unwrap().iter().map(text).collect()
    }
}

/// The command has a proxy that refuses everything, so that no mistake reaches a real publisher or cloud.
pub(crate) fn nodeup(directory: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nodeup"));
    command.env_clear().envs([("https_proxy", "http://127.0.0.1:1"), ("http_proxy", "http://127.0.0.1:1")]);
    command.env("NODEUP_METADATA_URL", "http://127.0.0.1:1");
    command.current_dir(directory).args(arguments.split_whitespace());
    command
}

pub(crate) fn finish(command: &mut Command, input: &str) -> RunResult {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    RunResult { status: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

pub(crate) struct Workspace(TempDir);

impl Workspace {
    /// Makes a directory that holds `base.yaml`.
    pub(crate) fn new(base: &str) -> Self {
        let workspace = Self(tempfile::tempdir().unwrap());
        workspace.write("base.yaml", base);
        workspace
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    pub(crate) fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        fs::write(self.path(relative), content).unwrap();
    }

    pub(crate) fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    pub(crate) fn has(&self, relative: &str) -> bool {
        self.path(relative).symlink_metadata().is_ok()
    }

    pub(crate) fn mode(&self, relative: &str) -> u32 {
        self.path(relative).metadata().unwrap().mode() & 0o7777
    }

    pub(crate) fn command(&self, arguments: &str) -> Command {
        nodeup(self.0.path(), arguments)
    }

    pub(crate) fn run(&self, arguments: &str) -> RunResult {
        finish(&mut self.command(arguments), "")
    }

    /// Runs with `base.yaml` and a layer over it.
    pub(crate) fn with(&self, layer: &str, arguments: &str) -> RunResult {
        finish(
            &mut self.command(&format!("{arguments} --conf base.yaml --conf -")),
            if layer.is_empty() { "{}" } else { layer },
        )
    }

    /// Every file and link with its inode and change time, and every directory.
    pub(crate) fn snapshot(&self) -> BTreeMap<PathBuf, Option<(u64, i64, i64)>> {
        let (mut seen, mut pending) = (BTreeMap::new(), vec![self.0.path().to_owned()]);
        while let Some(path) = pending.pop() {
            let metadata = path.symlink_metadata().unwrap();
            if metadata.is_dir() {
                pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
            }
            seen.insert(path, (!metadata.is_dir()).then(|| (metadata.ino(), metadata.ctime(), metadata.ctime_nsec())));
        }
        seen
    }
}
