//! The node keeps the programs that it has, so that a take-over downloads nothing.

use nodeup_cluster::Node;
use nodeup_host::{Root, facts};
use nodeup_plan::Facts;
use nodeup_types::{NodePath, Version};

use crate::draft::Draft;
use crate::found::{Found, program_of};

/// Returns the kubelet's version, if that is known.
pub(crate) fn describe(found: &Found<'_>, facts: &Facts, node: Option<&Node>, draft: &mut Draft) -> Option<Version> {
    let root = found.root;
    let kubelet = program_of(Some(&found.kubelet), "kubelet");
    let version = version_of(root, kubelet.as_ref().or(facts.kubelet_path.as_ref()), &["kubelet"]);
    let version = version.or_else(|| node?.kubelet_version.clone());
    add("kubelet", version.as_ref(), keeps(root, kubelet, &facts.kubelet_path, draft), draft);

    let containerd = program_of(found.containerd.as_ref(), "containerd");
    let program = containerd.as_ref().or(facts.containerd_path.as_ref());
    let own_version = version_of(root, program, &["containerd.io", "containerd"]);
    add("containerd", own_version.as_ref(), keeps(root, containerd, &facts.containerd_path, draft), draft);

    draft.set(&["runc", "install"], false);
    draft.set(&["cni", "install"], false);
    version
}

fn add(section: &str, version: Option<&Version>, is_kept: bool, draft: &mut Draft) {
    match version {
        Some(version) => draft.set(&[section, "version"], version.to_string()),
        None => draft.note(format!("add `{section}.version`, which `{section} --version` prints on the node")),
    }
    if is_kept {
        let why = "With this, the node keeps the program that it has. Without it, nodeup installs and upgrades it.";
        draft.explain(&[section, "install"], false, why);
    }
}

/// Whether `install: false` leads to the program that the service runs. It leads to the `first` one in the usual places.
fn keeps(root: &Root, used: Option<NodePath>, first: &Option<NodePath>, draft: &mut Draft) -> bool {
    let Some(used) = used else { return true };
    let is_first = first.as_ref().is_some_and(|first| root.follow(first) == root.follow(&used));
    if !is_first {
        let name = used.name();
        draft.note(format!("nodeup would not find {used} as the machine's own {name}, so it installs that version"));
    }
    is_first
}

/// Beneath `--root` no program is run, and only dpkg's records tell.
fn version_of(root: &Root, program: Option<&NodePath>, packages: &[&str]) -> Option<Version> {
    if root.is_machine() {
        return facts::version_of(program?);
    }
    let records = root.text(&NodePath::fixed("/var/lib/dpkg/status"));
    let records = records.filter(|_| program.is_some_and(|path| path.beneath("/usr/bin").is_some()))?;
    records.split("\n\n").find_map(|record| {
        let field = |name: &str| record.lines().find_map(|line| line.strip_prefix(name));
        let is_it = packages.contains(&field("Package: ")?) && field("Status: ")?.ends_with(" installed");
        Version::find_in(field("Version: ").filter(|_| is_it)?)
    })
}
