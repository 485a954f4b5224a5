//! Turns URLs into verified bytes.

pub mod aws;
mod cache;
mod checksums;
mod compression;
mod downloader;
mod edition;
mod encoding;
mod environment;
mod error;
mod flusher;
mod http;
mod ini;
mod login;
mod no_proxy;
mod options;
mod progress;
mod retry;
mod source;
mod stores;
mod tls;
mod transfer;
mod unpack;

use std::collections::BTreeMap;
use std::sync::Arc;

use nodeup_plan::{Checksum, Download};
use nodeup_types::Sha256Digest;
use tokio::sync::Mutex;

pub use cache::{Asset, Cache};
pub use downloader::Downloader;
pub use edition::Edition;
pub use environment::Environment;
pub use error::{Error, Fault, describe};
pub use http::{Route, is_certificate_error};
pub use login::LoginFault;
pub use no_proxy::NoProxy;
pub use options::{Options, Proxies};
pub use progress::{Progress, Watcher};
use retry::Pacer;
pub use retry::{Retryable, retry};
pub use tls::{Tls, TlsError};
use transfer::{Job, Proof};

const LARGEST_CHECKSUM_FILE: usize = 1 << 20;

/// Clones share their connections and logins.
#[derive(Clone)]
pub struct Fetcher {
    client: Arc<http::Client>,
    stores: Arc<stores::Stores>,
    /// A lock for each download, since two of one identity would write the same files.
    turns: Arc<Mutex<BTreeMap<String, Arc<Mutex<()>>>>>,
    headers: Vec<(String, String)>,
}

impl Fetcher {
    pub fn new(options: Options) -> Self {
        let client = Arc::new(http::Client::new(options));
        Self { client, stores: Arc::default(), turns: Arc::default(), headers: Vec::new() }
    }

    /// A fetcher with other options, and so with connections and logins of its own.
    pub fn with_options(&self, change: impl FnOnce(&mut Options)) -> Self {
        let mut options = self.client.options.clone();
        change(&mut options);
        Self { turns: self.turns.clone(), headers: self.headers.clone(), ..Self::new(options) }
    }

    /// A fetcher that also sends this header to http and https URLs, but not to another host that they redirect to.
    pub fn with_header(&self, name: &str, value: &str) -> Self {
        let mut fetcher = self.clone();
        fetcher.headers.push((name.into(), value.into()));
        fetcher
    }

    pub fn with_bearer_token(&self, token: &str) -> Self {
        self.with_header("authorization", &format!("Bearer {token}"))
    }

    /// For requests that are no transfer.
    pub fn client(&self, route: Route) -> Result<&reqwest::Client, LoginFault> {
        self.client.by(route)
    }

    /// Found once, waited for if need be, and renewed before they expire.
    pub async fn aws_credentials(&self) -> Result<aws::Credentials, LoginFault> {
        retry(self.client.options.patience, || self.stores.aws.get(aws::find(&self.client))).await
    }

    /// The region that the environment or the profile names, or else the instance's own.
    pub async fn aws_region(&self) -> Result<String, LoginFault> {
        retry(self.client.options.patience, || aws::find_region(&self.client)).await
    }

    /// A small file in memory, from the first of `urls` that has it.
    pub async fn document(&self, urls: &[String], pin: Option<Sha256Digest>, limit: usize) -> Result<Vec<u8>, Error> {
        let job = Job { fetcher: self, proof: pin.map_or(Proof::Nothing, Proof::Sha256), spools: None };
        Ok(job.fetch(urls, || unpack::InMemory { limit }).await?.output)
    }

    /// The SHA-256 that a download must have, which its publisher may have to be asked for.
    pub async fn checksum(&self, download: &Download) -> Result<Sha256Digest, Error> {
        match &download.checksum {
            Checksum::Pinned(digest) => Ok(*digest),
            Checksum::Legacy { .. } | Checksum::Unpinned => {
                Err(Error::one(first_url(download), Fault::Unusable("it has no SHA-256".into())))
            }
            Checksum::Published { url, file } => {
                let listing = self.document(std::slice::from_ref(url), None, LARGEST_CHECKSUM_FILE).await?;
                let digest = checksums::find(&String::from_utf8_lossy(&listing), file);
                digest.ok_or_else(|| Error::one(url, Fault::NotListed(file.clone())))
            }
        }
    }

    /// Puts a download in the cache, unless it is already there and intact.
    /// `known` is the SHA-256 that an earlier run found it to have.
    pub async fn download(
        &self,
        cache: &Cache,
        download: &Download,
        known: Option<Sha256Digest>,
    ) -> Result<Asset, Error> {
        let turn = self.turns.lock().await.entry(download.identity()).or_default().clone();
        let _turn = turn.lock().await;
        let proof = match (&download.checksum, known) {
            (Checksum::Legacy { algorithm, hex }, _) => Proof::Legacy(*algorithm, hex.clone()),
            (Checksum::Unpinned, _) => Proof::ETag,
            (Checksum::Published { .. }, Some(sha256)) => Proof::Sha256(sha256),
            _ => Proof::Sha256(self.checksum(download).await?),
        };
        let sha256 = match proof {
            Proof::Sha256(sha256) => Some(sha256),
            _ => known.or_else(|| Some(cache.recall(download)?.sha256)),
        };
        let (packing, reader) = (download.packing, cache.clone());
        if let Ok(Some(asset)) = tokio::task::spawn_blocking(move || reader.verified(sha256?, packing)).await {
            return Ok(asset);
        }
        let job = Job { fetcher: self, proof, spools: Some(cache.spools(download)) };
        let fetched = job.fetch(&download.urls, || unpack::InCache { cache: cache.clone(), packing }).await?;
        cache.admit(download, fetched).map_err(|cause| Error::one(first_url(download), cache.fault(cause)))
    }

    /// The hash of what the first working URL serves, for pinning it.
    pub async fn measure(&self, urls: &[String]) -> Result<Sha256Digest, Error> {
        let job = Job { fetcher: self, proof: Proof::Nothing, spools: None };
        Ok(job.fetch(urls, || unpack::Discard).await?.sha256)
    }
}

fn first_url(download: &Download) -> &str {
    download.urls.first().map_or("", String::as_str)
}
