//! What a publisher's address serves.

use std::path::PathBuf;

/// A cached build of something that nodes download.
#[derive(Clone, Debug)]
pub struct Release {
    /// The program itself; for the CNI plugins, their directory.
    pub path: PathBuf,
    /// Its real upstream version, whichever version a node asks for.
    pub version: String,
    /// The file that its publisher's address serves.
    pub download: PathBuf,
    /// The SHA-256 of `download`.
    pub sha256: String,
}
