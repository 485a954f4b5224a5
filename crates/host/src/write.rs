//! Atomic and durable writes. Everything that nodeup writes to the node's disk goes through here.
//!
//! A write has two halves. Staging makes a hidden, synced file with its final owner and mode on the target's
//! file system, which is where a full or read-only disk shows. Committing renames it.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown, symlink};
use std::path::{Path, PathBuf};

use nodeup_types::{Mode, NodePath, Sha256Digest};

use crate::root::if_present;
use crate::{Attributes, Error, Owner, Root, attributes, cannot};

/// The dot keeps the kubelet, systemd and containerd from reading a staged file.
const PREFIX: &str = ".nodeup-";
const SUFFIX: &str = ".staged";

/// A temporary file that will replace its target. It is deleted if it is dropped before the commit.
#[derive(Debug)]
pub struct Staged {
    path: NodePath,
    temporary: PathBuf,
    target: PathBuf,
}

/// Commits that share one sync of each directory. None is durable until it is finished.
#[derive(Default)]
#[must_use]
pub struct Batch {
    unsynced: BTreeSet<PathBuf>,
}

impl Root {
    /// Prepares a write. The temporary file goes in the nearest existing ancestor, so staging creates no directory.
    pub fn stage(&self, path: &NodePath) -> Result<Staged, Error> {
        self.stage_beneath(path, path)
    }

    /// The same for a path beneath a file or link that is `leaving` before the commit, and so is not followed.
    pub fn stage_beneath(&self, leaving: &NodePath, path: &NodePath) -> Result<Staged, Error> {
        let place = self.locate_entry(leaving)?;
        let target = path.beneath(leaving.as_str()).map_or(place.clone(), |rest| place.join(rest));
        let directory = place.ancestors().skip(1).find(|directory| directory.is_dir()).unwrap_or(Path::new("."));
        let temporary = directory.join(format!("{PREFIX}{}{SUFFIX}", Sha256Digest::of(path.as_str())));
        if_present(fs::remove_file(&temporary)).map_err(cannot("write", path))?;
        Ok(Staged { path: path.clone(), temporary, target })
    }

    /// Creates the parent first, so that the next write of this path finds and removes what a killed run has left.
    fn stage_beside(&self, path: &NodePath) -> Result<Staged, Error> {
        make_directory(parent(&self.locate_entry(path)?)).map_err(cannot("write", path))?;
        self.stage(path)
    }

    /// Copies a file that has this hash to a path, where anyone may run it.
    pub fn copy_program(&self, source: &Path, digest: Sha256Digest, path: &NodePath) -> Result<(), Error> {
        let staged = self.stage_beside(path)?;
        staged.fill_from(source, digest, Mode::EXECUTABLE, None)?;
        staged.commit()
    }

    /// Writes a file that the current user owns, unless it already has this content and mode. Returns whether it wrote.
    pub fn write(&self, path: &NodePath, bytes: &[u8], mode: Mode) -> Result<bool, Error> {
        if self.inspect(path)?.is_some_and(|found| found.is_file_with(bytes, mode)) {
            return Ok(false);
        }
        let staged = self.stage_beside(path)?;
        staged.fill(bytes, mode, None)?;
        staged.commit().map(|()| true)
    }

    /// Stages and commits a link.
    pub fn link(&self, path: &NodePath, target: &NodePath) -> Result<(), Error> {
        let staged = self.stage_beside(path)?;
        staged.link_to(target.as_str())?;
        staged.commit()
    }

    /// Moves a file over another in the same directory.
    pub fn rename(&self, from: &NodePath, to: &NodePath) -> Result<(), Error> {
        let target = self.locate_entry(to)?;
        fs::rename(self.locate_entry(from)?, &target)
            .and_then(|()| sync(parent(&target)))
            .map_err(cannot("replace", to))
    }

    /// Deletes what a killed run staged in this directory.
    pub fn sweep(&self, directory: &NodePath) {
        let is_staged = |path: &&NodePath| path.name().starts_with(PREFIX) && path.name().ends_with(SUFFIX);
        for path in self.list(directory).iter().filter(is_staged) {
            _ = self.remove(path);
        }
    }

