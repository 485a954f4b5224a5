//! The spool file, which holds a download's raw bytes so that a later run can resume it.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use crate::Fault;
use crate::cache::{check_size, make_directory};
use crate::flusher::Flusher;

const REPLAYED_CHUNK: u64 = 256 << 10;

pub(super) struct Spool {
    pub(super) path: PathBuf,
    pub(super) length: u64,
    file: File,
    /// How much of what an earlier run left has yet to be read.
    to_replay: u64,
    flusher: Option<Flusher>,
}

impl Spool {
    pub(super) fn open(path: &Path, resumes: bool, is_kept: bool) -> Result<Self, Fault> {
        let open = || File::options().read(true).append(true).create(true).mode(0o600).open(path);
        let prepare = || {
            path.parent().map_or(Ok(()), make_directory)?;
            let mut file = open()?;
            // The thread of a transfer that was dropped may still be writing, and then holds the lock.
            if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) || !resumes {
                fs::remove_file(path)?;
                file = open()?;
                _ = file.try_lock();
            }
            let length = file.metadata()?.len();
            Ok(Self { path: path.into(), length, file, to_replay: length, flusher: is_kept.then(Flusher::default) })
        };
        prepare().map_err(|cause| fault(path, cause))
    }

    /// Returns the next chunk of the bytes that an earlier run left.
    pub(super) fn replay(&mut self) -> Result<Option<Bytes>, Fault> {
        if self.to_replay == 0 {
            return Ok(None);
        }
        let mut chunk = vec![0; self.to_replay.min(REPLAYED_CHUNK) as usize];
        self.file.read_exact(&mut chunk).map_err(|cause| fault(&self.path, cause))?;
        self.to_replay -= chunk.len() as u64;
        Ok(Some(chunk.into()))
    }

    pub(super) fn append(&mut self, chunk: &[u8]) -> Result<(), Fault> {
        self.length += chunk.len() as u64;
        check_size(self.length)?;
        self.file.write_all(chunk).map_err(|cause| fault(&self.path, cause))?;
        self.flusher.iter_mut().for_each(|flusher| flusher.wrote(&self.file, chunk.len()));
        Ok(())
    }

    pub(super) fn close(self) -> Result<(), Fault> {
        self.flusher.map_or(Ok(()), Flusher::finish).map_err(|cause| fault(&self.path, cause))
    }
}

fn fault(path: &Path, cause: io::Error) -> Fault {
    Fault::Cache { directory: path.parent().unwrap_or(path).display().to_string(), cause }
}
