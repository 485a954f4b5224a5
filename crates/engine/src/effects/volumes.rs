//! Mounts what is not mounted yet, by starting its unit. Nothing is ever unmounted: that waits for the next boot.

use std::collections::BTreeSet;
use std::time::Duration;

use nodeup_fetch::retry;
use nodeup_host::mounts::{self, Mounted};
use nodeup_host::systemd::Systemd;
use nodeup_host::{Root, facts};
use nodeup_plan::{Action, Effect, Mount, MountSource, Stage};
use nodeup_types::{Invalid, NodePath, UnitName};

use super::labels;
use crate::context::Context;
use crate::membership::Reach;
use crate::scrub::journal_tail;
use crate::state::State;
use crate::units::owe;
use crate::{Error, jobs, scripts};

const CONTAINERD: &str = "containerd.service";
/// Where containerd mounts the root of each container.
const TASKS: &str = "/run/containerd/io.containerd.runtime.v2.task";

#[derive(Default)]
pub(crate) struct Volumes<'a> {
    /// Each with whether it is a blank device.
    unmounted: Vec<(&'a Mount, bool)>,
    restricted: Vec<&'a Mount>,
}

impl<'a> Volumes<'a> {
    pub(super) async fn assess(context: &Context<'a>, state: &State, reach: Reach) -> Result<Self, Error> {
        let (root, plan, mut volumes) = (context.root, context.plan, Self::default());
        plan.mounts.iter().try_for_each(Mount::check)?;
        let earlier = state.generation.as_ref().map_or(&[][..], |plan| &plan.mounts);
        if !root.is_machine() || (plan.mounts.is_empty() && earlier.is_empty()) {
            return Ok(volumes);
        }
        let table = mounts::table(root);
        let has_mounts_in = |directory: &str| table.iter().any(|mounted| mounted.path.beneath(directory).is_some());
        let has_pods = facts::is_running(root, "kubelet.service") || has_mounts_in(TASKS);
        let postpone = |path: &NodePath, what: &str| context.report.warn(format!("{path} {what} the next boot"));
        for mount in &plan.mounts {
            let (path, what) = (&mount.path, mount.what());
            let mounted = at(&table, path);
            if let Some(mounted) = mounted.filter(|mounted| mounted.is_of(&mount.source)) {
                if earlier.iter().any(|was| was.path == *path && was.options != mount.options) {
                    postpone(path, "is in use, so it gets its new options at");
                } else if is_restricted(mount, mounted) {
                    volumes.restricted.push(mount);
                }
                continue;
            }
            let is_blank = match examine(context, mount, reach).await {
                // A script that has yet to run may be what makes the device.
                Err(_) if reach == Reach::Disk && !scripts::outstanding(context, Stage::BeforeInstall).is_empty() => {
                    false
                }
                is_blank => is_blank?,
            };
            if mounted.is_some() {
                postpone(path, &format!("has something else mounted, so {what} waits for"));
            } else if has_mounts_in(path.as_str()) || (has_pods && !root.list(path).is_empty()) {
                postpone(path, &format!("is in use, so {what} covers what is in it at"));
            } else {
                volumes.unmounted.push((mount, is_blank));
            }
        }
        let dropped = earlier.iter().filter(|was| plan.mounts.iter().all(|mount| mount.path != was.path));
        dropped
            .filter(|was| at(&table, &was.path).is_some())
            .for_each(|was| postpone(&was.path, "stays mounted until"));
        Ok(volumes)
    }

    pub(super) fn effects(&self) -> Vec<Effect> {
        let mounts = self.unmounted.iter().flat_map(|(mount, is_blank)| mount.effects(*is_blank));
        let remount = |mount: &&Mount| Effect::Remount { path: mount.path.clone(), options: mount.options.clone() };
        mounts.chain(self.restricted.iter().map(remount)).collect()
    }

    pub(super) fn will_cover(&self, path: &NodePath) -> bool {
        self.unmounted.iter().any(|(mount, _)| *path == mount.path || path.beneath(mount.path.as_str()).is_some())
    }

