use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use nodeup_plan::Packing;
use nodeup_types::Sha256Digest;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use tar::{EntryType, Header};

use crate::server::Server;
use crate::{Client, body};

/// Written by hand, since the `tar` crate refuses to write a bad name.
fn member(name: &str, kind: EntryType, content: &[u8], claimed_size: u64) -> Vec<u8> {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_size(claimed_size);
    if kind == EntryType::Link || kind == EntryType::Symlink {
        header.set_link_name("bin/tool").unwrap();
    }
    header.set_cksum();
    [header.as_bytes(), content, &vec![0; content.len().next_multiple_of(512) - content.len()]].concat()
}

pub(crate) fn file(name: &str, content: &[u8]) -> Vec<u8> {
    member(name, EntryType::Regular, content, content.len() as u64)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test]
async fn an_archive_is_unpacked_across_breaks_whether_compressed_or_not() {
    let (directory, link) =
        (member("./bin/", EntryType::Directory, b"", 0), member("soft", EntryType::Symlink, b"", 0));
    let tar = [directory, file("./bin/tool", &body()), member("hard", EntryType::Link, b"", 0), link, vec![0; 10_240]]
        .concat();
    let skipped_frame = vec![0x50, 0x2a, 0x4d, 0x18, 1, 0, 0, 0, 0];
    let in_two = |pack: fn(&[u8]) -> Vec<u8>| [pack(&tar[..5000]), pack(&tar[5000..])].concat();
    let zstd = [skipped_frame, in_two(|part| compress_to_vec(part, CompressionLevel::Fastest))].concat();
    for archive in [gzip(&tar), in_two(gzip), zstd, tar.clone()] {
        let served = archive.clone();
        let (client, server) =
            (Client::new(), Server::start(move |request| request.cut_at(&served, request.offset + 70_001)));
        let asset = client.get(&[&server.url], &archive, Packing::Tar).await.unwrap();
        let digest = Sha256Digest::of(body());
        assert_eq!(Vec::from_iter(asset.members.clone()), [("bin/tool".into(), digest), ("hard".into(), digest)]);
        assert!(std::fs::read(client.cache.blob(digest)).unwrap() == body());

        let requests = server.requests().len();
        assert_eq!(client.get(&[&server.url], &archive, Packing::Tar).await.unwrap(), asset);
        assert_eq!(server.requests().len(), requests);
    }
}

#[tokio::test]
async fn a_bad_archive_is_refused_and_nothing_of_it_is_kept() {
    let long_name = member("././@LongLink", EntryType::GNULongName, &vec![b'a'; 2 << 20], 2 << 20);
    for (tar, cause) in [
        (file("../escape", b"x"), "outside its destination"),
        (file("/etc/passwd", b"x"), "outside its destination"),
        (member("huge", EntryType::Regular, b"x", 17 << 30), "16 GiB"),
        (member("cut", EntryType::Regular, b"x", 5000), "ends in the middle of cut"),
        (member("d", EntryType::Directory, b"", 0).repeat(100_001), "100,000 members"),
        (long_name, "1 MiB of headers"),
        (b"<html>not an archive</html>".repeat(100), "cannot be unpacked"),
    ] {
        let archive = gzip(&[file("fine", b"fine"), tar].concat());
        let (client, server) = (Client::new(), Server::serving(archive.clone()));
        let error = client.get(&[&server.url], &archive, Packing::Tar).await.unwrap_err();
        assert!(error.contains(cause) && client.has_cached_nothing(), "{cause}: {error}");
    }
}

#[tokio::test]
async fn a_good_archive_with_the_wrong_hash_is_not_kept() {
    let (client, server) = (Client::new(), Server::serving(gzip(&file("tool", b"tampered"))));
    let error = client.get(&[&server.url], b"the real archive", Packing::Tar).await.unwrap_err();
    assert!(error.contains("SHA-256") && client.has_cached_nothing(), "{error}");
}
