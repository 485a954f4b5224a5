//! What is running on the machine now, as `/run` and `/proc` show it.

use nodeup_types::{NodePath, UnitName};

use crate::Root;

pub fn running_units(root: &Root) -> Vec<UnitName> {
    let links = root.list(&NodePath::fixed("/run/systemd/units"));
    links.iter().filter_map(|link| link.name().strip_prefix("invocation:")?.parse().ok()).collect()
}

/// Looks for the link that systemd keeps for each running unit, which needs no call to systemd.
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

/// The words of the command of the process with this name. A process in a container does not count.
pub fn command_line(root: &Root, name: &str) -> Option<Vec<String>> {
    let is_it = |process: &NodePath| {
        let status = root.text(&process.join("status")).unwrap_or_default();
        let field = |key: &str| status.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default().trim();
        // A process has one ID in each PID namespace that it is in.
        field("Name:") == name && !field("NSpid:").contains(char::is_whitespace)
    };
    let text = root.text(&root.list(&NodePath::fixed("/proc")).into_iter().find(is_it)?.join("cmdline"))?;
    Some(text.strip_suffix('\0')?.split('\0').map(str::to_owned).collect())
}

/// Returns the kernel's ID of the current boot, or None beneath `--root`.
pub fn boot_id(root: &Root) -> Option<String> {
    let id = root.text(&NodePath::fixed("/proc/sys/kernel/random/boot_id"))?;
    root.is_machine().then(|| id.trim().to_owned())
}
