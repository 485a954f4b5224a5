//! Takes a directory tree away, and never anything that is only mounted in it or linked from it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use nodeup_types::NodePath;

use crate::program::{BRIEF, Program};
use crate::root::if_present;
use crate::{Error, Root, cannot, mounts};

/// The mount points at a place or beneath it, the latest first. Beneath `--root` too, they are this machine's.
fn mounted_in(place: &Path) -> Vec<PathBuf> {
    let points = mounts::table(&Root::machine()).into_iter().rev().map(|mounted| PathBuf::from(mounted.path.as_str()));
    points.filter(|point| point.starts_with(place)).collect()
}

/// With every link on the way to it resolved, as the mount table has it.
fn real_place(root: &Root, path: &NodePath) -> Result<PathBuf, Error> {
    let place = root.locate_entry(path)?;
    let parent = place.parent().and_then(|parent| parent.canonicalize().ok());
    Ok(parent.map_or(place, |parent| parent.join(path.name())))
}

/// Unmounts what is at a path or beneath it, and says whether there was anything. Beneath `--root` it does nothing.
pub async fn unmount(root: &Root, path: &NodePath) -> Result<bool, Error> {
    let place = real_place(root, path)?;
    let points = if root.is_machine() { mounted_in(&place) } else { Vec::new() };
    for point in &points {
        let ran = Program::new("umount", ["--no-canonicalize", &point.to_string_lossy()]).run(BRIEF).await?;
        // One may have gone with another, to which it was tied.
        if let (Err(cause), true) = (ran.success(), mounted_in(point).contains(point)) {
            return Err(Error::Failed(format!("cannot unmount {}: {cause}; stop what uses it", point.display())));
        }
    }
    Ok(!points.is_empty())
}

pub fn remove_tree(root: &Root, path: &NodePath) -> Result<(), Error> {
    let place = real_place(root, path)?;
    if let Some(point) = mounted_in(&place).first() {
        return Err(Error::Failed(format!("{} is mounted, so {path} is not deleted; unmount it", point.display())));
    }
    let remove = || -> io::Result<()> {
        if fs::symlink_metadata(&place)?.is_dir() { fs::remove_dir_all(&place) } else { fs::remove_file(&place) }
    };
    if_present(remove()).map(drop).map_err(cannot("remove", path))
}
