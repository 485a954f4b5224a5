//! What was on a machine before nodeup is there after it, byte for byte.

use std::fs;
use std::os::unix::fs::symlink;

use crate::root::{apply, set_up};
use crate::workspace::Workspace;

const STATE: &str = "node/var/lib/nodeup/state.json";
const MOTD: &str = "files: [{path: /etc/motd, content: ours}]";
const SWAP_OFF: &str = "node: {swap: false}";

fn reset(workspace: &Workspace) {
    workspace.run("reset --root node --yes").exits(0);
}

#[test]
fn a_replaced_file_comes_back_although_the_state_was_cut_or_deleted() {
    for is_deleted in [false, true] {
        let (_releases, workspace) = set_up();
        workspace.write("node/etc/motd", "the OS's");
        apply(&workspace, MOTD);
        match is_deleted {
            true => fs::remove_file(workspace.path(STATE)).unwrap(),
            false => workspace.write(STATE, &workspace.read(STATE)[..100]),
        }
        apply(&workspace, MOTD).says(&["going on with its spare"]);
        apply(&workspace, "");
        assert_eq!(workspace.read("node/etc/motd"), "the OS's");
    }
}

#[test]
fn without_any_record_the_file_and_its_saved_copy_both_stay() {
    let (_releases, workspace) = set_up();
    workspace.write("node/etc/motd", "the OS's");
    apply(&workspace, MOTD);
    for record in [STATE, "node/var/lib/nodeup/originals/state.json"] {
        fs::remove_file(workspace.path(record)).unwrap();
    }
    apply(&workspace, MOTD);
    apply(&workspace, "");
    let copy = format!("node/var/lib/nodeup/originals/{}", nodeup_types::Sha256Digest::of("the OS's"));
    assert_eq!([workspace.read("node/etc/motd"), workspace.read(&copy)], ["ours", "the OS's"]);
}

#[test]
fn a_reset_after_a_take_over_leaves_what_was_there_and_a_dropped_unit_still_goes() {
    let (_releases, workspace) = set_up();
    let (unit, theirs) = ("[Service]\nExecStart=/bin/true\n", ["kubelet", "kept", "dropped"]);
    let path = |name: &str| format!("node/etc/systemd/system/{name}.service");
    theirs.iter().for_each(|name| workspace.write(&path(name), unit));
    workspace.write("node/etc/motd", "welcome");
    let hook = |name| format!("{{name: {name}, useRawManifest: true, manifest: {unit:?}}}");
    let files = "files: [{path: /etc/motd, content: welcome}]";
    apply(&workspace, &format!("{files}\nhooks: [{}, {}]", hook("kept"), hook("dropped")));
    apply(&workspace, &format!("{files}\nhooks: [{}]", hook("kept")));
    reset(&workspace);
    assert_eq!(theirs.map(|name| workspace.has(&path(name))), [true, true, false]);
    assert_eq!([workspace.read("node/etc/motd"), workspace.read(&path("kubelet"))], ["welcome", unit]);
}

#[test]
fn a_file_keeps_its_extended_attributes_when_it_is_amended_or_comes_back() {
    let (_releases, workspace) = set_up();
    let paths = ["node/usr/bin/tool", "node/etc/fstab"];
    for path in paths {
        workspace.write(path, "/swap none swap sw 0 0\n");
        xattr::set(workspace.path(path), "user.mark", b"\xff").unwrap();
    }
    apply(&workspace, &format!("{SWAP_OFF}\nfiles: [{{path: /usr/bin/tool, content: ours}}]"));
    apply(&workspace, SWAP_OFF);
    assert_eq!(paths.map(|path| xattr::get(workspace.path(path), "user.mark").unwrap().unwrap()), [b"\xff"; 2]);
}

#[test]
fn a_reset_needs_a_yes_and_a_record() {
    let (_releases, workspace) = set_up();
    apply(&workspace, "");
    let before = workspace.snapshot();
    workspace.run("reset --root node").exits(2).says(&["--yes"]);
    assert!(workspace.snapshot() == before);

    fs::remove_dir_all(workspace.path("node/var/lib/nodeup")).unwrap();
    workspace.run("reset --root node --yes").exits(1).says(&["no record"]);
    apply(&workspace, "");
    reset(&workspace);
    assert!(!workspace.has("node/etc/systemd/system/kubelet.service") && !workspace.has("node/usr/local/bin/kubelet"));
}

#[test]
fn a_reset_keeps_what_was_in_the_kubelets_directory_before_it() {
    let (_releases, workspace) = set_up();
    let mine = ["node/data/checkpoints/mine", "node/data/plugins/mine", "node/data/cpu_manager_state"];
    let kubelets = ["node/data/plugins/csi/socket", "node/data/pods/a/volume"];
    mine.iter().for_each(|path| workspace.write(path, "x"));
    apply(&workspace, "kubelet: {rootDir: /data}");
    kubelets.iter().for_each(|path| workspace.write(path, "x"));
    apply(&workspace, "kubelet: {rootDir: /data, config: {maxPods: 7}}");
    reset(&workspace);
    assert!(mine.iter().all(|path| workspace.has(path)) && !kubelets.iter().any(|path| workspace.has(path)));
}

#[test]
fn the_other_lines_of_fstab_keep_their_bytes_and_a_link_stays() {
    let (_releases, workspace) = set_up();
    let (others, swap) = (&b"/dev/sdb /mnt/caf\xe9 ext4 defaults 0 2\r\n"[..], &b"/swap none swap sw 0 0"[..]);
    workspace.write("node/etc/fstab.real", [others, swap].concat());
    symlink("fstab.real", workspace.path("node/etc/fstab")).unwrap();
    let look = || (workspace.path("node/etc/fstab").is_symlink(), fs::read(workspace.path("node/etc/fstab")).unwrap());
    apply(&workspace, SWAP_OFF);
    assert_eq!(look(), (true, [others, b"# Turned off by nodeup: ", swap].concat()));
    reset(&workspace);
    assert_eq!(look(), (true, [others, swap].concat()));
}

#[test]
fn a_file_that_is_no_longer_the_one_that_nodeup_wrote_stays() {
    let (_releases, workspace) = set_up();
    workspace.write("node/srv/v1/other", "");
    workspace.write("node/srv/v2/app.conf", "theirs");
    symlink("v1", workspace.path("node/srv/current")).unwrap();
    apply(&workspace, "files: [{path: /srv/current/app.conf, content: ours}, {path: /etc/later.conf, content: ours}]");
    fs::remove_file(workspace.path("node/srv/current")).unwrap();
    symlink("v2", workspace.path("node/srv/current")).unwrap();
    workspace.write("node/etc/later.conf", "a package's");
    apply(&workspace, "").says(&["/etc/later.conf stays"]);
    assert_eq!(
        [workspace.read("node/srv/v2/app.conf"), workspace.read("node/etc/later.conf")],
        ["theirs", "a package's"]
    );
    assert!(!workspace.has("node/srv/v1/app.conf"));
}
