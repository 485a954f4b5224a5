//! Reads the node's file system, which is `/` or the directory given with `--root`.

use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use nodeup_types::{Mode, NodePath, Sha256Digest};

use crate::hashes::{Hashes, KnownHashes};
use crate::{Error, cannot};

const MAX_LINKS: usize = 40;

/// The numeric user and group of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner {
    pub user: u32,
    pub group: u32,
}

impl Owner {
    pub const ROOT: Self = Self { user: 0, group: 0 };
}

/// What is at a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    File {
        digest: Sha256Digest,
        size: u64,
        mode: Mode,
        owner: Owner,
    },
    Link(String),
    Directory,
    /// A device, a socket or a pipe.
    Special,
}

impl Found {
    pub fn is_file_with(&self, bytes: &[u8], wanted: Mode) -> bool {
        matches!(self, Self::File { digest, mode, .. } if *mode == wanted && *digest == Sha256Digest::of(bytes))
    }
}

#[derive(Clone, Debug)]
pub struct Root {
    directory: PathBuf,
    is_machine: bool,
    hashes: Rc<Hashes>,
    ignores_cached_hashes: bool,
}

impl Root {
    /// The running machine.
    pub fn machine() -> Self {
        Self { is_machine: true, ..Self::beneath(Path::new("/")) }
    }

    /// A directory that is treated as the root of a node that is not running. No path or link leads outside it.
    pub fn beneath(directory: &Path) -> Self {
        Self { directory: directory.to_owned(), is_machine: false, hashes: Rc::default(), ignores_cached_hashes: false }
    }

    /// With `true`, every file is hashed again, and the hashes that earlier runs cached are ignored.
    pub fn ignoring_cached_hashes(self, ignores_cached_hashes: bool) -> Self {
        Self { ignores_cached_hashes, ..self }
    }

    /// The same place, with no hash known yet.
    pub fn anew(&self) -> Self {
        Self { hashes: Rc::default(), ..self.clone() }
    }

    pub fn is_machine(&self) -> bool {
        self.is_machine
    }

    /// Returns the real path, with every link followed as the node would follow it.
    pub fn locate(&self, path: &NodePath) -> Result<PathBuf, Error> {
        self.resolve(path).map_err(cannot("follow", path))
    }

    /// Like [`Self::locate`], but a link in the last component is not followed.
    pub fn locate_entry(&self, path: &NodePath) -> Result<PathBuf, Error> {
        path.parent().map_or(Ok(self.directory.clone()), |parent| Ok(self.locate(&parent)?.join(path.name())))
    }

    /// Returns the path on the node that this one resolves to, or None if that is not UTF-8.
    pub fn follow(&self, path: &NodePath) -> Option<NodePath> {
        format!("/{}", self.resolve(path).ok()?.strip_prefix(&self.directory).ok()?.to_str()?).parse().ok()
    }

    /// Returns a path that opens the same file. On the running machine it leaves links to the kernel, which is faster.
    fn path_to_open(&self, path: &NodePath) -> io::Result<PathBuf> {
        if self.is_machine { Ok(path.as_str().into()) } else { self.resolve(path) }
    }

    fn entry_to_open(&self, path: &NodePath) -> Result<PathBuf, Error> {
        if self.is_machine { Ok(path.as_str().into()) } else { self.locate_entry(path) }
    }

