//! What a run does besides writing files, setting the kernel and starting units.

use std::collections::BTreeSet;
use std::fmt;

use nodeup_types::{NodePath, UnitName};
use serde::Serialize;

use crate::{Change, CloudTask, Command, Image, Mount, MountSource, Plan};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum Effect {
    /// Only if the device is blank.
    Format {
        device: NodePath,
        filesystem: String,
    },
    Mount {
        path: NodePath,
        source: NodePath,
    },
    /// Lifts a restriction that a bind mount has inherited from its source.
    Remount {
        path: NodePath,
        options: Vec<String>,
    },
    Unmount {
        path: NodePath,
    },
    StopPods,
    /// Of a node that is drained, those that a drain leaves.
    RemovePods {
        because: Vec<String>,
    },
    /// The kubelet would exit on it, since it is of another policy.
    RemoveCheckpoint {
        path: NodePath,
    },
    Reboot {
        hook: UnitName,
    },
    TakeSlot {
        pool: String,
    },
    Drain,
    DeleteNode,
    AddUser {
        name: String,
        uid: u32,
    },
    RepairPackages,
    Install {
        package: String,
    },
    SetHostname {
        name: String,
    },
    DisableSwap,
    Run {
        command: Command,
    },
    Pull {
        image: String,
        pinned: bool,
    },
    Import {
        archive: String,
        pinned: bool,
    },
    Pin {
        image: String,
    },
    Unpin {
        image: String,
    },
    AskCloud {
        task: CloudTask,
    },
}

impl fmt::Display for Effect {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pin = |pinned: &bool| if *pinned { ", pinned" } else { "" };
        formatter.write_str(&match self {
            Self::Format { device, filesystem } => format!("format {device} as {filesystem}, as long as it is blank"),
            Self::Mount { path, source } => format!("mount {source} at {path}"),
            Self::Remount { path, options } => format!("remount {path} with {}", options.join(",")),
            Self::AddUser { name, uid } => format!("add the user {name} ({uid})"),
            Self::Unmount { path } => format!("unmount {path}"),
            Self::RemoveCheckpoint { path } => format!("remove {path}, which is of another policy"),
            Self::StopPods => "stop and remove every pod".into(),
            Self::RemovePods { because } => {
                format!("remove the pods that a drain has left, since {}", because.join(" and "))
            }
            Self::Reboot { hook } => format!("reboot after the hook {hook}"),
            Self::TakeSlot { pool } => format!("take a slot of the pool {pool}"),
            Self::Drain => "cordon the node, and evict its pods".into(),
            Self::DeleteNode => "delete the Node".into(),
            Self::RepairPackages => "finish an interrupted package install".into(),
            Self::Install { package } => format!("install the package {package}"),
            Self::SetHostname { name } => format!("set the host name to {name}"),
            Self::DisableSwap => "turn swap off".into(),
            Self::Run { command } => format!("run {command}"),
            Self::Pull { image, pinned } => format!("pull the image {image}{}", pin(pinned)),
            Self::Import { archive, pinned } => format!("import the images in {archive}{}", pin(pinned)),
            Self::Pin { image } => format!("pin the image {image}"),
            Self::Unpin { image } => format!("unpin the image {image}"),
            Self::AskCloud { task } => task.to_string(),
        })
    }
}

impl Mount {
    pub fn effects(&self, is_blank: bool) -> Vec<Effect> {
        let mount = Effect::Mount { path: self.path.clone(), source: self.what().clone() };
        match &self.source {
            MountSource::Device { device, filesystem, .. } if is_blank => {
                vec![Effect::Format { device: device.clone(), filesystem: filesystem.clone() }, mount]
            }
            _ => vec![mount],
        }
    }
}

impl Plan {
    /// How one of `images` gets to the node.
    pub fn image_effect(&self, key: &str) -> Effect {
        let pinned = self.pinned_images.contains(key);
        match self.images.get(key) {
            Some(Image::Pull) => Effect::Pull { image: key.into(), pinned },
            _ => Effect::Import { archive: key.into(), pinned },
        }
    }

