//! `--conf-key`, with the real minisign.

use std::process::Command;

use nodeup_testbed::host_tools::{MINISIGN, require};
use nodeup_testbed::http::{Response, Server};
use nodeup_testbed::program::Run;

use crate::releases::Releases;
use crate::workspace::{MINIMAL, Workspace};

impl Workspace {
    /// It has the key pairs `old`, `new` and `other`.
    fn with_keys(base: &str) -> Self {
        require(&[MINISIGN]).unwrap();
        let workspace = Self::new(base);
        for name in ["old", "new", "other"] {
            workspace.minisign(&["-G", "-W", "-p", &format!("{name}.pub"), "-s", name]);
        }
        workspace
    }

    fn minisign(&self, arguments: &[&str]) {
        Command::new("minisign").args(arguments).current_dir(self.path("")).text().unwrap();
    }

    fn sign(&self, file: &str, key: &str) {
        self.minisign(&["-S", "-s", key, "-m", file]);
    }

    fn sign_at(&self, file: &str, seconds: u64) {
        self.minisign(&["-S", "-s", "old", "-m", file, "-t", &format!("timestamp:{seconds}")]);
    }
}

#[test]
#[ignore = "needs root on Linux"]
fn an_unsigned_altered_swapped_or_older_layer_is_refused_and_the_node_stays_as_it_is() {
    let releases = Releases::start();
    let workspace = Workspace::with_keys(&releases.config());
    let directory = workspace.path("");
    let store = Server::on_loopback(move |request| {
        Response::found(std::fs::read_to_string(directory.join(&request.path[1..])).ok())
    });
    let store = store.unwrap();
    // The hash only stands in for https.
    let apply = |flags: &str| {
        let pin = nodeup_testbed::sha256(workspace.read("pool.yaml"));
        let layers = format!("--conf base.yaml --conf {}/pool.yaml#sha256={pin}", store.url());
        workspace.run(&format!("--root node {layers} --conf-key old.pub --conf-key new.pub {flags}"))
    };
    let publish = |note: &str| workspace.write("pool.yaml", format!("files: [{{path: /etc/note, content: {note}}}]"));
    let refuses = |cause: &str| {
        let before = workspace.snapshot();
        apply("--dry-run").exits(2).says(&[cause]);
        assert!(workspace.snapshot() == before);
    };
    publish("first");
    workspace.sign_at("pool.yaml", 2000);
    refuses("base.yaml is not signed");
    workspace.sign("base.yaml", "new");
    apply("").exits(0);

    publish("second");
    apply("").exits(2).says(&["has changed since it was signed"]);
    workspace.sign_at("pool.yaml", 1999);
    refuses("signed 1 s before");
    workspace.sign("pool.yaml", "other");
    refuses("a key that is not trusted here");
    workspace.minisign(&["-S", "-s", "old", "-m", "pool.yaml", "-t", "release 7"]);
    refuses("does not say when");
    workspace.write("staging.yaml", workspace.read("pool.yaml"));
    workspace.minisign(&["-S", "-s", "old", "-m", "staging.yaml", "-x", "pool.yaml.minisig"]);
    refuses("a file named \"staging.yaml\"");
    workspace.write("pool.yaml.minisig", "<html>");
    refuses("no signature");
    std::fs::remove_file(workspace.path("pool.yaml.minisig")).unwrap();
    refuses("pool.yaml is not signed");
    assert_eq!(workspace.read("node/etc/note"), "first");

    workspace.sign_at("pool.yaml", 1999);
    apply("--force").exits(0);
    // A signer whose clock is ahead locks nobody out.
    workspace.sign_at("pool.yaml", 99_999_999_999);
    apply("").exits(0);
    publish("third");
    workspace.minisign(&["-S", "-l", "-s", "new", "-m", "pool.yaml"]);
    for file in ["pool.yaml.minisig", "new.pub"] {
        workspace.write(file, format!("\u{feff}{}", workspace.read(file).replace('\n', "\r\n")));
    }
    apply("").exits(0);
    assert_eq!(workspace.read("node/etc/note"), "third");
}

