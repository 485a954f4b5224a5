//! Fetches the later parts of a large file over connections of their own, where one connection is slow.
//!
//! Each part goes to a nameless file. The first connection reads on until the part that it has come to is whole, so a
//! server that refuses the others costs nothing.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinHandle;

use crate::Fault;
use crate::http::Conditions;
use crate::source::{Opener, Source};

const CONNECTIONS: u64 = 4;
/// The bytes that have to be left. The parts of a smaller file would only take the link from a node's largest download.
/// Parts take their size on disk once more, until they have been read.
const WORTH_SPLITTING: RangeInclusive<u64> = (48 << 20)..=(1 << 30);
/// A server that answers sooner is near, and then the link is the limit, not the connection.
const FAR: Duration = Duration::from_millis(80);
/// After this long, a transfer is split if it would take more than `SLOW` yet.
const TRIAL: Duration = Duration::from_millis(250);
const SLOW: Duration = Duration::from_secs(1);

/// Watches the start of a response.
pub(super) struct Trial {
    start: Instant,
    range: Range<u64>,
    directory: PathBuf,
}

/// Dropping it ends its connections.
#[derive(Default)]
pub(super) struct Parts(VecDeque<Part>);

struct Part {
    range: Range<u64>,
    task: JoinHandle<Result<File, Fault>>,
}

impl Trial {
    /// None for a response that is not to be split, however slow it is.
    pub(super) fn begin(source: &Source, waited: Duration, spool: &Path) -> Option<Self> {
        let (range, directory) = (source.start..source.length?, spool.parent()?.into());
        (source.has_ranges && waited >= FAR).then(|| Self { start: Instant::now(), range, directory })
    }

    pub(super) fn is_over(&self) -> bool {
        self.start.elapsed() >= TRIAL
    }

    /// Starts the parts, if the first connection has been slow to get this far.
    pub(super) fn split(self, received: u64, opener: &Opener, url: &str) -> Parts {
        let (done, left) = (received - self.range.start, self.range.end.saturating_sub(received));
        let time_left = self.start.elapsed().as_secs_f64() * left as f64 / done as f64;
        if !WORTH_SPLITTING.contains(&left) || time_left < SLOW.as_secs_f64() {
            return Parts::default();
        }
        // The first connection takes two shares, since it is up to speed and the others have yet to connect.
        let bound = |number: u64| received + left * (number + 1) / (CONNECTIONS + 1);
        let start_part = |number: u64| {
            // With a client of its own, since HTTP/2 would put every part on one connection.
            let (opener, range) = (Opener::new(opener.client.options.clone()), bound(number)..bound(number + 1));
            Part { task: tokio::spawn(fetch(opener, url.into(), range.clone(), self.directory.clone())), range }
        };
        Parts((1..CONNECTIONS).map(start_part).collect())
    }
}

impl Parts {
    /// The rest of the part that has the byte at `offset`, if that part has arrived.
    pub(super) async fn take_if_whole(&mut self, offset: u64) -> Option<Source> {
        self.0.retain(|part| part.range.end > offset);
        self.0.front().filter(|part| part.range.start <= offset && part.task.is_finished())?;
        let taken = self.take(offset).await;
        taken.inspect_err(|_| self.0.clear()).ok()?
    }

    /// The same, once it has arrived. None if no part has that byte.
    pub(super) async fn take(&mut self, offset: u64) -> Result<Option<Source>, Fault> {
        let Some(mut part) = self.0.pop_front().filter(|part| part.range.contains(&offset)) else { return Ok(None) };
        // Whatever its fault, the first connection had none, so the transfer is worth resuming.
        let broken = |cause: String| Fault::Network(format!("a part of it did not arrive: {cause}"));
        let fetched = (&mut part.task).await.map_err(|error| broken(error.to_string()))?;
        let mut file = fetched.map_err(|fault| broken(fault.to_string()))?;
        file.seek(SeekFrom::Start(offset - part.range.start)).map_err(Fault::File)?;
        Ok(Some(Source::of_part(file, Some(part.range.end - offset))))
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn fetch(opener: Arc<Opener>, url: String, range: Range<u64>, directory: PathBuf) -> Result<File, Fault> {
    let conditions = Conditions { offset: range.start, end: Some(range.end), ..Conditions::default() };
    let (mut source, mut left) = (opener.open(&url, conditions).await?, range.end - range.start);
    let mut file = tempfile::tempfile_in(directory).map_err(Fault::File)?;
    while left > 0 {
        let chunk = if source.start == range.start { source.chunk().await? } else { None };
        let chunk = chunk.ok_or_else(|| Fault::Network("the server sent other bytes than were asked for".into()))?;
        let wanted = &chunk[..chunk.len().min(left as usize)];
        file.write_all(wanted).map_err(Fault::File)?;
        left -= wanted.len() as u64;
    }
    Ok(file)
}