    pub(super) fn missing_formatter(&self, context: &Context<'_>) -> Option<String> {
        let programs = self.unmounted.iter().filter_map(|(mount, is_blank)| match &mount.source {
            MountSource::Device { filesystem, .. } if *is_blank => Some(format!("mkfs.{filesystem}")),
            _ => None,
        });
        programs.into_iter().find(|program| facts::find_program(context.root, program, &|_| false).is_none())
    }

    /// An OS may run containerd from its first boot, with files open in a directory that is about to be covered.
    pub(crate) fn owe_restart(&self, root: &Root, state: &mut State) {
        let covered = self.unmounted.iter().map(|(mount, _)| mount).filter(|mount| *mount.what() != mount.path);
        let covered: BTreeSet<NodePath> =
            covered.map(|mount| mount.path.clone()).filter(|path| !root.list(path).is_empty()).collect();
        if !covered.is_empty() && facts::is_running(root, CONTAINERD) {
            owe(state, [(UnitName::fixed(CONTAINERD), covered)].into());
        }
    }

    /// `write` brings these paths to what the plan wants of them.
    pub(super) async fn mount(
        &self,
        context: &Context<'_>,
        systemd: &Systemd,
        state: &mut State,
        write: impl Fn(&mut State, &BTreeSet<NodePath>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if !self.unmounted.is_empty() {
            self.owe_restart(context.root, state);
            labels::owe(context, state, self.unmounted.iter().map(|(mount, _)| &mount.path));
            state.reload_is_owed = true;
            write(
                state,
                &self.unmounted.iter().flat_map(|(mount, _)| mount.entries()).map(|(path, _)| path).collect(),
            )?;
            jobs::reload(context, systemd, state).await?;
        }
        for (mount, is_blank) in &self.unmounted {
            context.report.step(&format!("mount {}", mount.path), start(context, systemd, mount)).await?;
            mount.effects(*is_blank).into_iter().for_each(|effect| context.report.did(effect));
        }
        for mount in &self.restricted {
            mounts::remount(&mount.path, &mount.options).await?;
            context.report.did(Effect::Remount { path: mount.path.clone(), options: mount.options.clone() });
        }
        Ok(())
    }
}

fn at<'t>(table: &'t [Mounted], path: &NodePath) -> Option<&'t Mounted> {
    table.iter().rfind(|mounted| mounted.path == *path)
}

/// A bind mount inherits `noexec` and the like from its source, and not every mount(8) lifts them at once.
fn is_restricted(mount: &Mount, mounted: &Mounted) -> bool {
    let is_denied = |right: &String| {
        matches!(right.as_str(), "exec" | "suid" | "dev") && mounted.options.contains(&format!("no{right}"))
    };
    matches!(mount.source, MountSource::Bind(_)) && mount.options.iter().any(is_denied)
}

/// Whether it is a blank device. It fails for what could not be mounted.
async fn examine(context: &Context<'_>, mount: &Mount, reach: Reach) -> Result<bool, Error> {
    let (path, real) = (&mount.path, context.root.locate(&mount.path)?);
    if real.as_os_str() != path.as_str() {
        let cause = format!("systemd cannot mount at {path}, which leads through a link");
        return Err(Invalid::new(cause, format!("give the path as {}", real.display())).into());
    }
    let MountSource::Device { device, filesystem, .. } = &mount.source else { return Ok(false) };
    // A cloud may attach a disk some time after the boot.
    let patience = if reach == Reach::Everything { context.plan.timeout.0 } else { Duration::ZERO };
    match retry(patience, async || Ok::<_, Error>(mounts::signature(device).await?)).await? {
        Some(found) if found != *filesystem => Err(Error::Refused(Invalid::new(
            format!("{device} holds {found}, not {filesystem}, and only a blank device is ever formatted"),
            "name the right device and file system, or erase the device yourself",
        ))),
        found => Ok(found.is_none()),
    }
}

async fn start(context: &Context<'_>, systemd: &Systemd, mount: &Mount) -> Result<(), Error> {
    let (root, units) = (context.root, mount.units());
    if let MountSource::Bind(source) = &mount.source {
        root.make_directory(source)?;
    }
    if let Some(unit) = units.first() {
        jobs::run_alone(systemd, Action::Start, unit, context.plan.timeout).await?;
    }
    match at(&mounts::table(root), &mount.path) {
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
