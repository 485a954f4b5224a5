//! firewalld's default zone closes the kubelet's port, and drops the pods' traffic.

use nodeup_types::{Origin, UnitName};

use crate::renderer::Renderer;

/// Must run after the hooks, because a hook named `firewalld` means that the config has dealt with it.
pub(crate) fn check(renderer: &mut Renderer<'_>) {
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
