//! The address plan. Every cluster has a network namespace of its own, so all of them use the same one.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};

/// The bridge: the nodes' default gateway, and the address of the cluster's servers. It has no route onward.
pub(super) const GATEWAY: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 1);

/// `registry.k8s.io` has its own port 443, so that it stays up while the file server is down.
pub(super) const PUBLIC_REGISTRY: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 2);

/// kOps' nodes expect their API server on port 443 too.
pub(super) const BALANCER: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 3);

pub(super) const API_HOST: &str = "api.test";
pub(super) const API_PORT: u16 = 6443;
pub(super) const TOKEN_WEBHOOK_PORT: u16 = 21362;
pub(super) const FILES_HOST: &str = "files.test";
pub(super) const REGISTRY_HOST: &str = "registry.test";
pub(super) const REGISTRY_PORT: u16 = 5000;
pub(super) const PUBLIC_REGISTRY_HOST: &str = "registry.k8s.io";
pub(super) const KUBERNETES_HOST: &str = "dl.k8s.io";
pub(super) const GITHUB_HOST: &str = "github.com";
pub(super) const GITHUB_ASSETS_HOST: &str = "release-assets.githubusercontent.com";

/// The names that the file server answers to.
pub(super) const WEB_HOSTS: [&str; 4] = [FILES_HOST, KUBERNETES_HOST, GITHUB_HOST, GITHUB_ASSETS_HOST];

/// A node's number in its cluster, which decides its addresses.
#[derive(Clone, Copy)]
pub(super) struct NodeNumber(u8);

impl NodeNumber {
    pub(super) fn new(index: usize) -> Result<Self> {
        u8::try_from(index).ok().filter(|index| *index < 240).map(Self).context("a cluster holds at most 240 nodes")
    }

    pub(super) fn address(self) -> Ipv4Addr {
        Ipv4Addr::new(10, 77, 0, 11 + self.0)
    }

    /// Fixed, so that the gateway's neighbour cache stays right across a reboot.
    pub(super) fn mac(self) -> String {
        format!("02:77:00:00:00:{:02x}", self.0)
    }

    pub(super) fn bridge_port(self) -> String {
        format!("node{}", self.0)
    }

    pub(super) fn pod_subnet(self) -> String {
        format!("10.244.{}.0/24", self.0)
    }

    pub(super) fn hosts_file(self, name: &str) -> String {
        let (address, web) = (self.address(), WEB_HOSTS.join(" "));
        format!(
            "127.0.0.1 localhost\n::1 localhost\n{address} {name}\n\
             {GATEWAY} {API_HOST} {REGISTRY_HOST} {web}\n{PUBLIC_REGISTRY} {PUBLIC_REGISTRY_HOST}\n"
        )
    }
}

/// The `nth` address of an IPv4 range such as `10.96.0.0/12`.
pub(super) fn nth_address(range: &str, nth: u32) -> Result<Ipv4Addr> {
    let address = || {
        let (base, prefix) = range.split_once('/')?;
        let host_bits = u32::MAX.checked_shr(prefix.parse().ok()?)?;
        (nth < host_bits).then_some(Ipv4Addr::from_bits((base.parse::<Ipv4Addr>().ok()?.to_bits() & !host_bits) | nth))
    };
    address().with_context(|| format!("{range} is not an IPv4 range with room for {nth} hosts, such as 10.96.0.0/12"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_count_from_the_start_of_the_range() {
        assert_eq!(nth_address("10.96.0.0/12", 10).unwrap(), Ipv4Addr::new(10, 96, 0, 10));
        assert_eq!(nth_address("172.20.3.200/25", 1).unwrap(), Ipv4Addr::new(172, 20, 3, 129));
        for range in ["10.96.0.0", "10.96.0.0/29", "10.96.0.0/40", "fd00::/108"] {
            assert!(nth_address(range, 10).is_err(), "{range}");
        }
    }
}
