//! Opens a location of any scheme as a stream of bytes.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use nodeup_types::Scheme;
use percent_encoding::percent_decode_str;
use reqwest::header::{ACCEPT_RANGES, CONTENT_RANGE, ETAG};
use reqwest::{Response, StatusCode};

use crate::http::{self, Client, Conditions, Get, Route, header, is_loopback};
use crate::oci::Registries;
use crate::stores::Stores;
use crate::{Fault, Options};

const FILE_CHUNK: u64 = 256 << 10;

/// The connections and logins with which locations are opened.
pub(crate) struct Opener {
    pub(crate) client: Client,
    pub(crate) stores: Stores,
    pub(crate) registries: Registries,
}

/// An open file or HTTP response.
pub(crate) struct Source {
    /// The offset of its first byte, which may be less than was asked for.
    pub(crate) start: u64,
    /// The length of the whole file.
    pub(crate) length: Option<u64>,
    /// The file's MD5 in lower-case hexadecimal, if its ETag is one.
    pub(crate) md5: Option<String>,
    pub(crate) tag: Option<String>,
    /// Whether it came over TLS, or from this machine.
    pub(crate) is_authenticated: bool,
    /// Whether its server says that it gives any part that it is asked for.
    pub(crate) has_ranges: bool,
    body: Body,
}

enum Body {
    Http(Response),
    /// With the number of bytes that are left to read.
    File(Arc<File>, u64),
}

impl Opener {
    pub(crate) fn new(options: Options) -> Arc<Self> {
        Arc::new(Self { client: Client::new(options), stores: Stores::default(), registries: Registries::default() })
    }

    /// If the file still has the ETag in `conditions`, this fails with the status 304.
    pub(crate) async fn open(&self, location: &str, conditions: Conditions<'_>) -> Result<Source, Fault> {
        if let Some(member) = self.client.options.bundle.as_ref().and_then(|bundle| bundle.open_member(location)) {
            return member.map(|(file, length)| Source::of_part(file, Some(length))).map_err(Fault::File);
        }
        let response = match Scheme::of_file(location)? {
            Scheme::File => return Source::of_file(location).map_err(Fault::File),
            Scheme::Http | Scheme::Https => {
                Get::new(self.client.for_route(Route::Ordinary)?, location, conditions)?.send().await?
            }
            Scheme::Oci => Box::pin(self.registries.file(&self.client, location, conditions)).await?,
            store => Box::pin(self.stores.get(&self.client, store, location, conditions)).await?,
        };
        let start = match response.status() {
            StatusCode::OK => Some(0),
            StatusCode::PARTIAL_CONTENT => {
                range(&response).map(|(start, _)| start).filter(|&start| start <= conditions.offset)
            }
            _ => return Err(http::status_fault(response).await),
        };
        let start = start.ok_or_else(|| Fault::Unusable("the server sent a part that was not asked for".into()))?;
        let length = range(&response).and_then(|(_, length)| length);
        let length = length.or_else(|| response.content_length()?.checked_add(start));
        let is_local = response.remote_addr().is_some_and(|peer| peer.ip().is_loopback())
            && response.url().host_str().is_some_and(is_loopback);
        let (tag, is_authenticated) =
            (header(&response, ETAG).map(str::to_owned), is_local || response.url().scheme() == "https");
        let has_ranges = header(&response, ACCEPT_RANGES) == Some("bytes");
        Ok(Source { start, length, tag, is_authenticated, has_ranges, md5: md5(&response), body: Body::Http(response) })
    }
}

impl Source {
    fn of_file(location: &str) -> io::Result<Self> {
        let file = match location.split_once("://") {
            // kOps takes what follows `file://` literally, while other tools percent-decode it.
            Some((_, path)) if !location.starts_with('/') => match path.trim_start_matches("localhost") {
                path if Path::new(path).exists() => File::open(path),
                path => File::open(&*percent_decode_str(path).decode_utf8_lossy()),
            },
            _ => File::open(location),
        }?;
        Ok(Self::of_part(file, None))
    }

    /// From where the file stands, to its end or for this `length`.
    pub(crate) fn of_part(file: File, length: Option<u64>) -> Self {
        let body = Body::File(file.into(), length.unwrap_or(u64::MAX));
        Self { start: 0, length, md5: None, tag: None, is_authenticated: true, has_ranges: false, body }
    }

    pub(crate) async fn chunk(&mut self) -> Result<Option<Bytes>, Fault> {
        let (file, left) = match &mut self.body {
            Body::Http(response) => return Ok(response.chunk().await?),
            Body::File(file, left) => (file.clone(), left),
        };
        let size = FILE_CHUNK.min(*left);
        let reading = tokio::task::spawn_blocking(move || {
            let mut chunk = Vec::with_capacity(size as usize);
            file.take(size).read_to_end(&mut chunk).map(|_| chunk)
        });
        let chunk = reading.await.map_err(io::Error::from).and_then(|read| read).map_err(Fault::File)?;
        *left -= chunk.len() as u64;
        Ok((!chunk.is_empty()).then(|| chunk.into()))
    }
}

/// Reads `Content-Range`: the offset of this part, and the length of the whole file.
fn range(response: &Response) -> Option<(u64, Option<u64>)> {
    let (start, rest) = header(response, CONTENT_RANGE)?.strip_prefix("bytes ")?.split_once('-')?;
    Some((start.parse().ok()?, rest.split_once('/').and_then(|(_, length)| length.parse().ok())))
}

fn md5(response: &Response) -> Option<String> {
    // The ETags of S3's objects under a KMS key and of Swift's segmented ones only look like their MD5.
    let is_other = header(response, "x-amz-server-side-encryption").is_some_and(|kind| kind.starts_with("aws:kms"))
        || ["x-static-large-object", "x-object-manifest"].iter().any(|name| header(response, *name).is_some());
    let tag = header(response, ETAG)?.trim_matches(['"', '\'']);
    (!is_other && tag.len() == 32 && tag.chars().all(|digit| digit.is_ascii_hexdigit()))
        .then(|| tag.to_ascii_lowercase())
}
