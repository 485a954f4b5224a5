//! Decides whether containerd can start ahead of the rest of a new machine's plan.
//!
//! containerd looks at its runtimes, snapshotters and plugins once, and runs on without those that fail. So it goes
//! ahead only where the plan gives it nothing that may depend on another file or unit, or on a kernel module
//! other than `overlay`.

use std::collections::BTreeSet;

use nodeup_plan::{CONTAINERD_UNIT, ContainerdConfig, Definitions, Goal, PULLS_IN, Plan, Stage, is_read_by_systemd};
use nodeup_types::{NodePath, UnitName};

use super::order::Order;
use crate::changeset::Changeset;
use crate::file_changes::{Desired, Edit};

const OWN_DIRECTORY: &str = "/etc/containerd";
const DEFAULT_NR_OPEN: u64 = 1 << 20;

/// None if containerd has to wait for the commit. They are its inputs, the files that its config names, and the
/// programs and directories of the plan. Others wait, since one such as `resolv.conf` might break a download.
pub(crate) fn paths_to_write_early(
    plan: &Plan,
    changeset: &Changeset,
    config: &ContainerdConfig,
) -> Option<BTreeSet<NodePath>> {
    let (definitions, edits) = (&changeset.units.observed.definitions, &changeset.files.edits);
    let containerd = definitions.get(&UnitName::fixed(CONTAINERD_UNIT)).filter(|unit| unit.goal == Goal::Run)?;
    let file_of = |edit: &Edit| plan.files.get(edit.archive.as_ref().unwrap_or(&edit.change.path));
    let is_on_its_way = |edit: &Edit| {
        file_of(edit).and_then(|file| file.content.download()).is_some_and(|name| changeset.downloads.contains(name))
    };
    let config_text: String = config.files().map(ToString::to_string).collect();
    let is_needed = |edit: &&Edit| {
        let path = &edit.change.path;
        // A program may be the runtime, or one that the runtime runs.
        let is_program = matches!(&edit.desired, Desired::File(file) if file.mode.bits() & 0o111 != 0);
        containerd.inputs.contains(path)
            || config_text.contains(path.as_str())
            || path.beneath(OWN_DIRECTORY).is_some()
            || matches!(edit.desired, Desired::Directory(_))
            || (is_program && !is_on_its_way(edit))
    };
    let can_be_written = |edit: &&Edit| {
        // A private CA, for one, counts only once a command has rebuilt the trust store.
        let sets_off_a_command = file_of(edit).is_some_and(|file| !file.on_change.is_empty());
        !is_on_its_way(edit) && !edit.unlinks && !sets_off_a_command && !is_read_by_systemd(&edit.change.path)
    };
    let needed = Vec::from_iter(edits.iter().filter(is_needed));
    let can_go_ahead = changeset.prerequisites.effects().is_empty()
        && has_only_standard_parts(config)
        && containerd.file.value("Service", "LimitNOFILE").is_none_or(needs_no_sysctl)
        && !plan.files.keys().any(configures_a_part)
        && !is_preceded(plan, definitions)
        && needed.iter().all(can_be_written);
    can_go_ahead.then(|| needed.iter().map(|edit| edit.change.path.clone()).collect())
}

/// systemd silently lowers a limit on open files to `fs.nr_open`, which the config may be about to raise.
fn needs_no_sysctl(limit: &str) -> bool {
    limit.split(':').all(|count| count.parse().is_ok_and(|count: u64| count <= DEFAULT_NR_OPEN))
}

/// Whether a file is for an NRI plugin, or may hold options for the module `overlay`.
fn configures_a_part(path: &NodePath) -> bool {
    path.ancestors().any(|directory| matches!(directory.name(), "nri" | "modprobe.d"))
}

/// Those are runc, overlayfs, and NRI's usual directory.
fn has_only_standard_parts(config: &ContainerdConfig) -> bool {
    let tables = config.each(&["containerd", "runtimes"]).filter_map(|it| it.as_table_like());
    let of_runc = config.each(&["containerd", "runtimes", "runc", "snapshotter"]);
    let mut snapshotters =
        of_runc.chain(config.each(&["snapshotter"])).chain(config.each(&["containerd", "snapshotter"]));
    tables.flat_map(|it| it.iter()).all(|(name, _)| name == "runc")
        && snapshotters.all(|it| matches!(it.as_str(), Some("" | "overlayfs")))
        && config.files().all(|file| !file.contains_key("proxy_plugins"))
        && config.plugin(&["plugin_path"]).is_none()
}

/// Whether a script or a unit of the plan may come before containerd, or start with it.
fn is_preceded(plan: &Plan, definitions: &Definitions) -> bool {
    let containerd = UnitName::fixed(CONTAINERD_UNIT);
    let earlier = Order::of(definitions).up_to([containerd.clone()], &BTreeSet::new());
    let pulled_in = definitions.get(&containerd).map(|unit| unit.file.units("Unit", &PULLS_IN)).unwrap_or_default();
    let precedes = |name: &UnitName| {
        let Some(file) = definitions.get(name).map(|unit| &unit.file) else { return false };
        // systemd orders a mount, a socket or a unit of the early boot before every service.
        let is_ordinary =
            matches!(name.kind(), "service" | "timer") && file.value("Unit", "DefaultDependencies").is_none();
        let comes_with_it = file.units("Install", &["WantedBy", "RequiredBy"]).contains(&containerd);
        !is_ordinary || comes_with_it || earlier.contains(name) || pulled_in.contains(name)
    };
    plan.scripts.iter().any(|script| script.stage == Stage::BeforeContainerd)
        || plan.units.keys().filter(|name| **name != containerd).any(precedes)
}
