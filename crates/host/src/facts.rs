//! Reads the facts of a machine, or of a tree that stands for one.

use std::net::{IpAddr, Ipv6Addr};
use std::process::Command;

use nix::sys::statvfs::{FsFlags, statvfs};
use nodeup_plan::{Facts, HOSTS_FILE, UNIT_SEARCH_PATH};
use nodeup_types::{NodePath, UnitName, Version};

use crate::{Accounts, Error, Found, Owner, Root, kernel, mounts};

const CAP_SYS_RESOURCE: u32 = 24;
const LOOKUP_SECONDS: &str = "2";
const NETWORKD_SIGNS: [&str; 2] =
    ["/etc/systemd/system/multi-user.target.wants/systemd-networkd.service", "/run/systemd/netif/state"];
/// The OS's own places come first.
const PROGRAM_PATH: [&str; 7] =
    ["/usr/bin", "/usr/sbin", "/bin", "/sbin", "/usr/local/bin", "/usr/local/sbin", "/opt/bin"];

/// `is_ours` tells nodeup's own files from the OS's. No large program is run; see [`version_of`].
pub fn gather(root: &Root, is_ours: &dyn Fn(&NodePath) -> bool) -> Result<Facts, Error> {
    let text = |path: &'static str| root.text(&NodePath::fixed(path));
    let machine = std::env::consts::ARCH;
    let units = UNIT_SEARCH_PATH.map(|directory| NodePath::fixed(directory).join("containerd.service"));
    let mut facts = Facts {
        architecture: machine.parse().map_err(|invalid| Error::Failed(format!("{invalid}")))?,
        containerd_path: find_program(root, "containerd", is_ours),
        containerd_unit: units.into_iter().find(|path| root.exists(path) && !is_ours(path)),
        kubelet_path: find_program(root, "kubelet", is_ours),
        // netplan starts it without enabling it.
        systemd_networkd: is_running(root, "systemd-networkd.service")
            || NETWORKD_SIGNS
                .iter()
                .any(|path| root.inspect(&NodePath::fixed(path)).is_ok_and(|found| found.is_some())),
        firewalld: is_enabled(root, "firewalld.service"),
        measured: root.is_machine(),
        ..Facts::default()
    };
    if let Some(release) = text("/etc/os-release").or_else(|| text("/usr/lib/os-release")) {
        (facts.os_id, facts.os_version_id) = distribution(&release);
        facts.os_id_like = release_field(&release, "ID_LIKE").split_whitespace().map(str::to_owned).collect();
        let resolver = root.locate(&NodePath::fixed("/etc/resolv.conf"))?;
        facts.systemd_resolved = resolver.parent().is_some_and(|directory| directory.ends_with("run/systemd/resolve"))
            || root.exists(&NodePath::fixed("/run/systemd/resolve/resolv.conf"));
    }
    let rules = NodePath::fixed("/etc/udev/rules.d/80-azure-disk.rules");
    facts.azure_disk_rules = root.exists(&rules) && !is_ours(&rules);
    let usual = usual_login(&facts.os_id).to_owned();
    look_up_login(root, &usual, &mut facts);
    if !root.is_machine() {
        // Its /etc/hostname is usually the builder's, or shared by every machine that is made from it.
        return Ok(Facts { hostname: String::new(), ..facts });
    }
    let mounted = mounts::table(root);
    // Once nodeup's own unit has mounted it, that unit is still needed.
    let os_mounts = |path: &str, kind: &str, unit: &str| {
        mounted.iter().any(|mount| mount.path.as_str() == path && mount.kind == kind)
            && !UNIT_SEARCH_PATH.iter().any(|directory| is_ours(&NodePath::fixed(directory).join(unit)))
    };
    let hostname = kernel::hostname();
    let addresses = addresses(&unsteady_addresses(&text("/proc/net/if_inet6").unwrap_or_default()));
    addresses.iter().for_each(|(name, address)| facts.interfaces.entry(name.clone()).or_default().push(*address));
    Ok(Facts {
        host_addresses: listed_addresses(&hostname, &text(HOSTS_FILE).unwrap_or_default()),
        hostname,
        bpf_mounted: os_mounts("/sys/fs/bpf", "bpf", "sys-fs-bpf.mount"),
        cilium_cgroup_mounted: os_mounts("/run/cilium/cgroupv2", "cgroup2", "run-cilium-cgroupv2.mount"),
        read_only_usr: statvfs("/usr").is_ok_and(|usr| usr.flags().contains(FsFlags::ST_RDONLY)),
        // What counts is what PID 1 can pass on to containerd.
        can_lower_oom_score: text("/proc/1/status").is_none_or(|status| has_capability(&status, CAP_SYS_RESOURCE)),
        cgroup_version: if mounted.iter().any(|mount| mount.kind == "cgroup" && mount.path.name() == "memory") {
            1
        } else {
            2
        },
        swap_on: text("/proc/swaps").is_some_and(|swaps| swaps.lines().count() > 1),
        first_ipv6_address: addresses.iter().map(|(_, address)| *address).find(IpAddr::is_ipv6),
        ..facts
    })
}

