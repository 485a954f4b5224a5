//! Runs downloads on a thread of their own, so that they continue while the caller blocks on the disk.

use std::io;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nodeup_plan::Download;
use nodeup_types::Sha256Digest;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use crate::fetcher::first_url;
use crate::{Asset, Cache, Error, Fault, Fetcher};

/// Long enough to delete what is half unpacked. A DNS lookup that hangs is not waited for.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

/// Dropping it cancels its downloads.
pub struct Downloader {
    fetcher: Fetcher,
    runtime: Handle,
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Downloader {
    pub fn start(fetcher: &Fetcher) -> io::Result<Self> {
        let (runtime, (stop, stopped)) = (Builder::new_current_thread().enable_all().build()?, oneshot::channel());
        let handle = runtime.handle().clone();
        let thread = thread::Builder::new().spawn(move || {
            _ = runtime.block_on(stopped);
            runtime.shutdown_timeout(SHUTDOWN_TIMEOUT);
        })?;
        // A connection dies with the runtime that opened it, so this fetcher shares none with the caller.
        Ok(Self { fetcher: fetcher.with_options(|_| {}), runtime: handle, thread: Some((stop, thread)) })
    }

    /// Like [`Fetcher::download`].
    pub async fn download(
        &self,
        cache: &Cache,
        download: &Download,
        known: Option<Sha256Digest>,
    ) -> Result<Asset, Error> {
        let (fetcher, cache, wanted) = (self.fetcher.clone(), cache.clone(), download.clone());
        let task = self.runtime.spawn(async move { fetcher.download(&cache, &wanted, known).await });
        task.await.unwrap_or_else(|error| Err(Error::one(first_url(download), Fault::Unusable(error.to_string()))))
    }
}

impl Drop for Downloader {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}
