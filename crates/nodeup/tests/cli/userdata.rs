//! What `userdata` prints. The real-node tests boot from it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nodeup_types::Sha256Digest;
use serde_json::Value;

use crate::workspace::{MINIMAL, TOKEN, Workspace};

fn command(more: &str) -> String {
    format!("userdata --agent-url https://a.test/%p/nodeup --agent-sha256 amd64={} {more}", Sha256Digest::of("amd64"))
}

/// Text that does not compress.
fn noise(bytes: usize) -> String {
    (0..bytes / 64).map(|index| Sha256Digest::of(index.to_le_bytes()).to_string()).collect()
}

#[test]
fn each_architecture_gets_its_own_sources_and_hash() {
    let arm = Sha256Digest::of("arm64");
    let ran = Workspace::new(MINIMAL)
        .with("", &command(&format!("--agent-url http://b.test/nodeup.xz --agent-sha256 arm64={arm}")));
    let line = format!("aarch64) get_agent {arm} https://a.test/arm64/nodeup http://b.test/nodeup.xz ;;");
    let ran = ran.exits(0).says(&[&line, "warning: the user data holds the bootstrap token"]);
    assert!(ran.stdout.starts_with("#cloud-config\n") && !ran.stderr.contains(TOKEN));
}

#[test]
fn a_config_is_embedded_byte_for_byte() {
    for config in
        [MINIMAL.to_owned(), format!("{MINIMAL}# it's é\t\r\n\n"), format!("\n{MINIMAL}"), MINIMAL.trim_end().into()]
    {
        let workspace = Workspace::new(&config);
        let document: Value =
            serde_saphyr::from_str(&workspace.run(&command("--conf base.yaml")).exits(0).stdout).unwrap();
        let (file, content) = (&document["write_files"][0], document["write_files"][0]["content"].as_str().unwrap());
        let embedded = if file["encoding"] == "b64" { STANDARD.decode(content).unwrap() } else { content.into() };
        assert_eq!((String::from_utf8(embedded).unwrap(), &file["permissions"]), (config, &"0600".into()));
    }
}

#[test]
fn secrets_other_than_the_token_are_embedded_only_on_request() {
    let workspace = Workspace::new(MINIMAL);
    for (layer, more, named) in [
        ("files: [{path: /k, content: hunter2, secret: true}]\n", "", "files[0].content"),
        (
            "files: [{path: /k, content: hunter2, secret: true}]\n---\nfiles: [{path: /k, remove: true}]\n",
            "",
            "files[0].content",
        ),
        ("", "--conf https://a.test/c?key=hunter2", "https://a.test/c?***"),
        ("", "--agent-url https://user:hunter2@a.test/nodeup", "https://***@a.test/nodeup"),
    ] {
        workspace.with(layer, &command(more)).exits(2).says(&[named, "--embed-secrets"]).hides("hunter2");
        workspace.with(layer, &command(&format!("{more} --embed-secrets"))).exits(0).says(&["hunter2"]);
    }
}

/// AWS limits user data to 16 KB, which a few files exceed
/// (<https://github.com/kubernetes-retired/kube-aws/issues/252>).
#[test]
fn a_config_is_compressed_to_fit_a_cloud_or_else_refused_with_the_sizes() {
    let workspace = Workspace::new(MINIMAL);
    let file = |content: String| format!("files: [{{path: /big, content: x{content}}}]");
    for format in ["cloud-init", "ignition", "shell"] {
        let on = |cloud: &str| command(&format!("--format {format} {cloud}"));
        assert!(workspace.with(&file("a".repeat(100_000)), &on("--cloud aws")).exits(0).stdout.len() <= 16384);
        workspace
            .with(&file(noise(100_000)), &on("--cloud aws"))
            .exits(2)
            .says(&["bytes, and aws allows 16384", "#sha256="]);
        workspace.with(&file(noise(100_000)), &on("--cloud gce")).exits(0);
        workspace.with(&file(noise(100_000)), &on("")).exits(0).says(&["warning: the user data is"]);
    }
}

#[test]
fn json_is_a_flat_map_of_strings_as_terraform_needs() {
    let workspace = Workspace::new(MINIMAL);
    let (text, json) =
        (workspace.with("", &command("")).stdout, workspace.with("", &command("-o json")).exits(0).json());
    assert!(json.as_object().unwrap().values().all(Value::is_string));
    assert_eq!((&json["userData"], &json["userDataBase64"]), (&text.clone().into(), &STANDARD.encode(text).into()));
}

#[test]
fn bad_input_gives_no_user_data() {
    let workspace = Workspace::new(MINIMAL);
    let only_amd64 = format!("runc: {{download: {{sha256: {{amd64: '{}'}}}}}}", Sha256Digest::of(""));
    let node_config = "{apiVersion: node.eks.aws/v1alpha1, kind: NodeConfig, spec: {cluster: {name: production}}}";
    for (layer, arguments, words) in [
        (node_config, command(""), "is EKS' user data already"),
        (&STANDARD.encode(node_config), command(""), "is EKS' user data already"),
        ("hoks: []", command(""), "did you mean `hooks`?"),
        ("hoks: []", command("--conf https://a.test/base.yaml"), "did you mean `hooks`?"),
        (&only_amd64, command(&format!("--agent-sha256 arm64={}", Sha256Digest::of(""))), "no sha256 for arm64"),
        ("", command("--conf http://a.test/base.yaml"), "plain http"),
        ("", command("--agent-url a.test/nodeup"), "not an http or https URL"),
        ("", "userdata --agent-url https://a.test/nodeup".into(), "--agent-sha256"),
    ] {
        assert_eq!(workspace.with(layer, &arguments).exits(2).says(&[words]).stdout, "");
    }
}
