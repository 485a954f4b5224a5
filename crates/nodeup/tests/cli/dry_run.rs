use serde_json::json;

use crate::releases::Releases;
use crate::workspace::{MINIMAL, TOKEN, Workspace, finish};

#[test]
fn a_dry_run_changes_nothing_however_its_flag_is_spelled_or_placed() {
    let releases = Releases::start();
    let workspace = Workspace::new(&releases.config());
    let before = workspace.snapshot();
    let spellings = [
        "--dry-run",
        "-dry-run",
        "--dryrun",
        "-dryrun",
        "--dryrun=true",
        "-dryrun=1",
        "--target=dryrun",
        "-target dryrun",
    ];
    let commands = [
        ("", "--root node"),
        ("apply", "--root node"),
        ("install", "--root node"),
        ("render", "--out golden"),
        ("validate", ""),
    ];
    for flag in spellings.into_iter().chain(["--dry-run=false --dry-run", "--dryrun --target=direct"]) {
        for (command, place) in commands {
            workspace.run(&format!("{flag} {command} --conf base.yaml {place}")).exits(0);
            workspace.run(&format!("{place} --conf base.yaml {command} {flag}")).exits(0);
        }
    }
    for mistake in [
        "--dry_run",
        "--DRY-RUN",
        "dry-run",
        "-- --dry-run",
        "--dry-run yes",
        "--dry-run=maybe",
        "--dry",
        "--exit-code",
        "–dry-run",
    ] {
        workspace.run(&format!("--conf base.yaml --root node {mistake}")).exits(2);
    }
    assert!(workspace.snapshot() == before && releases.requests().is_empty());
}

#[test]
fn the_exit_code_tells_whether_anything_would_change() {
    let workspace = Workspace::new(MINIMAL);
    let against = "--dry-run --against base.yaml";
    workspace.with("", &format!("{against} --exit-code")).exits(0).says(&["No changes."]);
    workspace.with("kubelet: {flags: {v: 2}}", against).exits(0);
    workspace.with("kubelet: {flags: {v: 2}}", &format!("{against} --exit-code")).exits(3);
    workspace.with("kubelet: {flags: 2}", &format!("{against} --exit-code")).exits(2);
}

#[test]
fn the_json_report_gives_each_restart_its_reason() {
    let workspace = Workspace::new(MINIMAL);
    let layer = "containerd: {sandboxImage: a.test/pause:1}\n\
                 cluster: {bootstrapToken: zzzzzz.zzzzzzzzzzzzzzzz}\nrunc: {version: 1.4.0}";
    let ran =
        workspace.with(layer, "--dry-run --against base.yaml --output json").exits(0).hides(TOKEN).hides("zzzzzz");
    assert_eq!(
        ran.changes(),
        [
            "update /etc/containerd/config.toml",
            "update /etc/kubernetes/bootstrap-kubelet.conf",
            "update /usr/local/sbin/runc"
        ]
    );
    let report = ran.json();
    assert_eq!(
        report["units"],
        json!([{"name": "containerd.service", "action": "restart", "because": ["/etc/containerd/config.toml"]}])
    );
    assert_eq!((&report["result"], &report["downloads"][0]["version"]), (&json!("changed"), &json!("1.4.0")));
    assert!(report["diffs"]["/etc/containerd/config.toml"].as_str().unwrap().contains("+sandbox = \"a.test/pause:1\""));
}

#[test]
fn a_version_that_is_left_to_the_default_is_kept() {
    let workspace = Workspace::new(MINIMAL);
    workspace.write("old.yaml", "containerd: {version: 1.7.24}");
    workspace.with("", "--dry-run --against base.yaml --against old.yaml --exit-code").exits(0);
}

#[test]
fn it_warns_when_a_layer_drops_entries_of_a_list() {
    let workspace = Workspace::new(&format!("{MINIMAL}kernelModules: [ip_vs, sctp]\n"));
    workspace
        .with("kernelModules: [sctp]", "--dry-run --against base.yaml")
        .exits(0)
        .says(&["<stdin>:1:", "drops ip_vs"]);
}

#[test]
fn colour_is_for_terminals_and_content_cannot_bring_its_own() {
    let workspace = Workspace::new(&format!("{MINIMAL}files: [{{path: /a, content: \"\\e[2J\"}}]\n"));
    let run = |variables: &[(&str, &str)]| {
        finish(workspace.command("--dry-run --conf base.yaml --root node").envs(variables.to_vec()), "").exits(0)
    };
    run(&[]).hides("\x1b");
    run(&[("CLICOLOR_FORCE", "1")]).says(&["\x1b[32m+version = "]).hides("\x1b[2J");
    run(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]).hides("\x1b");
}

#[test]
fn pinning_the_publishers_file_changes_nothing_but_another_hash_does() {
    let workspace = Workspace::new(MINIMAL);
    let pinned = |digit: &str| format!("kubelet: {{download: {{sha256: '{}'}}}}", digit.repeat(64));
    workspace.write("pinned.yaml", pinned("a"));
    workspace.with(&pinned("a"), "--dry-run --against base.yaml --exit-code").exits(0);
    workspace
        .with(&pinned("b"), "--dry-run --against base.yaml --against pinned.yaml")
        .says(&["restart kubelet.service"]);
}

#[test]
fn a_worker_that_has_yet_to_join_is_shown_the_files_that_kubeadm_reads() {
    let workspace = Workspace::new(MINIMAL);
    for command in ["--dry-run --facts debian-13", "--dry-run --facts debian-13 --root node"] {
        workspace.with("", command).exits(0).says(&["kubeadm-flags.env", "instance-config.yaml"]);
    }
}
