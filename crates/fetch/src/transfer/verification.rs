//! How a download's bytes are verified.

use aws_lc_rs::digest;
use md5::{Digest, Md5};
use nodeup_plan::LegacyAlgorithm;
use nodeup_types::Sha256Digest;
use sha2::Sha256;

use crate::Fault;

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Verification {
    Sha256(Sha256Digest),
    Legacy(LegacyAlgorithm, String),
    /// The MD5 that the server states, if it states one.
    ETag,
    Nothing,
}

impl Verification {
    pub(super) fn is_hash(&self) -> bool {
        matches!(self, Self::Sha256(_) | Self::Legacy(..))
    }

    /// Compares the hashes with the expected one, and returns the SHA-256.
    pub(super) fn check(self, hasher: Hasher) -> Result<Sha256Digest, Fault> {
        let actual = hasher.sha256.into();
        let legacy = hasher.md5.map(|md5| hex::encode(md5.finalize()));
        let legacy = legacy.or(hasher.sha1.map(|sha1| hex::encode(sha1.finish()))).unwrap_or_default();
        match self {
            Self::Sha256(expected) if expected != actual => Err(Fault::Mismatch { expected, actual }),
            Self::Legacy(algorithm, expected) if expected != legacy => {
                Err(Fault::LegacyMismatch { algorithm, expected, actual: legacy })
            }
            _ => Ok(actual),
        }
    }
}

pub(super) struct Hasher {
    /// This is always computed, because the cache is addressed by it.
    sha256: Sha256,
    md5: Option<Md5>,
    sha1: Option<digest::Context>,
}

impl Hasher {
    pub(super) fn new(verification: &Verification) -> Self {
        let is_sha1 = matches!(verification, Verification::Legacy(LegacyAlgorithm::Sha1, _));
        Self {
            sha256: Sha256::new(),
            md5: matches!(verification, Verification::Legacy(LegacyAlgorithm::Md5, _) | Verification::ETag)
                .then(Md5::new),
            sha1: is_sha1.then(|| digest::Context::new(&digest::SHA1_FOR_LEGACY_USE_ONLY)),
        }
    }

    pub(super) fn update(&mut self, bytes: &[u8]) {
        self.sha256.update(bytes);
        self.md5.iter_mut().for_each(|md5| md5.update(bytes));
        self.sha1.iter_mut().for_each(|sha1| sha1.update(bytes));
    }
}
