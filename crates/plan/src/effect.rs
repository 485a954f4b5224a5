//! What a run does besides writing files, setting the kernel and starting units.

use derive_more::Display;
use nodeup_types::{NodePath, UnitName, Version};
use serde::Serialize;

use crate::{Change, CloudTask, Command, Image, KubeadmStep, Mount, MountSource, Plan};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Display)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum Effect {
    /// Only if the device is blank.
    #[display("format {device} as {filesystem}, as long as it is blank")]
    Format { device: NodePath, filesystem: String },
    #[display("mount {source} at {path}")]
    Mount { path: NodePath, source: NodePath },
    /// Lifts a restriction that a bind mount has inherited from its source.
    #[display("remount {path} with {}", options.join(","))]
    Remount { path: NodePath, options: Vec<String> },
    #[display("unmount {path}")]
    Unmount { path: NodePath },
    #[display("stop and remove every pod")]
    StopPods,
    /// Of a node that is drained, those that a drain leaves.
    #[display("remove the pods that a drain has left, since {}", because.join(" and "))]
    RemovePods { because: Vec<String> },
    /// The kubelet would exit on it, since it is of another policy.
    #[display("remove {path}, which is of another policy")]
    RemoveCheckpoint { path: NodePath },
    #[display("reboot after the hook {hook}")]
    Reboot { hook: UnitName },
    #[display("take a slot of the pool {pool}")]
    TakeSlot { pool: String },
    #[display("cordon the node, and evict its pods")]
    Drain,
    /// Of a node in service. Each reason is a clause.
    #[display("reboot, since {}", because.join(" and "))]
    RebootInTurn { because: Vec<String> },
    #[display("update nodeup to {version}")]
    UpdateAgent { version: Version },
    #[display("delete the Node")]
    DeleteNode,
    #[display("add the user {name} ({uid})")]
    AddUser { name: String, uid: u32 },
    #[display("finish an interrupted package install")]
    RepairPackages,
    #[display("install the package {package}")]
    Install { package: String },
    #[display("set the host name to {name}")]
    SetHostname { name: String },
    #[display("turn swap off")]
    DisableSwap,
    #[display("run {command}")]
    Run { command: Command },
    #[display("pull the image {image}{}", pin_note(pinned))]
    Pull { image: String, pinned: bool },
    #[display("import the images in {archive}{}", pin_note(pinned))]
    Import { archive: String, pinned: bool },
    #[display("pin the image {image}")]
    Pin { image: String },
    #[display("unpin the image {image}")]
    Unpin { image: String },
    #[display("{task}")]
    AskCloud { task: CloudTask },
    #[display("{_0}")]
    Kubeadm(KubeadmStep),
    #[display("remove this node's etcd member, and check that it has gone")]
    LeaveEtcd,
}

fn pin_note(pinned: &bool) -> &'static str {
    if *pinned { ", pinned" } else { "" }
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
