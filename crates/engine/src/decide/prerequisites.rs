//! Decides which volumes, users and packages the files have to wait for. Nothing is ever unmounted or uninstalled.

use nodeup_plan::{Mount, MountSource, Plan};
use nodeup_types::Invalid;

use super::decision::Decision;
use crate::Refusal;
use crate::changeset::Prerequisites;
use crate::observed::{Observed, UnmountedVolume, Volume, Volumes};
use crate::state::State;

pub(super) fn decide(decision: &mut Decision<'_>) -> Result<Prerequisites, Refusal> {
    let Decision { plan, observed, state, .. } = *decision;
    plan.mounts.iter().try_for_each(Mount::check)?;
    let accounts = plan.accounts.iter().filter(|(name, _)| observed.disk.missing_accounts.contains(*name));
    let accounts = accounts.map(|(name, account)| (name.clone(), account.clone())).collect();
    let mut prerequisites = Prerequisites { accounts, ..Prerequisites::default() };
    if let Some(machine) = &observed.machine {
        prerequisites.repair = state.effects.installing_with;
        prerequisites.packages.clone_from(&machine.missing_packages);
        prerequisites.optional_packages.clone_from(&machine.missing_module_packages);
        add_volumes(&mut prerequisites, &machine.volumes, decision)?;
    }
    Ok(prerequisites)
}

pub(crate) fn has_prerequisites(plan: &Plan, observed: &Observed, state: &State) -> Result<bool, Refusal> {
    Ok(!decide(&mut Decision::new(plan, observed, state))?.effects().is_empty())
}

fn add_volumes(
    prerequisites: &mut Prerequisites,
    volumes: &Volumes,
    decision: &mut Decision<'_>,
) -> Result<(), Refusal> {
    let earlier = decision.state.plan.as_ref().map_or(&[][..], |plan| &plan.mounts);
    for (mount, volume) in &volumes.planned {
        let (path, what) = (&mount.path, mount.what());
        let volume = match volume {
            Volume::Mounted { .. } if earlier.iter().any(|was| was.path == *path && was.options != mount.options) => {
                decision.postpone_mount(path, "is in use, so it gets its new options at");
                continue;
            }
            Volume::Mounted { is_restricted } => {
                prerequisites.remounts.extend(is_restricted.then(|| mount.clone()));
                continue;
            }
            Volume::Unmounted(volume) => volume,
        };
        decision.unless_scripts_provide(check_mountable(mount, volume))?;
        // A script of the user data may have started the kubelet early. Such a volume stops it, and takes its data over.
        let is_early =
            matches!(mount.source, MountSource::Prepared { .. }) && !decision.state.boot.open_files.is_empty();
        if volume.has_other_mount {
            decision.postpone_mount(path, &format!("has something else mounted, so {what} waits for"));
        } else if !is_early && (volume.has_mounts_inside || (volumes.has_pods && volume.has_content)) {
            decision.postpone_mount(path, &format!("is in use, so {what} covers what is in it at"));
        } else {
            let blank = match &mount.source {
                MountSource::Device { filesystem, .. } if volume.filesystem.is_none() && volume.error.is_none() => {
                    Some(filesystem)
                }
                _ => None,
            };
            if let Some(filesystem) = blank.filter(|_| !volume.has_formatter) {
                let lack = format!("a blank volume needs mkfs.{filesystem}; add its package to `packages`");
                decision.unless_packages_provide(Some(lack))?;
                prerequisites.packages_go_first = true;
            }
            prerequisites.packages_go_first |= matches!(mount.source, MountSource::Prepared { .. });
            // An OS may run containerd from its first boot, with files open in the directory that is being covered.
            if volumes.is_containerd_running && volume.has_content && what != path {
                prerequisites.covered.insert(path.clone());
            }
            prerequisites.mounts.push((mount.clone(), blank.is_some()));
        }
    }
    volumes.dropped.iter().for_each(|path| decision.postpone_mount(path, "stays mounted until"));
    Ok(())
}

fn check_mountable(mount: &Mount, volume: &UnmountedVolume) -> Result<(), Refusal> {
    if let Some(real) = &volume.real_path {
        let cause = format!("systemd cannot mount at {}, which leads through a link", mount.path);
        return Err(Invalid::new(cause, format!("give the path as {real}")).into());
    }
    match (&mount.source, &volume.filesystem, &volume.error) {
        (_, _, Some(cause)) => Err(Refusal::Machine(cause.clone())),
        (MountSource::Device { device, filesystem, .. }, Some(found), _) if found != filesystem => {
            let cause = format!("{device} holds {found}, not {filesystem}, and only a blank device is ever formatted");
            Err(Invalid::new(cause, "name the right device and file system, or erase the device yourself").into())
        }
        _ => Ok(()),
    }
}
