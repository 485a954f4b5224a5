//! The entry point: fetches documents into memory, and downloads into the cache.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

use nodeup_plan::{Checksum, Download, Packing};
use nodeup_types::{Sha256Digest, redact_url};
use reqwest::StatusCode;
use tokio::sync::Mutex;

use crate::asset::Unpacked;
use crate::http::Conditions;
use crate::source::Opener;
use crate::transfer::{Fetched, Job, Verification};
use crate::unpack::untar;
use crate::{Asset, Cache, CloudError, Error, Fault, Options, Route, aws, checksums, retry};

const MAX_CHECKSUM_FILE_SIZE: usize = 1 << 20;

/// One version of a document.
#[derive(Clone, Debug)]
pub struct CachedDocument {
    pub bytes: Vec<u8>,
    /// Its ETag.
    pub tag: Option<String>,
}

/// Fetches documents and downloads. Its clones share their connections and logins.
#[derive(Clone)]
pub struct Fetcher {
    pub(crate) opener: Arc<Opener>,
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
        Self { opener: Opener::new(options), download_locks: self.download_locks.clone() }
    }

    /// Returns the HTTP client, for requests other than downloads.
    pub fn client(&self, route: Route) -> Result<&reqwest::Client, CloudError> {
        self.opener.client.for_route(route)
    }

    /// Returns AWS credentials. They are cached, and renewed before they expire.
    pub async fn aws_credentials(&self) -> Result<aws::Credentials, CloudError> {
        let Opener { client, stores, .. } = &*self.opener;
        retry(client.options.time_limit, || stores.aws.get(aws::find(client))).await
    }

    /// Reads a file of at most `limit` bytes into memory, from the first of `urls` that has it.
    pub async fn document(&self, urls: &[String], pin: Option<Sha256Digest>, limit: usize) -> Result<Vec<u8>, Error> {
        let consume = Arc::new(move |bytes: &mut dyn Read| {
            let mut content = Vec::new();
            bytes.take(limit as u64 + 1).read_to_end(&mut content).map_err(Fault::File)?;
            if content.len() > limit { Err(too_large(limit)) } else { Ok(content) }
        });
        let verification = pin.map_or(Verification::Nothing, Verification::Sha256);
        let job = Job { opener: &self.opener, verification, spools: None, keeps_spool: false, consume };
        Ok(job.fetch(&self.bundle_first(urls, pin)).await?.output)
    }

    /// Fetches a document that is polled, or returns `known` if its ETag still matches. Without a `pin`, the server has
    /// to use TLS or be on this machine.
    pub async fn latest(
        &self,
        url: &str,
        pin: Option<Sha256Digest>,
        limit: usize,
        known: Option<CachedDocument>,
    ) -> Result<CachedDocument, Error> {
        let known = known.filter(|known| pin.is_none_or(|pin| pin == Sha256Digest::of(&known.bytes)));
        let conditions = Conditions {
            if_none_match: known.as_ref().and_then(|known| known.tag.as_deref()),
            ..Conditions::default()
        };
        let fetch = async || {
            let (mut source, mut bytes) = (self.opener.open(url, conditions).await?, Vec::new());
            if pin.is_none() && !source.is_authenticated {
                let cause = "its store's endpoint is plain http; use https, or add #sha256=HASH";
                return Err(Fault::Unusable(cause.into()));
            }
            while let Some(chunk) = source.chunk().await? {
                bytes.extend(chunk);
                if bytes.len() > limit {
                    return Err(too_large(limit));
                }
            }
            match (pin, Sha256Digest::of(&bytes)) {
                (Some(expected), actual) if expected != actual => Err(Fault::Mismatch { expected, actual }),
                _ => Ok(CachedDocument { bytes, tag: source.tag }),
            }
        };
        let attempt = async || match (fetch().await, &known) {
            (Err(Fault::Status { status: StatusCode::NOT_MODIFIED, .. }), Some(known)) => Ok(known.clone()),
            (outcome, _) => outcome.map_err(|fault| Error::one(url, fault)),
        };
        retry(self.opener.client.options.time_limit, attempt).await
    }

    /// Returns the SHA-256 that a download must have. This may fetch its publisher's checksum file.
    pub async fn checksum(&self, download: &Download) -> Result<Sha256Digest, Error> {
        if let Some(digest) = self.bundled(download) {
            return Ok(digest);
        }
        match &download.checksum {
            Checksum::Pinned(digest) => Ok(*digest),
            Checksum::Legacy { .. } | Checksum::Unpinned => {
                Err(Error::one(first_url(download), Fault::Unusable("it has no SHA-256".into())))
            }
            Checksum::Published { url, file } => {
                self.warn_unless_bundled(url, download);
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
        self.warn_unless_bundled(first_url(download), download);
        let urls = self.bundle_first(&download.urls, self.bundled(download));
        let (spools, scratch) = (Some(cache.spools(download)), cache.clone());
        let consume = Arc::new(move |bytes: &mut dyn Read| match packing {
            // The transfer's spool is the file.
            Packing::Plain => Ok(Unpacked::default()),
            Packing::Tar => untar(&scratch, bytes),
        });
        let job = Job { opener: &self.opener, verification, spools, keeps_spool: packing == Packing::Plain, consume };
        let Fetched { sha256, output, spool } = job.fetch(&urls).await?;
        cache
            .store(download, sha256, output, spool)
            .map_err(|cause| Error::one(first_url(download), cache.fault(cause)))
    }

    /// Returns the SHA-256 of what the first working URL serves, so that it can be pinned.
    pub async fn measure(&self, urls: &[String]) -> Result<Sha256Digest, Error> {
        let (verification, consume) = (Verification::Nothing, Arc::new(|_: &mut dyn Read| Ok(())));
        let job = Job { opener: &self.opener, verification, spools: None, keeps_spool: false, consume };
        Ok(job.fetch(urls).await?.sha256)
    }

    fn bundled(&self, download: &Download) -> Option<Sha256Digest> {
        self.opener.client.options.bundle.as_ref()?.digest_of(download)
    }

    fn warn_unless_bundled(&self, url: &str, download: &Download) {
        if self.opener.client.options.bundle.is_some() && self.bundled(download).is_none() {
            tracing::warn!("the bundle lacks {}; make it again for this config", redact_url(url));
        }
    }

    fn bundle_first(&self, urls: &[String], digest: Option<Sha256Digest>) -> Vec<String> {
        let member =
            self.opener.client.options.bundle.as_ref().zip(digest).and_then(|(it, digest)| it.location(digest));
        let others = urls.iter().filter(|url| Some(*url) != member.as_ref()).cloned();
        member.iter().cloned().chain(others).collect()
    }
}

fn too_large(limit: usize) -> Fault {
    Fault::TooLarge(format!("{} MiB", limit >> 20))
}

pub(crate) fn first_url(download: &Download) -> &str {
    download.urls.first().map_or("", String::as_str)
}
