//! Where a config comes from.

use nodeup_types::Sha256Digest;

use crate::releases::Releases;
use crate::workspace::{MINIMAL, Workspace, finish};

#[test]
fn a_path_stdin_and_a_pinned_url_give_the_same() {
    let (releases, workspace) = (Releases::start(), Workspace::new(MINIMAL));
    let (url, hash) = releases.publish("node.yaml", MINIMAL);
    let expected = workspace.run("render --conf base.yaml").exits(0).stdout;
    assert_eq!(finish(&mut workspace.command("render --conf -"), MINIMAL).exits(0).stdout, expected);
    workspace.write("location", format!("{url}#sha256={hash}\n"));
    let file_url = format!("file://{}", workspace.path("base.yaml").display());
    for location in [format!("{url}#sha256={hash}"), format!("base.yaml#sha256={hash}"), file_url, "@location".into()] {
        assert_eq!(workspace.run(&format!("render --conf {location}")).exits(0).stdout, expected);
    }
}

#[test]
fn a_source_that_cannot_be_trusted_or_read_says_why() {
    let (releases, workspace) = (Releases::start(), Workspace::new(MINIMAL));
    let (url, hash) = releases.publish("node.yaml", MINIMAL);
    let (hash, other) = (hash.to_string(), Sha256Digest::of("another config").to_string());
    for (location, status, words) in [
        (url.clone(), 2, vec!["plain http", "#sha256="]),
        (format!("{url}?key=hunter2#sha256={other}"), 2, vec![&hash, &other]),
        (format!("base.yaml#sha256={other}"), 2, vec![&hash, &other]),
        (format!("{url}#sha256=abc"), 2, vec!["64 digits"]),
        (format!("{url}#sha265={hash}"), 2, vec!["no pin"]),
        (format!("{url}.gone#sha256={hash}"), 1, vec!["404"]),
        ("k8s://cluster/node.yaml".into(), 2, vec!["API server", "s3://"]),
        ("memfs://tests/node.yaml".into(), 2, vec!["kOps' own tests"]),
        ("s3://key:hunter2@bucket/node.yaml".into(), 2, vec!["s3://BUCKET/KEY"]),
        ("do://bucket/node.yaml".into(), 1, vec!["S3_ENDPOINT"]),
        ("missing.yaml".into(), 2, vec!["missing.yaml"]),
        ("/dev/null".into(), 2, vec!["/dev/null:1:1", "empty"]),
        ("/dev/zero".into(), 2, vec!["8 MiB"]),
    ] {
        workspace.run(&format!("--root node --conf {location}")).exits(status).says(&words).hides("hunter2");
    }
    assert!(!workspace.has("node"));
}

#[test]
fn a_directory_gives_its_layers_in_byte_order_and_flags_may_surround_the_command() {
    let workspace = Workspace::new(MINIMAL);
    for (name, pods) in [("10-pool.yaml", 1), ("Z.yaml", 2), ("a.yaml", 3), ("b.yaml.bak", 4), (".c.yaml", 5)] {
        workspace.write(&format!("layers/{name}"), format!("kubelet: {{config: {{maxPods: {pods}}}}}"));
    }
    workspace
        .run("-conf=base.yaml render --conf layers")
        .exits(0)
        .says(&["maxPods: 3", "passing over layers/b.yaml.bak"]);
    workspace.write("layers/Z.yaml", "\nnode: {nmae: a}");
    workspace
        .run("validate --conf base.yaml --conf layers")
        .exits(2)
        .says(&["layers/Z.yaml:2:8", "did you mean `name`?"]);
}

#[test]
fn validate_reports_as_json_too() {
    let workspace = Workspace::new(MINIMAL);
    assert_eq!(
        workspace.with("", "validate -o json").exits(0).json(),
        serde_json::json!({"valid": true, "diagnostics": []})
    );
    let report = workspace.with("wait: {timeout: soon}\nnode: {taints: [a]}", "validate -o json").exits(2).json();
    let first = &report["diagnostics"][0];
    assert_eq!((&first["file"], &first["line"], &first["column"]), (&"<stdin>".into(), &1.into(), &17.into()));
    assert_eq!(
        (&first["source"], &report["diagnostics"][1]["key"]),
        (&"wait: {timeout: soon}".into(), &"node.taints[0]".into())
    );
}

#[test]
fn offline_commands_need_no_secret_and_run_nothing() {
    let workspace = Workspace::new(MINIMAL);
    let ran = workspace.path("ran");
    let layer = format!(
        "cluster: {{caHash: null, ca: {{env: CA}}, bootstrapToken: {{exec: [/usr/bin/touch, {}]}}}}",
        ran.display()
    );
    for command in [
        "validate",
        "render",
        "--dry-run --root node",
        "--dry-run --against base.yaml",
        "userdata --agent-path /bin/nodeup",
    ] {
        workspace.with(&layer, command).exits(0);
    }
    workspace.with(&layer, "render").says(&["the CA in the variable CA", "the output of /usr/bin/touch"]);
    assert!(!ran.exists());
}
