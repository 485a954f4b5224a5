use derive_more::Display;
use nodeup_types::{Sha256Digest, Version, redact_url};
use serde::{Deserialize, Serialize};

/// A file to fetch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Download {
    pub version: Option<Version>,
    /// Tried in order.
    pub urls: Vec<String>,
    pub checksum: Checksum,
    pub packing: Packing,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Checksum {
    /// The config gives it.
    Pinned(Sha256Digest),
    /// The line for `file` in the publisher's checksum file.
    Published { url: String, file: String },
    /// In lower-case hexadecimal. Only kOps' configs have these.
    Legacy { algorithm: LegacyAlgorithm, hex: String },
    /// No hash is known, so the source has to be one that proves who it is. It is fetched once.
    Unpinned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[display(rename_all = "lowercase")]
pub enum LegacyAlgorithm {
    Md5,
    Sha1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Packing {
    Plain,
    /// A tar archive: plain, or compressed with gzip, xz or zstd.
    Tar,
}

impl Download {
    /// Pinning a publisher's file, or taking it from a mirror, leaves the same bytes. So does ceasing to.
    pub(crate) fn gives_same_bytes(&self, other: &Self) -> bool {
        let is_published = |download: &Self| matches!(download.checksum, Checksum::Published { .. });
        self.identity_on_any_mirror() == other.identity_on_any_mirror()
            || (self.urls == other.urls && is_published(self) != is_published(other))
    }

    /// Like [`Self::identity`], but it trusts a mirror to have the publisher's files.
    pub fn identity_on_any_mirror(&self) -> String {
        match (&self.checksum, &self.version) {
            (Checksum::Published { file, .. }, Some(version)) => format!("{file} of release {version}"),
            _ => self.identity(),
        }
    }

    /// Equal for two downloads exactly when they are known to be the same bytes. Holds no secret.
    pub fn identity(&self) -> String {
        match &self.checksum {
            Checksum::Pinned(digest) => format!("sha256:{digest}"),
            Checksum::Published { url, file } => format!("{file} as listed in {}", redact_url(url)),
            Checksum::Legacy { algorithm, hex } => format!("{algorithm}:{hex}"),
            Checksum::Unpinned => {
                let url = self.urls.first().map_or("", String::as_str);
                // A query may choose the file. Six digits tell two apart, and are too few to give a token away.
                let query =
                    url.split_once('?').map(|(_, query)| format!(" ({:.6})", Sha256Digest::of(query).to_string()));
                format!("as served by {}{}", redact_url(url), query.unwrap_or_default())
            }
        }
    }
}
