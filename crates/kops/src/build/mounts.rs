//! Volumes, and the mounts that let programs run on Container-Optimized OS.

use nodeup_plan::{File, Mount, MountSource};
use nodeup_types::{Invalid, Mode, NodePath};

use super::builder::Builder;
use crate::distribution::Project;
use crate::node::Volume;

/// `/opt` is read-only on Container-Optimized OS, so this directory of the writable disk is mounted over it.
const OPT: &str = "/mnt/stateful_partition/opt";
const PROGRAMS: &str = "exec nosuid nodev";

pub(super) fn build(builder: &mut Builder<'_>) {
    for volume in &builder.node.volumes {
        builder.plan.mounts.extend(builder.problems.check(&volume.origin, mount(volume)));
    }
    if builder.os.project == Project::Cos {
        container_optimized(builder);
    }
}

fn mount(volume: &Volume) -> Result<Mount, Invalid> {
    let filesystem = if volume.filesystem.is_empty() { "ext4" } else { &volume.filesystem };
    if !filesystem.chars().all(|letter| letter.is_ascii_alphanumeric()) {
        return Err(Invalid::new(format!("{filesystem:?} is not a file system"), "write ext4 or xfs"));
    }
    if volume
        .mount_options
        .iter()
        .any(|option| option.contains(|letter: char| letter.is_whitespace() || letter.is_control()))
    {
        return Err(Invalid::new(
            "a mount option holds a space or a control character",
            "give one option in each entry",
        ));
    }
    let (device, format_options) = (volume.device.parse()?, volume.format_options.clone());
    let source = MountSource::Device { device, filesystem: filesystem.into(), format_options };
    Ok(Mount { path: volume.path.parse()?, source, options: volume.mount_options.clone() })
}

fn container_optimized(builder: &mut Builder<'_>) {
    let opt = NodePath::fixed(OPT);
    let itself = |path, options| (NodePath::fixed(path), path, options);
    for (source, path, options) in [
        itself("/home/kubernetes/bin", "exec"),
        itself("/home/kubernetes/flexvolume", PROGRAMS),
        itself("/var/lib/kubelet", "exec suid dev"),
        (opt.clone(), "/opt", "ro"),
        (opt.join("kops/bin"), "/opt/kops/bin", PROGRAMS),
        (opt.join("cni/bin"), "/opt/cni/bin", PROGRAMS),
    ] {
        builder.directory(&source);
        let options = options.split(' ').map(str::to_owned).collect();
        builder.plan.mounts.push(Mount { path: NodePath::fixed(path), source: MountSource::Bind(source), options });
    }
    // This replaces the image's own filter, which the mount hides.
    let filter = File::text("#!/bin/sh\n# Written by nodeup. No program's crash is reported.\nexit 1\n");
    builder.file(opt.join("google/crash-reporter/filter"), filter.mode(Mode::EXECUTABLE));
}
