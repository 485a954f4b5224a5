//! The OS's own units are left as they were found: one that a config had stopped runs again once that lets it.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_host::facts;
use nodeup_plan::{Action, Definitions, Goal, Plan, UnitAction, UnitSource, Wanted};
use nodeup_types::UnitName;
use serde::{Deserialize, Serialize};

use crate::context::{Context, Purpose};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct OsUnits {
    /// By each unit that the config has turned off, those that were running and stopped with it.
    stopped: BTreeMap<UnitName, BTreeSet<UnitName>>,
    /// Those that were not running until the generation on trial asked for them.
    started: BTreeSet<UnitName>,
}

fn wanted(plan: &Plan, name: &UnitName) -> Option<Wanted> {
    plan.units.get(name).filter(|unit| matches!(unit.source, UnitSource::Os(_)) && !unit.required).map(|it| it.wanted)
}

impl OsUnits {
    /// Gives the goals that bring them back.
    pub(crate) fn restore(&self, context: &Context<'_>, definitions: &mut Definitions) {
        let is_let = |name: &UnitName| !wanted(context.plan, name).is_some_and(Wanted::is_off);
        let to_run = self.stopped.iter().filter(|(name, _)| is_let(name)).flat_map(|(_, names)| names);
        let to_stop = self.started.iter().filter(|_| context.purpose == Purpose::Return);
        for (name, goal) in to_run.map(|name| (name, Goal::Run)).chain(to_stop.map(|name| (name, Goal::Stop))) {
            let definition = definitions.follow(name.clone());
            if definition.goal == Goal::Follow {
                definition.goal = goal;
            }
        }
    }

    /// Comes before the actions are carried out.
    pub(crate) fn note(&mut self, plan: &Plan, previous: Option<&Plan>, actions: &[UnitAction]) {
        for UnitAction { name, action, .. } in actions {
            let is_news = previous.is_none_or(|previous| wanted(previous, name) != wanted(plan, name));
            match (action, wanted(plan, name)) {
                (Action::Stop, Some(wanted)) if wanted.is_off() => {
                    self.stopped.entry(name.clone()).or_default().insert(name.clone());
                }
                (Action::Start, Some(Wanted::Running)) if is_news => _ = self.started.insert(name.clone()),
                _ => {}
            }
        }
    }

    /// Notes the units that systemd has stopped because they need one of these. `before` were running until then.
    pub(crate) fn note_dependents(&mut self, context: &Context<'_>, actions: &[UnitAction], before: Vec<UnitName>) {
        let is_acted_on = |name: &UnitName| actions.iter().any(|action| action.name == *name);
        let gone = before.into_iter().filter(|name| name.kind() != "scope" && !is_acted_on(name));
        let gone: Vec<UnitName> = gone.filter(|name| !facts::is_running(context.root, name.as_str())).collect();
        let just_stopped = self.stopped.iter_mut().filter(|(name, _)| is_acted_on(name));
        just_stopped.for_each(|(_, names)| names.extend(gone.iter().cloned()));
    }

    /// Comes once the units are as the plan has them.
    pub(crate) fn settle(&mut self, plan: &Plan) {
        self.stopped.retain(|name, _| wanted(plan, name).is_some_and(Wanted::is_off));
        self.started.retain(|name| wanted(plan, name) == Some(Wanted::Running));
    }
}
