//! Kernel modules and sysctls.

use nodeup_plan::{Cloud, Command, KernelSetting};
use nodeup_render::parts::file_with_banner;

use super::builder::Builder;
use crate::distribution::Project;

pub(super) fn build(builder: &mut Builder<'_>) {
    modules(builder);
    let file = file_with_banner(&sysctls(builder)).on_change(Command::words("sysctl --system"));
    builder.file("/etc/sysctl.d/99-k8s-general.conf", file);
}

/// No file in modules-load.d is needed, because the agent runs at each boot and loads the modules then.
fn modules(builder: &mut Builder<'_>) {
    let mut names = vec![if builder.node.networking.kindnet.is_some() { "nfnetlink_queue" } else { "br_netfilter" }];
    if builder.os.is_nftables_only() {
        names.extend(["nf_tables", "nf_conntrack", "ip_set"]);
        if let Some(packages) = builder.packages([]) {
            packages.extra_modules = Some("kernel-modules-extra".into());
        }
    } else if builder.os.is(Project::Rocky, 9) {
        names.push("nf_conntrack");
    }
    builder.plan.modules =
        names.iter().map(|&name| KernelSetting { name: name.into(), value: (), required: false }).collect();
}

fn sysctls(builder: &Builder<'_>) -> String {
    let (node, mut text) = (builder.node, include_str!("text/sysctls.conf").to_owned());
    let ports = if node.node_ports.is_empty() { "30000-32767" } else { &node.node_ports };
    text += &format!("\n# Node ports.\nnet.ipv4.ip_local_reserved_ports = {ports}\n");
    if builder.boot.cloud == Cloud::Aws {
        text += "\n# An address may move to another instance, so stale neighbours always go.\n";
        text += "net.ipv4.neigh.default.gc_thresh1 = 0\n";
    }
    text += "\n# Routing for pods.\n";
    if node.networking.is_ipv6() {
        let needs_accept_ra = |name: &&String| builder.os.is(Project::Debian, 11) && name.starts_with("ens");
        let interfaces = builder.facts.interfaces.keys().filter(needs_accept_ra);
        text.extend(interfaces.map(|name| format!("net.ipv6.conf.{name}.accept_ra = 2\n")));
        text += "net.ipv6.conf.all.forwarding = 1\n";
    } else {
        text += "net.ipv4.ip_forward = 1\n";
    }
    if node.networking.cilium.is_some() {
        text.extend(["all", "lxc*", "cilium_*"].map(|name| format!("net.ipv4.conf.{name}.rp_filter = 0\n")));
    }
    if !node.sysctls.is_empty() {
        text += &format!("\n{}\n", node.sysctls.join("\n"));
    }
    text
}
