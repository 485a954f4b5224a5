//! Receives the bytes of one URL, over as many responses as it takes.
//!
//! The network side hands chunks through a short queue to a thread that spools, hashes and consumes them,
//! so memory is bounded and the two overlap.

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use bytes::{Buf, Bytes};
use nodeup_plan::LegacyAlgorithm;
use nodeup_types::{Scheme, Sha256Digest};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::parts::{Parts, Trial};
use super::spool::Spool;
use super::verification::{Hasher, Verification};
use crate::Fault;
use crate::http::Conditions;
use crate::progress::ProgressReporter;
use crate::source::Opener;

/// A chunk has up to 400 KiB. The socket's own buffer is what evens the flow out.
const QUEUED_CHUNKS: usize = 1;

/// Reads a file's bytes before they are verified. Dropping its output must delete whatever it has written.
pub(crate) type Consumer<T> = Arc<dyn Fn(&mut dyn Read) -> Result<T, Fault> + Send + Sync>;

/// A verified file.
pub(crate) struct Fetched<T> {
    pub(crate) sha256: Sha256Digest,
    pub(crate) output: T,
    /// The file that holds the bytes as they were downloaded, if they were kept.
    pub(crate) spool: Option<PathBuf>,
}

/// The hashes of all the bytes, and what the consumer made of them.
type Consumed<T> = (Hasher, Result<T, Fault>);

pub(super) struct Transfer<T> {
    pub(super) verification: Verification,
    pub(super) received: u64,
    /// Some of the bytes have come over other connections.
    pub(super) has_parts: bool,
    spool: Option<PathBuf>,
    chunks: mpsc::Sender<Bytes>,
    consumer: JoinHandle<Result<Consumed<T>, Fault>>,
}

impl<T: Send + 'static> Transfer<T> {
    pub(super) fn start(consume: Consumer<T>, verification: Verification, spool: Option<Spool>) -> Self {
        let (chunks, queue) = mpsc::channel(QUEUED_CHUNKS);
        let (received, path) = spool.as_ref().map_or((0, None), |spool| (spool.length, Some(spool.path.clone())));
        let mut reader =
            HashingReader { queue, spool, chunk: Bytes::new(), hasher: Hasher::new(&verification), fault: None };
        let consumer = tokio::task::spawn_blocking(move || {
            let output = match consume(&mut reader) {
                Err(fault @ (Fault::TooLarge(_) | Fault::Cache { .. })) => return Err(fault),
                output => output,
            };
            // An archive ends before its file does; and if it would not unpack, a wrong hash is the better cause.
            while reader.next_chunk() {}
            reader.spool.map_or(Ok(()), Spool::close)?;
            reader.fault.map_or(Ok((reader.hasher, output)), Err)
        });
        Self { verification, received, has_parts: false, spool: path, chunks, consumer }
    }

    /// Reads one response to its end, and says whether the server had stated its length.
    pub(super) async fn receive(&mut self, opener: &Opener, url: &str, may_split: bool) -> Result<bool, Fault> {
        let asked_at = Instant::now();
        let mut source = opener.open(url, Conditions { offset: self.received, ..Conditions::default() }).await?;
        // Only a hash proves that parts belong together. A transfer that has broken off keeps to one connection.
        let may_split = may_split && self.verification.is_hash() && self.received == 0;
        let spool = self.spool.as_ref().filter(|_| may_split);
        let mut trial = spool.and_then(|spool| Trial::begin(&source, asked_at.elapsed(), spool));
        let (mut parts, length) = (None::<Parts>, source.length);
        if self.verification == Verification::ETag {
            match source.md5.take() {
                Some(md5) => self.verification = Verification::Legacy(LegacyAlgorithm::Md5, md5),
                None if Scheme::of(url)?.is_authenticated() => {}
                None => return Err(Fault::Unusable("it is plain http and has no hash; give one, or use https".into())),
            }
        }
        // Only downloads into the cache report their progress.
        let watcher = if self.spool.is_some() { opener.client.options.watcher.as_ref() } else { None };
        let mut reporter = watcher.map(|watcher| ProgressReporter::new(watcher, url, length));
        let mut already_seen = self.received - source.start;
        loop {
            let Ok(permit) = self.chunks.reserve().await else { return Ok(true) };
            if let Some(parts) = parts.take_if(|parts| parts.are_due(self.received))
                && let Some(rest) = parts.rest(self.received).await
            {
                (source, self.has_parts) = (rest, true);
            }
            let Some(mut chunk) = source.chunk().await? else { break };
            let skipped = already_seen.min(chunk.len() as u64);
            chunk.advance(skipped as usize);
            already_seen -= skipped;
            self.received += chunk.len() as u64;
            reporter.iter_mut().for_each(|reporter| reporter.report(self.received));
            permit.send(chunk);
            if let Some(trial) = trial.take_if(|trial| trial.is_over()) {
                parts = trial.split(self.received, opener, url);
            }
        }
        match length {
            Some(length) if self.received < length => Err(Fault::Network("the server sent only a part".into())),
            length => Ok(length.is_some()),
        }
    }

    pub(super) async fn finish(self) -> Result<Fetched<T>, Fault> {
        drop(self.chunks);
        let consumed = self.consumer.await.unwrap_or_else(|error| Err(Fault::Unusable(error.to_string())));
        let fetched = consumed.and_then(|(hasher, output)| {
            Ok(Fetched { sha256: self.verification.check(hasher)?, output: output?, spool: self.spool.clone() })
        });
        if let Some(spool) = self.spool
            && fetched.is_err()
        {
            _ = std::fs::remove_file(spool);
        }
        fetched
    }

    /// Leaves what has arrived in the spool, for the next run.
    pub(super) async fn suspend(self) {
        drop(self.chunks);
        _ = self.consumer.await;
        if let Some(spool) = self.spool
            && self.received == 0
        {
            _ = std::fs::remove_file(spool);
        }
    }
}

struct HashingReader {
    queue: mpsc::Receiver<Bytes>,
    spool: Option<Spool>,
    chunk: Bytes,
    hasher: Hasher,
    /// An error of the spool file. After one, the reader gives no more bytes.
    fault: Option<Fault>,
}

impl HashingReader {
    fn next_chunk(&mut self) -> bool {
        if self.fault.is_some() {
            return false;
        }
        self.chunk = Bytes::new();
        let Ok(Some(chunk)) = self.take_chunk().map_err(|fault| self.fault = Some(fault)) else { return false };
        self.hasher.update(&chunk);
        self.chunk = chunk;
        true
    }

    fn take_chunk(&mut self) -> Result<Option<Bytes>, Fault> {
        let Some(spool) = &mut self.spool else { return Ok(self.queue.blocking_recv()) };
        match spool.replay()? {
            Some(chunk) => Ok(Some(chunk)),
            None => self.queue.blocking_recv().map(|chunk| spool.append(&chunk).map(|()| chunk)).transpose(),
        }
    }
}

impl Read for HashingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() && self.next_chunk() {}
        let length = buffer.len().min(self.chunk.len());
        self.chunk.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}
