//! The gate `FastImagePull`: the SOCI snapshotter downloads and unpacks an image's layers in parallel.

use nodeup_plan::{Checksum, Command, Download, File, Packing, Unit, UnitSource, Wanted};
use nodeup_render::parts::{BANNER, program};
use nodeup_render::settings::Settings;
use nodeup_types::{NodePath, UnitName, Version};

use crate::files::Files;
use crate::machine::is_eks_image;
use crate::node::{Node, implied};

pub(crate) const SNAPSHOTTER: &str = "soci";
pub(crate) const SOCKET: &str = "/run/soci-snapshotter-grpc/soci-snapshotter-grpc.sock";
pub(crate) const DEPENDENCY: &str = "/etc/systemd/system/containerd.service.d/10-soci-snapshotter.conf";
const UNIT: &str = "soci-snapshotter.service";
const PROGRAM: &str = "soci-snapshotter-grpc";
const VERSION: Version = Version::new(0, 14, 1);
const LEAST_CPUS: u32 = 4;
const LEAST_MEMORY_MIB: u64 = 7 << 10;

/// A smaller machine would only be slowed down by it.
pub(crate) fn is_used(Node { spec, facts, .. }: Node<'_>) -> bool {
    spec.has_gate("FastImagePull") && facts.eks.cpus >= LEAST_CPUS && facts.eks.memory_mib >= LEAST_MEMORY_MIB
}

/// They continue the CRI plugin's table `containerd`.
pub(crate) fn containerd_keys() -> String {
    format!(
        r#"snapshotter = "{SNAPSHOTTER}"
disable_snapshot_annotations = false

[proxy_plugins.{SNAPSHOTTER}]
type = "snapshot"
address = "{SOCKET}"
exports.root = "/var/lib/{PROGRAM}"
"#
    )
}

pub(crate) fn lower(node: Node<'_>, settings: &mut Settings) {
    if is_used(node) && !is_eks_image(node.facts) && node.os().package_manager.is_some() {
        settings.packages.push(implied("spec.featureGates.FastImagePull", "pigz".into()));
    }
}

pub(crate) fn write(node: Node<'_>, files: &mut Files<'_>) {
    if !is_used(node) {
        return;
    }
    let mut config = include_str!("soci.toml").to_owned();
    if is_eks_image(node.facts) || node.os().package_manager.is_some() {
        config += "\n[pull_modes.parallel_pull_unpack.decompress_streams.gzip]\n";
        config += "path = \"/usr/bin/unpigz\"\nargs = [\"-d\", \"-c\"]\n";
    }
    let config = File::text(config).restarts(UnitName::fixed(UNIT));
    files.add_editable(NodePath::fixed("/etc/soci-snapshotter-grpc/config.toml"), config);
    let dependency = File::text(format!("[Unit]\nRequires={UNIT}\nAfter={UNIT}\n"));
    files.add_editable(NodePath::fixed(DEPENDENCY), dependency.on_change(Command::words("systemctl daemon-reload")));
    if !is_eks_image(node.facts) {
        install(node, files);
    }
}

/// An entry of `files` at the program's path takes the place of the download.
fn install(node: Node<'_>, files: &mut Files<'_>) {
    let path = node.os().bin.join(PROGRAM);
    if files.plan.file_or_tree_at(&path).is_none() {
        let file = format!("soci-snapshotter-{VERSION}-linux-{}-static.tar.gz", node.facts.architecture);
        let url = format!("https://github.com/awslabs/soci-snapshotter/releases/download/v{VERSION}/{file}");
        let checksum = Checksum::Published { url: format!("{url}.sha256sum"), file };
        let download = Download { version: Some(VERSION), urls: vec![url], checksum, packing: Packing::Tar };
        files.plan.downloads.insert(SNAPSHOTTER.into(), download);
        files.add_at(path.clone(), program(SNAPSHOTTER, Some(PROGRAM.into())));
    }
    let text = format!(
        "{BANNER}[Unit]\nDescription=SOCI snapshotter for containerd\n\n[Service]\nType=notify\nExecStart={path}\n"
    );
    files.plan.units.entry(UnitName::fixed(UNIT)).or_insert(Unit::new(UnitSource::Text(text), Wanted::Defined));
}
