//! Downloads from servers that misbehave, and from mocks of the clouds' stores.
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod archives;
mod azure;
mod cache;
mod gcs;
mod network;
mod oci;
mod parts;
mod routes;
mod s3;
mod server;
mod swift;
mod tls;

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use nodeup_fetch::{Asset, Cache, Fetcher, Options};
use nodeup_plan::{Checksum, Download, Packing};
use nodeup_types::Sha256Digest;
use tempfile::TempDir;

const SILENCE: Duration = Duration::from_secs(2);

struct Client {
    directory: TempDir,
    cache: Cache,
    fetcher: Fetcher,
}

impl Client {
    fn new() -> Self {
        Self::retrying_for(Duration::from_secs(60))
    }

    fn retrying_for(time_limit: Duration) -> Self {
        Self::with(Options { time_limit, ..options(&[]) })
    }

    fn with(options: Options) -> Self {
        let (directory, fetcher) = (tempfile::tempdir().unwrap(), Fetcher::new(options));
        Self { cache: Cache::new(|part| Ok::<_, ()>(directory.path().join(part))).unwrap(), directory, fetcher }
    }

    async fn get(&self, urls: &[&str], expected: &[u8], packing: Packing) -> Result<Asset, String> {
        let (urls, sha256) = (urls.iter().map(|url| url.to_string()).collect(), Sha256Digest::of(expected));
        let download = Download { version: None, urls, checksum: Checksum::Pinned(sha256), packing };
        self.fetcher.download(&self.cache, &download, None).await.map_err(|error| error.to_string())
    }

    async fn assert_gets(&self, urls: &[&str], expected: &[u8]) {
        let asset = self.get(urls, expected, Packing::Plain).await.unwrap();
        assert!(std::fs::read(self.cache.blob(asset.sha256)).unwrap() == expected);
    }

    fn has_cached_nothing(&self) -> bool {
        !self.directory.path().join("v1/blobs").exists() && !self.directory.path().join("v1/archives").exists()
    }
}

/// Options that reach only loopback: the proxy refuses, and no metadata service is at its default address.
fn options(variables: &[(&str, &str)]) -> Options {
    let closed = ["https_proxy", "http_proxy", "NODEUP_METADATA_URL", "AWS_EC2_METADATA_SERVICE_ENDPOINT"];
    let variables = closed.into_iter().map(|name| (name, "http://127.0.0.1:1")).chain(variables.iter().copied());
    let environment = [("PATH", "/nonexistent")].into_iter().chain(variables).collect();
    Options { silence: SILENCE, environment, ..Options::new(Duration::from_secs(20)) }
}

fn workstation(variables: &[(&str, &str)]) -> Fetcher {
    Fetcher::new(options(variables))
}

fn node(variables: &[(&str, &str)]) -> Fetcher {
    Fetcher::new(Options { may_ask_metadata: true, ..options(variables) })
}

async fn read(fetcher: &Fetcher, url: &str) -> Result<String, nodeup_fetch::Error> {
    Ok(String::from_utf8(fetcher.document(&[url.into()], None, 1 << 20).await?).unwrap())
}

/// The secret of every test is `hunter2`.
async fn assert_fails(fetcher: &Fetcher, url: &str, words: &[&str]) {
    let error = read(fetcher, url).await.unwrap_err();
    let text = error.to_string();
    assert!(words.iter().all(|word| text.contains(word)) && !text.contains("hunter2"), "{text}");
    assert!(!error.is_not_found(), "{text}");
}

/// A home directory, which is also the `PATH` where a fake of a cloud's CLI is found.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    fn write(&self, name: &str, content: impl ToString) -> String {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content.to_string()).unwrap();
        path.display().to_string()
    }

    /// A program that prints `output` when it is given exactly `arguments`.
    fn program(&self, name: &str, arguments: &str, output: impl std::fmt::Display) {
        let script = self.write("script", format!("#!/bin/sh\n[ \"$*\" = '{arguments}' ] && echo '{output}'\n"));
        std::fs::set_permissions(&script, PermissionsExt::from_mode(0o755)).unwrap();
        // A file that this process has had open for writing may be busy in another test's child.
        assert!(
            std::process::Command::new("cp").args([&script, name]).current_dir(&self.0).status().unwrap().success()
        );
    }
}

/// Returns bytes that do not compress, and that do not repeat, so that a wrong offset changes the hash.
fn body() -> Vec<u8> {
    (0..100_000_u32).flat_map(|index| index.wrapping_mul(2_654_435_761).to_le_bytes()).collect()
}
