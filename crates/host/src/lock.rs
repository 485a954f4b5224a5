//! The lock that lets only one run of nodeup change a node at a time.

use std::fs::{File, Permissions, TryLockError};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::time::{Duration, Instant};

use nodeup_types::NodePath;

use crate::{Error, Root, cannot};

const POLL: Duration = Duration::from_millis(50);

/// Held by one run at a time. The kernel releases it when the run ends, however it ends.
#[derive(Debug)]
pub struct Lock {
    pub(crate) directory: File,
}

impl Lock {
    /// Whether any run holds the lock now.
    pub fn is_held(root: &Root, directory: &NodePath) -> bool {
        let opened = root.locate(directory).ok().and_then(|real_path| File::open(real_path).ok());
        opened.is_some_and(|directory| matches!(directory.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Creates a private directory and locks it. Waits up to `timeout` for another run to release it.
    pub async fn acquire(root: &Root, directory: &NodePath, timeout: Duration) -> Result<Self, Error> {
        let mut waiting_since = None;
        loop {
            // The directory is opened again each time, because a reset removes it while holding the lock.
            root.make_directory(directory)?;
            let file = File::open(root.locate(directory)?).map_err(cannot("lock", directory))?;
            if file.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o777 != 0o700) {
                file.set_permissions(Permissions::from_mode(0o700)).map_err(cannot("lock", directory))?;
            }
            match file.try_lock() {
                Ok(()) if file.metadata().is_ok_and(|metadata| metadata.nlink() == 0) => {}
                Ok(()) => return Ok(Self { directory: file }),
                Err(TryLockError::Error(cause)) => return Err(cannot("lock", directory)(cause)),
                Err(TryLockError::WouldBlock) => {}
            }
            let since = waiting_since.get_or_insert_with(|| {
                tracing::info!("waiting for another run of nodeup to end");
                Instant::now()
            });
            if since.elapsed() > timeout {
                return Err(Error::Failed("another run of nodeup has not ended; see `systemctl status nodeup`".into()));
            }
            tokio::time::sleep(POLL).await;
        }
    }
}
