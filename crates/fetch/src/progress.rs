//! Reports the progress of each download to a callback.

use std::sync::Arc;

use nodeup_types::redact_url;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Progress {
    /// The URL with its secrets redacted.
    pub url: String,
    pub received: u64,
    pub total: Option<u64>,
    /// Whether the response has ended, successfully or not. Another response may follow.
    pub has_ended: bool,
}

/// It is called for every chunk, so it has to be quick.
pub type Watcher = Arc<dyn Fn(&Progress) + Send + Sync>;

/// Reports the progress of one response, and reports its end when it is dropped.
pub(crate) struct ProgressReporter<'a> {
    watcher: &'a Watcher,
    progress: Progress,
}

impl<'a> ProgressReporter<'a> {
    pub(crate) fn new(watcher: &'a Watcher, url: &str, total: Option<u64>) -> Self {
        Self { watcher, progress: Progress { url: redact_url(url), received: 0, total, has_ended: false } }
    }

    pub(crate) fn report(&mut self, received: u64) {
        self.progress.received = received;
        (self.watcher)(&self.progress);
    }
}

impl Drop for ProgressReporter<'_> {
    fn drop(&mut self) {
        self.progress.has_ended = true;
        (self.watcher)(&self.progress);
    }
}
