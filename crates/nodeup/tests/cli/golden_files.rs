//! `render --out` and `render --check`.

use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::workspace::{MINIMAL, TOKEN, Workspace, finish};

const FILES: &str = r#"
files:
  - {path: /etc/a.conf, content: "one\r\n", mode: "0664", group: adm}
  - {path: /root/.gitignore, content: "*"}
  - {path: /root/kept, content: {base64: AP8=}}
  - {path: /etc/key, content: hunter2, secret: true}
"#;

fn git(workspace: &Workspace, arguments: &str) {
    let identity = "-c user.name=test -c user.email=test@example.com -c core.autocrlf=input -c core.symlinks=false";
    let mut command = Command::new("git");
    command.envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_SYSTEM", "/dev/null")]).env_remove("GIT_DIR");
    finish(command.current_dir(workspace.path("")).args(identity.split(' ')).args(arguments.split(' ')), "").exits(0);
}

#[test]
fn golden_files_survive_a_git_checkout_and_hold_no_secret() {
    let workspace = Workspace::new(MINIMAL);
    workspace.with(FILES, "render --out golden").exits(0);
    for step in ["init -q", "add golden", "commit -qm golden", "clone -q . clone"] {
        git(&workspace, step);
    }
    workspace.with(FILES, "render --check clone/golden").exits(0);
    let everything = finish(Command::new("grep").args(["-r", "", "golden"]).current_dir(workspace.path("")), "");
    everything.says(&["0664 root:adm"]).hides("hunter2").hides(TOKEN);
}

#[test]
fn every_kind_of_change_shows() {
    let workspace = Workspace::new(&format!("{MINIMAL}{FILES}hooks: [{{name: a, manifest: ExecStart=/bin/true}}]\n"));
    workspace.with("", "render --out golden").exits(0);
    for (layer, shown) in [
        ("files: [{path: /etc/a.conf, content: two}]", "+two"),
        ("files: [{path: /etc/a.conf, mode: '0600'}]", "+secret  0600 root:adm"),
        ("files: [{path: /etc/a.conf, owner: bin}]", "0664 bin:adm"),
        ("files: [{path: /etc/a.conf, restarts: [b]}]", "+  restarts b.service"),
        ("hooks: [{name: a, masked: true}]", "/etc/systemd/system/a.service -> /dev/null"),
        ("kubelet: {version: 1.34.4}", "+kubelet 1.34.4"),
        ("runc: {version: 1.4.0}", "+runc 1.4.0"),
        ("cluster: {apiServer: b.test}", "+join https://b.test"),
    ] {
        workspace.with(layer, "render --check golden").exits(3).says(&[shown]);
    }
    workspace.with("", "render --check golden --facts ubuntu-24.04-arm64").exits(3).says(&["runc.arm64"]);
    workspace.with("", "render --check missing").exits(3);
}

#[test]
fn out_deletes_only_what_it_wrote() {
    let workspace = Workspace::new(MINIMAL);
    workspace.with(FILES, "render --out golden").exits(0);
    workspace.write("golden/etc/notes.txt", "mine");
    let stale = workspace.with("", "render --check golden --output json").exits(3).changes();
    assert!(
        ["delete /etc/a.conf", "delete /etc/notes.txt"].iter().all(|change| stale.contains(&change.to_string())),
        "{stale:?}"
    );

    workspace.with("", "render --out golden").exits(0).says(&["golden/etc/notes.txt is stale"]);
    assert!(!workspace.has("golden/etc/a.conf") && !workspace.has("golden/root"));
    workspace
        .with("files: [{path: /etc/notes.txt, content: x}]", "render --out golden")
        .exits(2)
        .says(&["did not write"]);
    assert_eq!(workspace.read("golden/etc/notes.txt"), "mine");
}

#[test]
fn the_bytes_do_not_depend_on_the_user_the_locale_or_the_time_zone() {
    let workspace = Workspace::new(&format!("{MINIMAL}{FILES}"));
    let expected = workspace.run("render --conf base.yaml").exits(0).stdout;
    // It has to be in a place that any user can reach.
    let copy = workspace.path("nodeup");
    finish(Command::new("cp").arg(env!("CARGO_BIN_EXE_nodeup")).arg(&copy), "").exits(0);
    finish(Command::new("chmod").arg("-R").arg("a+rwX").arg(workspace.path("")), "").exits(0);
    let as_another = |arguments: &str| {
        let mut command = Command::new("sh");
        command
            .args(["-c", &format!("umask 077; exec ./nodeup {arguments} --conf base.yaml")])
            .current_dir(workspace.path(""));
        command.envs([
            ("TZ", "Asia/Kathmandu"),
            ("LC_ALL", "tr_TR.UTF-8"),
            ("HOME", "/nonexistent"),
            ("HOSTNAME", "other"),
        ]);
        if nodeup_testbed::host_tools::is_root() {
            command.uid(65534).gid(65534);
        }
        finish(&mut command, "").exits(0)
    };
    assert_eq!(as_another("render").stdout, expected);
    as_another("render --out golden");
    workspace.run("render --conf base.yaml --check golden").exits(0);
    as_another("--dry-run --against base.yaml --exit-code");
}

#[test]
fn facts_come_by_name_or_from_a_file_that_nodeup_printed() {
    let workspace = Workspace::new(MINIMAL);
    let names = workspace.run("facts --list").exits(0).stdout;
    assert!(names.contains("debian-13-amd64\n") && names.contains("flatcar-arm64\n"));
    for name in names.lines() {
        workspace.write("facts.yaml", workspace.run(&format!("facts --facts {name}")).exits(0).stdout);
        let render = |facts: &str| workspace.with("", &format!("render -o json --facts {facts}")).exits(0).stdout;
        assert_eq!(render("facts.yaml"), render(name));
    }
    workspace.with("", "render --facts debain-13").exits(2).says(&["did you mean debian-13?"]);
    workspace.write("facts.yaml", "hostname: Web-1\nosVersionId: 24.10\narchitecure: arm64\n");
    let ran = workspace.with("node: {labels: {os: $(osVersionId)}}", "render --facts facts.yaml").exits(0);
    ran.says(&["--hostname-override=web-1", "os=24.10", "did you mean architecture?"]);
}
