//! The entry point: fetches documents into memory, and downloads into the cache.

use std::collections::BTreeMap;
use std::sync::Arc;

use nodeup_plan::{Checksum, Download};
use nodeup_types::Sha256Digest;
use tokio::sync::Mutex;

use crate::destination::{Discard, InMemory};
use crate::source::Opener;
use crate::transfer::{Job, Verification};
use crate::unpack::InCache;
use crate::{Asset, Cache, Error, Fault, LoginFault, Options, Route, aws, checksums, retry};

const MAX_CHECKSUM_FILE_SIZE: usize = 1 << 20;

/// Fetches documents and downloads. Its clones share their connections and logins.
#[derive(Clone)]
pub struct Fetcher {
    pub(crate) opener: Opener,
    /// A lock for each download's identity, because two transfers of one download would write the same files.
    download_locks: Arc<Mutex<BTreeMap<String, Arc<Mutex<()>>>>>,
}

impl Fetcher {
    pub fn new(options: Options) -> Self {
        Self { opener: Opener::new(options), download_locks: Arc::default() }
    }

    /// Returns a fetcher with other options, which has connections and logins of its own.
    pub fn with_options(&self, change: impl FnOnce(&mut Options)) -> Self {
        let mut options = self.opener.client.options.clone();
        change(&mut options);
        let opener = Opener { headers: self.opener.headers.clone(), ..Opener::new(options) };
        Self { opener, download_locks: self.download_locks.clone() }
    }

    /// Returns a fetcher that also sends this header to http and https URLs, but not to a host that they redirect to.
    pub fn with_header(&self, name: &str, value: &str) -> Self {
        let mut fetcher = self.clone();
        fetcher.opener.headers.push((name.into(), value.into()));
        fetcher
    }

    pub fn with_bearer_token(&self, token: &str) -> Self {
        self.with_header("authorization", &format!("Bearer {token}"))
    }

    /// Returns the HTTP client, for requests other than downloads.
    pub fn client(&self, route: Route) -> Result<&reqwest::Client, LoginFault> {
        self.opener.client.for_route(route)
    }

    /// Returns AWS credentials. They are cached, and renewed before they expire.
    pub async fn aws_credentials(&self) -> Result<aws::Credentials, LoginFault> {
        let Opener { client, stores, .. } = &self.opener;
        retry(client.options.time_limit, || stores.aws.get(aws::find(client))).await
    }

    /// Reads a file of at most `limit` bytes into memory, from the first of `urls` that has it.
    pub async fn document(&self, urls: &[String], pin: Option<Sha256Digest>, limit: usize) -> Result<Vec<u8>, Error> {
        let job = Job {
            opener: &self.opener,
            verification: pin.map_or(Verification::Nothing, Verification::Sha256),
            spools: None,
        };
        Ok(job.fetch(urls, || InMemory { limit }).await?.output)
    }

    /// Returns the SHA-256 that a download must have. This may fetch its publisher's checksum file.
    pub async fn checksum(&self, download: &Download) -> Result<Sha256Digest, Error> {
        match &download.checksum {
            Checksum::Pinned(digest) => Ok(*digest),
            Checksum::Legacy { .. } | Checksum::Unpinned => {
                Err(Error::one(first_url(download), Fault::Unusable("it has no SHA-256".into())))
            }
            Checksum::Published { url, file } => {
                let listing = self.document(std::slice::from_ref(url), None, MAX_CHECKSUM_FILE_SIZE).await?;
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
        let lock = self.download_locks.lock().await.entry(download.identity()).or_default().clone();
        let _guard = lock.lock().await;
        let verification = match (&download.checksum, known) {
            (Checksum::Legacy { algorithm, hex }, _) => Verification::Legacy(*algorithm, hex.clone()),
            (Checksum::Unpinned, _) => Verification::ETag,
            (Checksum::Published { .. }, Some(sha256)) => Verification::Sha256(sha256),
            _ => Verification::Sha256(self.checksum(download).await?),
        };
        let sha256 = match verification {
            Verification::Sha256(sha256) => Some(sha256),
            _ => known.or_else(|| Some(cache.recall(download)?.sha256)),
        };
        let (packing, reader) = (download.packing, cache.clone());
        if let Ok(Some(asset)) = tokio::task::spawn_blocking(move || reader.verified(sha256?, packing)).await {
            return Ok(asset);
        }
        let job = Job { opener: &self.opener, verification, spools: Some(cache.spools(download)) };
        let fetched = job.fetch(&download.urls, || InCache { cache: cache.clone(), packing }).await?;
        cache.store(download, fetched).map_err(|cause| Error::one(first_url(download), cache.fault(cause)))
    }

    /// Returns the SHA-256 of what the first working URL serves, so that it can be pinned.
    pub async fn measure(&self, urls: &[String]) -> Result<Sha256Digest, Error> {
        let job = Job { opener: &self.opener, verification: Verification::Nothing, spools: None };
        Ok(job.fetch(urls, || Discard).await?.sha256)
    }
}

pub(crate) fn first_url(download: &Download) -> &str {
    download.urls.first().map_or("", String::as_str)
}