    /// Removes a file or a link, if it is there.
    pub fn remove(&self, path: &NodePath) -> Result<(), Error> {
        let real_path = self.locate_entry(path)?;
        let removed =
            if_present(fs::remove_file(&real_path)).and_then(|was| was.map_or(Ok(()), |()| sync(parent(&real_path))));
        removed.map_err(cannot("remove", path))
    }

    /// Removes a directory if it is empty, and returns whether it is gone.
    pub fn remove_if_empty(&self, directory: &NodePath) -> bool {
        self.locate_entry(directory).is_ok_and(|real_path| if_present(fs::remove_dir(real_path)).is_ok())
    }

    pub fn make_directory(&self, path: &NodePath) -> Result<(), Error> {
        make_directory(&self.locate(path)?).map_err(cannot("make the directory", path))
    }

    /// Gives a directory its mode and, if there is one, its owner.
    pub fn set_access(&self, directory: &NodePath, mode: Mode, owner: Option<Owner>) -> Result<(), Error> {
        let real_path = self.locate(directory)?;
        File::open(&real_path)
            .and_then(|opened| set_access_and_sync(&opened, mode, owner))
            .map_err(cannot("set the mode and owner of", directory))
    }
}

impl Staged {
    /// The file that this one will replace.
    pub fn target(&self) -> &Path {
        &self.target
    }

    /// Writes the content and returns its hash. With no `owner`, the current user owns the file.
    pub fn fill(&self, content: impl Read, mode: Mode, owner: Option<Owner>) -> Result<Sha256Digest, Error> {
        let fill = || {
            let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&self.temporary)?;
            let digest = Sha256Digest::of_copy(content, &mut file)?;
            set_access_and_sync(&file, mode, owner).map(|()| digest)
        };
        fill().map_err(cannot("write", &self.path))
    }

    /// Copies a file, and fails unless the copy has the given hash.
    pub fn fill_from(
        &self,
        source: &Path,
        digest: Sha256Digest,
        mode: Mode,
        owner: Option<Owner>,
    ) -> Result<(), Error> {
        let file = File::open(source).map_err(cannot("read", source.display()))?;
        if self.fill(file, mode, owner)? != digest {
            let (source, path) = (source.display(), &self.path);
            return Err(Error::Failed(format!("{source} changed while it was copied to {path}; run again")));
        }
        Ok(())
    }

    /// Hard-links a file instead of copying it, so that its bytes are written once. The owner and mode change for both
    /// names. Returns false if the source is on another file system, or is already installed somewhere.
    pub fn share(&self, source: &Path, mode: Mode, owner: Option<Owner>) -> Result<bool, Error> {
        // The link count is checked first, because even a link that is removed again changes the installed file's
        // ctime, and so invalidates its cached hash.
        if fs::metadata(source).is_ok_and(|it| it.nlink() > 1) || fs::hard_link(source, &self.temporary).is_err() {
            return Ok(false);
        }
        let share = || {
            let file = File::open(&self.temporary)?;
            if file.metadata()?.nlink() > 2 {
                return fs::remove_file(&self.temporary).map(|()| false);
            }
            set_access_and_sync(&file, mode, owner).map(|()| true)
        };
        share().map_err(cannot("write", &self.path))
    }

    /// Call this after setting the content and the owner, because a change of either drops a file's capabilities.
    pub fn set_attributes(&self, attributes: &Attributes) -> Result<(), Error> {
        if attributes.is_empty() {
            return Ok(());
        }
        attributes::set(&self.temporary, attributes)
            .and_then(|()| File::open(&self.temporary)?.sync_all())
            .map_err(cannot("restore the attributes of", &self.path))
    }

    pub fn link_to(&self, target: &str) -> Result<(), Error> {
        symlink(target, &self.temporary).map_err(cannot("write", &self.path))
    }

    /// Makes any missing directories, and puts the file in place.
    pub fn commit(self) -> Result<(), Error> {
        let mut batch = Batch::default();
        batch.rename(&self).and_then(|()| batch.sync()).map_err(cannot("write", &self.path))
    }
}

