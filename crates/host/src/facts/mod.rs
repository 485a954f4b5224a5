//! Reads the facts of the running machine, or of the directory given with `--root`.

mod addresses;
mod login;
mod running;

use std::net::IpAddr;
use std::process::Command;

use nix::sys::statvfs::{FsFlags, statvfs};
use nodeup_plan::{Facts, HOSTS_FILE, UNIT_SEARCH_PATH};
use nodeup_types::{NodePath, Version};

pub use self::addresses::look_up_host_addresses;
use self::addresses::{interface_addresses, listed_addresses, unstable_addresses};
use self::login::default_login;
pub use self::login::look_up_login;
pub use self::running::{boot_id, command_line, has_containers, is_live, is_running, running_units};
use crate::{Error, Found, Root, kernel, mounts};

const CAP_SYS_RESOURCE: u32 = 24;
const NETWORKD_FILES: [&str; 2] =
    ["/etc/systemd/system/multi-user.target.wants/systemd-networkd.service", "/run/systemd/netif/state"];
/// Where programs are looked for. The OS's own directories come first.
const PROGRAM_PATH: [&str; 7] =
    ["/usr/bin", "/usr/sbin", "/bin", "/sbin", "/usr/local/bin", "/usr/local/sbin", "/opt/bin"];

/// `is_ours` says whether nodeup wrote a file. This runs no large program, so versions are left to [`version_of`].
pub fn gather(root: &Root, is_ours: &dyn Fn(&NodePath) -> bool) -> Result<Facts, Error> {
    let text = |path: &'static str| root.text(&NodePath::fixed(path));
    let machine = std::env::consts::ARCH;
    let units = UNIT_SEARCH_PATH.map(|directory| NodePath::fixed(directory).join("containerd.service"));
    let mut facts = Facts {
        architecture: machine.parse().map_err(|invalid| Error::Failed(format!("{invalid}")))?,
        containerd_path: find_program(root, "containerd", is_ours),
        containerd_unit: units.into_iter().find(|path| root.exists(path) && !is_ours(path)),
        kubelet_path: find_program(root, "kubelet", is_ours),
        // netplan starts systemd-networkd without enabling it.
        systemd_networkd: is_running(root, "systemd-networkd.service")
            || NETWORKD_FILES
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
    let default = default_login(&facts.os_id).to_owned();
    look_up_login(root, &default, &mut facts);
    if !root.is_machine() {
        // An image's /etc/hostname is usually the builder's, or is shared by every machine that boots from the image.
        return Ok(Facts { hostname: String::new(), ..facts });
    }
    let mounted = mounts::table(root);
    // A mount that comes from nodeup's own unit does not count, because that unit is still needed.
    let os_mounts = |path: &str, kind: &str, unit: &str| {
        mounted.iter().any(|mount| mount.path.as_str() == path && mount.kind == kind)
            && !UNIT_SEARCH_PATH.iter().any(|directory| is_ours(&NodePath::fixed(directory).join(unit)))
    };
    let has_cgroup_v1 = mounted.iter().any(|mount| mount.kind == "cgroup" && mount.path.name() == "memory");
    let hostname = kernel::hostname();
    let addresses = interface_addresses(&unstable_addresses(&text("/proc/net/if_inet6").unwrap_or_default()));
    addresses.iter().for_each(|(name, address)| facts.interfaces.entry(name.clone()).or_default().push(*address));
    Ok(Facts {
        host_addresses: listed_addresses(&hostname, &text(HOSTS_FILE).unwrap_or_default()),
        hostname,
        bpf_mounted: os_mounts("/sys/fs/bpf", "bpf", "sys-fs-bpf.mount"),
        cilium_cgroup_mounted: os_mounts("/run/cilium/cgroupv2", "cgroup2", "run-cilium-cgroupv2.mount"),
        read_only_usr: statvfs("/usr").is_ok_and(|usr| usr.flags().contains(FsFlags::ST_RDONLY)),
        // What counts is what PID 1 can pass on to containerd.
        can_lower_oom_score: text("/proc/1/status").is_none_or(|status| has_capability(&status, CAP_SYS_RESOURCE)),
        cgroup_version: if has_cgroup_v1 { 1 } else { 2 },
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

/// Runs `PROGRAM --version`, which can take seconds from a cold disk.
pub fn version_of(program: &NodePath) -> Option<Version> {
    let output = Command::new(program.as_str()).arg("--version").output().ok()?;
    Version::find_in(&String::from_utf8_lossy(&output.stdout))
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

fn has_capability(status: &str, capability: u32) -> bool {
    let set = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("CapBnd:")?.trim(), 16).ok());
    set.is_none_or(|set| set >> capability & 1 == 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fedora_coreos_is_told_from_fedora() {
        assert_eq!(
            distribution("ID=fedora\nVERSION_ID=42\nVARIANT_ID=coreos\n"),
            ("fedora-coreos".into(), "42".into())
        );
        assert_eq!(distribution("VERSION_ID=\"9.6\"\nID_LIKE=rhel\nID=\"rocky\"\n"), ("rocky".into(), "9.6".into()));
    }
}
