//! Caches the hashes of large files, each until its file is written to or replaced.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nodeup_types::Sha256Digest;
use serde::{Deserialize, Serialize};

/// Smaller files are quick to read, and may be edited twice within one tick of the clock.
const MIN_CACHED_SIZE: u64 = 1 << 20;

/// The cached hashes, by the real path of each file.
pub type KnownHashes = BTreeMap<String, KnownHash>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KnownHash {
    sha256: Sha256Digest,
    #[serde(flatten)]
    identity: Identity,
}

/// The device is left out, since its number may differ at the next boot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Identity {
    inode: u64,
    size: u64,
    /// The ctime, in seconds and nanoseconds. Every write changes it, and no program can set it.
    changed: (i64, i64),
}

impl Identity {
    fn of(metadata: &Metadata) -> Self {
        Self { inode: metadata.ino(), size: metadata.len(), changed: (metadata.ctime(), metadata.ctime_nsec()) }
    }

    fn at(real_path: impl AsRef<Path>) -> Option<Self> {
        fs::metadata(real_path).ok().as_ref().map(Self::of)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Hashes(RefCell<KnownHashes>);

impl Hashes {
    pub(crate) fn of(&self, real_path: &Path, metadata: &Metadata) -> io::Result<Sha256Digest> {
        let identity = Identity::of(metadata);
        if let Some(sha256) = self.known(real_path, identity) {
            return Ok(sha256);
        }
        if identity.size < MIN_CACHED_SIZE {
            return fs::read(real_path).map(Sha256Digest::of);
        }
        let sha256 = Sha256Digest::of_copy(File::open(real_path)?, io::sink())?;
        // The identity is from before the read, so a write during the read invalidates this entry.
        self.insert(real_path, KnownHash { sha256, identity });
        Ok(sha256)
    }

    pub(crate) fn cached(&self, real_path: &Path) -> Option<Sha256Digest> {
        self.known(real_path, Identity::at(real_path)?)
    }

    pub(crate) fn record(&self, real_path: &Path, sha256: Sha256Digest) {
        Identity::at(real_path).inspect(|&identity| self.insert(real_path, KnownHash { sha256, identity }));
    }

    pub(crate) fn load(&self, earlier: &KnownHashes) {
        for (real_path, known) in earlier {
            self.0.borrow_mut().entry(real_path.clone()).or_insert_with(|| known.clone());
        }
    }

    /// Returns the entries whose files have not changed, and forgets the others.
    pub(crate) fn current(&self) -> KnownHashes {
        self.0.borrow_mut().retain(|real_path, known| Identity::at(real_path) == Some(known.identity));
        self.0.borrow().clone()
    }

    fn known(&self, real_path: &Path, identity: Identity) -> Option<Sha256Digest> {
        self.0.borrow().get(real_path.to_str()?).filter(|known| known.identity == identity).map(|known| known.sha256)
    }

    fn insert(&self, real_path: &Path, known: KnownHash) {
        self.0.borrow_mut().extend(real_path.to_str().map(|real_path| (real_path.to_owned(), known)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cached_hash_is_used_only_until_the_file_is_written_or_replaced() {
        let directory = tempfile::tempdir().unwrap();
        let (file, claimed) = (directory.path().join("program"), Sha256Digest::of("claimed"));
        let edit = || {
            let (before, modified) = (Identity::at(&file), file.metadata().unwrap().modified().unwrap());
            while Identity::at(&file) == before {
                fs::write(&file, "new").unwrap();
                File::open(&file).unwrap().set_modified(modified).unwrap();
            }
        };
        let replace = || {
            fs::write(file.with_extension("next"), "new").unwrap();
            fs::rename(file.with_extension("next"), &file).unwrap();
        };
        for change in [&edit as &dyn Fn(), &replace] {
            let (earlier, later) = (Hashes::default(), Hashes::default());
            fs::write(&file, "old").unwrap();
            earlier.record(&file, claimed);
            later.load(&earlier.current());
            assert_eq!(later.of(&file, &file.metadata().unwrap()).unwrap(), claimed);
            change();
            assert_eq!(later.of(&file, &file.metadata().unwrap()).unwrap(), Sha256Digest::of("new"));
            assert_eq!(later.current(), KnownHashes::new());
        }
    }
}
