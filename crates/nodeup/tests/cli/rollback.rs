//! `rollback` needs no cache, source or network, and a hold lasts for as long as it should.

use std::fs;

use flate2::read::GzDecoder;
use nodeup_types::Sha256Digest;

use crate::root::{apply, set_up};
use crate::workspace::Workspace;

const KUBELET: &str = "node/usr/local/bin/kubelet";
const ROLLBACK: &str = "rollback --root node";

fn sourced(pods: usize) -> String {
    format!(
        "files: [{{path: /etc/agent.conf, content: {{file: /srv/agent.conf}}}}]\nkubelet: {{config: {{maxPods: {pods}}}}}"
    )
}

#[track_caller]
fn assert_has(workspace: &Workspace, root: &str, content: &str, pods: usize) {
    assert_eq!(workspace.read(&format!("{root}/etc/agent.conf")), content);
    assert!(workspace.read(&format!("{root}/var/lib/kubelet/config.yaml")).contains(&format!("maxPods: {pods}\n")));
}

#[test]
fn a_file_is_rolled_back_to_what_its_source_gave_then_and_stays_there() {
    let (_releases, workspace) = set_up();
    for (content, pods) in [("good", 61), ("bad", 62)] {
        workspace.write("node/srv/agent.conf", content);
        apply(&workspace, &sourced(pods));
    }
    workspace.run(ROLLBACK).exits(0);
    assert_has(&workspace, "node", "good", 61);
    apply(&workspace, &sourced(62)).says(&["rolled back by request"]);
    assert_has(&workspace, "node", "good", 61);

    // A secret that is renewed still reaches a node that is held.
    workspace.write("node/srv/agent.conf", "renewed");
    apply(&workspace, &sourced(62)).says(&["rolled back by request"]);
    assert_has(&workspace, "node", "renewed", 61);
}

#[test]
fn a_change_of_a_source_alone_is_a_generation_and_is_held_until_the_source_changes() {
    let (_releases, workspace) = set_up();
    for (content, pods) in [("good", 61), ("good", 62), ("bad", 62)] {
        workspace.write("node/srv/agent.conf", content);
        apply(&workspace, &sourced(pods));
    }
    workspace.run(ROLLBACK).exits(0);
    workspace.with(&sourced(62), "--root node --dry-run --exit-code").exits(0);
    apply(&workspace, &sourced(62)).says(&["change the config or its sources"]);
    assert_has(&workspace, "node", "good", 62);
    workspace.write("node/srv/agent.conf", "mended");
    apply(&workspace, &sourced(62)).hides("rolled back");
    assert_has(&workspace, "node", "mended", 62);
}

#[test]
fn the_old_programs_come_back_without_the_cache_and_after_a_write_in_place() {
    for spoil in [
        (|workspace| fs::remove_dir_all(workspace.path("node/var/cache/nodeup")).unwrap()) as fn(&Workspace),
        |workspace| workspace.write(KUBELET, "overwritten"),
    ] {
        let (releases, workspace) = set_up();
        apply(&workspace, "");
        spoil(&workspace);
        apply(&workspace, &releases.layer("kubelet", "newer"));
        fs::remove_dir_all(workspace.path("node/var/cache/nodeup")).unwrap();
        let requests = releases.requests();
        workspace.run(ROLLBACK).exits(0);
        assert_eq!((workspace.read(KUBELET), releases.requests()), ("kubelet".into(), requests));
    }
}

#[test]
fn a_rollback_that_changed_nothing_leaves_no_hold() {
    let (releases, workspace) = set_up();
    apply(&workspace, "");
    let upgrade = releases.layer("kubelet", "newer");
    apply(&workspace, &upgrade);
    for directory in ["cache/nodeup/v1/blobs", "lib/nodeup/originals"] {
        fs::remove_file(workspace.path(&format!("node/var/{directory}/{}", Sha256Digest::of("kubelet")))).unwrap();
    }
    workspace.run(ROLLBACK).says(&["cannot download kubelet"]);
    apply(&workspace, &upgrade).hides("rolled back");
    workspace.run("status --root node").says(&["Generation    2"]).hides("rolled back");
}

