//! What one run leaves for the next, and every kind of hash.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use nodeup_fetch::{Asset, Error, Fault, Options, Progress};
use nodeup_plan::{Checksum, Download, LegacyAlgorithm, Packing};
use nodeup_types::Sha256Digest;

use crate::server::{Server, answer};
use crate::{Client, Home, archives, assert_fails, body, options, read, workstation};

/// The hashes of `abc`, from RFC 1321 and RFC 3174.
const MD5: &str = "900150983cd24fb0d6963f7d28e17f72";
const SHA1: &str = "a9993e364706816aba3e25717850c26c9cd0d89d";

fn plain(url: &str, checksum: Checksum) -> Download {
    Download { version: None, urls: vec![url.into()], checksum, packing: Packing::Plain }
}

impl Client {
    /// Downloads with a new fetcher, as a new run does.
    async fn run(&self, download: &Download) -> Result<Asset, Error> {
        workstation(&[]).download(&self.cache, download, None).await
    }

    fn count(&self, part: &str) -> usize {
        std::fs::read_dir(self.directory.path().join("v1").join(part)).into_iter().flatten().count()
    }
}

#[tokio::test]
async fn a_download_goes_on_where_an_earlier_run_left_it() {
    for (content, packing) in [(body(), Packing::Plain), (archives::file("tool", &body()), Packing::Tar)] {
        let served = content.clone();
        let server = Server::start(move |request| match request.number {
            0 => request.cut_at(&served, 300_000),
            1 => answer(503, ""),
            _ => request.whole(&served),
        });
        let client = Client::retrying_for(Duration::ZERO);
        client.get(&[&server.url], &content, packing).await.unwrap_err();
        assert!(client.has_cached_nothing());

        let download = Download { packing, ..plain(&server.url, Checksum::Pinned(Sha256Digest::of(&content))) };
        client.run(&download).await.unwrap();
        assert!(std::fs::read(client.cache.blob(Sha256Digest::of(body()))).unwrap() == body());
        assert_eq!((server.requests(), client.count("partial")), (vec![0, 300_000, 300_000], 0));
    }
}

#[tokio::test]
async fn what_an_earlier_run_left_may_be_damaged_whole_or_too_long() {
    for (left, requests) in
        [(vec![0; 1000], &[1000, 0][..]), (body(), &[400_000]), ([body(), vec![0]].concat(), &[400_001, 0])]
    {
        let (client, cut) = (Client::retrying_for(Duration::ZERO), Server::start(|request| request.cut_at(&body(), 9)));
        client.get(&[&cut.url], &body(), Packing::Plain).await.unwrap_err();
        let spool = std::fs::read_dir(client.directory.path().join("v1/partial")).unwrap().next().unwrap().unwrap();
        std::fs::write(spool.path(), left).unwrap();
        let server = Server::start(|request| match request.offset {
            400_000.. => answer(416, ""),
            _ => request.whole(&body()),
        });
        client.assert_gets(&[&server.url], &body()).await;
        assert_eq!(server.requests(), requests);
    }
}

#[tokio::test]
async fn a_legacy_hash_is_checked_and_remembered() {
    for (algorithm, hex) in [(LegacyAlgorithm::Md5, MD5), (LegacyAlgorithm::Sha1, SHA1)] {
        let (client, right, wrong) = (Client::new(), Server::serving(b"abc".into()), Server::serving(b"abd".into()));
        let checksum = Checksum::Legacy { algorithm, hex: hex.into() };
        let error = client.run(&plain(&wrong.url, checksum.clone())).await.unwrap_err();
        assert!(error.to_string().contains(hex) && error.faults().all(Fault::is_mismatch), "{error}");
        assert!(client.has_cached_nothing() && client.count("partial") == 0);
        for url in [&right.url, &wrong.url] {
            assert_eq!(client.run(&plain(url, checksum.clone())).await.unwrap().sha256, Sha256Digest::of("abc"));
        }
        assert_eq!((right.requests().len(), wrong.requests().len()), (1, 1));
    }
}

