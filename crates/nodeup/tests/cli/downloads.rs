//! The limit on what the cache keeps, and progress on a terminal.

use nodeup_types::Sha256Digest;

use crate::releases::Releases;
use crate::workspace::Workspace;

#[test]
fn the_cache_keeps_this_generation_and_the_one_before() {
    let releases = Releases::start();
    let workspace = Workspace::new(&releases.config());
    for version in ["one", "two", "three", "three"] {
        workspace.with(&releases.layer("runc", version), "--root node").exits(0);
    }
    let has = |content| workspace.has(&format!("node/var/cache/nodeup/v1/blobs/{}", Sha256Digest::of(content)));
    assert_eq!(["one", "two", "three", "kubelet", "shim"].map(has), [false, true, true, true, true]);
}

#[test]
#[cfg(target_os = "linux")]
fn progress_is_drawn_only_on_a_terminal() {
    let releases = Releases::start();
    let workspace = Workspace::new(&releases.config());
    workspace.run("--root piped --conf base.yaml").exits(0).hides("\x1b");
    let mut script = std::process::Command::new("script");
    let command = format!("'{}' --root node --conf base.yaml", env!("CARGO_BIN_EXE_nodeup"));
    script.args(["-qec", &command, "/dev/null"]).env("TERM", "xterm").current_dir(workspace.path(""));
    crate::workspace::finish(&mut script, "").exits(0).says(&["%\x1b[?7h\r\x1b[K"]);
}
