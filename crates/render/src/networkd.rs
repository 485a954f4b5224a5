//! When systemd-networkd restarts, as after an update, it removes the routes and rules of the network add-on.

use nodeup_plan::{Command, File};
use nodeup_types::NodePath;

use crate::renderer::{BANNER, Renderer};

const DROP_IN: &str = "/etc/systemd/networkd.conf.d/10-nodeup.conf";

pub(crate) fn render(renderer: &mut Renderer<'_>) {
    if renderer.facts.systemd_networkd {
        let text = format!("{BANNER}[Network]\nManageForeignRoutes=no\nManageForeignRoutingPolicyRules=no\n");
        // A reload does not read this file.
        let restart = Command::words("systemctl try-restart systemd-networkd.service");
        renderer.plan.files.insert(NodePath::fixed(DROP_IN), File::text(text).on_change(restart));
    }
}