#[test]
fn a_hold_goes_by_what_the_config_says_and_not_by_what_an_agent_makes_of_it() {
    let (_releases, workspace) = set_up();
    apply(&workspace, "");
    apply(&workspace, "kubelet: {config: {maxPods: 7, podPidsLimit: 99}}");
    workspace.run(ROLLBACK).exits(0);
    let path = "node/var/lib/nodeup/state.json";
    let mut state: serde_json::Value = serde_json::from_str(&workspace.read(path)).unwrap();
    state["history"]["rejected"]["fingerprint"] = Sha256Digest::of("another agent's plan").to_string().into();
    workspace.write(path, state.to_string());

    let respelled = "kubelet: {config: {podPidsLimit: 99}}  # more\n---\nkubelet:\n  config:\n    maxPods: 7";
    apply(&workspace, respelled).says(&["rolled back by request"]);
    apply(&workspace, "kubelet: {config: {maxPods: 8}}").hides("rolled back");
}

const STORED_CONFIG: &str = "--facts debian-13-amd64 --conf first.yaml --conf second.yaml";

/// The release `7425cb7` applied `first.yaml` to both trees and then `second.yaml` over it, and rolled `held` back.
fn stored_by_the_first_release() -> Workspace {
    let workspace = Workspace::new("");
    let stored = include_bytes!("../../../../testdata/state/7425cb7.tar.gz");
    tar::Archive::new(GzDecoder::new(&stored[..])).unpack(workspace.path("")).unwrap();
    workspace
}

/// In each folder, that release applied `first.yaml`, then `held.yaml` over it, and rolled back. All of these configs
/// have parts that render differently now.
#[test]
fn a_hold_of_the_first_release_stays_however_its_config_renders_now() {
    let workspace = Workspace::new("");
    let stored = include_bytes!("../../../../testdata/state/7425cb7-holds.tar.gz");
    tar::Archive::new(GzDecoder::new(&stored[..])).unpack(workspace.path("")).unwrap();
    for case in ["tuning", "hidden-file", "runtime", "sysctl", "many", "hook-secret", "old-hook-secret"] {
        let run = format!("--root {case} --facts debian-13-amd64 --conf {case}/first.yaml --dry-run");
        workspace.run(&format!("{run} --conf {case}/held.yaml")).exits(0).says(&["rolled back by request"]);
        workspace.run(&run).exits(0).hides("rolled back");
    }

    // What is added to the held config may be its fix.
    for mend in
        ["files: [{path: /etc/new, content: a}]", "sysctls: {vm.swappiness: 1}", "containerd: {config: oom_score = 1}"]
    {
        workspace.write("mend.yaml", mend);
        let layers = "--conf many/first.yaml --conf many/held.yaml --conf mend.yaml";
        workspace.run(&format!("--root many --facts debian-13-amd64 {layers} --dry-run")).exits(0).hides("rolled back");
    }
}

#[test]
fn a_hold_of_the_first_release_ends_when_the_fix_comes_with_the_new_agent() {
    let workspace = stored_by_the_first_release();
    workspace.write("second.yaml", "kubelet: {config: {maxPods: 63}}");
    workspace.run(&format!("--root held {STORED_CONFIG}")).exits(0).hides("rolled back");
    assert_has(&workspace, "held", "second", 63);
}

#[test]
fn what_the_first_release_stored_keeps_its_hold_and_can_be_rolled_back() {
    let workspace = stored_by_the_first_release();
    let held = workspace.run(&format!("--root held {STORED_CONFIG}"));
    held.exits(0).says(&["generation 2, which was rolled back by request"]);
    assert_eq!(workspace.read("held/usr/local/bin/kubelet"), "kubelet 1");

    workspace.run("rollback --root upgraded").exits(0);
    assert_has(&workspace, "upgraded", "first", 61);
    assert_eq!(workspace.read("upgraded/usr/local/bin/kubelet"), "kubelet 1");
    workspace.run("reset --root upgraded --yes").exits(0);
    assert_eq!(workspace.read("upgraded/etc/motd"), "the OS's");
}
