//! What is mounted, and what a device holds.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use nodeup_plan::MountSource;
use nodeup_types::NodePath;

use crate::program::{Program, SHORT_TIMEOUT};
use crate::{Error, Root};

/// The exit status of blkid for a device without a signature.
const NOTHING_FOUND: i32 = 2;

pub struct Mounted {
    pub path: NodePath,
    pub kind: String,
    pub source: String,
    /// The options of the mount itself, such as `noexec`, and not those of its file system.
    pub options: Vec<String>,
}

/// Returns the mount table, which is empty beneath `--root`. Of two mounts at one path, the later hides the earlier.
pub fn table(root: &Root) -> Vec<Mounted> {
    let text = if root.is_machine() { root.text(&NodePath::fixed("/proc/self/mountinfo")) } else { None };
    text.unwrap_or_default().lines().filter_map(parse).collect()
}

fn parse(line: &str) -> Option<Mounted> {
    let unescape = |field: &str| field.replace("\\040", " ").replace("\\134", "\\");
    let (mount, filesystem) = line.split_once(" - ")?;
    let (mut mount, mut filesystem) = (mount.split(' ').skip(4), filesystem.split(' '));
    Some(Mounted {
        path: unescape(mount.next()?).parse().ok()?,
        options: mount.next()?.split(',').map(str::to_owned).collect(),
        kind: filesystem.next()?.to_owned(),
        source: unescape(filesystem.next()?),
    })
}

impl Mounted {
    pub fn is_of(&self, source: &MountSource) -> bool {
        let both = |left: &str, right: &NodePath| fs::metadata(left).ok().zip(fs::metadata(right.as_str()).ok());
        match source {
            MountSource::Device { device, .. } | MountSource::Prepared { what: device, filesystem: Some(_), .. } => {
                both(&self.source, device).is_some_and(|(has, wanted)| has.rdev() == wanted.rdev())
            }
            MountSource::Bind(directory) | MountSource::Prepared { what: directory, .. } => {
                both(self.path.as_str(), directory)
                    .is_some_and(|(has, wanted)| (has.dev(), has.ino()) == (wanted.dev(), wanted.ino()))
            }
        }
    }
}

/// Returns the type of the file system or partition table on a device, or None if the device is blank.
pub async fn signature(device: &NodePath) -> Result<Option<String>, Error> {
    let Ok(metadata) = fs::metadata(device.as_str()) else {
        return Err(Error::Transient(format!("there is no device {device}; check that the disk is attached")));
    };
    if !metadata.file_type().is_block_device() {
        return Err(Error::Failed(format!("{device} is not a block device; see `lsblk` for the disks")));
    }
    let ran = Program::new("blkid", ["-p", "-o", "export", device.as_str()]).run(SHORT_TIMEOUT).await?;
    if ran.status.code() == Some(NOTHING_FOUND) && ran.stderr.is_empty() {
        return Ok(None);
    }
    let found = ran.success().map_err(|cause| Error::Failed(format!("cannot tell what is on {device}: {cause}")))?;
    let value = |key: &str| found.lines().find_map(|line| line.strip_prefix(key));
    // An empty partition has only the tags of its entry in the table.
    Ok(value("TYPE=").map(str::to_owned).or_else(|| Some(format!("a {} partition table", value("PTTYPE=")?))))
}

/// Changes the options of one bind mount, and not of the file system that it shows.
pub async fn remount(path: &NodePath, options: &[String]) -> Result<(), Error> {
    let options = format!("remount,bind,{}", options.join(","));
    let ran = Program::new("mount", ["-o", &options, path.as_str()]).run(SHORT_TIMEOUT).await?;
    ran.success().map(drop).map_err(|cause| Error::Failed(format!("cannot remount {path}: {cause}")))
}
