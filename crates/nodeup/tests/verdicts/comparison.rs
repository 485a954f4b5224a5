//! Compares the verdict of `nodeup validate` on a case with that of a real program.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::case::{Case, Verdict};

/// The verdict and the diagnostics of `nodeup validate`.
pub(crate) fn validate(case: &Case) -> (Verdict, String) {
    let config = json!({
        "apiVersion": "nodeup/v1",
        "kind": "NodeConfig",
        "cluster": {
            "apiServer": "https://api.test:6443",
            "caHash": format!("sha256:{}", "0".repeat(64)),
            "bootstrapToken": "abcdef.0123456789abcdef",
        },
        "kubelet": {"version": case.kubelet_version(), "config": case.config, "flags": case.all_flags()},
        "containerd": {"version": case.containerd, "config": case.toml},
        "hooks": case.hooks,
        "files": case.all_files(),
    });
    let mut command = Command::new(env!("CARGO_BIN_EXE_nodeup"));
    command.args(["validate", "--conf", "-", "--output", "json"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(config.to_string().as_bytes()).unwrap();
    let report: Value = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    let diagnostics = report["diagnostics"].as_array().unwrap();
    let verdict = match (report["valid"] == true, diagnostics.is_empty()) {
        (false, _) => Verdict::Error,
        (true, false) => Verdict::Warning,
        (true, true) => Verdict::Ok,
    };
    let words = diagnostics.iter().flat_map(|one| [&one["message"], &one["remedy"]]).filter_map(Value::as_str);
    (verdict, words.collect::<Vec<_>>().join("; "))
}

/// Collects every disagreement, since a run takes too long to stop at the first.
#[derive(Default)]
pub(crate) struct Comparison {
    compared: usize,
    disagreements: Vec<String>,
}

impl Comparison {
    pub(crate) fn add(&mut self, case: &Case, real: Verdict, log: &str) {
        let (ours, messages) = validate(case);
        self.compared += 1;
        if ours != case.is || !messages.contains(&case.says) || real != case.really.unwrap_or(case.is) {
            let end = &log[log.ceil_char_boundary(log.len().saturating_sub(600))..];
            self.disagreements.push(format!("{case:?}\nnodeup: {ours:?} {messages}\nreal: {real:?} {end}"));
        }
    }

    pub(crate) fn finish(self) {
        assert!(self.compared > 0, "no case is for this version");
        assert!(self.disagreements.is_empty(), "{}", self.disagreements.join("\n\n"));
    }
}
