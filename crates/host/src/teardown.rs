//! Removes a directory tree, but never anything that is only mounted in it or linked from it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use nodeup_types::NodePath;

use crate::program::{Program, SHORT_TIMEOUT};
use crate::root::if_present;
use crate::{Error, Root, cannot, mounts};

/// Returns the mount points at or beneath a path, the latest first. It reads this machine's table even with `--root`.
fn mounted_in(real_path: &Path) -> Vec<PathBuf> {
    let points = mounts::table(&Root::machine()).into_iter().rev().map(|mounted| PathBuf::from(mounted.path.as_str()));
    points.filter(|point| point.starts_with(real_path)).collect()
}

/// Resolves every link on the way to a path, so that it can be compared with the mount table.
fn canonical_path(root: &Root, path: &NodePath) -> Result<PathBuf, Error> {
    let real_path = root.locate_entry(path)?;
    let parent = real_path.parent().and_then(|parent| parent.canonicalize().ok());
    Ok(parent.map_or(real_path, |parent| parent.join(path.name())))
}

/// Unmounts what is at a path or beneath it, and says whether there was anything. Beneath `--root` it does nothing.
pub async fn unmount(root: &Root, path: &NodePath) -> Result<bool, Error> {
    let real_path = canonical_path(root, path)?;
    let points = if root.is_machine() { mounted_in(&real_path) } else { Vec::new() };
    for point in &points {
        let ran = Program::new("umount", ["--no-canonicalize", &point.to_string_lossy()]).run(SHORT_TIMEOUT).await?;
        // Mount propagation may already have removed this mount along with another one.
        if let Err(cause) = ran.success()
            && mounted_in(point).contains(point)
        {
            return Err(Error::Failed(format!("cannot unmount {}: {cause}; stop what uses it", point.display())));
        }
    }
    Ok(!points.is_empty())
}

pub fn remove_tree(root: &Root, path: &NodePath) -> Result<(), Error> {
    let real_path = canonical_path(root, path)?;
    if let Some(point) = mounted_in(&real_path).first() {
        return Err(Error::Failed(format!("{} is mounted, so {path} is not deleted; unmount it", point.display())));
    }
    let remove = || -> io::Result<()> {
        if fs::symlink_metadata(&real_path)?.is_dir() {
            fs::remove_dir_all(&real_path)
        } else {
            fs::remove_file(&real_path)
        }
    };
    if_present(remove()).map(drop).map_err(cannot("remove", path))
}
