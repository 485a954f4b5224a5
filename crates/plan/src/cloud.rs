//! The clouds, what they say of a machine, and what a node asks of them.

use std::str::FromStr;

use derive_more::Display;
use nodeup_types::Invalid;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[display(rename_all = "lowercase")]
pub enum Cloud {
    Aws,
    Azure,
    DigitalOcean,
    Gce,
    Hetzner,
    Linode,
    /// No cloud: the machine has a key of its own.
    Metal,
    OpenStack,
    Scaleway,
}

impl Cloud {
    pub const ALL: [Self; 9] = [
        Self::Aws,
        Self::Azure,
        Self::DigitalOcean,
        Self::Gce,
        Self::Hetzner,
        Self::Linode,
        Self::Metal,
        Self::OpenStack,
        Self::Scaleway,
    ];
}

impl FromStr for Cloud {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Self::ALL.into_iter().find(|cloud| cloud.to_string() == text).ok_or_else(|| {
            let remedy = format!("write one of {}", Self::ALL.map(|cloud| cloud.to_string()).join(", "));
            Invalid::new(format!("{text:?} is not a known cloud"), remedy)
        })
    }
}

nodeup_types::serde_as_text!(Cloud);

/// The facts that come from the cloud. Empty text or a zero means that there is none, or that nothing needed it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Instance {
    /// On Linode, the instance's label.
    pub cloud_hostname: String,
    /// EC2's own name for it, which the VPC's DHCP options do not change.
    pub private_dns_name: String,
    pub instance_id: String,
    pub instance_type: String,
    pub region: String,
    pub zone: String,
    pub private_ipv4: String,
    pub public_ipv4: String,
    pub ipv6: String,
    /// The name that the OS gives the primary network interface.
    pub primary_interface: String,
    /// That interface's hardware address.
    pub mac: String,
    pub azure_resource_id: String,
    pub gce_project: String,
    /// A custom host name does not change it.
    pub gce_instance_name: String,
    pub max_enis: u32,
    pub ipv4_per_eni: u32,
    pub gpu: bool,
    /// It is entering a warm pool, and not service.
    pub warming: bool,
}

/// The facts that cost a permission or can fail on a sound machine, and so are read only for a config that uses them.
/// Only AWS has them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InstanceNeeds {
    /// `max_enis`, `ipv4_per_eni` and `gpu`, from EC2's API.
    pub capacity: bool,
    pub primary_interface: bool,
    pub warming: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "camelCase")]
pub enum CloudTask {
    /// Before the kubelet starts: have EC2 give the primary interface an IPv6 prefix, unless it has one.
    #[display("get an IPv6 prefix for the primary interface")]
    Ipv6Prefix,
    /// After a run has succeeded: tell an Auto Scaling group that waits at this hook to go on.
    #[display("complete the lifecycle hook {hook} of {group}")]
    CompleteLifecycleAction { group: String, hook: String },
}
