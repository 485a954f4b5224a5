//! An archive is installed whole, or refused.

use std::fs;
use std::os::unix::fs::FileExt;
use std::process::Command;

use tar::{Builder, EntryType, Header};

use crate::releases::Releases;
use crate::root::{apply, set_up};
use crate::workspace::{Workspace, finish};

/// Each member has its name, its type, its mode, and its content or target.
fn pack(members: &[(&[u8], EntryType, u32, &str)]) -> Vec<u8> {
    let mut builder = Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for &(name, kind, mode, text) in members {
        let (mut header, content) = (Header::new_gnu(), if kind.is_file() { text } else { "" });
        header.as_old_mut().name[..name.len()].copy_from_slice(name);
        header.set_link_name_literal(if kind.is_file() { "" } else { text }).unwrap();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap()
}

fn unpacking(releases: &Releases, archive: Vec<u8>) -> String {
    let (url, digest) = releases.publish("tree.tar.gz", archive);
    format!("files: [{{path: /opt/tree, unpack: true, content: {{urls: ['{url}'], sha256: '{digest}'}}}}]")
}

/// The dry run cannot know the members of an archive that it has not fetched.
fn install(workspace: &Workspace, layer: &str) {
    workspace.with(layer, "--root node").exits(0);
    assert!(apply(workspace, layer).changes().is_empty());
}

#[test]
fn a_sparse_file_is_installed_whole_or_refused() {
    let (releases, workspace) = set_up();
    workspace.write("source/readme", "read me");
    let disk = fs::File::create(workspace.path("source/disk.img")).unwrap();
    disk.write_all_at(b"end", 1 << 20).unwrap();
    let packed = |format: &str| {
        let arguments = ["--sparse", format, "-czf", "packed", "-C", "source", "."];
        finish(Command::new("tar").args(arguments).current_dir(workspace.path("")), "").exits(0);
        unpacking(&releases, fs::read(workspace.path("packed")).unwrap())
    };
    workspace.with(&packed("--format=pax"), "--root node").exits(1).says(&["disk.img", "--format=gnu"]);
    assert!(!workspace.has("node/opt/tree"));
    install(&workspace, &packed("--format=gnu"));
    assert!(workspace.read("node/opt/tree/disk.img") == workspace.read("source/disk.img"));
}

#[test]
fn links_and_directories_are_installed_as_they_were_packed_and_go_with_their_archive() {
    let (releases, workspace) = set_up();
    let archive = pack(&[
        (b"private/", EntryType::Directory, 0o700, ""),
        (b"private/key", EntryType::Regular, 0o644, "key"),
        (b"empty/", EntryType::Directory, 0o755, ""),
        (b"first", EntryType::Symlink, 0o777, "private/key"),
        (b"second", EntryType::Link, 0o777, "first"),
    ]);
    install(&workspace, &unpacking(&releases, archive));
    assert_eq!(fs::read_link(workspace.path("node/opt/tree/second")).unwrap().to_str(), Some("private/key"));
    assert_eq!(["private", "empty"].map(|name| workspace.mode(&format!("node/opt/tree/{name}"))), [0o700, 0o755]);
    apply(&workspace, "");
    assert!(!workspace.has("node/opt/tree"));
}

#[test]
fn the_next_version_may_have_a_directory_in_place_of_a_link_or_a_file() {
    let (releases, workspace) = set_up();
    let old = pack(&[
        (b"lib64/a", EntryType::Regular, 0o644, "same"),
        (b"lib64/b", EntryType::Regular, 0o644, "64"),
        (b"lib", EntryType::Symlink, 0o777, "lib64"),
        (b"doc", EntryType::Regular, 0o644, "doc"),
    ]);
    let new = pack(&[
        (b"lib64/a", EntryType::Regular, 0o644, "same"),
        (b"lib64/b", EntryType::Regular, 0o644, "64"),
        (b"lib/", EntryType::Directory, 0o755, ""),
        (b"lib/a", EntryType::Regular, 0o644, "same"),
        (b"lib/b", EntryType::Regular, 0o644, "32"),
        (b"doc/", EntryType::Directory, 0o755, ""),
        (b"doc/index", EntryType::Regular, 0o644, "index"),
    ]);
    let read = |name: &str| workspace.read(&format!("node/opt/tree/{name}"));
    install(&workspace, &unpacking(&releases, old));
    install(&workspace, &unpacking(&releases, new));
    assert_eq!(["lib/a", "lib/b", "lib64/b", "doc/index"].map(read), ["same", "32", "64", "index"]);

    workspace.run("rollback --root node").exits(0);
    assert_eq!(["lib/a", "lib/b", "lib64/b", "doc"].map(read), ["same", "64", "64", "doc"]);
    apply(&workspace, "");
    assert!(!workspace.has("node/opt/tree"));
}

#[test]
fn a_member_that_someone_has_edited_stays_when_its_archive_goes() {
    let (releases, workspace) = set_up();
    let archive = pack(&[(b"conf", EntryType::Regular, 0o644, "ours"), (b"other", EntryType::Regular, 0o644, "ours")]);
    install(&workspace, &unpacking(&releases, archive));
    workspace.write("node/opt/tree/conf", "edited");
    workspace.with("", "--root node").exits(0).says(&["/opt/tree/conf stays"]);
    assert!(workspace.read("node/opt/tree/conf") == "edited" && !workspace.has("node/opt/tree/other"));
}

#[test]
fn a_member_that_cannot_be_installed_as_it_is_refuses_the_archive() {
    let (releases, workspace) = set_up();
    for (member, words) in [
        ((&b"caf\xe9"[..], EntryType::Regular, 0o644, "x"), r"caf\xe9 is not UTF-8"),
        ((b"pipe", EntryType::Fifo, 0o644, ""), "pipe is a device or a pipe"),
        ((b"second", EntryType::Link, 0o644, "absent"), "a hard link to no earlier file"),
    ] {
        let layer = unpacking(&releases, pack(&[(b"readme", EntryType::Regular, 0o644, "x"), member]));
        workspace.with(&layer, "--root node").exits(1).says(&[words]);
        assert!(!workspace.has("node/opt/tree"));
    }
}

#[test]
fn the_log_names_the_url_that_was_used_and_each_that_was_skipped() {
    let (releases, workspace) = set_up();
    let (wrong, (right, digest)) = (releases.publish("wrong", "other bytes").0, releases.publish("right", "runc 2"));
    let absent = format!("{}/absent", releases.url);
    let layer = format!("runc: {{download: {{urls: ['{absent}', '{wrong}', '{right}'], sha256: '{digest}'}}}}");
    let lines =
        [format!("warning: passed over {absent}"), format!("warning: passed over {wrong}"), format!("got {right}")];
    workspace.with(&layer, "--root node").exits(0).says(&lines.each_ref().map(String::as_str));
}
