//! What may be secret is never shown, and reaches only files that root alone can read.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::root::{apply, set_up};
use crate::workspace::{MINIMAL, Workspace, finish};

const SHOWING: [&str; 5] = ["--dry-run", "--dry-run --root node", "render", "render --output json", "render --merged"];

/// The modes of the files of the node, outside nodeup's own directories, that hold these words.
fn modes_of(workspace: &Workspace, words: &str) -> Vec<u32> {
    let files = workspace.snapshot().into_keys().filter(|path| path.starts_with(workspace.path("node/etc")));
    let holding = files.filter(|path| fs::read_to_string(path).is_ok_and(|text| text.contains(words)));
    holding.map(|path| path.metadata().unwrap().permissions().mode() & 0o777).collect()
}

#[test]
fn what_looks_like_a_secret_is_one_without_being_marked() {
    let key = rcgen::KeyPair::generate().unwrap().serialize_pem();
    let container = json!({"image": "r.test/join:1", "environment": {"API_TOKEN": "zq7", "REGION": "north"}});
    for (layer, secret, mode) in [
        (json!({"kubelet": {"environment": {"AWS_SECRET_ACCESS_KEY": "zq7"}}}), "zq7", 0o600),
        (json!({"hooks": [{"name": "join", "execContainer": container}]}), "zq7", 0o600),
        (json!({"files": [{"path": "/etc/tls.key", "content": key}]}), key.lines().nth(1).unwrap(), 0o600),
        (
            json!({"hooks": [{"name": "a", "manifest": "Environment=A=b \"DB_PWD=zq7 c\"\nExecStart=/bin/true"}]}),
            "zq7",
            0o600,
        ),
        (
            json!({"files": [{"path": "/etc/kubeconfig", "content": "client-key-data: LS0tLS1CRUdJTizq7"}]}),
            "zq7",
            0o600,
        ),
        (json!({"files": [{"path": "/etc/agent.conf", "content": "zq7", "mode": "0640"}]}), "zq7", 0o640),
        (
            json!({"files": [{"path": "/etc/docker.json", "content": r#"{"auths": {"r": {"auth": "zq7zq7"}}}"#}]}),
            "zq7",
            0o600,
        ),
        (json!({"hooks": [{"name": "a", "run": "curl -H 'Authorization: Bearer zq7zq7' h.test"}]}), "zq7", 0o700),
    ] {
        let ((_releases, workspace), layer) = (set_up(), layer.to_string());
        for command in SHOWING {
            workspace.with(&layer, command).exits(0).hides(secret);
        }
        let user_data =
            "userdata --format shell --agent-url https://a.test/nodeup --agent-sha256 ".to_owned() + &"1".repeat(64);
        workspace.with(&layer, &user_data).exits(2).says(&["--embed-secrets"]).hides(secret);
        apply(&workspace, &layer).hides(secret);
        assert_eq!(modes_of(&workspace, secret), [mode], "{layer}");
        apply(&workspace, "").hides(secret);
    }
}

#[test]
fn a_value_that_only_looks_like_a_credential_is_masked_and_its_file_keeps_its_mode() {
    let container = json!({"image": "r.test/join:1", "command": ["join", "--token", "zq7zq7", "--region", "north"]});
    for layer in [
        json!({"files": [{"path": "/etc/agent.conf", "content": "region: north\npassword: zq7zq7\n"}]}),
        json!({"hooks": [{"name": "a", "manifest": "ExecStart=/bin/get https://me:zq7zq7@h.test/north"}]}),
        json!({"hooks": [{"name": "a", "execContainer": container}]}),
        json!({"kubelet": {"environment": {"OPTS": "--token=zq7zq7 north"}}}),
        json!({"kubelet": {"config": {"staticPodURLHeader": {"Authorization": ["token zq7zq7"], "Zone": ["north"]}}}}),
    ] {
        let ((_releases, workspace), layer) = (set_up(), layer.to_string());
        for command in SHOWING {
            workspace.with(&layer, command).exits(0).hides("zq7");
        }
        workspace.with(&layer, "--dry-run").says(&["north", "<secret>"]);
        apply(&workspace, &layer).hides("zq7");
        assert!(modes_of(&workspace, "zq7zq7").iter().all(|mode| *mode == 0o644), "{layer}");
        workspace.with("", "--dry-run --root node").says(&["north"]).hides("zq7");
    }
    let layer = "files: [{path: /etc/agent.conf, content: 'token = zq7zq7'}]";
    Workspace::new(MINIMAL).with(layer, "validate").exits(0).says(&["add `secret: true`"]).hides("zq7");
}

#[test]
fn the_password_on_a_command_line_is_masked_and_other_uses_of_its_flag_are_not() {
    let harmless = ["mkdir -p /srv/data1", "docker run -p 8080:80 web", "docker login -p \"$PASSWORD\""];
    let script = harmless.join("\n") + "\ndocker login -u me -p zq7 r.test\nmysql -pzq7\nsshpass -p zq7 ssh h.test\n";
    let container = json!({"image": "r.test/crane:1", "command": ["crane", "auth", "login", "-p", "zq7", "r.test"]});
    let layer = json!({
        "files": [{"path": "/etc/login.sh", "content": script}],
        "hooks": [
            {"name": "a", "run": script},
            {"name": "b", "manifest": "ExecStart=/usr/bin/ctr images pull -u me:zq7 r.test/a:1"},
            {"name": "c", "execContainer": container},
        ],
    });
    let ((_releases, workspace), layer) = (set_up(), layer.to_string());
    for command in SHOWING {
        workspace.with(&layer, command).exits(0).hides("zq7");
    }
    workspace.with(&layer, "--dry-run").says(&harmless).says(&["docker login -u me -p <secret> r.test"]);
    apply(&workspace, &layer).hides("zq7");
    assert_eq!(workspace.read("node/etc/login.sh"), script);
}

#[test]
fn a_file_that_is_said_to_be_no_secret_is_shown_whole() {
    let (_releases, workspace) = set_up();
    let layer = |value: &str| format!("files: [{{path: /etc/a, content: 'password: {value}', secret: false}}]");
    for command in SHOWING {
        workspace.with(&layer("zq7old"), command).exits(0).says(&["password: zq7old"]);
    }
    let user_data =
        "userdata --format shell --agent-url https://a.test/nodeup --agent-sha256 ".to_owned() + &"1".repeat(64);
    workspace.with(&layer("zq7old"), &user_data).hides("files[0]");
    apply(&workspace, &layer("zq7old"));
    workspace.with(&layer("zq7old"), "render --out golden").exits(0);
    for command in ["--dry-run --root node", "render --check golden"] {
        workspace.with(&layer("zq7new"), command).says(&["-password: zq7old", "+password: zq7new"]);
    }
}

#[test]
fn a_providers_argument_after_a_secrets_flag_is_a_secret() {
    let (_releases, workspace) = set_up();
    let layer = "kubelet: {credentialProviders: [{name: a, matchImages: [a.test], args: [--token, zq7zq7]}]}";
    for command in SHOWING {
        workspace.with(layer, command).exits(0).hides("zq7");
    }
}

#[test]
fn the_line_that_a_message_quotes_has_no_credential() {
    for layer in [
        "hooks:\n  - name: a\n    run: |\n      join --token zq7zq7; reboot\n",
        "hooks:\n  - name: a\n    run: |\n      join --token \\\n        zq7zq7; reboot\n",
        r#"hooks: [{name: a, execContainer: {image: r.test/a, command: "join --token zq7zq7"}}]"#,
        "files: [{path: /a, content: {exec: get --token zq7zq7}}]",
    ] {
        Workspace::new(MINIMAL).with(layer, "validate").says(&["^"]).hides("zq7");
    }
}

#[test]
fn a_configs_name_is_that_of_earlier_releases_and_gives_no_credential_away() {
    let name = |files: &str| {
        let layer = format!("rollout: {{pool: web, kubeconfig: {{file: /etc/k}}}}\nfiles: [{files}]");
        let shown = Workspace::new(MINIMAL).with(&layer, "render").exits(0).stdout;
        shown.lines().find_map(|line| line.strip_prefix("config ")).unwrap().to_owned()
    };
    // As the release 7425cb7 names it.
    let plain = "{path: /a, content: '# Basic configuration'}, {path: /b, content: 'token=zq7zq7', secret: false}";
    assert_eq!(name(plain), "d8b8d1c7f428");
    assert_eq!(
        name("{path: /a, content: 'docker login -p zq7zq7'}"),
        name("{path: /a, content: 'docker login -p zq8zq8'}")
    );
    assert_eq!(name("{path: /a, content: 'token=zq7zq7'}"), name("{path: /a, content: 'token=zq8zq8; pin=1'}"));
}

#[test]
fn a_private_key_is_open_to_others_only_on_request() {
    let (workspace, key) = (Workspace::new(MINIMAL), rcgen::KeyPair::generate().unwrap().serialize_pem());
    let mut file = json!({"path": "/etc/tls.key", "content": key, "mode": "0644"});
    let line = key.lines().nth(1).unwrap();
    workspace.with(&json!({"files": [file]}).to_string(), "render").exits(2).says(&["secret: false"]).hides(line);
    file["secret"] = json!(false);
    workspace
        .with(&json!({"files": [file]}).to_string(), "render")
        .exits(0)
        .says(&["0644 root:root /etc/tls.key"])
        .hides(line);
}

#[test]
fn a_copy_is_as_private_as_its_source() {
    let (_releases, workspace) = set_up();
    let layer = "files: [{path: /etc/agent/token, content: {file: /srv/token}}, \
                 {path: /etc/copy, content: {file: /etc/agent/token}}]";
    let set_mode = |path: &str, mode| fs::set_permissions(workspace.path(path), fs::Permissions::from_mode(mode));
    workspace.write("node/srv/token", "open");
    apply(&workspace, layer);
    assert_eq!(modes_of(&workspace, "open"), [0o644; 2]);
    for (hiding, mode, secret) in [("node/srv/token", 0o600, "zq7file"), ("node/srv", 0o700, "zq7directory")] {
        workspace.write("node/srv/token", secret);
        set_mode("node/srv/token", 0o644).and_then(|()| set_mode(hiding, mode)).unwrap();
        workspace.with(layer, "--root node --dry-run").exits(0).hides("zq7");
        apply(&workspace, layer).hides("zq7");
        assert_eq!(modes_of(&workspace, secret), [0o600; 2]);
    }
}

#[test]
fn a_variable_is_a_secret_which_stays_when_the_variable_is_empty() {
    let (_releases, workspace) = set_up();
    workspace.write("layer.yaml", "files: [{path: /etc/agent/token, content: {env: AGENT_TOKEN}}]");
    let run = |value: &str, flags: &str| {
        let mut command = workspace.command(&format!("--root node --conf base.yaml --conf layer.yaml {flags}"));
        finish(command.env("AGENT_TOKEN", value), "").exits(0).hides("zq7")
    };
    run("zq7", "--dry-run");
    run("zq7", "");
    run("", "").says(&["keeping /etc/agent/token as it is"]);
    assert_eq!(modes_of(&workspace, "zq7"), [0o600]);
}

#[test]
fn a_password_is_read_as_an_editor_has_saved_it() {
    let (_releases, workspace) = set_up();
    workspace.write("node/etc/password", "\u{feff}zq7\r\n");
    apply(&workspace, "containerd: {registries: {r.test: {auth: {username: robot, password: {file: /etc/password}}}}}");
    assert!(workspace.read("node/etc/containerd/config.toml").contains("password = \"zq7\"\n"));
}

#[test]
fn a_providers_login_is_kept_from_the_mirror_of_all_registries() {
    let (releases, workspace) = set_up();
    let (url, digest) = releases.publish("provider", "provider");
    let layer = |pattern: &str| {
        let download = json!({"urls": [url], "sha256": digest});
        let provider = json!({"name": "logins", "download": download, "matchImages": [pattern]});
        let mirrors = json!({"*": ["public.test"]});
        json!({"kubelet": {"credentialProviders": [provider]}, "containerd": {"registryMirrors": mirrors}}).to_string()
    };
    apply(&workspace, &layer("private.test"));
    let hosts = |registry: &str| workspace.read(&format!("node/etc/containerd/certs.d/{registry}/hosts.toml"));
    assert!(hosts("_default").contains("public.test") && !hosts("private.test").contains("public.test"));
    workspace.with(&layer("*.private.test"), "validate").exits(2).says(&["would be offered the login"]);
}

#[test]
fn nodeups_own_words_are_never_masked() {
    let layer = r#"containerd: {registries: {r.test: {insecure: maybe, auth: {username: robot, password: "true"}}}}"#;
    let ran = Workspace::new(MINIMAL).with(layer, "validate").exits(2);
    ran.says(&["write `true` or `false`"]).hides("password: \"true");
    let layer = r#"files: [{path: /a, content: "password=zq7zq7\nAPP_SECRET=zq7zq7\nsecret: zq7zq7\ndebug: true\n"}]"#;
    Workspace::new(MINIMAL).with(layer, "validate").says(&["add `secret: true`, or `secret: false`"]).hides("zq7");
}

#[test]
fn no_half_of_a_secret_shows_that_a_stray_line_has_cut_in_two() {
    let layer =
        "files:\n  - path: /a\n    secret: true\n    content: |\n      zq7first\n---\n      zq7second: zq7third\n";
    Workspace::new(MINIMAL).with(layer, "validate").exits(2).says(&[":7:7"]).hides("zq7");
}
