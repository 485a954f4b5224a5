//! Where the bytes of a transfer go.

use std::io::Read;
use std::path::PathBuf;

use nodeup_types::Sha256Digest;

use crate::Fault;

/// The most that one download may write to the disk, before and after unpacking.
pub(crate) const MAX_DOWNLOAD_SIZE: u64 = 16 << 30;

pub(crate) fn too_large() -> Fault {
    Fault::TooLarge("16 GiB unpacked".into())
}

/// Consumes a file's bytes before they are verified. Dropping its output must delete whatever it has written.
pub(crate) trait Destination: Send + 'static {
    type Output: Send + 'static;

    /// Whether the spool file itself is what will be installed.
    fn keeps_spool(&self) -> bool {
        false
    }

    fn consume(self, bytes: &mut dyn Read) -> Result<Self::Output, Fault>;
}

/// A verified file.
pub(crate) struct Fetched<T> {
    pub(crate) sha256: Sha256Digest,
    pub(crate) output: T,
    /// The file that holds the bytes as they were downloaded, if they were kept.
    pub(crate) spool: Option<PathBuf>,
}

pub(crate) struct InMemory {
    pub(crate) limit: usize,
}

impl Destination for InMemory {
    type Output = Vec<u8>;

    fn consume(self, bytes: &mut dyn Read) -> Result<Vec<u8>, Fault> {
        let mut content = Vec::new();
        bytes.take(self.limit as u64 + 1).read_to_end(&mut content).map_err(Fault::File)?;
        if content.len() > self.limit { Err(Fault::TooLarge(format!("{} MiB", self.limit >> 20))) } else { Ok(content) }
    }
}

pub(crate) struct Discard;

impl Destination for Discard {
    type Output = ();

    fn consume(self, _: &mut dyn Read) -> Result<(), Fault> {
        Ok(())
    }
}