fn is_enabled(root: &Root, unit: &str) -> bool {
    let found = |directory: &'static str| root.inspect(&NodePath::fixed(directory).join(unit)).ok().flatten();
    let is_masked = matches!(found("/etc/systemd/system"), Some(Found::Link(target)) if target == "/dev/null");
    found("/etc/systemd/system/multi-user.target.wants").is_some() && !is_masked
}

pub fn find_program(root: &Root, name: &str, is_ours: &dyn Fn(&NodePath) -> bool) -> Option<NodePath> {
    let places = PROGRAM_PATH.iter().map(|directory| NodePath::fixed(directory).join(name));
    places.into_iter().find(|path| root.exists(path) && !is_ours(path))
}

/// Runs a program of the machine's, which can take seconds from a cold disk.
pub fn version_of(program: &NodePath) -> Option<Version> {
    let output = Command::new(program.as_str()).arg("--version").output().ok()?;
    Version::find_in(&String::from_utf8_lossy(&output.stdout))
}

pub fn running_units(root: &Root) -> Vec<UnitName> {
    let links = root.list(&NodePath::fixed("/run/systemd/units"));
    links.iter().filter_map(|link| link.name().strip_prefix("invocation:")?.parse().ok()).collect()
}

/// By the link that systemd keeps for each unit that is running.
pub fn is_running(root: &Root, unit: &str) -> bool {
    let link = NodePath::fixed("/run/systemd/units").join(format!("invocation:{unit}"));
    root.is_machine() && root.inspect(&link).is_ok_and(|found| found.is_some())
}

/// Whether containerd or the kubelet is running.
pub fn is_live(root: &Root) -> bool {
    ["containerd.service", "kubelet.service"].iter().any(|unit| is_running(root, unit))
}

/// Whether a shim is running, which keeps its containers alive without containerd.
pub fn has_containers(root: &Root) -> bool {
    let mut names = root.list(&NodePath::fixed("/proc")).into_iter().filter_map(|entry| root.text(&entry.join("comm")));
    names.any(|name| name.starts_with("containerd-shim"))
}

/// Differs for each boot of the machine.
pub fn boot_id(root: &Root) -> Option<String> {
    let id = root.text(&NodePath::fixed("/proc/sys/kernel/random/boot_id")).filter(|_| root.is_machine())?;
    Some(id.trim().to_owned())
}

fn release_field(os_release: &str, name: &str) -> String {
    let value = os_release.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
    value.unwrap_or_default().trim().trim_matches(['"', '\'']).to_owned()
}

fn distribution(os_release: &str) -> (String, String) {
    let field = |name: &str| release_field(os_release, name);
    let id =
        if field("ID") == "fedora" && field("VARIANT_ID") == "coreos" { "fedora-coreos".into() } else { field("ID") };
    (id, field("VERSION_ID"))
}

/// Takes the account of this name for the one that people log in with, or else the only person's.
pub fn look_up_login(root: &Root, name: &str, facts: &mut Facts) {
    if let Some([user, gid, home]) = login(&root.text(&NodePath::fixed("/etc/passwd")).unwrap_or_default(), name) {
        let owner = Owner { user: 0, group: gid.parse().unwrap_or_default() };
        (facts.login_user, facts.login_group, facts.login_home) = (user, Accounts::read(root).names(owner).1, home);
    }
}

fn usual_login(os_id: &str) -> &str {
    match os_id {
        "debian" => "admin",
        "rhel" | "amzn" => "ec2-user",
        "flatcar" | "fedora-coreos" => "core",
        other => other,
    }
}

