//! Packages, the clock, automatic updates and log rotation.

use nodeup_plan::{Checksum, Cloud, Content, Download, File, PackageManager, Packing, Unit, UnitSource, Wanted};
use nodeup_render::parts::file_with_banner;
use nodeup_types::{Located, NodePath, UnitName};

use super::builder::{Builder, running_unit};
use crate::distribution::Project;

const LOGS: [&str; 10] = [
    "docker",
    "etcd",
    "etcd-events",
    "etcd-leases",
    "kube-addons",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-proxy",
    "kube-scheduler",
    "kubelet",
];
const NVIDIA: &str = "https://nvidia.github.io/libnvidia-container";

pub(super) fn build(builder: &mut Builder<'_>) {
    packages(builder);
    if !builder.node.is_ntp_unmanaged {
        ntp(builder);
    }
    updates(builder);
    if builder.os.project != Project::Cos {
        log_rotation(builder);
    }
    if builder.has_gpu() && builder.os.project == Project::Ubuntu {
        let source = format!("{NVIDIA}/stable/deb/$(ARCH) /");
        apt_source(builder, "nvidia-container-toolkit", &format!("{NVIDIA}/gpgkey"), &source);
        builder.packages(["nvidia-container-toolkit"]);
        named_package(builder, &builder.node.nvidia.driver);
    }
    if builder.has_gvisor() && builder.os.package_manager() == Some(PackageManager::Apt) {
        let source = "https://storage.googleapis.com/gvisor/releases release main";
        apt_source(builder, "gvisor", "https://gvisor.dev/archive.key", source);
        builder.packages(["runsc"]);
    }
}

fn packages(builder: &mut Builder<'_>) {
    let (os, node) = (builder.os, builder.node);
    let (own, filter): (&[&str], &[&str]) = match (os.project, os.major) {
        (Project::Debian | Project::Ubuntu, _) => (&["libapparmor1", "libseccomp2"], &["iptables"]),
        (Project::Amazon, _) => (&["container-selinux", "libseccomp"], &["iptables-nft"]),
        (Project::Rhel, 8 | 9) | (Project::Rocky, 8) => (&["container-selinux", "libseccomp"], &["iptables"]),
        _ => (&["container-selinux", "libseccomp"], &["iptables-nft", "nftables"]),
    };
    builder.packages([own, filter, &["util-linux"]].concat());
    let proxy = node.proxy.as_ref().filter(|proxy| proxy.get("enabled").is_some_and(|enabled| enabled == true));
    if proxy.is_some_and(|proxy| proxy.text("proxyMode") == "nftables") {
        builder.packages(["nftables"]);
    }
    node.packages.iter().for_each(|name| named_package(builder, name));
}

fn named_package(builder: &mut Builder<'_>, name: &Located<String>) {
    if name.is_empty()
        || name.starts_with('-')
        || name.contains(|letter: char| letter.is_whitespace() || letter.is_control())
    {
        builder.problems.error(
            &name.origin,
            format!("{:?} is not a package's name", name.value),
            "give one name in each entry",
        );
    }
    builder.packages([name.as_str()]);
}

/// Adds an apt source with a key that is trusted for it alone. kOps uses `apt-key`, which newer releases no longer
/// have.
fn apt_source(builder: &mut Builder<'_>, name: &str, key_url: &str, source: &str) {
    let (key, list) = (format!("/etc/apt/keyrings/{name}.asc"), format!("/etc/apt/sources.list.d/{name}.list"));
    let download =
        Download { version: None, urls: vec![key_url.into()], checksum: Checksum::Unpinned, packing: Packing::Plain };
    builder.plan.downloads.insert(format!("{name} key"), download);
    builder.file(&key, File::new(Content::Download { name: format!("{name} key"), member: None }));
    builder.text(&list, &format!("deb [signed-by={key}] {source}\n"));
    if let Some(packages) = builder.packages([]) {
        packages.inputs.extend([key, list].map(|path| NodePath::fixed("/").join(path)));
    }
}

fn ntp(builder: &mut Builder<'_>) {
    let (unit, config) = match builder.os.package_manager() {
        Some(PackageManager::Apt) => ("chrony.service", "/etc/chrony/chrony.conf"),
        Some(PackageManager::Dnf) => ("chronyd.service", "/etc/chrony.conf"),
        None => return,
    };
    builder.packages(["chrony"]);
    builder.unit(unit, Unit::new(UnitSource::Os(Some(builder.os.units().join(unit))), Wanted::Running));
    let source = match builder.boot.cloud {
        Cloud::Aws => "169.254.169.123",
        Cloud::Gce => "time.google.com",
        _ => return,
    };
    let text = format!(
        "pool {source} prefer iburst\ndriftfile /var/lib/chrony/drift\nleapsectz right/UTC\nlogdir /var/log/chrony\n\
         makestep 1.0 3\nmaxupdateskew 100.0\nrtcsync\n"
    );
    builder.file(config, file_with_banner(&text).restarts(UnitName::fixed(unit)));
}

fn updates(builder: &mut Builder<'_>) {
    let is_own_hook = |name: &str| name.strip_suffix(".service").unwrap_or(name) == "update-service";
    if builder.os.project == Project::Flatcar
        && !builder.node.hooks.iter().flatten().any(|hook| is_own_hook(&hook.name))
    {
        let text = "[Unit]\nDescription=Keep Flatcar from rebooting for updates\nBefore=locksmithd.service\n\n\
                    [Service]\nType=oneshot\nExecStart=/usr/bin/systemctl mask --now locksmithd.service\n";
        builder.unit("update-service.service", running_unit(text));
    }
    if builder.os.package_manager() != Some(PackageManager::Apt) {
        return;
    }
    let settings: &[(&str, u8)] = if builder.node.update_policy == "external" {
        &[("Enable", 0)]
    } else {
        builder.packages(["unattended-upgrades"]);
        &[("Update-Package-Lists", 1), ("Unattended-Upgrade", 1), ("AutocleanInterval", 7)]
    };
    let text: String = settings.iter().map(|(name, value)| format!("APT::Periodic::{name} \"{value}\";\n")).collect();
    builder.text("/etc/apt/apt.conf.d/20auto-upgrades", &text);
}

fn log_rotation(builder: &mut Builder<'_>) {
    // Flatcar names rotated logs by date, and a day can have several.
    let date = if builder.os.project == Project::Flatcar { "  dateformat -%Y%m%d-%s\n" } else { "" };
    for name in LOGS.into_iter().chain(builder.node.uses_cilium_etcd.then_some("etcd-cilium")) {
        let text = format!(
            "/var/log/{name}.log {{\n  daily\n  maxsize 100M\n  rotate 5\n{date}  copytruncate\n  create 0644 root root\n  \
             delaycompress\n  missingok\n  notifempty\n}}\n"
        );
        builder.text(format!("/etc/logrotate.d/{name}"), &text);
    }
    builder.unit(
        "logrotate.timer",
        running_unit("[Unit]\nDescription=Rotate logs every hour\n\n[Timer]\nOnCalendar=hourly\n"),
    );
    if builder.packages(["logrotate"]).is_some() {
        let text = "[Unit]\nDescription=Rotate logs\n\n[Service]\nExecStart=/usr/sbin/logrotate /etc/logrotate.conf\n";
        let indifferent_to = ["/usr/sbin/logrotate", "/etc/logrotate.conf"].map(NodePath::fixed).into();
        builder.unit("logrotate.service", Unit { indifferent_to, ..running_unit(text) });
    }
}
