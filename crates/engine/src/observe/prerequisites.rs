//! Looks for the plan's packages and volumes. With none missing, the package manager is not run.

use std::time::Duration;

use nodeup_fetch::retry;
use nodeup_host::mounts::{self, Mounted};
use nodeup_host::{facts, kernel, packages};
use nodeup_plan::{CONTAINERD_UNIT, KUBELET_UNIT, Mount, MountSource, Reach, Stage};
use nodeup_types::NodePath;

use super::scripts;
use crate::observed::{Progress, UnmountedVolume, Volume, Volumes};
use crate::{Context, Error};

/// Where containerd mounts the root of each container.
const TASKS: &str = "/run/containerd/io.containerd.runtime.v2.task";

/// The plan's packages that are missing, and those that may have a module which the kernel lacks.
pub(super) async fn missing_packages(context: &Context<'_>) -> Result<(Vec<String>, Vec<String>), Error> {
    let (root, plan) = (context.root, context.plan);
    let Some(wanted) = &plan.packages else { return Ok(Default::default()) };
    let is_absent = |name: &str| !kernel::has_module(name) && kernel::load_module(name, true).is_err();
    let for_modules = match &wanted.extra_modules {
        Some(name) if plan.modules.iter().any(|it| is_absent(&it.name)) => {
            [format!("{name}-{}", kernel::release())].into()
        }
        _ => [].into(),
    };
    Ok((
        packages::missing(root, wanted.manager, &wanted.names).await?,
        packages::missing(root, wanted.manager, &for_modules).await?,
    ))
}

pub(super) async fn volumes(context: &Context<'_>, progress: Progress) -> Result<Volumes, Error> {
    let (root, plan) = (context.root, context.plan);
    let earlier = context.state.plan.as_ref().map_or(&[][..], |plan| &plan.mounts);
    if plan.mounts.is_empty() && earlier.is_empty() {
        return Ok(Volumes::default());
    }
    let table = mounts::table(root);
    let has_mounts_in = |directory: &str| table.iter().any(|mounted| mounted.path.beneath(directory).is_some());
    // A cloud may attach a disk some time after the boot. A device that a script is going to make is not waited for.
    let awaits_scripts = progress == Progress::Start && !scripts::outstanding(context, Stage::BeforeInstall).is_empty();
    let waits = context.intent.reach == Reach::Network && !awaits_scripts;
    let time_limit = if waits { plan.timeout.0 } else { Duration::ZERO };

    let mut planned = Vec::new();
    for mount in &plan.mounts {
        mount.check()?;
        let volume = match mounted_at(&table, &mount.path) {
            Some(mounted) if mounted.is_of(&mount.source) => {
                Volume::Mounted { is_restricted: is_restricted(mount, mounted) }
            }
            other => Volume::Unmounted(UnmountedVolume {
                has_other_mount: other.is_some(),
                has_mounts_inside: has_mounts_in(mount.path.as_str()),
                has_content: !root.list(&mount.path).is_empty(),
                ..examine(context, mount, time_limit).await?
            }),
        };
        planned.push((mount.clone(), volume));
    }
    let is_dropped = |path: &&NodePath| plan.mounts.iter().all(|mount| mount.path != **path);
    let dropped = earlier.iter().map(|mount| &mount.path).filter(is_dropped);
    Ok(Volumes {
        planned,
        dropped: dropped.filter(|path| mounted_at(&table, path).is_some()).cloned().collect(),
        has_pods: facts::is_running(root, KUBELET_UNIT) || has_mounts_in(TASKS),
        is_containerd_running: facts::is_running(root, CONTAINERD_UNIT),
    })
}

async fn examine(context: &Context<'_>, mount: &Mount, time_limit: Duration) -> Result<UnmountedVolume, Error> {
    let (real, mut volume) = (context.root.locate(&mount.path)?, UnmountedVolume::default());
    if real.as_os_str() != mount.path.as_str() {
        volume.real_path = Some(real.display().to_string());
    } else if let MountSource::Device { device, filesystem, .. } = &mount.source {
        match retry(time_limit, async || Ok::<_, Error>(mounts::signature(device).await?)).await {
            Ok(found) => volume.filesystem = found,
            Err(error) => volume.error = Some(error.to_string()),
        }
        volume.has_formatter = facts::find_program(context.root, &format!("mkfs.{filesystem}"), &|_| false).is_some();
    }
    Ok(volume)
}

/// The last of two mounts at one path covers the first.
pub(crate) fn mounted_at<'a>(table: &'a [Mounted], path: &NodePath) -> Option<&'a Mounted> {
    table.iter().rfind(|mounted| mounted.path == *path)
}

/// A bind mount inherits `noexec` and the like from its source, and not every mount(8) lifts them at once.
pub(crate) fn is_restricted(mount: &Mount, mounted: &Mounted) -> bool {
    let is_denied = |right: &String| {
        matches!(right.as_str(), "exec" | "suid" | "dev") && mounted.options.contains(&format!("no{right}"))
    };
    matches!(mount.source, MountSource::Bind(_)) && mount.options.iter().any(is_denied)
}
