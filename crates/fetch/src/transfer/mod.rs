//! Fetches one file from a list of URLs. They are tried in order, and a broken transfer is resumed.

mod parts;
mod spool;
mod stream;
mod verification;

use std::path::PathBuf;

use nodeup_types::redact_url;
use reqwest::StatusCode;

use spool::Spool;
pub(crate) use stream::Fetched;
use stream::{Consumer, Transfer};
pub(crate) use verification::Verification;

use crate::retry::Backoff;
use crate::source::Opener;
use crate::{Error, Fault, Retryable};

pub(crate) struct Job<'a, T> {
    pub(crate) opener: &'a Opener,
    pub(crate) verification: Verification,
    /// What each URL delivers is kept at this path, with its number as the extension.
    pub(crate) spools: Option<PathBuf>,
    /// Whether the spool file itself is what will be installed.
    pub(crate) keeps_spool: bool,
    pub(crate) consume: Consumer<T>,
}

struct Mirror<'a, T> {
    url: &'a str,
    spool: Option<PathBuf>,
    partial: Option<Transfer<T>>,
    /// The most bytes that this URL has delivered in any attempt.
    reached: u64,
    has_restarted: bool,
    fault: Option<Fault>,
}

impl<T: Send + 'static> Job<'_, T> {
    /// Tries each URL in turn until one works or all fail for good, so a dead first URL costs only one attempt a round.
    pub(crate) async fn fetch(self, urls: &[String]) -> Result<Fetched<T>, Error> {
        let mut backoff = Backoff::new(self.opener.client.options.time_limit);
        let mirrors = urls.iter().enumerate().map(|(number, url)| {
            let spool = self.spools.as_ref().map(|path| path.with_extension(number.to_string()));
            Mirror { url, spool, partial: None, reached: 0, has_restarted: false, fault: None }
        });
        let mut mirrors: Vec<_> = mirrors.collect();
        loop {
            for index in 0..mirrors.len() {
                let mirror = &mut mirrors[index];
                if mirror.fault.as_ref().is_some_and(|fault| !fault.is_retryable()) {
                    continue;
                }
                match mirror.attempt(&self, &mut backoff).await {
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
            let soonest = faults.filter(|(_, fault)| fault.is_retryable()).min_by_key(|(_, fault)| fault.retry_after());
            let Some((url, fault)) = soonest else { break };
            if !backoff.pause(&format!("{}: {fault}", redact_url(url)), fault).await {
                break;
            }
        }
        let mut faults = Vec::new();
        for mirror in mirrors {
            if let Some(partial) = mirror.partial {
                partial.suspend().await;
            }
            faults.extend(mirror.fault.map(|fault| (redact_url(mirror.url), fault)));
        }
        Err(Error(faults))
    }

    fn log_source(&self, passed_over: &[Mirror<'_, T>], used: &str) {
        for (url, fault) in passed_over.iter().filter_map(|mirror| Some((mirror.url, mirror.fault.as_ref()?))) {
            tracing::warn!("passed over {}: {fault}", redact_url(url));
        }
        if self.spools.is_some() || !passed_over.is_empty() {
            tracing::info!("got {}", redact_url(used));
        }
    }
}

impl<T: Send + 'static> Mirror<'_, T> {
    /// Tries until the file is whole, or until a try brings nothing new.
    async fn attempt(&mut self, job: &Job<'_, T>, backoff: &mut Backoff) -> Result<Fetched<T>, Fault> {
        loop {
            // With no hash to prove that the parts belong together, a file has to arrive in one piece.
            let mut transfer = match self.partial.take().filter(|partial| partial.verification.is_hash()) {
                Some(partial) => partial,
                None => {
                    let open = |path| Spool::open(path, job.verification.is_hash(), job.keeps_spool);
                    let spool = self.spool.as_deref().map(open);
                    Transfer::start(job.consume.clone(), job.verification.clone(), spool.transpose()?)
                }
            };
            let offset = transfer.received;
            let outcome = match transfer.receive(job.opener, self.url, !self.has_restarted).await {
                // What we have is the whole file, or more than it.
                Err(Fault::Status { status: StatusCode::RANGE_NOT_SATISFIABLE, .. }) if offset > 0 => Ok(true),
                outcome => outcome,
            };
            let has_progressed = transfer.received > self.reached.max(offset);
            if has_progressed {
                self.reached = transfer.received;
                backoff.progress();
            }
            let is_pieced = offset > 0 || transfer.has_parts;
            match outcome {
                Ok(length_was_known) => match transfer.finish().await {
                    // The file may have changed between two parts, or been cut where nothing could tell.
                    Err(fault) if fault.is_mismatch() && (is_pieced || !length_was_known) && !self.has_restarted => {
                        self.has_restarted = true;
                        self.reached = 0;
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
