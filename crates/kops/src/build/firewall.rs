//! The host's packet filter.

use nodeup_plan::{Command, File, Unit};
use nodeup_render::parts::file_with_banner;
use nodeup_render::quote::shell_word;
use nodeup_types::Mode;

use super::builder::{Builder, running_unit};

pub(super) fn build(builder: &mut Builder<'_>) {
    let script = include_str!("text/open-firewall.sh").to_owned();
    let unit = before_network(builder, "iptables-setup", script, "Let the cluster's traffic in");
    builder.unit("kubernetes-iptables-setup.service", unit);

    let range = builder.node.networking.non_masquerade_cidr.as_str();
    let has_kubenet = builder.node.uses_kubenet && !builder.node.containerd.skips_install;
    if has_kubenet && !range.is_empty() && !range.ends_with("/0") {
        let script = include_str!("text/masquerade.sh").replace("=CLUSTER_RANGE", &format!("={}", shell_word(range)));
        let unit = before_network(builder, "cni-iptables-setup", script, "Masquerade pods' outbound traffic");
        builder.unit("cni-iptables-setup.service", unit);
    }
    if builder.os.is_nftables_only() {
        let marker = file_with_banner("# firewalld is masked, since its rules drop the traffic of pods.\n");
        builder.file(
            "/etc/kops/firewalld-disabled",
            marker.on_change(Command::words("systemctl mask --now firewalld.service")),
        );
    }
}

/// Adds a script, and returns a unit that runs it before the network is up.
fn before_network(builder: &mut Builder<'_>, name: &str, script: String, description: &str) -> Unit {
    let path = format!("/opt/kops/bin/{name}");
    builder.file(&path, File::text(script).mode(Mode::EXECUTABLE));
    let text = format!(
        "[Unit]\nDescription={description}\nBefore=network.target\n\n\
         [Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart={path}\n\n[Install]\nWantedBy=basic.target\n"
    );
    running_unit(&text)
}
