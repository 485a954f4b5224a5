//! What rendering needs to know of the machine.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::str::FromStr;

use derive_more::Display;
use nodeup_types::{Invalid, NodePath, Version};
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::{Inherited, Instance};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
#[display(rename_all = "lowercase")]
pub enum Architecture {
    Amd64,
    Arm64,
}

impl Architecture {
    pub const ALL: [Self; 2] = [Self::Amd64, Self::Arm64];

    /// What `uname -m` prints on Linux.
    pub fn machine(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }
}

impl FromStr for Architecture {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let known = Self::ALL.into_iter().find(|known| text == known.to_string() || text == known.machine());
        known.ok_or_else(|| Invalid::new(format!("`{text}` is not a supported architecture"), "write amd64 or arm64"))
    }
}

nodeup_types::serde_as_text!(Architecture);

/// The default is the ordinary machine that offline commands assume.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, SmartDefault)]
#[serde(rename_all = "camelCase", default)]
pub struct Facts {
    #[default("ubuntu")]
    pub os_id: String,
    #[default("24.04")]
    pub os_version_id: String,
    /// The words of `ID_LIKE`, the closest relative first.
    pub os_id_like: Vec<String>,
    #[default(Architecture::Amd64)]
    pub architecture: Architecture,
    /// Empty if it is not known yet, as for an image.
    #[default("node")]
    pub hostname: String,
    /// `/etc/resolv.conf` may then name a stub that pods cannot reach.
    #[default(true)]
    pub systemd_resolved: bool,
    /// systemd-networkd runs, or is enabled.
    #[default(true)]
    pub systemd_networkd: bool,
    pub read_only_usr: bool,
    /// False in some containers, where root lacks `CAP_SYS_RESOURCE`.
    #[default(true)]
    pub can_lower_oom_score: bool,
    pub swap_on: bool,
    /// 1 for a machine with cgroup v1, alone or beside v2.
    #[default(2)]
    pub cgroup_version: u8,
    /// firewalld is enabled.
    pub firewalld: bool,
    /// Each interface's addresses, less link-local and short-lived ones.
    pub interfaces: BTreeMap<String, Vec<IpAddr>>,
    /// The first IPv6 address among those in the kernel's order, where a pod network's interfaces come last.
    pub first_ipv6_address: Option<IpAddr>,
    /// The OS's own containerd, its version and its unit file.
    pub containerd_path: Option<NodePath>,
    pub containerd_version: Option<Version>,
    pub containerd_unit: Option<NodePath>,
    /// The OS's own kubelet.
    pub kubelet_path: Option<NodePath>,
    /// What the node already has of `containerd`, `runc` and `cni`. It keeps these in place of the defaults.
    pub installed_versions: BTreeMap<String, Version>,
    /// The sandbox image that the node already has. It keeps its tag of the default one.
    pub sandbox_image: Option<String>,
    /// What the host name resolves to.
    pub host_addresses: Vec<IpAddr>,
    /// The account that people log in with.
    pub login_user: String,
    pub login_group: String,
    pub login_home: String,
    /// The OS mounts `/sys/fs/bpf`, or `/run/cilium/cgroupv2`, with no unit of nodeup's.
    #[default(true)]
    pub bpf_mounted: bool,
    pub cilium_cgroup_mounted: bool,
    /// The OS has udev rules of its own for Azure's disks.
    pub azure_disk_rules: bool,
    /// The optional secrets that a kOps cluster has, for commands that read none.
    pub secrets: Vec<String>,
    #[serde(flatten)]
    pub instance: Instance,
    #[serde(flatten)]
    pub eks: EksFacts,
    /// These facts were read from the running machine, so what they lack is missing rather than unknown.
    #[serde(skip)]
    pub measured: bool,
    /// nodeup was started by hand on a machine that does not have its unit.
    #[serde(skip)]
    pub lacks_agent_unit: bool,
    /// `nodeup.service` is enabled, so no unit of another tool's is what runs nodeup.
    #[serde(skip)]
    pub has_own_unit: bool,
    /// Whether the machine has each file that the kubelet's settings name. Empty away from the machine.
    #[serde(skip)]
    pub looked_up: BTreeMap<NodePath, bool>,
    /// What its cluster gives its nodes, once a run on the node has asked.
    #[serde(skip)]
    pub inherited: Option<Inherited>,
}

/// The facts that only a config of EKS' uses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, SmartDefault)]
#[serde(rename_all = "camelCase", default)]
pub struct EksFacts {
    /// It is Amazon Linux's EKS image. If this is not stated, any Amazon Linux with a kubelet is taken for that.
    pub eks_image: Option<bool>,
    /// The version of the OS's own kubelet.
    pub kubelet_version: Option<Version>,
    /// The OS's own credential provider for ECR.
    pub ecr_provider: Option<NodePath>,
    /// Where the kubelet finds nodeup, which gives it its tokens.
    pub agent_path: Option<NodePath>,
    #[default(2)]
    pub cpus: u32,
    #[default(8192)]
    pub memory_mib: u64,
    /// It has `/usr/bin/nvidia-container-runtime`.
    pub nvidia_runtime: bool,
    pub instance_store_disks: Vec<NodePath>,
    /// Where each of those is mounted, if it or a partition of it is.
    pub mounted_disks: BTreeMap<NodePath, NodePath>,
    /// The RAID level of the array that they are in, if they are in one.
    pub array_level: Option<u8>,
    /// What the API server's host resolves to, on an Outpost.
    pub api_server_addresses: Vec<IpAddr>,
}