    fn resolve(&self, path: &NodePath) -> io::Result<PathBuf> {
        let reversed = |path: &Path| -> Vec<OsString> {
            let names = path.components().filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir));
            names.rev().map(|part| part.as_os_str().to_owned()).collect()
        };
        let (mut pending, mut inside, mut links) = (reversed(Path::new(path.as_str())), PathBuf::new(), 0);
        while let Some(name) = pending.pop() {
            if name == ".." {
                inside.pop();
            } else if let Ok(target) = fs::read_link(self.directory.join(&inside).join(&name)) {
                links += 1;
                if links > MAX_LINKS {
                    return Err(io::Error::other("its links form a loop"));
                }
                if target.is_absolute() {
                    inside.clear();
                }
                pending.extend(reversed(&target));
            } else {
                inside.push(name);
            }
        }
        Ok(self.directory.join(inside))
    }

    /// Returns what is at a path, without following a link in its last component.
    pub fn inspect(&self, path: &NodePath) -> Result<Option<Found>, Error> {
        self.inspect_at(&self.entry_to_open(path)?).map_err(cannot("read", path))
    }

    /// The hash of the file that a path leads to, if it leads to one that can be read.
    pub fn digest(&self, path: &NodePath) -> Option<Sha256Digest> {
        let real_path = self.path_to_open(path).ok()?;
        self.hashes.of(&real_path, &fs::metadata(&real_path).ok().filter(fs::Metadata::is_file)?).ok()
    }

    fn inspect_at(&self, real_path: &Path) -> io::Result<Option<Found>> {
        let Some(metadata) = if_present(fs::symlink_metadata(real_path))? else { return Ok(None) };
        Ok(Some(match metadata.file_type() {
            kind if kind.is_symlink() => match fs::read_link(real_path)?.into_os_string().into_string() {
                Ok(target) => Found::Link(target),
                Err(_) => return Err(io::Error::other("it is a link whose target is not UTF-8; move it away")),
            },
            kind if kind.is_dir() => Found::Directory,
            kind if kind.is_file() => Found::File {
                digest: self.hashes.of(real_path, &metadata)?,
                size: metadata.len(),
                mode: Mode::from_bits(metadata.mode()),
                owner: Owner { user: metadata.uid(), group: metadata.gid() },
            },
            _ => Found::Special,
        }))
    }

    /// Loads the hashes that an earlier run cached. A tree beneath `--root` may have been copied, so it uses none.
    pub fn load_hashes(&self, earlier: &KnownHashes) {
        if self.is_machine && !self.ignores_cached_hashes {
            self.hashes.load(earlier);
        }
    }

    pub fn known_hashes(&self) -> KnownHashes {
        if self.is_machine { self.hashes.current() } else { KnownHashes::new() }
    }

    /// Returns the hash of a file if it is cached.
    pub fn known_hash(&self, path: &NodePath) -> Option<Sha256Digest> {
        self.hashes.cached(&self.entry_to_open(path).ok()?)
    }

    /// Caches the hash of a file that the caller has just written.
    pub fn record_hash(&self, path: &NodePath, digest: Sha256Digest) {
        _ = self.entry_to_open(path).inspect(|real_path| self.hashes.record(real_path, digest));
    }

    /// Returns the ctime of the file that a path leads to. Unlike the modification time, it cannot be set.
    pub fn changed_at(&self, path: &NodePath) -> Option<SystemTime> {
        let metadata = self.path_to_open(path).and_then(fs::metadata).ok()?;
        UNIX_EPOCH.checked_add(Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?))
    }

    /// The mode and owner of what a path leads to.
    pub fn access(&self, path: &NodePath) -> Option<(Mode, Owner)> {
        let metadata = self.path_to_open(path).and_then(fs::metadata).ok()?;
        Some((Mode::from_bits(metadata.mode()), Owner { user: metadata.uid(), group: metadata.gid() }))
    }

    /// Returns the free space of the file system that holds a path, or that would hold it.
    pub fn space(&self, path: &NodePath) -> Option<Space> {
        let real_path = self.resolve(path).ok()?;
        let found = real_path.ancestors().find_map(|real_path| nix::sys::statvfs::statvfs(real_path).ok())?;
        // Some file systems have no fixed number of inodes.
        let percent = |free: f64, all: f64| if all == 0.0 { 100.0 } else { 100.0 * free / all };
        Some(Space {
            bytes: (found.blocks_available() as f64 * found.fragment_size() as f64) as u64,
            percent: percent(found.blocks_available() as f64, found.blocks() as f64),
            inodes: (found.files() > 0).then_some(found.files_available() as f64 as u64),
            percent_of_inodes: percent(found.files_available() as f64, found.files() as f64),
        })
    }

    pub fn exists(&self, path: &NodePath) -> bool {
        self.path_to_open(path).is_ok_and(|real_path| real_path.exists())
    }

    pub fn is_directory(&self, path: &NodePath) -> bool {
        self.path_to_open(path).is_ok_and(|real_path| real_path.is_dir())
    }

    /// Returns None if there is no such file.
    pub fn read(&self, path: &NodePath) -> Result<Option<Vec<u8>>, Error> {
        if_present(self.path_to_open(path).and_then(fs::read)).map_err(cannot("read", path))
    }

    /// Reads a regular file of at most `limit` bytes. A user may name a pipe or a device, which might never end.
    pub fn read_at_most(&self, path: &NodePath, limit: u64) -> Result<Option<Vec<u8>>, Error> {
        let refuse = |cause: String| Err(cannot("read", path)(io::Error::other(cause)));
        match self.path_to_open(path).and_then(fs::metadata) {
            Ok(found) if !found.is_file() => refuse("it is no regular file".into()),
            Ok(found) if found.len() > limit => refuse(format!("it is larger than the limit of {} MiB", limit >> 20)),
            _ => self.read(path),
        }
    }

    /// Whether the mode of a file, or of a directory on the way to it, keeps other users from reading it.
    pub fn is_hidden(&self, path: &NodePath) -> Option<bool> {
        let real = self.follow(path)?;
        let mut directories = real.ancestors().chain(path.ancestors()).filter(|it| it.parent().is_some());
        let is_closed = |directory: NodePath| self.access(&directory).is_some_and(|(mode, _)| mode.bits() & 0o001 == 0);
        Some(self.access(&real)?.0.hides_from_others() || directories.any(is_closed))
    }

    /// Returns None if the file cannot be read, for whatever reason.
    pub fn text(&self, path: &NodePath) -> Option<String> {
        Some(String::from_utf8_lossy(&self.read(path).ok()??).into_owned())
    }

    /// Returns the sorted entries of a directory, or none if it cannot be read.
    pub fn list(&self, directory: &NodePath) -> Vec<NodePath> {
        let entries = self.path_to_open(directory).and_then(fs::read_dir).into_iter().flatten().flatten();
        let mut paths: Vec<_> = entries.filter_map(|entry| Some(directory.join(entry.file_name().to_str()?))).collect();
        paths.sort();
        paths
    }
}

pub struct Space {
    pub bytes: u64,
    pub percent: f64,
    /// None on a file system that has no fixed number of them.
    pub inodes: Option<u64>,
    pub percent_of_inodes: f64,
}

pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_link_leads_outside_the_root() {
        let directory = tempfile::tempdir().unwrap();
        symlink("/etc", directory.path().join("absolute")).unwrap();
        symlink("../../../../etc", directory.path().join("relative")).unwrap();
        symlink("loop", directory.path().join("loop")).unwrap();
        let root = Root::beneath(directory.path());
        for path in ["/absolute/passwd", "/relative/passwd"] {
            assert_eq!(root.locate(&NodePath::fixed(path)).unwrap(), directory.path().join("etc/passwd"));
        }
        assert!(root.locate(&NodePath::fixed("/loop/a")).is_err());
    }
}
