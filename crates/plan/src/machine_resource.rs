//! What a node needs that is neither a file nor a unit.

use std::collections::BTreeSet;

use derive_more::Display;
use nodeup_types::NodePath;
use serde::{Deserialize, Serialize};

/// The OS's packages. They are installed if missing, and never upgraded or removed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Packages {
    pub manager: PackageManager,
    pub names: BTreeSet<String>,
    /// Files of the plan that the package manager reads, such as a source list and its key. They are written first.
    pub inputs: BTreeSet<NodePath>,
    /// With `-` and the kernel's release appended, the package to try if one of the plan's modules is missing.
    pub extra_modules: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum PackageManager {
    Apt,
    Dnf,
}

/// It is mounted before any file is written beneath it, and again at each boot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    pub path: NodePath,
    pub source: MountSource,
    pub options: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum MountSource {
    /// Formatted only if it is blank.
    Device { device: NodePath, filesystem: String, format_options: Vec<String> },
    /// A directory, which is made if it is missing.
    Bind(NodePath),
    /// What a shell script provides before each mount: a device with this file system, or else a directory.
    Prepared { what: NodePath, filesystem: Option<String>, script: String },
}

/// How an image gets into containerd's `k8s.io` namespace, before the kubelet starts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Image {
    /// From the download of this name, whose packing is plain: an archive, compressed with gzip or not.
    Import { download: String },
    /// From such an archive on the node. It is unpacked for this snapshotter, or else for the default one.
    ImportFile {
        path: NodePath,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        snapshotter: Option<String>,
    },
    /// From its registry, or a mirror of that.
    Pull,
}

impl Image {
    pub fn download(&self) -> Option<&String> {
        if let Self::Import { download } = self { Some(download) } else { None }
    }
}

/// A program to run once a file has changed: after the packages are installed, and before any unit starts.
/// It is pending until it has succeeded, and a failure is a warning.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[display("{}", _0.join(" "))]
pub struct Command(pub Vec<String>);

impl Command {
    /// For a command whose words hold no space.
    pub fn words(line: &str) -> Self {
        Self(line.split(' ').map(str::to_owned).collect())
    }

    pub fn shell(script: &str) -> Self {
        Self(["sh", "-c", script].map(str::to_owned).into())
    }
}
