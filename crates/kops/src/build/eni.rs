//! Keeps the OS's network managers away from the routes and interfaces that a CNI manages.

use nodeup_plan::{Command, File};
use nodeup_render::parts::file_with_banner;

use super::builder::Builder;
use crate::distribution::{Distribution, Project};

const RELOAD_UDEV: &str = "udevadm control --reload-rules";

pub(super) fn build(builder: &mut Builder<'_>) {
    let (os, networking) = (builder.os, &builder.node.networking);
    let has_networkd = networkd_takes_new_interfaces(os) || os.project == Project::Ubuntu;
    if networking.amazon_vpc.is_some() || networking.cilium.is_some() {
        if has_networkd {
            let text = "[Network]\nManageForeignRoutes=no\nManageForeignRoutingPolicyRules=no\n";
            builder.file(
                "/usr/lib/systemd/networkd.conf.d/40-disable-manage-foreign-routes.conf",
                for_networkd(file_with_banner(text)),
            );
        }
        if os.is_at_least(Project::Ubuntu, 24) || os.is_at_least(Project::Debian, 12) {
            let text = "updates:\n  network:\n    when: [boot-new-instance]\n";
            builder.text("/etc/cloud/cloud.cfg.d/99-disable-network-hotplug.cfg", text);
        }
    }
    if networking.uses_enis() {
        if has_networkd {
            let text = "[Match]\nOriginalName=*\n\n[Link]\nNamePolicy=keep kernel database onboard slot path\n\
                        AlternativeNamesPolicy=database onboard slot path\nMACAddressPolicy=none\n";
            builder.file("/etc/systemd/network/99-default.link", for_networkd(file_with_banner(text)));
        }
        if networkd_takes_new_interfaces(os) {
            let primary = &builder.facts.instance.primary_interface;
            let text = format!("[Match]\nDriver=ena\nProperty=!INTERFACE={primary}\n\n[Link]\nUnmanaged=yes\n");
            builder.file("/etc/systemd/network/75-eni-secondary.network", for_networkd(file_with_banner(&text)));
        }
        if os.project == Project::Amazon {
            builder.file("/etc/udev/rules.d/99-vpc-policy-routes.rules", without_policy_routes());
        }
    }
    if networking.amazon_vpc.is_some() && os.is(Project::Debian, 11) {
        // The image's own rule also matches `eni*`, the pods' interfaces.
        let rule = r#"SUBSYSTEM=="net", ACTION=="add", ENV{INTERFACE}=="eth*|ens*", RUN+="/etc/network/cloud-ifupdown-helper""#;
        let file = file_with_banner(&format!("{rule}\n")).on_change(Command::words(RELOAD_UDEV));
        builder.file("/etc/udev/rules.d/75-cloud-ifupdown.rules", file);
    }
    if networking.amazon_vpc.is_some() && os.is(Project::Rhel, 9) {
        builder.file("/etc/kops/nm-cloud-setup-disabled", without_cloud_setup());
    }
}

/// Whether networkd would otherwise take every interface that is attached later.
pub(super) fn networkd_takes_new_interfaces(os: Distribution) -> bool {
    os.project == Project::Amazon || os.is_at_least(Project::Debian, 12)
}

fn for_networkd(file: File) -> File {
    file.reworded().on_change(Command::words("systemctl try-restart systemd-networkd.service"))
}

/// An empty file hides the image's udev rule, and the commands undo what that rule has already started.
fn without_policy_routes() -> File {
    let undo =
        "systemctl stop 'policy-routes@*' 'refresh-policy-routes@*'; rm -f /run/systemd/network/*/ec2net_alias.conf";
    let commands = [Command::words(RELOAD_UDEV), Command::words("udevadm trigger"), Command::shell(undo)];
    for_networkd(commands.into_iter().fold(File::text(""), File::on_change))
}

/// Masks nm-cloud-setup. Its routing rules stay until each connection is brought up again.
fn without_cloud_setup() -> File {
    file_with_banner("# nm-cloud-setup is masked, since its routing rules divert the traffic of pods.\n")
        .reworded()
        .on_change(Command::words("systemctl mask --now nm-cloud-setup.service nm-cloud-setup.timer"))
        .on_change(Command::shell(
            r#"for id in $(nmcli -g UUID connection show --active); do nmcli connection up "$id"; done"#,
        ))
}
