//! A content-addressed cache of downloads. An archive is stored as its members and an index of them.
//!
//! ```text
//! v1/blobs/<sha256>           a plain download, or a member
//! v1/archives/<sha256>.json   an archive's members
//! v1/names/<key>              the SHA-256 of a download that was asked for without one
//! v1/partial/<key>.<n>        what the nth URL of a download has delivered, so that the next run can resume
//! v1/scratch/                 members that are not verified yet
//! ```
//!
//! Any file here may have been damaged, so each blob is hashed before use, and fetched again if the hash is wrong.
//! An installed program may be a hard link to its blob.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nodeup_plan::{Checksum, Download, Packing};
use nodeup_types::Sha256Digest;
use tempfile::NamedTempFile;

use crate::asset::Unpacked;
use crate::{Asset, Fault};

const FORMAT: &str = "v1";
/// The most that one download may write to the disk, before and after unpacking.
const MAX_DOWNLOAD_SIZE: u64 = 16 << 30;

#[derive(Clone, Debug)]
pub struct Cache {
    blobs: PathBuf,
    archives: PathBuf,
    names: PathBuf,
    partial: PathBuf,
    scratch: PathBuf,
}

impl Cache {
    /// `locate` turns a path within the cache into a real path. Nothing is created until something is stored.
    pub fn new<E>(locate: impl Fn(&str) -> Result<PathBuf, E>) -> Result<Self, E> {
        let part = |name: &str| locate(&format!("{FORMAT}/{name}"));
        Ok(Self {
            blobs: part("blobs")?,
            archives: part("archives")?,
            names: part("names")?,
            partial: part("partial")?,
            scratch: part("scratch")?,
        })
    }

    pub fn blob(&self, digest: Sha256Digest) -> PathBuf {
        self.blobs.join(digest.to_string())
    }

    pub fn has_intact(&self, digest: Sha256Digest) -> bool {
        File::open(self.blob(digest)).and_then(|file| Sha256Digest::of_copy(file, io::sink())).ok() == Some(digest)
    }

    /// Returns what a download holds, if that is known without fetching it. Its blobs may have been deleted since.
    pub fn index(&self, sha256: Sha256Digest, packing: Packing) -> Option<Asset> {
        match packing {
            Packing::Plain => {
                let (members, modes, links, directories) = Default::default();
                Some(Asset { sha256, members, modes, links, directories })
            }
            Packing::Tar => serde_json::from_slice(&fs::read(self.index_path(sha256)).ok()?).ok(),
        }
    }

    /// Like [`Self::index`], but it looks a download up by whatever hash it has, or by its URL if it has none.
    pub fn recall(&self, download: &Download) -> Option<Asset> {
        let sha256 = match download.checksum {
            Checksum::Pinned(sha256) => sha256,
            _ => fs::read_to_string(self.names.join(key(&download.identity()))).ok()?.parse().ok()?,
        };
        self.index(sha256, download.packing)
    }

    /// Deletes what a killed run left half unpacked. Only the holder of the run's lock may call it.
    pub fn sweep(&self) {
        delete(&self.scratch, |_| true);
    }

    /// Deletes all but these downloads, each given by its identity. Only the holder of the run's lock may call it.
    pub fn retain<'a>(&self, downloads: impl IntoIterator<Item = (&'a String, &'a Asset)>) {
        let mut needed = BTreeSet::new();
        for (identity, asset) in downloads {
            needed.insert(key(identity));
            needed.extend(asset.members.values().chain([&asset.sha256]).map(ToString::to_string));
        }
        for directory in [&self.names, &self.archives, &self.blobs, &self.partial, &self.scratch] {
            delete(directory, |stem| !needed.contains(stem));
        }
    }

    pub(crate) fn verified(&self, sha256: Sha256Digest, packing: Packing) -> Option<Asset> {
        let asset = self.index(sha256, packing).filter(|asset| asset.sha256 == sha256)?;
        let is_intact = |digest: &Sha256Digest| self.has_intact(*digest);
        let is_intact =
            if packing == Packing::Plain { is_intact(&sha256) } else { asset.members.values().all(is_intact) };
        is_intact.then_some(asset)
    }

    pub(crate) fn scratch_file(&self) -> Result<NamedTempFile, Fault> {
        let directory = &self.scratch;
        make_directory(directory).and_then(|()| NamedTempFile::new_in(directory)).map_err(|cause| self.fault(cause))
    }

    /// Returns the path of a download's spool files, without the extension that numbers its URLs.
    pub(crate) fn spools(&self, download: &Download) -> PathBuf {
        self.partial.join(key(&download.identity()))
    }

    /// Moves the files of a verified transfer into the cache.
    pub(crate) fn store(
        &self,
        download: &Download,
        sha256: Sha256Digest,
        unpacked: Unpacked,
        spool: Option<PathBuf>,
    ) -> io::Result<Asset> {
        let Unpacked { files, members, modes, links, directories } = unpacked;
        let (asset, key) = (Asset { sha256, members, modes, links, directories }, key(&download.identity()));
        make_directory(&self.blobs)?;
        // A blob takes the mode of its program, whose own directory may be private.
        fs::set_permissions(&self.blobs, Permissions::from_mode(0o700))?;
        for (digest, file) in files {
            file.persist(self.blob(digest))?;
        }
        match spool {
            Some(spool) if download.packing == Packing::Plain => fs::rename(spool, self.blob(sha256))?,
            _ => self.write(&self.index_path(sha256), &serde_json::json!(asset).to_string())?,
        }
        if matches!(download.checksum, Checksum::Legacy { .. } | Checksum::Unpinned) {
            self.write(&self.names.join(&key), &sha256.to_string())?;
        }
        delete(&self.partial, |stem| stem == key);
        Ok(asset)
    }

    fn write(&self, path: &Path, text: &str) -> io::Result<()> {
        path.parent().into_iter().chain([self.scratch.as_path()]).try_for_each(make_directory)?;
        let mut file = NamedTempFile::new_in(&self.scratch)?;
        file.write_all(text.as_bytes())?;
        Ok(file.into_temp_path().persist(path)?)
    }

    pub(crate) fn fault(&self, cause: io::Error) -> Fault {
        Fault::Cache { directory: self.blobs.display().to_string(), cause }
    }

    fn index_path(&self, sha256: Sha256Digest) -> PathBuf {
        self.archives.join(format!("{sha256}.json"))
    }
}

fn key(identity: &str) -> String {
    Sha256Digest::of(identity).to_string()
}

/// Deletes the files whose name, without its extension, is unwanted. A failure only wastes space, and is ignored.
fn delete(directory: &Path, is_unwanted: impl Fn(&str) -> bool) {
    for path in fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if is_unwanted(&path.file_stem().unwrap_or_default().to_string_lossy()) {
            _ = fs::remove_file(path);
        }
    }
}

pub(crate) fn check_size(size: u64) -> Result<(), Fault> {
    if size > MAX_DOWNLOAD_SIZE { Err(Fault::TooLarge("16 GiB unpacked".into())) } else { Ok(()) }
}

pub(crate) fn make_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o755).create(path)
}