#[test]
#[ignore = "needs root on Linux"]
fn install_and_userdata_keep_the_keys_and_check_what_they_can() {
    let workspace = Workspace::with_keys(MINIMAL);
    let keys = "--conf-key old.pub --conf-key new.pub";
    let (install, userdata) =
        (format!("install --root node {keys}"), format!("userdata --format shell --agent-path /bin/nodeup {keys}"));
    for command in [&install, &userdata] {
        workspace.run(&format!("{command} --conf base.yaml")).exits(2).says(&["base.yaml is not signed"]);
        workspace.with("", command).exits(2);
        let secret = workspace.read("old").lines().nth(1).unwrap().to_owned();
        workspace
            .run(&format!("{command} --conf base.yaml --conf-key old"))
            .exits(2)
            .says(&["no public key"])
            .hides(&secret);
    }
    workspace.sign("base.yaml", "new");
    workspace.run(&format!("{install} --conf base.yaml")).exits(0);
    assert!(workspace.read("node/etc/systemd/system/nodeup.service").contains("--conf-key /etc/nodeup/conf-key.pub\n"));
    workspace.run("validate --conf base.yaml --conf-key node/etc/nodeup/conf-key.pub").exits(0);

    let script = workspace.run(&format!("{userdata} --conf base.yaml")).exits(0).stdout;
    let here = workspace.path("machine").display().to_string();
    let script = script
        .replace("/etc/nodeup", &here)
        .replace("/bin/nodeup install", &format!("{} validate", env!("CARGO_BIN_EXE_nodeup")));
    assert!(
        script.contains("--conf-key") && Command::new("sh").args(["-c", &script]).text().unwrap().contains("is valid")
    );
}

#[test]
#[ignore = "needs root on Linux"]
fn a_key_that_a_config_has_retired_stays_so_and_no_config_locks_the_node_out() {
    let releases = Releases::start();
    let workspace = Workspace::with_keys(&releases.config());
    let key = |name: &&str| workspace.read(&format!("{name}.pub")).lines().nth(1).unwrap().to_owned();
    let apply = |signer: &str, trusted: &[&str]| {
        let (note, keys) = (trusted.concat(), Vec::from_iter(trusted.iter().map(key)));
        let trust = if keys.is_empty() { String::new() } else { format!("trust: {{configKeys: {keys:?}}}") };
        workspace.write(
            "layers/1.yaml",
            format!("{}\n---\nfiles: [{{path: /note, content: '{note}'}}]\n{trust}", releases.config()),
        );
        workspace.sign("layers/1.yaml", signer);
        workspace.run("--root node --conf layers --conf-key old.pub")
    };
    apply("old", &["new"]).exits(2).says(&["lock itself out"]);
    apply("new", &["new"]).exits(2).says(&["not trusted here"]);
    apply("old", &["old", "new"]).exits(0);
    workspace.run("install --root node --conf layers --conf-key old.pub").exits(0);
    apply("new", &["new"]).exits(0);
    workspace.run("rollback --root node").exits(0);
    apply("old", &[]).exits(2).says(&["not trusted here"]);
    workspace.run("reset --root node --yes").exits(0);
    apply("old", &["old"]).exits(2).says(&["not trusted here"]);
    apply("new", &[]).exits(0);

    workspace.run("install --root node --conf base.yaml").exits(2).says(&["base.yaml is not signed"]);
    for suffix in ["", ".minisig"] {
        std::fs::rename(
            workspace.path(&format!("layers/1.yaml{suffix}")),
            workspace.path(&format!("layers/9.yaml{suffix}")),
        )
        .unwrap();
    }
    workspace.run("validate --conf layers --conf-key new.pub").exits(2).says(&["a file named \"1.yaml\""]);
    workspace.with("trust: {configKeys: [nonsense]}", "validate").exits(2).says(&["no list of public keys"]);
}
