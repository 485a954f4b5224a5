use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use nodeup_types::Sha256Digest;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::server::Server;
use super::{CLUSTER, RunResult, nodeup};

/// `node.yaml`, in which only the kubelet is downloaded.
struct Project {
    directory: TempDir,
    server: Server,
}

impl Project {
    /// `SERVER` in the addresses stands for the server's URL.
    fn new(urls: &str) -> Self {
        let project = Self { directory: tempfile::tempdir().unwrap(), server: Server::start() };
        let others = "containerd: {install: false}\nrunc: {install: false}\ncni: {install: false}";
        let urls = urls.replace("SERVER", &project.server.url);
        project.write(&format!(
            "{others}\n{CLUSTER}kubelet:\n  version: 1.34.3  # ours\n  download:\n    urls: [{urls}]\n"
        ));
        project
    }

    fn write(&self, text: &str) {
        fs::write(self.directory.path().join("node.yaml"), text).unwrap();
    }

    fn text(&self) -> String {
        fs::read_to_string(self.directory.path().join("node.yaml")).unwrap()
    }

    #[track_caller]
    fn run(&self, arguments: &str, status: i32) -> RunResult {
        let ran = nodeup(self.directory.path(), &format!("{arguments} --conf node.yaml"));
        assert_eq!(ran.status, status, "{ran:#?}");
        ran
    }
}

fn hash(path: &str) -> String {
    Sha256Digest::of(path).to_string()
}

#[test]
fn a_config_is_pinned_once_and_again_after_a_new_version() {
    let project = Project::new("SERVER/missing/%p, SERVER/%v/%p");
    let before = project.text();
    assert!(project.run("pin --check", 3).stdout.starts_with("kubelet 1.34.3: there is no hash for amd64 or arm64."));
    assert_eq!((project.text(), project.server.requests()), (before.clone(), vec![]));

    assert_eq!(project.run("pin", 0).stdout, "Pinned kubelet 1.34.3 in node.yaml.\n");
    let pins = |version: &str| {
        let (amd64, arm64) = (hash(&format!("/{version}/amd64")), hash(&format!("/{version}/arm64")));
        format!("    sha256:\n      amd64: {amd64}\n      arm64: {arm64}\n    pinnedFor: {version}\n")
    };
    assert_eq!(project.text(), before.clone() + &pins("1.34.3"));
    assert!(project.run("render --output json --facts debian-13-arm64", 0).stdout.contains(&hash("/1.34.3/arm64")));

    project.server.requests();
    let inode = || fs::metadata(project.directory.path().join("node.yaml")).unwrap().ino();
    let first = inode();
    for command in ["pin", "pin --check"] {
        assert_eq!(project.run(command, 0).stdout, "Everything is pinned.\n");
    }
    assert_eq!((inode(), project.server.requests()), (first, vec![]));

    project.write(&project.text().replace("version: 1.34.3", "version: 1.34.4"));
    assert!(project.run("pin --check", 3).stdout.starts_with("kubelet 1.34.4: the hashes are for 1.34.3."));
    project.run("pin", 0);
    assert_eq!(project.text(), before.replace("1.34.3", "1.34.4") + &pins("1.34.4"));
}

#[test]
fn a_dry_run_prints_the_diff_with_no_secret_and_writes_nothing() {
    let project = Project::new("'SERVER/%p?signature=hunter2'");
    let before = project.text();
    let text = project.run("--dry-run pin", 0).stdout;
    assert!(text.contains(&format!("\n+      arm64: {}\n", hash("/arm64"))) && !text.contains("hunter2"), "{text}");

    let report: Value = serde_json::from_str(&project.run("pin -dryrun --output json --arch arm64", 0).stdout).unwrap();
    assert_eq!((&report["result"], &report["changes"][0]["path"]), (&json!("changed"), &json!("node.yaml")));
    assert_eq!(report["pins"][0]["sha256"], json!({"arm64": hash("/arm64")}));
    assert_eq!(project.text(), before);
}

#[test]
fn a_file_keeps_its_mode_and_a_link_stays_a_link() {
    let project = Project::new("SERVER/%p");
    let (link, file) = (project.directory.path().join("node.yaml"), project.directory.path().join("real.yaml"));
    fs::rename(&link, &file).unwrap();
    symlink("real.yaml", &link).unwrap();
    fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
    project.run("pin", 0);
    assert!(link.is_symlink() && project.text().contains("pinnedFor"));
    assert_eq!(fs::metadata(&file).unwrap().mode() & 0o7777, 0o640);
    assert_eq!(fs::read_dir(project.directory.path()).unwrap().count(), 2);
}

#[test]
fn in_a_directory_only_the_layer_with_the_version_changes() {
    let project = Project::new("SERVER/%v/%p");
    let (fleet, pool) = (project.text(), project.directory.path().join("pool.yaml"));
    fs::write(&pool, "kubelet:\n  version: 1.33.0\n").unwrap();
    assert_eq!(nodeup(project.directory.path(), "pin --conf .").stdout, "Pinned kubelet 1.33.0 in ./pool.yaml.\n");
    assert_eq!(project.text(), fleet);
    assert!(fs::read_to_string(&pool).unwrap().contains(&hash("/1.33.0/amd64")));
}

#[test]
fn an_address_with_no_architecture_is_fetched_once_and_only_if_all_are_such() {
    let project = Project::new("SERVER/kubelet");
    assert!(project.run("pin", 0).stderr.contains("have no %p"));
    assert_eq!(project.server.requests(), ["/kubelet"]);
    assert!(project.text().contains(&format!("sha256: {}\n", hash("/kubelet"))));

    let project = Project::new("SERVER/kubelet, SERVER/%p");
    project.run("pin", 0);
    assert_eq!(project.server.requests(), ["/amd64", "/arm64"]);
}

#[test]
fn a_failure_names_its_cause_and_writes_nothing() {
    let other_hash = format!("    sha256: {{amd64: {}}}\n", hash("other"));
    for (urls, more, status, cause) in [
        ("SERVER/missing/%p", "", 1, "404"),
        ("SERVER/%p", &other_hash, 1, "but the config pins"),
        ("http://files.test/%p", "", 2, "--trust-http"),
        ("SERVER/%p", "  colour: blue\n", 2, "unknown key"),
    ] {
        let project = Project::new(urls);
        let before = project.text() + more;
        project.write(&before);
        assert!(project.run("pin", status).stderr.contains(cause), "{cause}");
        let report: Value = serde_json::from_str(&project.run("pin --output json", status).stdout).unwrap();
        assert_eq!((&report["result"], project.text()), (&json!("failed"), before));
    }
    assert!(Project::new("SERVER/%p").run("pin --conf -", 2).stderr.contains("name a file or a directory"));
}
