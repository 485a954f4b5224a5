//! Mounts a volume by starting its unit, so that it is mounted now as it will be at each boot.

use std::collections::BTreeSet;

use nodeup_host::mounts;
use nodeup_plan::{Action, CONTAINERD_UNIT, Effect, Mount, MountSource};
use nodeup_types::{NodePath, UnitName};

use super::files::{decide_files, write_ahead};
use super::{jobs, selinux};
use crate::changeset::Prerequisites;
use crate::observe::{is_restricted, mounted_at};
use crate::secrets::journal_tail;
use crate::{Context, Error};

pub(super) async fn mount(context: &mut Context<'_>, prerequisites: &Prerequisites) -> Result<(), Error> {
    let Prerequisites { mounts, remounts, covered, .. } = prerequisites;
    if !covered.is_empty() {
        context.state.require_restarts([(UnitName::fixed(CONTAINERD_UNIT), covered.clone())].into());
    }
    if !mounts.is_empty() {
        selinux::require_labels(context, mounts.iter().map(|(mount, _)| &mount.path));
        context.state.require_reload();
        let own: BTreeSet<NodePath> =
            mounts.iter().flat_map(|(mount, _)| mount.entries()).map(|(path, _)| path).collect();
        write_ahead(context, &decide_files(context)?.only(|path| own.contains(path)))?;
        jobs::reload(context).await?;
    }
    for (mount, is_blank) in mounts {
        context.report.step(&format!("mount {}", mount.path), start(context, mount)).await?;
        mount.effects(*is_blank).into_iter().for_each(|effect| context.report.did(effect));
    }
    for mount in remounts {
        mounts::remount(&mount.path, &mount.options).await?;
        context.report.did(Effect::Remount { path: mount.path.clone(), options: mount.options.clone() });
    }
    Ok(())
}

async fn start(context: &Context<'_>, mount: &Mount) -> Result<(), Error> {
    let (root, units) = (context.root, mount.units());
    if let MountSource::Bind(source) = &mount.source {
        root.make_directory(source)?;
    }
    if let Some(unit) = units.first() {
        jobs::run_job(context, Action::Start, unit).await?;
    }
    match mounted_at(&mounts::table(root), &mount.path) {
        Some(mounted) if is_restricted(mount, mounted) => Ok(mounts::remount(&mount.path, &mount.options).await?),
        Some(_) => Ok(()),
        None => {
            let mut message = format!("cannot mount {} at {}", mount.what(), mount.path);
            for unit in units.iter().rev() {
                message += &journal_tail(context, unit).await;
            }
            Err(Error::Failed(message))
        }
    }
}