    /// The commands that are `owed`, with those that these changes call for. A removal is a change too.
    pub fn commands(&self, previous: Option<&Self>, changes: &[Change], owed: &[Command]) -> Vec<Command> {
        let file = |change: &Change| self.files.get(&change.path).or_else(|| previous?.files.get(&change.path));
        let named = changes.iter().filter(|change| change.rewrites).filter_map(file).flat_map(|file| &file.on_change);
        let mut commands = owed.to_vec();
        for command in named {
            commands.retain(|known| known != command);
            commands.push(command.clone());
        }
        commands
    }

    /// From a node that has `old`, and no package, user or image that `old` did not ask for.
    pub(crate) fn effects_since(&self, old: &Self, changes: &[Change]) -> Vec<Effect> {
        let is_mounted =
            |mount: &Mount| old.mounts.iter().any(|was| (&was.path, &was.source) == (&mount.path, &mount.source));
        let mut effects: Vec<Effect> =
            self.mounts.iter().filter(|mount| !is_mounted(mount)).flat_map(|mount| mount.effects(true)).collect();
        let accounts = self.accounts.iter().filter(|(name, _)| !old.accounts.contains_key(*name));
        effects.extend(accounts.map(|(name, account)| Effect::AddUser { name: name.clone(), uid: account.uid }));
        let packages = |plan: &Self| -> BTreeSet<String> {
            plan.packages.iter().flat_map(|all| all.names.iter().chain(&all.extra_modules)).cloned().collect()
        };
        effects.extend((&packages(self) - &packages(old)).into_iter().map(|package| Effect::Install { package }));
        let because = old.pod_settings().changes(&self.pod_settings());
        effects.extend((!because.is_empty()).then_some(Effect::RemovePods { because }));
        let outdated = self
            .checkpoints
            .iter()
            .filter(|(path, policy)| old.checkpoints.get(*path).is_some_and(|old| old != *policy));
        effects.extend(outdated.map(|(path, _)| Effect::RemoveCheckpoint { path: path.clone() }));
        let hostname = self.hostname.clone().filter(|_| self.hostname != old.hostname);
        effects.extend(hostname.map(|name| Effect::SetHostname { name }));
        effects.extend((self.disables_swap && !old.disables_swap).then_some(Effect::DisableSwap));
        effects.extend(self.commands(Some(old), changes, &[]).into_iter().map(|command| Effect::Run { command }));

        let fetched = self.images_since(old, changes);
        effects.extend(fetched.iter().map(|key| self.image_effect(key)));
        let is_there = |key: &&String| self.images.contains_key(*key) && !fetched.contains(key);
        let pinned = self.pinned_images.difference(&old.pinned_images).filter(is_there);
        effects.extend(pinned.map(|image| Effect::Pin { image: image.clone() }));
        let unpinned = old.pinned_images.difference(&self.pinned_images);
        effects.extend(unpinned.map(|image| Effect::Unpin { image: image.clone() }));
        // A node in service is never rebooted.
        let rebooting =
            self.scripts.iter().filter(|script| script.reboots && old.join.is_none() && !self.is_preparation);
        effects.extend(rebooting.map(|script| Effect::Reboot { hook: script.unit.clone() }));
        let tasks = self.cloud_tasks.iter().filter(|task| !old.cloud_tasks.contains(task));
        effects.extend(tasks.map(|task| Effect::AskCloud { task: task.clone() }));
        effects
    }

    /// The keys of the images that are new, or whose archive is.
    pub(crate) fn images_since(&self, old: &Self, changes: &[Change]) -> Vec<&String> {
        let is_same = |key: &String, image: &Image| match (old.images.get(key), image) {
            (Some(Image::Import { download: was }), Image::Import { download: is }) => {
                old.downloads.get(was).zip(self.downloads.get(is)).is_some_and(|(was, is)| was.gives_same_bytes(is))
            }
            (_, Image::ImportFile { path }) if changes.iter().any(|c| c.path == *path && c.rewrites) => false,
            (was, is) => was == Some(is),
        };
        self.images.iter().filter(|(key, image)| !is_same(key, image)).map(|(key, _)| key).collect()
    }
}
