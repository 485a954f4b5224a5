//! One file from a list of URLs: in order, resumed after a break, and hashed as it streams.

mod proof;
mod spool;
mod stream;

use std::io::Read;
use std::path::PathBuf;

use nodeup_types::{Sha256Digest, redact_url};
use reqwest::StatusCode;

pub(crate) use proof::Proof;
use spool::Spool;
use stream::Transfer;

use crate::{Error, Fault, Fetcher, Pacer, Retryable};

/// Consumes a file's bytes before they are verified. What it makes must vanish if it is dropped.
pub(crate) trait Destination: Send + 'static {
    type Output: Send + 'static;

    /// Whether the bytes as they came are what will be installed.
    fn keeps_spool(&self) -> bool {
        false
    }

    fn consume(self, bytes: &mut dyn Read) -> Result<Self::Output, Fault>;
}

/// A verified file.
pub(crate) struct Fetched<T> {
    pub(crate) sha256: Sha256Digest,
    pub(crate) output: T,
    /// Where its bytes are as they came, if they were kept.
    pub(crate) spool: Option<PathBuf>,
}

pub(crate) struct Job<'a> {
    pub(crate) fetcher: &'a Fetcher,
    pub(crate) proof: Proof,
    /// What each URL delivers is kept at this path, with its number as the extension.
    pub(crate) spools: Option<PathBuf>,
}

struct Mirror<'a, D: Destination> {
    url: &'a str,
    spool: Option<PathBuf>,
    partial: Option<Transfer<D>>,
    /// The most that it has ever delivered.
    reached: u64,
    has_had_second_chance: bool,
    fault: Option<Fault>,
}

impl Job<'_> {
    /// Goes round the URLs that may yet work, so that a dead first one costs one try and not the deadline.
    pub(crate) async fn fetch<D: Destination>(
        self,
        urls: &[String],
        destination: impl Fn() -> D,
    ) -> Result<Fetched<D::Output>, Error> {
        let mut pacer = Pacer::new(self.fetcher.client.options.patience);
        let mirrors = urls.iter().enumerate().map(|(number, url)| {
            let spool = self.spools.as_ref().map(|path| path.with_extension(number.to_string()));
            Mirror { url, spool, partial: None, reached: 0, has_had_second_chance: false, fault: None }
        });
        let mut mirrors: Vec<_> = mirrors.collect();
        loop {
            for index in 0..mirrors.len() {
                let mirror = &mut mirrors[index];
                if mirror.fault.as_ref().is_some_and(|fault| !fault.is_retryable()) {
                    continue;
                }
                match mirror.attempt(&self, &destination, &mut pacer).await {
                    Ok(fetched) => {
                        self.log_source(&mirrors[..index], &urls[index]);
                        return Ok(fetched);
                    }
                    Err(fault) => {
                        tracing::debug!("{}: {fault}", redact_url(mirror.url));
                        mirror.fault = Some(fault);
                    }
                }
            }
            let faults = mirrors.iter().filter_map(|mirror| Some((mirror.url, mirror.fault.as_ref()?)));
            let soonest =
                faults.filter(|(_, fault)| fault.is_retryable()).min_by_key(|(_, fault)| fault.asks_for_pause());
            let Some((url, fault)) = soonest else { break };
            if !pacer.pause(&format!("{}: {fault}", redact_url(url)), fault.asks_for_pause()).await {
                break;
            }
        }
        let mut faults = Vec::new();
        for mirror in mirrors {
            if let Some(partial) = mirror.partial {
                partial.set_aside().await;
            }
            faults.extend(mirror.fault.map(|fault| (redact_url(mirror.url), fault)));
        }
        Err(Error(faults))
    }

    fn log_source<D: Destination>(&self, passed_over: &[Mirror<'_, D>], used: &str) {
        for (url, fault) in passed_over.iter().filter_map(|mirror| Some((mirror.url, mirror.fault.as_ref()?))) {
            tracing::warn!("passed over {}: {fault}", redact_url(url));
        }
        if self.spools.is_some() || !passed_over.is_empty() {
            tracing::info!("got {}", redact_url(used));
        }
    }
}

impl<D: Destination> Mirror<'_, D> {
    /// Tries until the file is whole, or until a try brings nothing new.
    async fn attempt(
        &mut self,
        job: &Job<'_>,
        destination: &impl Fn() -> D,
        pacer: &mut Pacer,
    ) -> Result<Fetched<D::Output>, Fault> {
        loop {
            // With no hash to prove that the parts belong together, a file has to arrive in one piece.
            let mut transfer = match self.partial.take().filter(|partial| partial.proof.is_hash()) {
                Some(partial) => partial,
                None => {
                    let destination = destination();
                    let open = |path| Spool::open(path, job.proof.is_hash(), destination.keeps_spool());
                    let spool = self.spool.as_deref().map(open);
                    Transfer::start(destination, job.proof.clone(), spool.transpose()?)
                }
            };
            let offset = transfer.received;
            let outcome = match transfer.receive(job.fetcher, self.url).await {
                // What we have is the whole file, or more than it.
                Err(Fault::Status { status: StatusCode::RANGE_NOT_SATISFIABLE, .. }) if offset > 0 => Ok(true),
                outcome => outcome,
            };
            let has_progressed = transfer.received > self.reached.max(offset);
            if has_progressed {
                self.reached = transfer.received;
                pacer.progress();
            }
            match outcome {
                Ok(length_was_known) => match transfer.finish().await {
                    // The file may have changed between two parts, or been cut where nothing could tell.
                    Err(fault)
                        if fault.is_mismatch() && (offset > 0 || !length_was_known) && !self.has_had_second_chance =>
                    {
                        (self.has_had_second_chance, self.reached) = (true, 0);
                    }
                    outcome => return outcome,
                },
                Err(fault) => {
                    self.partial = Some(transfer);
                    if !has_progressed || !fault.is_retryable() {
                        return Err(fault);
                    }
                    tracing::info!("{} broke off after {} bytes; going on", redact_url(self.url), self.reached);
                }
            }
        }
    }
}
