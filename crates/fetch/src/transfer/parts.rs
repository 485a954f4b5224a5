//! Fetches the later parts of a large file over connections of their own, where one connection is slow.
//!
//! The parts go to a nameless file. The first connection reads on until all of them have arrived, so a server that
//! refuses or stalls the others costs nothing.

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::ops::{Range, RangeInclusive};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use nix::sys::statvfs::fstatvfs;
use tokio::task::JoinHandle;

use crate::Fault;
use crate::http::Conditions;
use crate::source::{Opener, Source};

const CONNECTIONS: u64 = 4;
/// The bytes that have to be left. The parts of a smaller file would only take the link from a node's largest download.
const WORTH_SPLITTING: RangeInclusive<u64> = (48 << 20)..=(1 << 30);
/// Parts take their size on disk once more. So the disk needs this many times the file's size, to leave room for what
/// is unpacked and for the other downloads.
const ROOM: u64 = 10;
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

/// The end of a file, on its way. Dropping it ends its connections.
pub(super) struct Parts {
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
    pub(super) fn split(self, received: u64, opener: &Opener, url: &str) -> Option<Parts> {
        let (done, left) = (received - self.range.start, self.range.end.saturating_sub(received));
        let time_left = self.start.elapsed().as_secs_f64() * left as f64 / done as f64;
        if !WORTH_SPLITTING.contains(&left) || time_left < SLOW.as_secs_f64() {
            return None;
        }
        let file = tempfile::tempfile_in(self.directory).ok().filter(|file| free_space(file) >= ROOM * left)?;
        // The first connection takes two shares, since it is up to speed and the others have yet to connect.
        let bound = move |number: u64| received + left * (number + 1) / (CONNECTIONS + 1);
        let (options, url) = (opener.client.options.clone(), url.to_owned());
        let task = tokio::spawn(async move {
            // Each has a client of its own, since HTTP/2 would put every part on one connection.
            let part = |number| fetch(Opener::new(options.clone()), &url, bound(number)..bound(number + 1), &file);
            try_join_all((1..CONNECTIONS).map(part)).await?;
            Ok(file)
        });
        Some(Parts { range: bound(1)..self.range.end, task })
    }
}

impl Parts {
    /// Whether they have arrived or failed, and the first connection has reached them.
    pub(super) fn are_due(&self, offset: u64) -> bool {
        self.range.contains(&offset) && self.task.is_finished()
    }

    /// The rest of the file from `offset`. None if a part has failed.
    pub(super) async fn rest(mut self, offset: u64) -> Option<Source> {
        let mut file = (&mut self.task).await.ok()?.ok()?;
        file.seek(SeekFrom::Start(offset)).ok()?;
        Some(Source::of_part(file, Some(self.range.end - offset)))
    }
}

impl Drop for Parts {
    fn drop(&mut self) {
        self.task.abort();
    }
}

#[allow(clippy::useless_conversion, reason = "the count is narrower on macOS")]
fn free_space(file: &File) -> u64 {
    fstatvfs(file).map_or(0, |disk| u64::from(disk.blocks_available()) * disk.fragment_size())
}

async fn fetch(opener: Arc<Opener>, url: &str, range: Range<u64>, file: &File) -> Result<(), Fault> {
    let conditions = Conditions { offset: range.start, end: Some(range.end), ..Conditions::default() };
    let (mut source, mut offset) = (opener.open(url, conditions).await?, range.start);
    while offset < range.end {
        let chunk = if source.start == range.start { source.chunk().await? } else { None };
        let chunk = chunk.ok_or_else(|| Fault::Network("the server sent other bytes than were asked for".into()))?;
        let wanted = &chunk[..chunk.len().min((range.end - offset) as usize)];
        file.write_all_at(wanted, offset).map_err(Fault::File)?;
        offset += wanted.len() as u64;
    }
    Ok(())
}
