//! Every input has a limit, and a signal ends every wait.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::Context;
use nodeup_testbed::wait_for;

use crate::root::{apply, set_up};
use crate::workspace::{MINIMAL, Workspace, finish};

#[test]
fn a_json_file_is_a_layer_and_one_that_was_cut_to_nothing_is_refused() {
    let (releases, workspace) = set_up();
    workspace.write("layers/10-base.yaml", releases.config());
    workspace.write("layers/20-agent.yml", "files: [{path: /etc/agent.conf, content: x}]");
    workspace.write("layers/30-pods.json", r#"{"kubelet": {"config": {"maxPods": 61}}}"#);
    workspace.run("--root node --conf layers").exits(0);
    assert!(workspace.read("node/var/lib/kubelet/config.yaml").contains("maxPods: 61"));
    for blank in ["", "\u{feff}\r\n"] {
        workspace.write("layers/20-agent.yml", blank);
        workspace.run("--root node --conf layers").exits(2).says(&["20-agent.yml is empty"]);
        assert!(workspace.has("node/etc/agent.conf"));
    }
    workspace.run("--root node --conf layers/10-base.yaml --conf -").exits(2).says(&["<stdin> is empty"]);
}

#[test]
fn a_file_that_is_empty_or_past_its_limit_is_refused_by_name() {
    let workspace = Workspace::new(MINIMAL);
    workspace.write("empty", "");
    workspace.with("", "render --facts empty").exits(2).says(&["empty"]);
    fs::File::create(workspace.path("huge")).unwrap().set_len(200 << 20).unwrap();
    workspace.with("", "validate --facts huge").exits(2).says(&["huge", "8 MiB"]);
    workspace.run("fleet --dry-run --kubeconfig huge").exits(2).says(&["huge", "8 MiB"]);
}

#[test]
fn sigterm_ends_the_wait_for_the_standard_input() {
    let workspace = Workspace::new(MINIMAL);
    let mut child = workspace.command("--root node --conf -").stdin(Stdio::piped()).spawn().unwrap();
    // This is more than a pipe holds, so nodeup is reading by the end of it.
    child.stdin.as_mut().unwrap().write_all(&vec![b'\n'; 2 << 20]).unwrap();
    finish(Command::new("kill").arg(child.id().to_string()), "").exits(0);
    let status = wait_for("its end", Duration::from_secs(60), || child.try_wait()?.context("it runs"));
    assert!(!status.unwrap().success());
}

#[test]
fn a_failed_source_leaves_a_secret_as_it_is_and_one_that_gives_nothing_has_failed() {
    let (_releases, workspace) = set_up();
    let layer = "files: [{path: /etc/token, secret: true, content: {file: /srv/token}}]";
    workspace.write("node/srv/token", "zq7");
    apply(&workspace, layer);
    workspace.write("node/srv/token", "\n");
    apply(&workspace, layer).says(&["keeping /etc/token as it is", "is empty"]);
    assert_eq!(workspace.read("node/etc/token"), "zq7");
}
