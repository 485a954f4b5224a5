//! Decides whether containerd can start ahead of the rest of a new machine's plan.
//!
//! containerd looks at its runtimes, snapshotters and plugins once, and runs on without those that fail. So it goes
//! ahead only where the plan gives it nothing that may depend on another file, a kernel module or a unit.

use std::collections::BTreeSet;

use nodeup_host::systemd::Status;
use nodeup_plan::{CONTAINERD_UNIT, Change, ContainerdConfig, Definitions, Goal, Plan, Stage, is_read_by_systemd};
use nodeup_types::{NodePath, UnitName};

use super::order::Order;
use crate::changeset::Changeset;
use crate::file_changes::{Desired, Edit};
use crate::observed::Units;
use crate::state::State;

const OWN_DIRECTORY: &str = "/etc/containerd";
/// The keys of `[Unit]` by which starting one unit starts another.
const PULLS_IN: [&str; 4] = ["Wants", "Requires", "BindsTo", "Upholds"];

/// The paths to write before containerd starts, or None if it has to wait. None of them can break a download.
pub(crate) fn containerds_paths(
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
    let is_needed = |edit: &&Edit| {
        let path = &edit.change.path;
        // A program may be the runtime, or one that the runtime runs.
        let is_program = matches!(&edit.desired, Desired::File(file) if file.mode.bits() & 0o111 != 0);
        containerd.inputs.contains(path)
            || path.beneath(OWN_DIRECTORY).is_some()
            || matches!(edit.desired, Desired::Directory(_))
            || (is_program && !is_on_its_way(edit))
    };
    let can_be_written = |edit: &Edit| {
        let sets_off_a_command = file_of(edit).is_some_and(|file| !file.on_change.is_empty());
        !is_on_its_way(edit) && !edit.unlinks && !sets_off_a_command && !is_read_by_systemd(&edit.change.path)
    };
    let can_go_ahead = changeset.prerequisites.effects().is_empty()
        && has_only_runc_and_overlayfs(config)
        && !has_to_wait(plan, definitions)
        && edits.iter().filter(is_needed).all(can_be_written);
    can_go_ahead.then(|| edits.iter().filter(is_needed).map(|edit| edit.change.path.clone()).collect())
}

/// A first run that failed may have started containerd ahead, for a config that has since got something to wait for.
/// These are the changes to restart it for.
pub(super) fn missed_changes(plan: &Plan, units: &Units, state: &State, changes: &[Change]) -> BTreeSet<NodePath> {
    let is_running = units.statuses.get(&UnitName::fixed(CONTAINERD_UNIT)).is_some_and(Status::is_active);
    if !state.has_only_early_units() || !is_running || !has_to_wait(plan, &units.definitions) {
        return BTreeSet::new();
    }
    changes.iter().map(|it| &it.path).filter(|path| is_read_by_systemd(path) || is_for_nri(path)).cloned().collect()
}

fn is_for_nri(path: &NodePath) -> bool {
    path.ancestors().any(|directory| directory.name() == "nri")
}

fn has_only_runc_and_overlayfs(config: &ContainerdConfig) -> bool {
    let tables = config.each(&["containerd", "runtimes"]).filter_map(|it| it.as_table_like());
    let of_runc = config.each(&["containerd", "runtimes", "runc", "snapshotter"]);
    let mut snapshotters =
        of_runc.chain(config.each(&["snapshotter"])).chain(config.each(&["containerd", "snapshotter"]));
    tables.flat_map(|it| it.iter()).all(|(name, _)| name == "runc")
        && snapshotters.all(|it| matches!(it.as_str(), Some("" | "overlayfs")))
        && config.files().all(|file| !file.contains_key("proxy_plugins"))
        && config.plugin(&["plugin_path"]).is_none()
}

/// Whether the plan has an NRI plugin, or a script or a unit that may come before containerd or start with it.
fn has_to_wait(plan: &Plan, definitions: &Definitions) -> bool {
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
    plan.files.keys().any(is_for_nri)
        || plan.scripts.iter().any(|script| script.stage == Stage::BeforeContainerd)
        || plan.units.keys().filter(|name| **name != containerd).any(precedes)
}
