//! Finds units that require one which the config masks or disables, and aliases that take another unit's name.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_plan::Wanted;
use nodeup_types::UnitName;

use super::source::{Assignment, Unit};
use crate::renderer::{AGENT_UNIT, Renderer};

pub(super) fn check(renderer: &mut Renderer<'_>, units: &BTreeMap<&UnitName, Unit<'_>>) {
    let wanted: BTreeMap<&str, Wanted> =
        renderer.plan.units.iter().map(|(name, unit)| (name.as_str(), unit.wanted)).collect();
    let given: BTreeSet<&str> = units.values().filter(|unit| unit.has_file).map(|unit| unit.name.as_str()).collect();
    let of_any_role: BTreeSet<&str> = renderer.settings.hooks.iter().map(|hook| hook.name.as_str()).collect();
    let problems = &mut *renderer.problems;
    for unit in units.values().filter(|unit| unit.is_enabled) {
        let (name, mut seen) = (unit.name, BTreeSet::new());
        // The list is reversed because the hook's own keys come last, and they have the most exact origins.
        let needs = unit.names("Unit", &["Requires", "Requisite", "BindsTo"]).into_iter().rev();
        for Assignment { value: needed, location } in needs.filter(|needed| seen.insert(needed.value)) {
            match wanted.get(needed) {
                _ if needed == name.as_str() => {
                    location.warn("systemd ignores a unit's dependency on itself", "remove it", problems);
                }
                Some(Wanted::Masked) => {
                    let cause = format!("{name} cannot start, since it requires {needed}, which the config masks");
                    location.error(cause, "remove the one or the other", problems);
                }
                Some(Wanted::Disabled) => {
                    let cause = format!("{name} starts {needed}, which the config turns off, and stops along with it");
                    location.warn(cause, "remove the one or the other", problems);
                }
                None if of_any_role.contains(needed) && !given.contains(needed) => {
                    let cause = format!("{name} requires {needed}, which is a hook of other roles only");
                    location.warn(cause, "give both the same `roles`", problems);
                }
                _ => {}
            }
        }
        for Assignment { value: alias, location } in unit.names("Install", &["Alias"]) {
            if alias != name.as_str() && (wanted.contains_key(alias) || alias == AGENT_UNIT) {
                location.error(format!("the alias would take the place of {alias}"), "choose another name", problems);
            }
        }
    }
}
