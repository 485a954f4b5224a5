//! Flushes a download to disk while the rest of it arrives, so that the fsync before it is installed is short.

use std::fs::File;
use std::io;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

const BYTES_PER_FLUSH: usize = 4 << 20;
/// Each queued flush holds a file open. When the queue is full, the data is left to the final fsync.
const QUEUE_LENGTH: usize = 32;

#[derive(Default)]
pub(crate) struct Flusher {
    unflushed: usize,
    /// The thread is started when there is first enough to flush.
    worker: Option<(SyncSender<File>, JoinHandle<io::Result<()>>)>,
}

impl Flusher {
    pub(crate) fn wrote(&mut self, file: &File, length: usize) {
        self.unflushed += length;
        if self.unflushed < BYTES_PER_FLUSH {
            return;
        }
        self.unflushed = 0;
        if self.worker.is_none() {
            let (files, queue) = sync_channel::<File>(QUEUE_LENGTH);
            let thread = thread::Builder::new().spawn(move || queue.into_iter().try_for_each(|file| file.sync_data()));
            self.worker = thread.ok().map(|thread| (files, thread));
        }
        if let Some(((files, _), file)) = self.worker.as_ref().zip(file.try_clone().ok()) {
            _ = files.try_send(file);
        }
    }

    /// Returns any error of the flushes. The kernel reports a failed write only once, so a later fsync would miss it.
    pub(crate) fn finish(self) -> io::Result<()> {
        let Some((files, thread)) = self.worker else { return Ok(()) };
        drop(files);
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
