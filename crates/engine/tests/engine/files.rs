//! Which paths `decide` writes, removes and puts back.

use nodeup_engine::file_changes::Desired;
use nodeup_engine::observed::{Observed, PathInfo};
use nodeup_engine::{Changeset, Intent, Purpose, Refusal};
use nodeup_host::{Found, Owner};
use nodeup_types::{Mode, NodePath};

use crate::plans::plan;
use crate::simulation::Node;

const MOTD: &str = "files: [{path: /etc/motd, content: ours}]";

fn edits(changeset: &Changeset) -> String {
    let edits = changeset.files.edits.iter().map(|edit| match edit.desired {
        Desired::Absent => format!("remove {}", edit.change.path),
        _ if edit.change.rewrites => format!("write {}", edit.change.path),
        _ => format!("chmod {}", edit.change.path),
    });
    Vec::from_iter(edits).join(", ")
}

#[test]
fn a_changed_config_touches_only_its_own_paths() {
    let mirror = "containerd: {registryMirrors: {docker.io: [https://one.test]}}";
    let cases = [
        ("", MOTD, "write /etc/motd"),
        (MOTD, "", "remove /etc/motd"),
        (MOTD, "files: [{path: /etc/motd, content: ours, mode: '0600'}]", "chmod /etc/motd"),
        (MOTD, "files: [{path: /etc/issue, content: ours}]", "write /etc/issue, remove /etc/motd"),
        (mirror, "", "remove /etc/containerd/certs.d/docker.io/hosts.toml"),
        ("", "runc: {version: 1.3.4}", "write /usr/local/sbin/runc"),
        ("", "cluster: {bootstrapToken: aaaaaa.bbbbbbbbbbbbbbbb}", ""),
    ];
    for (old, new, expected) in cases {
        let changeset = Node::with(&plan(old)).decide(&plan(new));
        assert_eq!(edits(&changeset), expected, "from `{old}` to `{new}`");
        assert_eq!(changeset.begins_generation, !expected.is_empty(), "from `{old}` to `{new}`");
    }
}

#[test]
fn a_static_pod_is_written_after_the_files_that_it_may_mount() {
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a.test/a}]}}";
    let layer =
        format!("files: [{{path: /etc/kubernetes/manifests/a.yaml, content: '{pod}'}}, {{path: /srv/a, content: a}}]");
    let changeset = Node::with(&plan("")).decide(&plan(&layer));
    assert_eq!(edits(&changeset), "write /srv/a, write /etc/kubernetes/manifests/a.yaml");
}

#[test]
fn a_file_of_the_os_comes_back_when_the_config_drops_it() {
    let mut node = Node::with(&plan(""));
    node.write("/etc/motd", "theirs", Mode::PUBLIC);
    node.apply(&plan(MOTD));
    assert_eq!(node.read("/etc/motd").unwrap(), "ours");

    let without_copy = node.decide_with(&plan(""), Intent::to(Purpose::Apply), |it| it.disk.copies.clear()).unwrap();
    assert_eq!(edits(&without_copy), "");
    assert_eq!(without_copy.warnings, ["the saved copy of /etc/motd is gone, so the file stays as it is"]);

    node.apply(&plan(""));
    assert_eq!(node.read("/etc/motd").unwrap(), "theirs");
    assert!(!node.state.files.contains_key("/etc/motd"));
}

#[test]
fn a_cni_plugin_that_an_add_on_has_replaced_is_left_alone() {
    let (mut node, upgrade) = (Node::with(&plan("")), plan("cni: {version: 1.7.1}"));
    assert_eq!(edits(&node.decide(&upgrade)), "write /opt/cni/bin/member");
    node.write("/opt/cni/bin/member", "theirs", Mode::EXECUTABLE);
    assert_eq!(edits(&node.decide(&plan(""))), "");
    assert_eq!(edits(&node.decide(&upgrade)), "");
}

#[test]
fn what_would_make_a_rename_fail_is_refused_before_any_write() {
    fn place(observed: &mut Observed, path: &str, found: Found) {
        let (access, is_directory) = (Some((Mode::PUBLIC, Owner::ROOT)), matches!(found, Found::Directory));
        let info = PathInfo { found: Some(found), access, is_directory, ..PathInfo::default() };
        observed.disk.paths.insert(path.parse().unwrap(), info);
    }
    type Obstacle = fn(&mut Observed);
    let cases: [(Obstacle, &str); 4] = [
        (|it| place(it, "/srv/a/b", Found::Directory), "it is a directory"),
        (|it| place(it, "/srv/a/b", Found::Special), "it is a device, a socket or a pipe"),
        (|it| place(it, "/srv/a", Found::Special), "/srv/a is not a directory"),
        (
            |it| {
                place(it, "/srv/a/b", Found::Link("c".into()));
                it.disk.mount_points.insert(NodePath::fixed("/srv/a/b"));
            },
            "something is mounted on it",
        ),
    ];
    let (node, new) = (Node::with(&plan("")), plan("files: [{path: /srv/a/b, content: a}]"));
    for (obstacle, cause) in cases {
        let expected = format!("cannot write /srv/a/b: {cause}; move that away, or choose another path");
        assert_eq!(
            node.decide_with(&new, Intent::to(Purpose::Apply), obstacle).err(),
            Some(Refusal::Machine(expected))
        );
    }
}

#[test]
fn a_new_version_with_the_old_hash_is_refused_unless_forced() {
    let runc = |version| plan(&format!("runc: {{version: {version}, download: {{sha256: {}}}}}", "ab".repeat(32)));
    let (node, intent) = (Node::with(&runc("1.3.3")), Intent::to(Purpose::Apply));
    let refusal = node.decide_with(&runc("1.3.4"), intent, |_| {}).err().unwrap();
    assert!(refusal.to_string().starts_with("runc goes from 1.3.3 to 1.3.4 and keeps its sha256"), "{refusal}");
    assert!(node.decide_with(&runc("1.3.4"), Intent { is_forced: true, ..intent }, |_| {}).is_ok());
}

#[test]
fn another_installers_drop_in_draws_a_warning_if_containerd_would_ignore_it() {
    let warnings = |text: &str| {
        let import = (NodePath::fixed("/etc/containerd/conf.d/99-nvidia.toml"), text.to_owned());
        let add = |observed: &mut Observed| observed.disk.containerd_imports.push(import);
        Node::default().decide_with(&plan(""), Intent::to(Purpose::Apply), add).unwrap().warnings
    };
    let runtime = "containerd.runtimes.nvidia]\nruntime_type = 'io.containerd.runc.v2'";
    assert_eq!(warnings(&format!("version = 3\n[plugins.'io.containerd.cri.v1.runtime'.{runtime}")), [""; 0]);
    let ignored = warnings(&format!("version = 3\n[plugins.'io.containerd.grpc.v1.cri'.{runtime}"));
    assert!(matches!(&ignored[..], [warning] if warning.contains("99-nvidia.toml")), "{ignored:?}");
}
