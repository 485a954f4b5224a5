//! A document that is followed over time, and fetched again only if it has changed.

use nodeup_types::Sha256Digest;
use reqwest::StatusCode;

use crate::{Error, Fault, Fetcher, Pacer, Retryable, source};

#[derive(Clone, Debug)]
pub struct Edition {
    pub bytes: Vec<u8>,
    /// Its ETag.
    pub tag: Option<String>,
}

impl Fetcher {
    /// With `known`, the request is conditional. Without a pin, the server has to prove who it is.
    pub async fn latest(
        &self,
        url: &str,
        pin: Option<Sha256Digest>,
        limit: usize,
        known: Option<Edition>,
    ) -> Result<Edition, Error> {
        let known = known.filter(|known| pin.is_none_or(|pin| pin == Sha256Digest::of(&known.bytes)));
        let mut pacer = Pacer::new(self.client.options.patience);
        loop {
            let fault = match (
                self.ask_for(url, pin, limit, known.as_ref().and_then(|known| known.tag.as_deref())).await,
                &known,
            ) {
                (Ok(edition), _) => return Ok(edition),
                (Err(Fault::Status { status: StatusCode::NOT_MODIFIED, .. }), Some(known)) => return Ok(known.clone()),
                (Err(fault), _) => fault,
            };
            let line = format!("{}: {fault}", nodeup_types::redact_url(url));
            if !fault.is_retryable() || !pacer.pause(&line, fault.asks_for_pause()).await {
                return Err(Error::one(url, fault));
            }
        }
    }

    async fn ask_for(
        &self,
        url: &str,
        pin: Option<Sha256Digest>,
        limit: usize,
        unless: Option<&str>,
    ) -> Result<Edition, Fault> {
        let (mut answer, mut bytes) = (source::open_unless(self, url, 0, unless).await?, Vec::new());
        if pin.is_none() && !answer.is_authenticated {
            return Err(Fault::Unusable("its store's endpoint is plain http; use https, or add #sha256=HASH".into()));
        }
        while let Some(chunk) = answer.chunk().await? {
            bytes.extend(chunk);
            if bytes.len() > limit {
                return Err(Fault::TooLarge(format!("{} MiB", limit >> 20)));
            }
        }
        match (pin, Sha256Digest::of(&bytes)) {
            (Some(expected), actual) if expected != actual => Err(Fault::Mismatch { expected, actual }),
            _ => Ok(Edition { bytes, tag: answer.tag }),
        }
    }
}
