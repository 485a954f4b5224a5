//! The two daemons that `nodeadm init --daemon` can name.

use nodeup_plan::{CONTAINERD_UNIT, KUBELET_UNIT};
use nodeup_types::{Invalid, NodePath, UnitName};

use crate::soci;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Daemon {
    Containerd,
    Kubelet,
}

impl Daemon {
    pub const ALL: [Self; 2] = [Self::Containerd, Self::Kubelet];

    pub fn named(name: &str) -> Result<Self, Invalid> {
        let known = Self::ALL.into_iter().find(|daemon| daemon.unit().stem() == name);
        known.ok_or_else(|| Invalid::new(format!("{name:?} is not a daemon"), "write containerd or kubelet"))
    }

    pub fn unit(self) -> UnitName {
        UnitName::fixed(if self == Self::Containerd { CONTAINERD_UNIT } else { KUBELET_UNIT })
    }

    /// Whether one of nodeadm's files is this daemon's, and not the machine's.
    pub fn owns(self, path: &NodePath) -> bool {
        let directories: &[&str] = match self {
            Self::Containerd => &["/etc/containerd", "/etc/soci-snapshotter-grpc"],
            Self::Kubelet => &["/etc/eks", "/etc/kubernetes", "/var/lib/kubelet"],
        };
        directories.iter().any(|directory| path.beneath(directory).is_some())
            || (self == Self::Containerd && path.as_str() == soci::DEPENDENCY)
    }
}
