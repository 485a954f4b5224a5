//! The node's file system: `/`, or a directory that stands for it.

use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use nodeup_types::{Mode, NodePath, Sha256Digest};

use crate::hashes::{Hashes, KnownHashes};
use crate::{Error, Owner, cannot};

const MOST_LINKS: usize = 40;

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
    hashes_anew: bool,
}

impl Root {
    /// The running machine.
    pub fn machine() -> Self {
        Self { is_machine: true, ..Self::beneath(Path::new("/")) }
    }

    /// A tree that is not running. No path or link in it leads outside it.
    pub fn beneath(directory: &Path) -> Self {
        Self { directory: directory.to_owned(), is_machine: false, hashes: Rc::default(), hashes_anew: false }
    }

    /// Has every file read, whatever earlier runs knew of it.
    pub fn hashing_anew(self, hashes_anew: bool) -> Self {
        Self { hashes_anew, ..self }
    }

    pub fn is_machine(&self) -> bool {
        self.is_machine
    }

    /// Where the path is, with every link followed as the node would follow it.
    pub fn locate(&self, path: &NodePath) -> Result<PathBuf, Error> {
        self.resolve(path).map_err(cannot("follow", path))
    }

    /// Where the path is, with its last name left as it is, link or not.
    pub fn locate_entry(&self, path: &NodePath) -> Result<PathBuf, Error> {
        path.parent().map_or(Ok(self.directory.clone()), |parent| Ok(self.locate(&parent)?.join(path.name())))
    }

    /// The node's path of the file that this one leads to. None if that has no name in UTF-8.
    pub fn follow(&self, path: &NodePath) -> Option<NodePath> {
        format!("/{}", self.resolve(path).ok()?.strip_prefix(&self.directory).ok()?.to_str()?).parse().ok()
    }

    /// A place that leads to the same as the path. On the machine, the kernel is quicker at following links.
    fn reach(&self, path: &NodePath) -> io::Result<PathBuf> {
        if self.is_machine { Ok(path.as_str().into()) } else { self.resolve(path) }
    }