#[tokio::test]
async fn with_no_hash_an_etag_counts_as_md5_and_plain_http_needs_one() {
    let tag = ("ETag", format!("\"{}\"", MD5.to_uppercase()));
    for (headers, content, cause) in [
        (vec![tag.clone()], "abc", None),
        (vec![tag.clone()], "abd", Some("its md5 is")),
        (vec![("ETag", format!("W/\"{MD5}\""))], "abc", Some("plain http")),
        (vec![tag, ("x-amz-server-side-encryption", "aws:kms".into())], "abc", Some("plain http")),
        (Vec::new(), "abc", Some("plain http")),
    ] {
        let client = Client::new();
        let server = Server::start(move |_| {
            headers.iter().fold(answer(200, content), |response, (name, value)| response.header(name, value))
        });
        let download = plain(&server.url, Checksum::Unpinned);
        match (client.run(&download).await, cause) {
            (Err(error), Some(cause)) => assert!(error.to_string().contains(cause) && client.has_cached_nothing()),
            (outcome, _) => assert_eq!((outcome.unwrap(), cause), (client.run(&download).await.unwrap(), None)),
        }
        assert_eq!(server.requests().len(), 1);
    }
}

#[tokio::test]
async fn unhashed_urls_that_differ_only_in_their_query_are_two_files() {
    let server = Server::start(|request| match request.line.as_str() {
        "GET /file?a" => answer(200, "abc").header("ETag", MD5),
        _ => answer(404, ""),
    });
    let client = Client::new();
    client.run(&plain(&format!("{}?a", server.url), Checksum::Unpinned)).await.unwrap();
    assert!(client.run(&plain(&format!("{}?b", server.url), Checksum::Unpinned)).await.unwrap_err().is_not_found());
}

#[tokio::test]
async fn a_file_is_a_source_too() {
    let (home, client) = (Home::new(), Client::new());
    let path = home.write("a b", "abc".repeat(200_000));
    for location in [path.clone(), format!("file://{path}"), format!("file://localhost{}", path.replace(' ', "%20"))] {
        assert!(read(&client.fetcher, &location).await.unwrap() == "abc".repeat(200_000));
    }
    let asset = client.run(&plain(&path, Checksum::Unpinned)).await.unwrap();
    std::fs::remove_file(&path).unwrap();
    assert_eq!(client.run(&plain(&path, Checksum::Unpinned)).await.unwrap(), asset);
    assert!(read(&client.fetcher, &path).await.unwrap_err().is_not_found());
    assert_fails(&client.fetcher, home.path(), &["directory"]).await;
    assert_fails(&client.fetcher, "memfs://tests/a", &["kOps' own tests"]).await;
}

#[tokio::test]
async fn retaining_keeps_what_the_given_downloads_need_and_nothing_else() {
    let (home, client) = (Home::new(), Client::new());
    let mut downloads = Vec::new();
    for name in ["old", "new"] {
        let path = home.write(name, "");
        std::fs::write(&path, [archives::file("shared", b"shared"), archives::file("own", name.as_bytes())].concat())
            .unwrap();
        let download = Download { packing: Packing::Tar, ..plain(&path, Checksum::Unpinned) };
        downloads.push((client.run(&download).await.unwrap(), download));
        std::fs::remove_file(path).unwrap();
    }
    let (asset, download) = &downloads[1];
    client.cache.retain([(&download.identity(), asset)]);
    assert_eq!(["blobs", "archives", "names"].map(|part| client.count(part)), [2, 1, 1]);
    assert_eq!(client.run(download).await.unwrap(), *asset);
    assert!(client.run(&downloads[0].1).await.unwrap_err().is_not_found());
}

#[tokio::test]
async fn a_watcher_sees_a_download_grow_to_its_end() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let sink = seen.clone();
    let watcher = Arc::new(move |progress: &Progress| sink.lock().unwrap().push(progress.clone()));
    let server = Server::start(|request| request.cut_at(&body(), request.offset + 300_000));
    let client = Client::with(Options { watcher: Some(watcher), ..options(&[]) });
    client.assert_gets(&[&format!("{}?hunter2", server.url)], &body()).await;
    let seen = seen.lock().unwrap();
    let url = format!("{}?***", server.url);
    assert_eq!(seen.last(), Some(&Progress { url, received: 400_000, total: Some(400_000), has_ended: true }));
    assert!(seen.len() > 3 && seen.is_sorted_by_key(|progress| progress.received));
}
