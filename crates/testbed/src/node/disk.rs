//! What a new node's disk holds on top of the shared operating system.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;
use tar::{Builder, EntryType};

use super::disk_file::{DiskFile, header};
use super::options::NodeOptions;
use crate::digest::random_hex;
use crate::network::NodeNumber;

/// Units that want hardware or the network, and would fail or stall the boot.
const MASKED_UNITS: &[&str] = &[
    "apt-daily-upgrade.timer",
    "apt-daily.timer",
    "console-getty.service",
    "dev-hugepages.mount",
    "fstrim.timer",
    "getty@.service",
    "proc-sys-fs-binfmt_misc.automount",
    "sys-fs-fuse-connections.mount",
    "sys-kernel-config.mount",
    "sys-kernel-debug.mount",
    "sys-kernel-tracing.mount",
    "systemd-binfmt.service",
    "systemd-firstboot.service",
    "systemd-modules-load.service",
    "systemd-networkd-wait-online.service",
    "systemd-pstore.service",
];

/// With one data source, cloud-init probes no cloud.
const CLOUD_INIT: &str = r#"datasource_list: [NoCloud]
network: {config: disabled}
growpart: {mode: "off"}
resize_rootfs: false
manage_etc_hosts: false
ssh_genkeytypes: []
"#;

/// Debian's containerd 2.1 is served in place of any 2.x, and refuses the config version 4 that is written for 2.3.
/// It looks at the version only after its imports, so this lets it read such a file.
pub(crate) const CONTAINERD_DROP_IN: (&str, &str) = ("etc/containerd/conf.d/00-testbed.toml", "version = 3\n");

const CA_BUNDLE: &str = "etc/ssl/certs/ca-certificates.crt";

/// Writes the archive that the first boot unpacks. Unpacking inside the node follows its links, such as `/bin`.
pub(super) fn create(
    disk: &Path,
    rootfs: &Path,
    number: NodeNumber,
    web_ca: &str,
    options: &NodeOptions,
) -> Result<()> {
    let mut archive = Builder::new(BufWriter::new(File::create(disk.join("first-boot.tar"))?));
    let mut link =
        |path: &str, target: &str| archive.append_link(&mut header(EntryType::Symlink, 0o777, 0), path, target);
    for unit in MASKED_UNITS {
        link(&format!("etc/systemd/system/{unit}"), "/dev/null")?;
    }
    // Debian's containerd 1.7 looks here by default, where upstream's looks in /opt/cni/bin.
    link("usr/lib/cni", "/opt/cni/bin")?;

    for file in system_files(rootfs, number, web_ca, options)?.iter().chain(&options.files) {
        file.append_to(&mut archive).with_context(|| format!("cannot put {} on the node's disk", file.path))?;
    }
    Ok(archive.into_inner()?.flush()?)
}

fn system_files(rootfs: &Path, number: NodeNumber, web_ca: &str, options: &NodeOptions) -> Result<Vec<DiskFile>> {
    let name = &options.name;
    let pod_network = json!({
        "cniVersion": "1.0.0",
        "name": "testbed",
        "plugins": [{
            "type": "ptp",
            "ipam": {"type": "host-local", "subnet": number.pod_subnet(), "routes": [{"dst": "0.0.0.0/0"}]},
        }],
    });
    let mut files = vec![
        ("etc/hostname", format!("{name}\n")),
        ("etc/hosts", number.hosts_file(name)),
        ("etc/machine-id", random_hex(32)? + "\n"),
        // Nothing listens there, so a name that is not in /etc/hosts fails at once.
        ("etc/resolv.conf", "nameserver 127.0.0.1\n".into()),
        ("etc/environment", String::new()),
        ("etc/cni/net.d/10-testbed.conflist", format!("{pod_network:#}\n")),
        (CONTAINERD_DROP_IN.0, CONTAINERD_DROP_IN.1.into()),
        ("etc/cloud/cloud.cfg.d/99-testbed.cfg", CLOUD_INIT.into()),
        ("usr/local/share/ca-certificates/testbed.crt", web_ca.into()),
        (CA_BUNDLE, fs::read_to_string(rootfs.join(CA_BUNDLE))? + web_ca),
    ];
    match &options.user_data {
        Some(user_data) => files.extend([
            ("var/lib/cloud/seed/nocloud/user-data", user_data.clone()),
            ("var/lib/cloud/seed/nocloud/meta-data", format!("instance-id: i-{name}\nlocal-hostname: {name}\n")),
        ]),
        None => files.push(("etc/cloud/cloud-init.disabled", String::new())),
    }
    Ok(files.into_iter().map(|(path, text)| DiskFile::new(path, text, 0o644)).collect())
}