    fn reach_entry(&self, path: &NodePath) -> Result<PathBuf, Error> {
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
                if links > MOST_LINKS {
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

    /// Does not follow a link in the last place.
    pub fn inspect(&self, path: &NodePath) -> Result<Option<Found>, Error> {
        self.inspect_at(&self.reach_entry(path)?).map_err(cannot("read", path))
    }

    /// The hash of the file that a path leads to, if it leads to one that can be read.
    pub fn digest(&self, path: &NodePath) -> Option<Sha256Digest> {
        let place = self.reach(path).ok()?;
        self.hashes.of(&place, &fs::metadata(&place).ok().filter(fs::Metadata::is_file)?).ok()
    }

    fn inspect_at(&self, place: &Path) -> io::Result<Option<Found>> {
        let Some(metadata) = if_present(fs::symlink_metadata(place))? else { return Ok(None) };
        Ok(Some(match metadata.file_type() {
            kind if kind.is_symlink() => match fs::read_link(place)?.into_os_string().into_string() {
                Ok(target) => Found::Link(target),
                Err(_) => return Err(io::Error::other("it is a link whose target is not UTF-8; move it away")),
            },
            kind if kind.is_dir() => Found::Directory,
            kind if kind.is_file() => Found::File {
                digest: self.hashes.of(place, &metadata)?,
                size: metadata.len(),
                mode: Mode::from_bits(metadata.mode()),
                owner: Owner { user: metadata.uid(), group: metadata.gid() },
            },
            _ => Found::Special,
        }))
    }

    /// Takes up what an earlier run knew. A tree that is not running may be copied, and so keeps nothing.
    pub fn recall_hashes(&self, earlier: &KnownHashes) {
        if self.is_machine && !self.hashes_anew {
            self.hashes.recall(earlier);
        }
    }

    pub fn known_hashes(&self) -> KnownHashes {
        if self.is_machine { self.hashes.current() } else { KnownHashes::new() }
    }

    /// The hash of a file, if it need not be read for that.
    pub fn known_hash(&self, path: &NodePath) -> Option<Sha256Digest> {
        self.hashes.without_reading(&self.reach_entry(path).ok()?)
    }

    /// For a file whose content the caller has just put there.
    pub fn vouch_for(&self, path: &NodePath, digest: Sha256Digest) {
        _ = self.reach_entry(path).inspect(|place| self.hashes.vouch(place, digest));
    }

    /// When the file that a path leads to last changed. Unlike its modification time, this cannot be set.
    pub fn changed_at(&self, path: &NodePath) -> Option<SystemTime> {
        let metadata = self.reach(path).and_then(fs::metadata).ok()?;
        UNIX_EPOCH.checked_add(Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?))
    }

    /// The mode and owner of what a path leads to.
    pub fn access(&self, path: &NodePath) -> Option<(Mode, Owner)> {
        let metadata = self.reach(path).and_then(fs::metadata).ok()?;
        Some((Mode::from_bits(metadata.mode()), Owner { user: metadata.uid(), group: metadata.gid() }))
    }

    /// What is free where a path is, or would be.
    pub fn space(&self, path: &NodePath) -> Option<Space> {
        let place = self.resolve(path).ok()?;
        let found = place.ancestors().find_map(|place| nix::sys::statvfs::statvfs(place).ok())?;
        // Some file systems have no fixed number of inodes.
        let percent = |free: f64, all: f64| if all == 0.0 { 100.0 } else { 100.0 * free / all };
        Some(Space {
            bytes: (found.blocks_available() as f64 * found.fragment_size() as f64) as u64,
            percent: percent(found.blocks_available() as f64, found.blocks() as f64),
            percent_of_inodes: percent(found.files_available() as f64, found.files() as f64),
        })
    }

    pub fn exists(&self, path: &NodePath) -> bool {
        self.reach(path).is_ok_and(|place| place.exists())
    }

    pub fn is_directory(&self, path: &NodePath) -> bool {
        self.reach(path).is_ok_and(|place| place.is_dir())
    }

    /// None if there is no such file.
    pub fn read(&self, path: &NodePath) -> Result<Option<Vec<u8>>, Error> {
        if_present(self.reach(path).and_then(fs::read)).map_err(cannot("read", path))
    }

    /// The same for a file that a user names. Reading a pipe or a device might never end.
    pub fn read_at_most(&self, path: &NodePath, limit: u64) -> Result<Option<Vec<u8>>, Error> {
        let refuse = |cause: String| Err(cannot("read", path)(io::Error::other(cause)));
        match self.reach(path).and_then(fs::metadata) {
            Ok(found) if !found.is_file() => refuse("it is no regular file".into()),
            Ok(found) if found.len() > limit => refuse(format!("it is larger than the limit of {} MiB", limit >> 20)),
            _ => self.read(path),
        }
    }

    /// Whether its mode, or that of a directory on the way to it, keeps others from reading it.
    pub fn is_hidden(&self, path: &NodePath) -> Option<bool> {
        let real = self.follow(path)?;
        let mut directories = real.ancestors().chain(path.ancestors()).filter(|it| it.parent().is_some());
        let is_shut = |directory: NodePath| self.access(&directory).is_some_and(|(mode, _)| mode.bits() & 0o001 == 0);
        Some(self.access(&real)?.0.hides() || directories.any(is_shut))
    }

    /// None if it cannot be read, for whatever reason.
    pub fn text(&self, path: &NodePath) -> Option<String> {
        Some(String::from_utf8_lossy(&self.read(path).ok()??).into_owned())
    }

    /// Sorted; empty if it cannot be read.
    pub fn list(&self, directory: &NodePath) -> Vec<NodePath> {
        let entries = self.reach(directory).and_then(fs::read_dir).into_iter().flatten().flatten();
        let mut paths: Vec<_> = entries.filter_map(|entry| Some(directory.join(entry.file_name().to_str()?))).collect();
        paths.sort();
        paths
    }
}

pub struct Space {
    pub bytes: u64,
    pub percent: f64,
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
