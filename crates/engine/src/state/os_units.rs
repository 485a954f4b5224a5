//! The transitions that let the OS's own units be left as they were found.

use std::collections::BTreeMap;

use nodeup_plan::{Action, Goal, Plan, UnitAction, UnitSource, Wanted};
use nodeup_types::UnitName;

use super::fields::State;
use crate::Purpose;

/// What the plan asks of a unit of the OS's.
fn wanted(plan: &Plan, name: &UnitName) -> Option<Wanted> {
    plan.units.get(name).filter(|unit| matches!(unit.source, UnitSource::Os(_)) && !unit.required).map(|it| it.wanted)
}

impl State {
    /// A unit that a config had stopped runs again once the plan lets it. A rollback stops those that were started.
    pub(crate) fn os_unit_goals(&self, plan: &Plan, purpose: Purpose) -> BTreeMap<&UnitName, Goal> {
        let units = &self.effects.os_units;
        let to_stop = units.started.iter().filter(|_| purpose == Purpose::Rollback).map(|name| (name, Goal::Stop));
        let freed = units.stopped.iter().filter(|(name, _)| !wanted(plan, name).is_some_and(Wanted::is_off));
        to_stop.chain(freed.flat_map(|(_, names)| names).map(|name| (name, Goal::Run))).collect()
    }

    /// Comes before the actions are carried out, and before the plan is recorded.
    pub(crate) fn record_os_unit_actions(&mut self, plan: &Plan, actions: &[UnitAction]) {
        for UnitAction { name, action, .. } in actions {
            let is_new = self.plan.as_ref().is_none_or(|current| wanted(current, name) != wanted(plan, name));
            let units = &mut self.0.effects.os_units;
            match (action, wanted(plan, name)) {
                (Action::Stop, Some(wanted)) if wanted.is_off() => {
                    units.stopped.entry(name.clone()).or_default().insert(name.clone());
                }
                (Action::Start, Some(Wanted::Running)) if is_new => _ = units.started.insert(name.clone()),
                _ => {}
            }
        }
    }

    /// systemd has stopped these `dependents` together with the units of the actions.
    pub(crate) fn record_stopped_dependents(&mut self, actions: &[UnitAction], dependents: &[UnitName]) {
        for action in actions {
            let stopped = self.0.effects.os_units.stopped.entry(action.name.clone());
            stopped.and_modify(|names| names.extend(dependents.iter().cloned()));
        }
    }

    /// The units are now as the plan has them, so what was kept about any others is dropped.
    pub(crate) fn finish_units(&mut self, plan: &Plan) {
        let units = &mut self.0.effects.os_units;
        units.stopped.retain(|name, _| wanted(plan, name).is_some_and(Wanted::is_off));
        units.started.retain(|name| wanted(plan, name) == Some(Wanted::Running));
        self.0.restarts.inputs.retain(|name, _| plan.units.contains_key(name));
    }
}
