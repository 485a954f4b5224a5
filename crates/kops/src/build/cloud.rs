//! The settings that are specific to one cloud.

use nodeup_plan::{Cloud, CloudTask, Command, Image};
use nodeup_render::parts::{file_with_banner, full_image_name};

use super::builder::Builder;
use crate::boot::{Boot, Role};
use crate::node::NodeConfig;

pub(super) fn build(builder: &mut Builder<'_>) {
    let (node, cloud) = (builder.node, builder.boot.cloud);
    match cloud {
        Cloud::Aws => aws(builder),
        Cloud::Azure if !builder.facts.azure_disk_rules => {
            let rules = file_with_banner(include_str!("text/azure-disk.rules"))
                .on_change(Command::words("udevadm control --reload"))
                .on_change(Command::words("udevadm trigger --subsystem-match=block"));
            builder.file("/etc/udev/rules.d/80-azure-disk.rules", rules);
        }
        Cloud::Linode => {
            builder.plan.hostname = Some(builder.name_from_cloud.clone());
            builder.plan.disables_swap = node.kubelet.text("memorySwapBehavior").is_empty();
        }
        _ => {}
    }
    if node.networking.is_ipv6() && !matches!(cloud, Cloud::Aws | Cloud::Gce | Cloud::Metal) {
        let cause = format!("kOps cannot give pods IPv6 addresses on {cloud}");
        builder.problems.error(&node.networking.non_masquerade_cidr.origin, cause, "use an IPv4 range");
    }
}

fn aws(builder: &mut Builder<'_>) {
    let node = builder.node;
    if node.networking.is_ipv6() {
        builder.plan.cloud_tasks.push(CloudTask::Ipv6Prefix);
    }
    if is_warming(builder) {
        for image in &node.warm_pool_images {
            if let Some(name) = builder.or_warn(&image.origin, "left out", full_image_name(image)) {
                builder.plan.images.insert(name, Image::Pull);
            }
        }
    }
    if node.has_lifecycle_hook {
        let group = format!("{}.{}", builder.boot.document.group, node.cluster_name);
        builder.plan.cloud_tasks.push(CloudTask::CompleteLifecycleAction { group, hook: "kops-warmpool".into() });
    }
}

pub(super) fn has_warm_pool(boot: &Boot, node: &NodeConfig) -> bool {
    boot.cloud == Cloud::Aws && !node.warm_pool_images.is_empty() && matches!(boot.role, Role::Node | Role::ApiServer)
}

pub(super) fn is_warming(builder: &Builder<'_>) -> bool {
    builder.facts.instance.warming && has_warm_pool(builder.boot, builder.node)
}
