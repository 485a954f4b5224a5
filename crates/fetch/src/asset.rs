use std::collections::BTreeMap;

use nodeup_types::{Mode, Sha256Digest};
use serde::{Deserialize, Serialize};

/// A verified download.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Asset {
    pub sha256: Sha256Digest,
    /// The regular files of an archive, by their path in it.
    pub members: BTreeMap<String, Sha256Digest>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub modes: BTreeMap<String, Mode>,
    /// The symbolic links of an archive. Their targets have not been checked.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub links: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub directories: BTreeMap<String, Mode>,
}

impl Asset {
    /// Returns the hash of each blob that the cache holds for this download.
    pub fn blobs(&self) -> impl Iterator<Item = Sha256Digest> {
        self.members.values().copied().chain(self.members.is_empty().then_some(self.sha256))
    }
}