impl Batch {
    /// Like [`Staged::commit`].
    pub fn commit(&mut self, staged: Staged) -> Result<(), Error> {
        self.rename(&staged).map_err(cannot("write", &staged.path))
    }

    pub fn finish(self) -> Result<(), Error> {
        self.unsynced.iter().try_for_each(|directory| sync(directory).map_err(cannot("write to", directory.display())))
    }

    fn rename(&mut self, staged: &Staged) -> io::Result<()> {
        self.make_directory(parent(&staged.target))?;
        self.unsynced.insert(parent(&staged.target).into());
        fs::rename(&staged.temporary, &staged.target)
    }

    /// Creates a directory and its missing parents, with mode 0755 whatever the umask is.
    fn make_directory(&mut self, real_path: &Path) -> io::Result<()> {
        let missing = real_path.ancestors().take_while(|path| !path.is_dir() && *path != Path::new(""));
        for directory in missing.collect::<Vec<_>>().into_iter().rev() {
            match fs::create_dir(directory) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists && directory.is_dir() => continue,
                made => made?,
            }
            fs::set_permissions(directory, Permissions::from_mode(0o755))?;
            self.unsynced.insert(parent(directory).into());
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.unsynced.iter().try_for_each(|directory| sync(directory))
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.temporary);
    }
}

fn make_directory(real_path: &Path) -> io::Result<()> {
    let mut batch = Batch::default();
    batch.make_directory(real_path).and_then(|()| batch.sync())
}

fn set_access_and_sync(file: &File, mode: Mode, owner: Option<Owner>) -> io::Result<()> {
    // The owner comes first, because a change of owner clears the set-user-ID bit.
    owner.map_or(Ok(()), |owner| fchown(file, Some(owner.user), Some(owner.group)))?;
    file.set_permissions(Permissions::from_mode(mode.bits()))?;
    file.sync_all()
}

fn parent(real_path: &Path) -> &Path {
    real_path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."))
}

fn sync(directory: &Path) -> io::Result<()> {
    File::open(directory)?.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_shows_until_the_commit_and_nothing_stays_without_it() {
        let directory = tempfile::tempdir().unwrap();
        let (root, path) = (Root::beneath(directory.path()), NodePath::fixed("/a/b/c"));
        let stage =
            || root.stage(&path).inspect(|staged| _ = staged.fill(&b"new"[..], Mode::PRIVATE, None).unwrap()).unwrap();

        let staged = stage();
        assert!(!directory.path().join("a").exists());
        drop(staged);
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 0);

        stage().commit().unwrap();
        assert_eq!(root.text(&path).unwrap(), "new");
        assert!(!root.write(&path, b"new", Mode::PRIVATE).unwrap());
        assert!(root.write(&path, b"new", Mode::PUBLIC).unwrap());
    }

    #[test]
    fn a_file_is_shared_with_one_path_only() {
        let directory = tempfile::tempdir().unwrap();
        let (root, blob) = (Root::beneath(directory.path()), directory.path().join("blob"));
        fs::write(&blob, "program").unwrap();
        let [first, second] = ["/a", "/b"].map(|path| root.stage(&NodePath::fixed(path)).unwrap());
        assert!(first.share(&blob, Mode::EXECUTABLE, None).unwrap());
        assert!(!second.share(&blob, Mode::PRIVATE, None).unwrap());
        second.fill_from(&blob, Sha256Digest::of("program"), Mode::PRIVATE, None).unwrap();
        first.commit().unwrap();
        let installed = directory.path().join("a").metadata().unwrap();
        assert_eq!((installed.ino(), installed.mode() & 0o777), (blob.metadata().unwrap().ino(), 0o755));
    }

    #[test]
    fn what_a_killed_run_staged_is_swept() {
        let directory = tempfile::tempdir().unwrap();
        let root = Root::beneath(directory.path());
        let staged = root.stage(&NodePath::fixed("/a")).unwrap();
        staged.link_to("b").unwrap();
        std::mem::forget(staged);
        root.sweep(&NodePath::fixed("/"));
        assert_eq!(root.list(&NodePath::fixed("/")), []);
    }
}
