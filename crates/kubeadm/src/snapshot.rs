//! The snapshots of etcd that a control plane keeps. They hold every Secret, so only root can read them.

use std::fs::{self, File};
use std::path::Path;

use nodeup_cluster::Etcd;
use nodeup_host::Root;
use nodeup_types::{Mode, NodePath};
use time::OffsetDateTime;

use crate::Error;

/// It is outside nodeup's own directory, so that a reset leaves it.
const DIRECTORY: &str = "/var/lib/etcd-snapshots";
/// Only the newest [`KEPT`] of those with this prefix stay.
const BEFORE_CHANGE: &str = "before-change-";
const KEPT: usize = 3;
/// Room for the snapshot, for kubeadm's own copy of the data, and for etcd to go on.
const ROOM: u64 = 3;

pub(crate) async fn take(root: &Root, etcd: &Etcd) -> Result<NodePath, Error> {
    let needed = etcd.size().await? * ROOM;
    if root.space(&NodePath::fixed(DIRECTORY)).is_some_and(|space| space.bytes < needed) {
        return Err(Error::Failed(format!("a snapshot of etcd needs {} MiB free in {DIRECTORY}", (needed >> 20) + 1)));
    }
    keep(root, BEFORE_CHANGE, async |file| Ok(etcd.snapshot(&mut { file }).await?)).await
}

/// For an etcd that has stopped.
pub(crate) async fn copy(root: &Root, database: &Path) -> Result<NodePath, Error> {
    let copy = async |mut file: &File| {
        File::open(database).and_then(|mut database| std::io::copy(&mut database, &mut file)).map(drop).map_err(failed)
    };
    keep(root, "before-reset-", copy).await
}

async fn keep(
    root: &Root,
    prefix: &str,
    fill: impl AsyncFnOnce(&File) -> Result<(), Error>,
) -> Result<NodePath, Error> {
    let (directory, now) = (NodePath::fixed(DIRECTORY), OffsetDateTime::now_utc());
    let (hour, minute, second) = now.to_hms();
    let (partial, path) = (
        directory.join("partial"),
        directory.join(format!("{prefix}{}T{hour:02}{minute:02}{second:02}Z.db", now.date())),
    );
    root.make_directory(&directory)?;
    root.set_access(&directory, Mode::PRIVATE_DIRECTORY, None)?;
    root.write(&partial, b"", Mode::PRIVATE)?;
    let file = File::create(root.locate(&partial)?).map_err(failed)?;
    fill(&file).await.inspect_err(|_| _ = root.remove(&partial))?;
    file.sync_all().map_err(failed)?;
    fs::rename(root.locate(&partial)?, root.locate(&path)?).map_err(failed)?;
    let ours =
        root.list(&directory).into_iter().filter(|other| other.name().starts_with(BEFORE_CHANGE) && *other != path);
    for old in ours.rev().skip(KEPT - 1) {
        root.remove(&old)?;
    }
    Ok(path)
}

fn failed(error: std::io::Error) -> Error {
    Error::Failed(format!("cannot keep a snapshot of etcd in {DIRECTORY}: {error}"))
}
