//! Turns each unit's goal, state and changed inputs into jobs, in the order in which systemd has to get them.

use std::collections::BTreeMap;

use nodeup_types::{NodePath, UnitName};

use crate::{Action, Causes, Definitions, Goal, Job, UnitAction, UnitState};

/// Dependencies along which systemd passes a restart on.
const SPREADS_RESTART: [&str; 4] = ["Requires", "Requisite", "BindsTo", "PartOf"];
/// Dependencies that systemd starts together with the unit.
pub const PULLS_IN: [&str; 4] = ["Requires", "BindsTo", "Wants", "Upholds"];

/// The actions in the order to queue them: stops first, then each unit after those that it is ordered after.
pub fn unit_actions(
    definitions: &Definitions,
    causes: &Causes,
    state: impl Fn(&UnitName) -> UnitState,
) -> Vec<UnitAction> {
    let mut actions = BTreeMap::new();
    for (name, definition) in definitions.iter() {
        let changed: Vec<String> = causes.get(name).into_iter().flatten().map(NodePath::to_string).collect();
        let reason = |text: &str| vec![text.to_owned()];
        let (action, job, because) = match (definition.goal, state(name)) {
            (Goal::Stop | Goal::Remove | Goal::Follow, UnitState::Stopped | UnitState::Finished) => continue,
            (Goal::Stop | Goal::Remove, UnitState::Failed) => continue,
            (Goal::Stop, _) => (Action::Stop, Action::Stop, reason("disabled in the config")),
            (Goal::Remove, _) => (Action::Stop, Action::Stop, reason("no longer in the config")),
            (Goal::Run, UnitState::Stopped | UnitState::Failed) if changed.is_empty() => {
                (Action::Start, Action::Start, reason("not running"))
            }
            (Goal::Run, _) if causes.get(name).is_some_and(|paths| paths.is_empty()) => {
                (Action::Restart, Action::Restart, reason("started by a run that did not finish"))
            }
            _ if changed.is_empty() => continue,
            (_, UnitState::Stopped | UnitState::Failed) => (Action::Start, Action::Restart, changed),
            _ => (Action::Restart, Action::Restart, changed),
        };
        actions.insert(name.clone(), UnitAction { name: name.clone(), action, because, job: Job::Own(job) });
    }
    add_consequences(definitions, &mut actions, &state);
    in_order(definitions, actions)
}

/// Adds what systemd does by itself because of the dependencies that the config asked for.
fn add_consequences(
    definitions: &Definitions,
    actions: &mut BTreeMap<UnitName, UnitAction>,
    state: &impl Fn(&UnitName) -> UnitState,
) {
    let mut dependents: BTreeMap<UnitName, Vec<&UnitName>> = BTreeMap::new();
    for (name, definition) in definitions.iter().filter(|(_, definition)| definition.goal == Goal::Run) {
        for needed in definition.file.units("Unit", &SPREADS_RESTART) {
            dependents.entry(needed).or_default().push(name);
        }
    }
    let mut carriers = Carriers::default();
    let moving = actions.values().filter(|action| action.action != Action::Stop);
    let mut pending: Vec<UnitName> = moving.map(|action| action.name.clone()).collect();
    while let Some(name) = pending.pop() {
        let restarts =
            actions.get(&name).is_some_and(|a| a.action == Action::Restart || a.job == Job::Own(Action::Restart));
        let restarted = dependents.get(&name).into_iter().flatten().copied();
        let restarted = restarted.filter(|unit| restarts && state(unit) == UnitState::Running);
        let restarted = restarted.map(|unit| (unit.clone(), Action::Restart, format!("requires {name}")));

        let pulled = definitions.get(&name).map(|definition| definition.file.units("Unit", &PULLS_IN));
        let pulled = pulled.into_iter().flatten().filter(|unit| {
            let definition = definitions.get(unit).filter(|definition| definition.goal == Goal::Run);
            match state(unit) {
                UnitState::Finished => definition.is_some(),
                UnitState::Stopped | UnitState::Failed => {
                    definition.is_some_and(|definition| definition.file.is_transient_oneshot())
                }
                UnitState::Starting | UnitState::Running => false,
            }
        });
        let pulled = pulled.map(|unit| (unit, Action::Start, format!("needed by {name}")));

        for (unit, action, reason) in restarted.chain(pulled).collect::<Vec<_>>() {
            let job = Job::With(name.clone());
            if !actions.contains_key(&unit) {
                pending.push(unit.clone());
                actions.insert(unit.clone(), UnitAction { name: unit, action, because: vec![reason], job });
            } else if carriers.of(actions, &name) != unit {
                actions.entry(unit).and_modify(|known| {
                    if matches!(known.job, Job::Own(_)) {
                        known.job = job;
                    }
                });
            }
        }
    }
}

/// Shortcuts along the chains of [`Job::With`], which only ever grow at their far end.
#[derive(Default)]
struct Carriers(BTreeMap<UnitName, UnitName>);

impl Carriers {
    /// The unit whose own job brings about this unit's action.
    fn of(&mut self, actions: &BTreeMap<UnitName, UnitAction>, name: &UnitName) -> UnitName {
        let (mut carrier, mut passed) = (name.clone(), Vec::new());
        while let Some(UnitAction { job: Job::With(other), .. }) = actions.get(&carrier) {
            let next = self.0.get(&carrier).unwrap_or(other).clone();
            passed.push(std::mem::replace(&mut carrier, next));
        }
        self.0.extend(passed.into_iter().map(|name| (name, carrier.clone())));
        carrier
    }
}

/// systemd orders only the jobs that it has, so a unit's predecessors must be queued before it.
fn in_order(definitions: &Definitions, mut actions: BTreeMap<UnitName, UnitAction>) -> Vec<UnitAction> {
    let mut predecessors: BTreeMap<UnitName, Vec<UnitName>> = BTreeMap::new();
    let mut carriers = Carriers::default();
    for (name, definition) in definitions.iter().filter(|(name, _)| actions.contains_key(name)) {
        let after = definition.file.units("Unit", &["After"]).into_iter().map(|earlier| (earlier, name.clone()));
        let before = definition.file.units("Unit", &["Before"]).into_iter().map(|later| (name.clone(), later));
        for (earlier, later) in after.chain(before) {
            let carrier = carriers.of(&actions, &earlier);
            predecessors.entry(later).or_default().extend([carrier, earlier]);
        }
    }
    let mut stack: Vec<UnitName> = actions.keys().rev().cloned().collect();
    let mut ordered = Vec::new();
    while let Some(name) = stack.pop() {
        match predecessors.remove(&name) {
            Some(earlier) => stack.extend([name].into_iter().chain(earlier.into_iter().rev())),
            None => ordered.extend(actions.remove(&name)),
        }
    }
    ordered.sort_by_key(|action| action.action != Action::Stop);
    ordered
}
