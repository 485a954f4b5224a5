//! The OS's network services that get in the way of the cluster's traffic.

use nodeup_plan::Command;
use nodeup_types::{Origin, UnitName};

use crate::renderer::{Renderer, file_with_banner};

pub const NETWORKD_DROP_IN: &str = "/etc/systemd/networkd.conf.d/10-nodeup.conf";

/// When systemd-networkd restarts, as after an update, it removes the routes and rules of the network add-on.
pub(crate) fn keep_routes(renderer: &mut Renderer<'_>) {
    if renderer.facts.systemd_networkd {
        let drop_in = file_with_banner("[Network]\nManageForeignRoutes=no\nManageForeignRoutingPolicyRules=no\n");
        // A reload does not read this file.
        let restart = Command::words("systemctl try-restart systemd-networkd.service");
        renderer.file(NETWORKD_DROP_IN, drop_in.on_change(restart));
    }
}

/// firewalld's default zone closes the kubelet's port, and drops the pods' traffic.
/// Must run after the hooks, because a hook named `firewalld` means that the config has dealt with it.
pub(crate) fn check_firewall(renderer: &mut Renderer<'_>) {
    let has_rules = renderer.plan.files.keys().any(|path| path.beneath("/etc/firewalld").is_some());
    if renderer.facts.firewalld
        && !has_rules
        && !renderer.plan.units.contains_key(&UnitName::fixed("firewalld.service"))
    {
        renderer.problems.warn(
            &Origin::key("hooks"),
            "firewalld is enabled, and can block the kubelet's port and the pods' traffic",
            "open 10250/tcp and trust the pods' network with `firewall-cmd --permanent`, \
             or add the hook `{name: firewalld, masked: true}`",
        );
    }
}
