//! The node's addresses, for `--node-ip`.

use std::net::IpAddr;

use nodeup_plan::Facts;
use nodeup_types::Invalid;

use crate::settings::Cluster;

pub(super) fn listed(addresses: &[IpAddr]) -> String {
    addresses.iter().map(IpAddr::to_string).collect::<Vec<_>>().join(",")
}

/// Returns the interface's first address of each family in the cluster's networks, in their order. If the config names
/// no networks, IPv4 is preferred.
pub(super) fn of_interface(name: &str, cluster: &Cluster, facts: &Facts) -> Result<String, Invalid> {
    let Some(addresses) = facts.interfaces.get(name).filter(|addresses| !addresses.is_empty()) else {
        let others: Vec<&str> = facts.interfaces.keys().map(String::as_str).collect();
        let remedy = format!("bring it up, or name one that has: {}", others.join(", "));
        return Err(Invalid::new(format!("the interface {name} has no address"), remedy));
    };
    let mut families: Vec<bool> = cluster.networks.iter().map(|network| !network.contains(':')).collect();
    families.dedup();
    families.truncate(2);
    if families.is_empty() {
        families.push(addresses.iter().any(IpAddr::is_ipv4));
    }
    let first_of = |is_ipv4: bool| {
        addresses.iter().copied().find(|address| address.is_ipv4() == is_ipv4).ok_or_else(|| {
            let family = if is_ipv4 { "IPv4" } else { "IPv6" };
            let cause = format!("the interface {name} has no {family} address, and `cluster.networks` has that family");
            Invalid::new(cause, "give it one, or set `node.address` instead")
        })
    };
    Ok(listed(&families.into_iter().map(first_of).collect::<Result<Vec<_>, _>>()?))
}
