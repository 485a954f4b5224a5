//! Tells whoever shows progress how far each download is.

use std::sync::Arc;

use nodeup_types::redact_url;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Progress {
    /// Without its secrets.
    pub url: String,
    pub received: u64,
    pub total: Option<u64>,
    /// The response has ended, well or not. Another may follow.
    pub has_ended: bool,
}

/// Called for every chunk, so it has to be quick.
pub type Watcher = Arc<dyn Fn(&Progress) + Send + Sync>;

/// Reports one response, and its end when dropped.
pub(crate) struct Meter<'a> {
    watcher: &'a Watcher,
    progress: Progress,
}

impl<'a> Meter<'a> {
    pub(crate) fn new(watcher: &'a Watcher, url: &str, total: Option<u64>) -> Self {
        Self { watcher, progress: Progress { url: redact_url(url), received: 0, total, has_ended: false } }
    }

    pub(crate) fn reach(&mut self, received: u64) {
        self.progress.received = received;
        (self.watcher)(&self.progress);
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        self.progress.has_ended = true;
        (self.watcher)(&self.progress);
    }
}
