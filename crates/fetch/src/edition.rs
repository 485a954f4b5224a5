//! Conditional requests, for a document that is polled and is fetched again only if it has changed.

use nodeup_types::Sha256Digest;
use reqwest::StatusCode;

use crate::retry::Backoff;
use crate::{Error, Fault, Fetcher, Retryable};

/// One version of a document.
#[derive(Clone, Debug)]
pub struct CachedDocument {
    pub bytes: Vec<u8>,
    /// Its ETag.
    pub tag: Option<String>,
}

impl Fetcher {
    /// Fetches a document, or returns `known` if its ETag still matches. Without a `pin`, the server has to use TLS or
    /// be on this machine.
    pub async fn latest(
        &self,
        url: &str,
        pin: Option<Sha256Digest>,
        limit: usize,
        known: Option<CachedDocument>,
    ) -> Result<CachedDocument, Error> {
        let known = known.filter(|known| pin.is_none_or(|pin| pin == Sha256Digest::of(&known.bytes)));
        let mut backoff = Backoff::new(self.opener.client.options.time_limit);
        loop {
            let tag = known.as_ref().and_then(|known| known.tag.as_deref());
            let fault = match (self.fetch_edition(url, pin, limit, tag).await, &known) {
                (Ok(edition), _) => return Ok(edition),
                (Err(Fault::Status { status: StatusCode::NOT_MODIFIED, .. }), Some(known)) => return Ok(known.clone()),
                (Err(fault), _) => fault,
            };
            let line = format!("{}: {fault}", nodeup_types::redact_url(url));
            if !fault.is_retryable() || !backoff.pause(&line, fault.retry_after()).await {
                return Err(Error::one(url, fault));
            }
        }
    }

    async fn fetch_edition(
        &self,
        url: &str,
        pin: Option<Sha256Digest>,
        limit: usize,
        if_none_match: Option<&str>,
    ) -> Result<CachedDocument, Fault> {
        let (mut source, mut bytes) = (self.opener.open(url, 0, if_none_match).await?, Vec::new());
        if pin.is_none() && !source.is_authenticated {
            return Err(Fault::Unusable("its store's endpoint is plain http; use https, or add #sha256=HASH".into()));
        }
        while let Some(chunk) = source.chunk().await? {
            bytes.extend(chunk);
            if bytes.len() > limit {
                return Err(Fault::TooLarge(format!("{} MiB", limit >> 20)));
            }
        }
        match (pin, Sha256Digest::of(&bytes)) {
            (Some(expected), actual) if expected != actual => Err(Fault::Mismatch { expected, actual }),
            _ => Ok(CachedDocument { bytes, tag: source.tag }),
        }
    }
}
