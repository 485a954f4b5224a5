//! The config's downloads, told apart by their names, so that a node fetches only those that it uses.

use nodeup_plan::{Checksum, Download, LegacyAlgorithm, Packing};
use nodeup_types::{Invalid, redact_url};

use crate::go::AS_WRITTEN;

const SCHEMES: [&str; 5] = ["http://", "https://", "s3://", "gs://", "azureblob://"];

#[derive(Clone, Debug)]
pub(crate) struct Asset {
    /// The base name of its first URL.
    pub(crate) name: String,
    pub(crate) download: Download,
}

impl Asset {
    /// Parses `[HASH@]URL[,URL…]`.
    pub(crate) fn parse(text: &str) -> Result<Self, Invalid> {
        let is_url = |text: &str| SCHEMES.iter().any(|scheme| text.starts_with(scheme));
        let (hash, urls) = if is_url(text) { ("", text) } else { text.split_once('@').unwrap_or_default() };
        if !is_url(urls) {
            let remedy = "write HASH@URL, with http, https, s3, gs or azureblob";
            return Err(Invalid::new(format!("{:?} is not an asset", redact_url(text)), remedy));
        }
        Self::new(hash, urls.split(',').map(str::to_owned).collect())
    }

    pub(crate) fn new(hash: &str, urls: Vec<String>) -> Result<Self, Invalid> {
        let first = urls.first().ok_or_else(|| Invalid::new("there is no source", AS_WRITTEN))?;
        let name = base_name(first).to_owned();
        let packing = if name.ends_with(".tar.gz") || name.ends_with(".tgz") { Packing::Tar } else { Packing::Plain };
        Ok(Self { name, download: Download { version: None, urls, checksum: checksum(hash)?, packing } })
    }

    pub(crate) fn is_archive_of(&self, program: &str) -> bool {
        self.download.packing == Packing::Tar && self.name.contains(program)
    }

    pub(crate) fn has_hash(&self, hash: &str) -> bool {
        !hash.is_empty() && checksum(hash).is_ok_and(|checksum| checksum == self.download.checksum)
    }
}

pub(crate) fn base_name(url: &str) -> &str {
    url.split(['?', '#']).next().and_then(|path| path.rsplit('/').next()).unwrap_or_default()
}

/// Without a prefix, the length picks the algorithm.
fn checksum(text: &str) -> Result<Checksum, Invalid> {
    let (prefix, hex) = text.split_once(':').unwrap_or(("", text));
    let legacy = |algorithm| Ok(Checksum::Legacy { algorithm, hex: hex.to_ascii_lowercase() });
    match (prefix, hex.len(), hex.bytes().all(|digit| digit.is_ascii_hexdigit())) {
        ("", 0, _) => Ok(Checksum::Unpinned),
        ("" | "sha256", 64, true) => hex.parse().map(Checksum::Pinned),
        ("" | "sha1", 40, true) => legacy(LegacyAlgorithm::Sha1),
        ("" | "md5", 32, true) => legacy(LegacyAlgorithm::Md5),
        _ => Err(Invalid::new(format!("{text:?} is not a hash"), "write a SHA-256 in hexadecimal")),
    }
}
