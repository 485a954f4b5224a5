//! What a run does besides writing files, setting the kernel and starting units.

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

    /// The commands that are `pending`, with those that these changes call for. A removal is a change too.
    pub fn commands(&self, previous: Option<&Self>, changes: &[Change], pending: &[Command]) -> Vec<Command> {
        let file = |change: &Change| self.files.get(&change.path).or_else(|| previous?.files.get(&change.path));
        let named = changes.iter().filter(|change| change.rewrites).filter_map(file).flat_map(|file| &file.on_change);
        let mut commands = pending.to_vec();
        for command in named {
            commands.retain(|known| known != command);
            commands.push(command.clone());
        }
        commands
    }
}
