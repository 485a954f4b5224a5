//! The hashes of large files, remembered for as long as each file stays the same one and unwritten.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nodeup_types::Sha256Digest;
use serde::{Deserialize, Serialize};

/// Smaller files are quick to read, and may be edited twice within one tick of the clock.
const WORTH_REMEMBERING: u64 = 1 << 20;

/// By the place of each file.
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
    /// In seconds and nanoseconds. Every write changes it, and no program can set it.
    changed: (i64, i64),
}

impl Identity {
    fn of(metadata: &Metadata) -> Self {
        Self { inode: metadata.ino(), size: metadata.len(), changed: (metadata.ctime(), metadata.ctime_nsec()) }
    }

    fn at(place: impl AsRef<Path>) -> Option<Self> {
        fs::metadata(place).ok().as_ref().map(Self::of)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Hashes(RefCell<KnownHashes>);

impl Hashes {
    pub(crate) fn of(&self, place: &Path, metadata: &Metadata) -> io::Result<Sha256Digest> {
        let identity = Identity::of(metadata);
        if let Some(sha256) = self.known(place, identity) {
            return Ok(sha256);
        }
        if identity.size < WORTH_REMEMBERING {
            return fs::read(place).map(Sha256Digest::of);
        }
        let sha256 = Sha256Digest::of_copy(File::open(place)?, io::sink())?;
        // By the identity from before the reading, which a write in the meantime has outdated.
        self.insert(place, KnownHash { sha256, identity });
        Ok(sha256)
    }

    pub(crate) fn without_reading(&self, place: &Path) -> Option<Sha256Digest> {
        self.known(place, Identity::at(place)?)
    }

    pub(crate) fn vouch(&self, place: &Path, sha256: Sha256Digest) {
        Identity::at(place).inspect(|&identity| self.insert(place, KnownHash { sha256, identity }));
    }

    pub(crate) fn recall(&self, earlier: &KnownHashes) {
        for (place, known) in earlier {
            self.0.borrow_mut().entry(place.clone()).or_insert_with(|| known.clone());
        }
    }

    /// Those that still hold.
    pub(crate) fn current(&self) -> KnownHashes {
        self.0.borrow_mut().retain(|place, known| Identity::at(place) == Some(known.identity));
        self.0.borrow().clone()
    }

    fn known(&self, place: &Path, identity: Identity) -> Option<Sha256Digest> {
        self.0.borrow().get(place.to_str()?).filter(|known| known.identity == identity).map(|known| known.sha256)
    }

    fn insert(&self, place: &Path, known: KnownHash) {
        self.0.borrow_mut().extend(place.to_str().map(|place| (place.to_owned(), known)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_is_taken_on_trust_only_until_the_file_is_written_or_replaced() {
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
            earlier.vouch(&file, claimed);
            later.recall(&earlier.current());
            assert_eq!(later.of(&file, &file.metadata().unwrap()).unwrap(), claimed);
            change();
            assert_eq!(later.of(&file, &file.metadata().unwrap()).unwrap(), Sha256Digest::of("new"));
            assert_eq!(later.current(), KnownHashes::new());
        }
    }
}
