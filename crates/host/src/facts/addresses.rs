//! The IP addresses of the machine's interfaces and of its host name.

use std::net::{IpAddr, Ipv6Addr};
use std::process::Command;

use nodeup_plan::Facts;

const LOOKUP_SECONDS: &str = "2";

/// Resolves the host name if `/etc/hosts` lacks it. This runs getent, because a static binary cannot use NSS.
pub fn look_up_host_addresses(facts: &mut Facts) {
    if facts.measured && facts.host_addresses.is_empty() {
        let output = Command::new("timeout").args([LOOKUP_SECONDS, "getent", "ahosts", &facts.hostname]).output();
        let table = output.map(|output| output.stdout).unwrap_or_default();
        facts.host_addresses = listed_addresses("STREAM", &String::from_utf8_lossy(&table));
    }
}

/// Returns the address of each line that has `word` in a later column, in a table such as `/etc/hosts`.
pub(super) fn listed_addresses(word: &str, table: &str) -> Vec<IpAddr> {
    let address = |line: &str| {
        let mut words = line.split('#').next()?.split_whitespace();
        let address = words.next()?.parse::<IpAddr>().ok()?;
        words.any(|other| other.eq_ignore_ascii_case(word)).then_some(address)
    };
    table.lines().filter_map(address).collect()
}

/// The IPv6 addresses that are temporary, in conflict, deprecated, or not yet checked for a conflict.
pub(super) fn unstable_addresses(if_inet6: &str) -> Vec<Ipv6Addr> {
    const FLAGS: u32 = 0x01 | 0x08 | 0x20 | 0x40;
    let unstable = |line: &str| {
        let mut words = line.split_whitespace();
        let (address, flags) = (u128::from_str_radix(words.next()?, 16), u32::from_str_radix(words.nth(3)?, 16));
        (flags.ok()? & FLAGS != 0).then_some(address.ok()?.into())
    };
    if_inet6.lines().filter_map(unstable).collect()
}

/// Returns each usable address with its interface's name, in the order in which the kernel created the interfaces.
pub(super) fn interface_addresses(unstable: &[Ipv6Addr]) -> Vec<(String, IpAddr)> {
    let mut addresses = Vec::new();
    for entry in nix::ifaddrs::getifaddrs().into_iter().flatten() {
        let v4 =
            entry.address.and_then(|address| Some(address.as_sockaddr_in()?.ip())).filter(|ip| !ip.is_link_local());
        let v6 = entry
            .address
            .and_then(|address| Some(address.as_sockaddr_in6()?.ip()))
            .filter(|ip| !ip.is_unicast_link_local() && !unstable.contains(ip));
        if let Some(address) = v4.map(IpAddr::V4).or(v6.map(IpAddr::V6)).filter(|address| !address.is_loopback()) {
            addresses.push((entry.interface_name, address));
        }
    }
    addresses.sort_by_cached_key(|(name, _)| nix::net::if_::if_nametoindex(name.as_str()).unwrap_or(u32::MAX));
    addresses
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_name_is_looked_up_in_the_hosts_file_first() {
        let addresses = listed_addresses("a", "10.0.0.1 b # a\n10.0.0.2 a.test A\n::2\ta\n");
        assert_eq!(addresses, ["10.0.0.2", "::2"].map(|text| text.parse::<IpAddr>().unwrap()));
    }
}
