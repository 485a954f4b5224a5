//! What a mock knows of its one machine.

use std::fs;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::Path;

use anyhow::Result;
use nodeup_plan::Cloud;

/// The release of kops-controller whose check a token meets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AzureVerifier {
    Current,
    Kops136,
}

#[derive(Clone, Debug)]
pub struct Machine {
    pub id: String,
    /// Its name in the cloud's API; on metal, the host name under which it is enrolled.
    pub name: String,
    /// On AWS the mock knows `m5.large`, `g4dn.xlarge`, `p4d.24xlarge` and the made-up `z99.metal`.
    pub kind: String,
    pub region: String,
    pub zone: String,
    pub private_ipv4: Option<Ipv4Addr>,
    pub public_ipv4: Option<Ipv4Addr>,
    pub ipv6: Option<Ipv6Addr>,
    /// The address of the primary interface, in lower case.
    pub mac: String,

    /// AWS: the domains of its network's DHCP options, with spaces between. None for the region's own.
    pub domains: Option<String>,
    /// AWS: where its Auto Scaling group is taking it, such as `InService` or `Warmed:Stopped`.
    pub lifecycle_state: Option<String>,
    /// AWS: its group, and that group's hook if it has one.
    pub group: String,
    pub hook: Option<String>,
    /// AWS: the group waits at the hook, until that is completed.
    pub is_held_at_hook: bool,
    pub ipv6_prefixes: Vec<String>,
    /// AWS: actions that its role may not take, such as `DescribeInstanceTypes`.
    pub denied_actions: Vec<String>,
    /// AWS: what the metadata service gives as its user data.
    pub user_data: Option<Vec<u8>>,
    /// AWS: how often EC2 has yet to answer that the instance does not exist, as it may just after a launch.
    pub times_not_found: usize,
    /// AWS: how often EC2 then describes it without a private DNS name.
    pub times_unnamed: usize,

    pub azure_verifier: AzureVerifier,
}

impl Machine {
    /// An ordinary machine of this cloud, named `worker-1`, with every kind of address.
    pub fn example(cloud: Cloud) -> Self {
        let uuid = "5f3c1a9e-7b24-4d08-9c61-2e8a40d7b913";
        let (id, kind, region, zone) = match cloud {
            Cloud::Aws => ("i-0123456789abcdef0", "m5.large", "eu-west-1", "eu-west-1b"),
            Cloud::Azure => (uuid, "Standard_D2s_v5", "westeurope", "2"),
            Cloud::DigitalOcean => ("412345678", "", "ams3", ""),
            Cloud::Gce => ("9876543210987654321", "e2-medium", "europe-west4", "europe-west4-a"),
            Cloud::Hetzner => ("51234567", "", "eu-central", "fsn1-dc14"),
            Cloud::Linode => ("61234567", "g6-standard-2", "nl-ams", ""),
            Cloud::Metal => ("", "", "", ""),
            Cloud::OpenStack => (uuid, "m1.medium", "", "nova"),
            Cloud::Scaleway => (uuid, "PRO2-XS", "fr-par", "fr-par-2"),
        };
        Self {
            id: id.into(),
            name: "worker-1".into(),
            kind: kind.into(),
            region: region.into(),
            zone: zone.into(),
            private_ipv4: Some(Ipv4Addr::new(10, 77, 0, 11)),
            public_ipv4: Some(Ipv4Addr::new(198, 51, 100, 7)),
            ipv6: Some(Ipv6Addr::new(0x2001, 0xdb8, 0, 7, 0, 0, 0, 1)),
            mac: "0a:1b:2c:3d:4e:5f".into(),
            domains: None,
            lifecycle_state: None,
            group: "nodes.example.com".into(),
            hook: None,
            is_held_at_hook: false,
            ipv6_prefixes: Vec::new(),
            denied_actions: Vec::new(),
            user_data: None,
            times_not_found: 0,
            times_unnamed: 0,
            azure_verifier: AzureVerifier::Current,
        }
    }

    /// AWS: its name in EC2's API, which the [`domains`](Self::domains) do not change.
    pub fn private_dns_name(&self) -> String {
        format!("{}.{}.compute.internal", self.first_label(), self.region)
    }

    /// AWS: how both its host name and its private DNS name start.
    pub(super) fn first_label(&self) -> String {
        self.private_ipv4.map_or(self.id.clone(), |address| format!("ip-{address}").replace('.', "-"))
    }

    /// A tree like `/sys/class/net`, in which a bridge and an enslaved card share the address of `ens5`.
    pub(super) fn write_interfaces(&self, directory: &Path) -> Result<()> {
        for (name, mac, entries) in [
            ("br0", self.mac.as_str(), &[][..]),
            ("enP1s1", &self.mac, &["device", "master"]),
            ("ens5", &self.mac, &["device"]),
            ("ens6", "02:00:00:00:00:06", &["device"]),
        ] {
            let interface = directory.join(name);
            fs::create_dir_all(&interface)?;
            fs::write(interface.join("address"), format!("{mac}\n"))?;
            entries.iter().try_for_each(|entry| fs::create_dir(interface.join(entry)))?;
        }
        Ok(())
    }
}

/// How most services spell an address that a machine lacks.
pub(super) fn or_empty(address: Option<impl ToString>) -> String {
    address.map(|address| address.to_string()).unwrap_or_default()
}
