//! `files` from each kind of source.

use std::fs;
use std::process::Command;

use nodeup_types::Sha256Digest;
use tar::{EntryType, Header};

use crate::root::{apply, set_up};
use crate::workspace::{MINIMAL, Workspace, finish};

/// Each member is a name, a mode and its content, or `-> TARGET`.
fn tar(members: &[(&str, u32, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, mode, content) in members {
        let mut header = Header::new_gnu();
        header.set_mode(*mode);
        header.set_size(0);
        if let Some(target) = content.strip_prefix("-> ") {
            header.set_entry_type(EntryType::Symlink);
            builder.append_link(&mut header, name, target).unwrap();
        } else {
            header.set_size(content.len() as u64);
            builder.append_data(&mut header, name, content.as_bytes()).unwrap();
        }
    }
    builder.into_inner().unwrap()
}

fn unpacking((url, hash): (String, Sha256Digest)) -> String {
    format!("files:\n- {{path: /opt/tools, unpack: true, content: {{urls: ['{url}'], sha256: '{hash}'}}}}\n")
}

#[test]
fn a_file_comes_from_a_url_for_its_architecture_and_a_secret_leaves_no_trace() {
    let (releases, workspace) = set_up();
    let ((_, amd64), (_, arm64)) = (releases.publish("tool-amd64", "x86"), releases.publish("tool-arm64", "arm"));
    let (url, secret) = releases.publish("key", "hunter2");
    let layer = format!(
        "files:\n- {{path: /opt/tool, mode: '0755', content: {{urls: ['{}/tool-%p'], sha256: {{amd64: '{amd64}', arm64: '{arm64}'}}}}}}\n\
         - {{path: /etc/key, secret: true, content: {{urls: ['{url}'], sha256: '{secret}'}}}}",
        releases.url
    );
    let secret = secret.to_string();
    workspace.with(&layer, "render --facts ubuntu-24.04-arm64").exits(0).says(&["tool-arm64"]).hides(&secret);
    apply(&workspace, &layer).hides(&secret);
    let expected = if cfg!(target_arch = "aarch64") { "arm" } else { "x86" };
    assert_eq!((workspace.read("node/opt/tool"), workspace.mode("node/opt/tool")), (expected.into(), 0o755));
    assert_eq!((workspace.read("node/etc/key"), workspace.mode("node/etc/key")), ("hunter2".into(), 0o600));
    assert_eq!(releases.requests().iter().filter(|path| *path == "/key").count(), 1);
    assert!(!workspace.has(&format!("node/var/cache/nodeup/v1/blobs/{secret}")));
}

#[test]
fn a_file_follows_a_file_or_a_variable_and_outlives_it() {
    let (_releases, workspace) = set_up();
    let layer = "files: [{path: /etc/a, content: {file: /srv/a}}, {path: /etc/b, secret: true, content: {env: B}}]";
    workspace.with(layer, "render").exits(0).says(&["from the file /srv/a"]);
    for content in ["one", "two"] {
        workspace.write("node/srv/a", content);
        apply(&workspace, layer).says(&["/etc/b is left to the first boot"]);
        assert_eq!(workspace.read("node/etc/a"), content);
    }
    finish(workspace.command("--root node --conf base.yaml --conf -").env("B", "hunter2"), layer)
        .exits(0)
        .hides("hunter2");
    fs::remove_file(workspace.path("node/srv/a")).unwrap();
    assert_eq!(apply(&workspace, layer).json()["result"], "unchanged");
    assert_eq!((workspace.read("node/etc/a"), workspace.read("node/etc/b")), ("two".into(), "hunter2".into()));
}

#[test]
fn an_archive_is_unpacked_repaired_replaced_and_removed() {
    let (releases, workspace) = set_up();
    workspace.write("node/opt/tools/theirs", "theirs");
    let first = tar(&[("bin/run", 0o4777, "one"), ("etc/old", 0o600, "old"), ("lib/run", 0o777, "-> ../bin/run")]);
    workspace.write("first.tar", first);
    let xz = Command::new("xz").args(["--stdout", "first.tar"]).current_dir(workspace.path("")).output().unwrap();
    let layer = unpacking(releases.publish("first", xz.stdout));
    apply(&workspace, &layer);
    assert_eq!(workspace.read("node/opt/tools/lib/run"), "one");
    assert_eq!(["bin/run", "etc/old"].map(|name| workspace.mode(&format!("node/opt/tools/{name}"))), [0o755, 0o600]);

    workspace.write("node/opt/tools/bin/run", "edited");
    assert_eq!(apply(&workspace, &layer).changes(), ["update /opt/tools/*"]);
    assert_eq!(workspace.read("node/opt/tools/bin/run"), "one");

    let layer = unpacking(releases.publish("second", tar(&[("bin/run", 0o755, "two"), ("conf", 0o644, "packed")])));
    let ran = apply(&workspace, &format!("{layer}- {{path: /opt/tools/conf, content: own}}"));
    assert_eq!(ran.changes(), ["update /opt/tools/*", "create /opt/tools/conf"]);
    assert_eq!(
        (workspace.read("node/opt/tools/bin/run"), workspace.read("node/opt/tools/conf")),
        ("two".into(), "own".into())
    );
    assert!(!workspace.has("node/opt/tools/etc") && !workspace.has("node/opt/tools/lib"));

    apply(&workspace, "");
    assert_eq!(fs::read_dir(workspace.path("node/opt/tools")).unwrap().count(), 1);
}

#[test]
fn an_archive_whose_links_lead_out_is_refused_whole() {
    let (releases, workspace) = set_up();
    for (members, cause) in [
        (&[("a", 0, "-> /etc")][..], "outside its destination"),
        (&[("d/a", 0, "-> ../../b")], "outside its destination"),
        (&[("a", 0, "-> ."), ("b", 0, "-> a/..")], "outside its destination"),
        (&[("a", 0, "-> d"), ("a/b", 0o644, "x")], "a/b is inside a"),
    ] {
        let layer = unpacking(releases.publish("bad", tar(&[&[("fine", 0o644, "x")], members].concat())));
        workspace.with(&layer, "--root node").exits(1).says(&[cause]);
        assert!(!workspace.has("node/opt"));
    }
}

#[test]
fn what_cannot_work_is_refused_offline() {
    let (workspace, hash) = (Workspace::new(MINIMAL), Sha256Digest::of("a"));
    let urls = |url: &str| format!("content: {{urls: ['{url}'], sha256: '{hash}'}}");
    for (keys, cause) in [
        ("unpack: true, content: {file: /a.tar}".into(), "file:///PATH"),
        (format!("unpack: true, secret: true, {}", urls("gs://b/a")), "a secret cannot be unpacked"),
        ("mode: '0644', content: {exec: [date]}".into(), "too open"),
        ("secret: false, content: {exec: [date]}".into(), "always a secret"),
        (urls("https://host.test/%v"), "%p for the architecture"),
        (urls("k8s://a/b"), "API server"),
        (format!("content: {{urls: ['s3://b/a'], sha256: {{arm64: '{hash}'}}}}"), "no sha256 for amd64"),
        ("content: {urls: ['s3://b/a'], sha256: {}}".into(), "add the hash"),
    ] {
        workspace.with(&format!("files: [{{path: /opt/a, {keys}}}]"), "validate").exits(2).says(&[cause]);
    }
    let layer = format!("cluster: {{caHash: null, ca: {{urls: ['s3://b/%p'], sha256: '{hash}'}}}}");
    workspace.with(&layer, "validate").exits(2).says(&["cannot depend on the architecture"]);
}

#[test]
fn a_source_may_be_a_file_that_the_same_config_writes() {
    let (releases, workspace) = crate::root::set_up();
    for text in ["first", "second"] {
        let (url, hash) = releases.publish(text, text);
        let layer = format!(
            "files:\n- {{path: /a, content: {{file: /b}}}}\n- {{path: /b, content: {{file: /c}}}}\n- {{path: /c, content: {text}}}\n\
             - {{path: /d, content: {{file: /e}}}}\n- {{path: /e, content: {{urls: ['{url}'], sha256: '{hash}'}}}}\n\
             - {{path: /circle, content: {{file: /circle}}}}"
        );
        let predicted = workspace.with(&layer, "--root node -o json --dry-run").exits(0).changes();
        let ran = workspace.with(&layer, "--root node -o json").exits(0).says(&["/circle is left"]);
        assert_eq!(predicted, ran.changes());
        assert_eq!(["node/a", "node/d"].map(|path| workspace.read(path)), [text; 2]);
    }
    let requests = releases.requests();
    workspace.run("rollback --root node").exits(0);
    assert!(workspace.read("node/d") == "first" && releases.requests() == requests);
    let open_copy = "files: [{path: /a, content: {file: /b}}, {path: /b, secret: true, content: hunter2}]";
    workspace.with(open_copy, "validate").exits(2).says(&["copies the secret /b"]).hides("hunter2");
}

#[test]
fn a_file_of_another_role_is_checked_too() {
    let workspace = crate::workspace::Workspace::new(crate::workspace::MINIMAL);
    let download = format!("{{urls: ['https://a.test/%v'], sha256: '{}'}}", "1".repeat(64));
    for (path, content, words) in [("/proc/a", "x", "cannot be installed in /proc"), ("/a", &download, "means nothing")]
    {
        let layer = format!("files: [{{path: {path}, roles: [gpu], content: {content}}}]");
        workspace.with(&layer, "validate").exits(2).says(&[words]);
    }
}
