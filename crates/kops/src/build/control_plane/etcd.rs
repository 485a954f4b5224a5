//! etcd-manager's pods, and the CAs with which it issues its own certificates.

use nodeup_plan::File;
use nodeup_types::{Mode, NodePath};

use crate::assets::base_name;
use crate::build::builder::Builder;
use crate::build::certificates::Pair;
use crate::build::pod::MANIFESTS;

/// The API server reaches all of these with one client certificate.
const API_SERVER_CLUSTERS: [&str; 3] = ["main", "events", "leases"];

pub(super) fn build(builder: &mut Builder<'_>) {
    for url in &builder.node.etcd_manifests {
        let Some((text, _)) = builder.read_manifest(url) else { continue };
        let stem = base_name(url).rsplit_once('.').map_or(base_name(url), |(stem, _)| stem);
        builder.file(format!("{MANIFESTS}/etcd-{stem}.manifest"), File::text(text).mode(Mode::from_bits(0o440)));
    }
    for cluster in &builder.node.etcd_clusters {
        let directory = NodePath::fixed("/etc/kubernetes/pki").join(format!("etcd-manager-{cluster}"));
        for name in ["etcd-manager-ca", "etcd-peers-ca", "etcd-clients-ca"] {
            let is_shared = name == "etcd-clients-ca" && API_SERVER_CLUSTERS.contains(&cluster.as_str());
            let keyset = if is_shared { name.to_owned() } else { format!("{name}-{cluster}") };
            let pair = Pair { certificate: File::text(builder.bundle(&keyset)), ..builder.stored_pair(&keyset) };
            builder.pair(&directory.join(name), pair);
        }
    }
}
