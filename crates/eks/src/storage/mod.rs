//! `instance.localStorage`: the instance's own disks, as one array that holds the pods' data or each by itself.
//!
//! The plan names no device, since a disk's name changes with each boot and its serial number with each stop. A script
//! finds the disks before each mount, and links what is to be mounted.

use nodeup_plan::{Mount, MountSource};
use nodeup_render::nearest;
use nodeup_render::quote::shell_word;
use nodeup_render::settings::Settings;
use nodeup_types::{Located, NodePath, Problems};

use crate::machine::is_eks_image;
use crate::node::Node;

const DEFAULT_PATH: &str = "/mnt/k8s-disks";
const LINKS: &str = "/run/nodeup/disks";
const LEAST_FOR_RAID10: usize = 4;
/// What moves to the array: its name in `disabledMounts`, its path, and the service that has it open.
const DATA: [(&str, &str, &str); 4] = [
    ("", "/var/lib/kubelet", "kubelet.service"),
    ("Containerd", "/var/lib/containerd", "containerd.service"),
    ("SOCI", "/var/lib/soci-snapshotter-grpc", "soci-snapshotter.service"),
    ("PodLogs", "/var/log/pods", "kubelet.service"),
];

pub(crate) fn lower(node @ Node { spec, facts, .. }: Node<'_>, settings: &mut Settings, problems: &mut Problems) {
    let Some(strategy) = &spec.storage_strategy else { return };
    let (origin, disks) = (&strategy.origin, facts.eks.instance_store_disks.len());
    let level = match strategy.to_ascii_lowercase().as_str() {
        "raid0" => Some(0),
        "raid10" => Some(10),
        "mount" => None,
        "none" => return,
        _ => return problems.error(origin, "this is not a strategy", "write RAID0, RAID10 or Mount"),
    };
    let names = || DATA.iter().map(|(name, ..)| *name).filter(|name| !name.is_empty());
    for name in spec.disabled_mounts.iter().filter(|name| !names().any(|known| known == name.value)) {
        let remedy = nearest(name, names())
            .map_or("write Containerd, PodLogs or SOCI".into(), |meant| format!("did you mean `{meant}`?"));
        problems.warn(&name.origin, "this is not a mount, and has no effect", remedy);
    }
    let given = spec.mount_path.as_ref().map(|path| problems.check(&path.origin, path.parse::<NodePath>()));
    let Some(top) = given.unwrap_or(Some(NodePath::fixed(DEFAULT_PATH))).filter(|_| disks > 0) else { return };
    if let Some((_, path, _)) = DATA.iter().find(|(_, path, _)| top.as_str() == *path || top.beneath(path).is_some()) {
        let origin = spec.mount_path.as_ref().map_or(origin, |path| &path.origin);
        return problems.error(origin, format!("the disks cannot be mounted in {path}"), "choose another directory");
    }
    if level == Some(10) && disks < LEAST_FOR_RAID10 {
        let cause = format!("RAID10 takes {LEAST_FOR_RAID10} disks, and this instance has {disks}");
        return problems.error(origin, cause, "write RAID0, or choose a larger instance type");
    }

    if let Some(found) = facts.eks.array_level.filter(|found| level != Some(*found)) {
        let cause = format!("the disks are a RAID{found} array, and another strategy would erase it");
        return problems.error(
            origin,
            cause,
            format!("keep RAID{found}, or stop and start the instance, which blanks them"),
        );
    }

    let (mut mounts, agent) = (Vec::new(), if facts.lacks_agent_unit { "" } else { " agent" });
    match level {
        None => {
            // A script may have mounted a disk for a purpose of its own.
            let taken = facts.eks.mounted_disks.values().filter(|path| path.parent().as_ref() != Some(&top)).count();
            let numbers = 1..=disks.saturating_sub(taken);
            mounts.extend(numbers.map(|number| file_system(&top, number, &format!("disk {number}{agent}"))));
        }
        Some(level) => {
            mounts.push(file_system(&top, 0, &format!("array {level}{agent}")));
            let moved = DATA.iter().filter(|(name, ..)| spec.disabled_mounts.iter().all(|it| it.value != *name));
            mounts.extend(moved.map(|(_, path, service)| data(&top.join("0"), NodePath::fixed(path), service)));
        }
    }
    for mount in mounts {
        if problems.check(spec.mount_path.as_ref().map_or(origin, |path| &path.origin), mount.check()).is_some() {
            settings.volumes.push(Located { value: mount, origin: nodeup_types::Origin::key("instance.localStorage") });
        }
    }
    if !is_eks_image(facts) && node.os().package_manager.is_some() {
        let packages = ["xfsprogs"].into_iter().chain(level.map(|_| "mdadm"));
        settings.packages.extend(packages.map(|name| Located { value: name.into(), origin: origin.clone() }));
    }
}

fn file_system(top: &NodePath, number: usize, arguments: &str) -> Mount {
    let what = NodePath::fixed(LINKS).join(number.to_string());
    let script = format!("#!/bin/sh\nset -- {what} {arguments}\n{}", include_str!("disks.sh"));
    let source = MountSource::Prepared { what, filesystem: Some("xfs".into()), script };
    Mount { path: top.join(number.to_string()), source, options: vec!["noatime".into()] }
}

fn data(array: &NodePath, path: NodePath, service: &str) -> Mount {
    let what = array.join(path.name());
    let script =
        format!("#!/bin/sh\nset -- {path} {} {service}\n{}", shell_word(what.as_str()), include_str!("copy.sh"));
    Mount { path, source: MountSource::Prepared { what, filesystem: None, script }, options: Vec::new() }
}
