//! What a worker's config lists for download.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use nodeup_testbed::program::Run;
use nodeup_testbed::{ARCH, Cluster, sha256_file};

/// Repeats an archive's members ten times, in concatenated gzip streams.
const TENFOLD: &str = r#"source=$1 target=$2
ten_times() { for _ in {1..10}; do cat "$1"; done; }
if [[ $target != *gz ]]; then ten_times "$source" >"$target"; exit; fi
mkdir "$target.tree"
tar -xf "$source" -C "$target.tree"
tar -c --blocking-factor=1 -C "$target.tree" . | head -c -1024 | gzip -1 >"$target.once"
{ ten_times "$target.once"; head -c 1024 /dev/zero | gzip; } >"$target""#;

/// Each with its name on the file server.
pub(super) struct Assets(Vec<(String, PathBuf)>);

impl Assets {
    /// Without kubectl, which a worker never uses.
    pub(super) fn lean(cluster: &Cluster) -> Self {
        let builds = cluster.prerequisites();
        let releases = [
            ("kubelet".to_owned(), &builds.kubelet),
            (format!("cni-plugins-linux-{ARCH}-v{}.tgz", builds.cni.version), &builds.cni),
            (format!("containerd-{}-linux-{ARCH}.tar.gz", builds.containerd_2.version), &builds.containerd_2),
            (format!("runc.{ARCH}"), &builds.runc),
        ];
        Self(releases.map(|(name, release)| (name, release.download.clone())).into())
    }

    /// As kOps writes it.
    pub(super) fn full(cluster: &Cluster) -> Self {
        let mut assets = Self::lean(cluster);
        assets.0.insert(1, ("kubectl".into(), cluster.prerequisites().kubectl.path.clone()));
        assets
    }

    /// A program still runs with more bytes after its own.
    pub(super) fn tenfold(cluster: &Cluster) -> Result<Self> {
        let grow = |(name, source): (String, PathBuf)| {
            let target = cluster.dir().join(format!("tenfold-{name}"));
            Command::new("bash").args(["-eo", "pipefail", "-c", TENFOLD, "grow"]).args([&source, &target]).text()?;
            Ok((name, target))
        };
        Self::lean(cluster).0.into_iter().map(grow).collect::<Result<_>>().map(Self)
    }

    pub(super) fn has_kubectl(&self) -> bool {
        self.0.iter().any(|(name, _)| name == "kubectl")
    }

    /// Puts them on the file server, and returns each as `SHA256@URL`.
    pub(super) fn publish(&self, cluster: &Cluster) -> Result<Vec<String>> {
        self.0
            .iter()
            .map(|(name, file)| publish(cluster, name, file).map(|it| format!("{}@{}", it.sha256, it.url)))
            .collect()
    }
}

pub(super) struct Published {
    /// Over plain HTTP, since the server shares its processors with the node.
    pub(super) url: String,
    pub(super) sha256: String,
}

pub(super) fn publish(cluster: &Cluster, name: &str, file: &Path) -> Result<Published> {
    Ok(Published { url: cluster.publish(name, file).replacen("https:", "http:", 1), sha256: sha256_file(file)? })
}