/// Its name, group ID and home.
fn login(passwd: &str, usual: &str) -> Option<[String; 3]> {
    let accounts: Vec<[&str; 7]> =
        passwd.lines().filter_map(|line| line.split(':').collect::<Vec<_>>().try_into().ok()).collect();
    let is_person = |[_, _, uid, .., shell]: &&[&str; 7]| {
        uid.parse().is_ok_and(|uid: u32| (1000..60000).contains(&uid)) && shell.ends_with("sh")
    };
    let people: Vec<_> = accounts.iter().filter(is_person).collect();
    let only = people.first().copied().filter(|_| people.len() == 1);
    let [name, _, _, gid, _, home, _] = accounts.iter().find(|[name, ..]| *name == usual).or(only)?;
    Some([name, gid, home].map(|field| (*field).to_owned()))
}

/// For a host name that `/etc/hosts` lacks. By getent, since a static binary cannot use the machine's name services.
pub fn look_up_host_addresses(facts: &mut Facts) {
    if facts.measured && facts.host_addresses.is_empty() {
        let output = Command::new("timeout").args([LOOKUP_SECONDS, "getent", "ahosts", &facts.hostname]).output();
        let table = output.map(|output| output.stdout).unwrap_or_default();
        facts.host_addresses = listed_addresses("STREAM", &String::from_utf8_lossy(&table));
    }
}

/// The addresses of the lines that have this word after their address.
fn listed_addresses(word: &str, table: &str) -> Vec<IpAddr> {
    let address = |line: &str| {
        let mut words = line.split('#').next()?.split_whitespace();
        words.next()?.parse::<IpAddr>().ok().filter(|_| words.any(|other| other.eq_ignore_ascii_case(word)))
    };
    table.lines().filter_map(address).collect()
}

fn has_capability(status: &str, capability: u32) -> bool {
    let set = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("CapBnd:")?.trim(), 16).ok());
    set.is_none_or(|set| set >> capability & 1 == 1)
}

/// The IPv6 addresses that are temporary, in conflict, deprecated, or not yet checked for a conflict.
fn unsteady_addresses(if_inet6: &str) -> Vec<Ipv6Addr> {
    const FLAGS: u32 = 0x01 | 0x08 | 0x20 | 0x40;
    let unsteady = |line: &str| {
        let mut words = line.split_whitespace();
        let (address, flags) = (u128::from_str_radix(words.next()?, 16), u32::from_str_radix(words.nth(3)?, 16));
        (flags.ok()? & FLAGS != 0).then_some(address.ok()?.into())
    };
    if_inet6.lines().filter_map(unsteady).collect()
}

/// Each with its interface, in the order in which the kernel made those.
fn addresses(unsteady: &[Ipv6Addr]) -> Vec<(String, IpAddr)> {
    let mut addresses = Vec::new();
    for entry in nix::ifaddrs::getifaddrs().into_iter().flatten() {
        let v4 =
            entry.address.and_then(|address| Some(address.as_sockaddr_in()?.ip())).filter(|ip| !ip.is_link_local());
        let v6 = entry
            .address
            .and_then(|address| Some(address.as_sockaddr_in6()?.ip()))
            .filter(|ip| !ip.is_unicast_link_local() && !unsteady.contains(ip));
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
    fn the_login_is_the_usual_account_or_the_only_person() {
        let passwd =
            "root:x:0:0::/root:/bin/bash\nsvc:x:1001:1::/:/sbin/nologin\nann:x:1000:100::/home/ann:/bin/bash\n";
        assert_eq!(login(passwd, "ubuntu").unwrap(), ["ann", "100", "/home/ann"]);
        let passwd = format!("{passwd}admin:x:1002:1002::/home/admin:/bin/sh\n");
        assert_eq!(login(&passwd, usual_login("debian")).unwrap()[0], "admin");
        assert_eq!(login(&passwd, "ubuntu"), None);
    }

    #[test]
    fn the_host_name_is_looked_up_in_the_hosts_file_first() {
        let addresses = listed_addresses("a", "10.0.0.1 b # a\n10.0.0.2 a.test A\n::2\ta\n");
        assert_eq!(addresses, ["10.0.0.2", "::2"].map(|text| text.parse::<IpAddr>().unwrap()));
    }

    #[test]
    fn fedora_coreos_is_told_from_fedora() {
        assert_eq!(
            distribution("ID=fedora\nVERSION_ID=42\nVARIANT_ID=coreos\n"),
            ("fedora-coreos".into(), "42".into())
        );
        assert_eq!(distribution("VERSION_ID=\"9.6\"\nID_LIKE=rhel\nID=\"rocky\"\n"), ("rocky".into(), "9.6".into()));
    }
}
