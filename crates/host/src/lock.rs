use std::fs::{File, Permissions, TryLockError};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::time::{Duration, Instant};

use nodeup_types::NodePath;

use crate::{Error, Root, cannot};

const POLL: Duration = Duration::from_millis(50);

/// Held by one run at a time. The kernel releases it when the run ends, however it ends.
#[derive(Debug)]
pub struct Lock {
    _directory: File,
}

impl Lock {
    /// Whether some run has it now.
    pub fn is_held(root: &Root, directory: &NodePath) -> bool {
        let opened = root.locate(directory).ok().and_then(|place| File::open(place).ok());
        opened.is_some_and(|directory| matches!(directory.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Locks a directory, which it makes and keeps private, and waits up to `patience` for another run to end.
    pub async fn acquire(root: &Root, directory: &NodePath, patience: Duration) -> Result<Self, Error> {
        let mut waiting_since = None;
        loop {
            // Opened anew each time, since a reset removes the directory that it has locked.
            root.make_directory(directory)?;
            let file = File::open(root.locate(directory)?).map_err(cannot("lock", directory))?;
            if file.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o777 != 0o700) {
                file.set_permissions(Permissions::from_mode(0o700)).map_err(cannot("lock", directory))?;
            }
            match file.try_lock() {
                Ok(()) if file.metadata().is_ok_and(|metadata| metadata.nlink() == 0) => {}
                Ok(()) => return Ok(Self { _directory: file }),
                Err(TryLockError::Error(cause)) => return Err(cannot("lock", directory)(cause)),
                Err(TryLockError::WouldBlock) => {}
            }
            let since = waiting_since.get_or_insert_with(|| {
                tracing::info!("waiting for another run of nodeup to end");
                Instant::now()
            });
            if since.elapsed() > patience {
                return Err(Error::Failed("another run of nodeup has not ended; see `systemctl status nodeup`".into()));
            }
            tokio::time::sleep(POLL).await;
        }
    }
}
