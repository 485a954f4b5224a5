//! Stops and starts units, in rounds. Each round looks at the units again, and asks `decide` for their jobs.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_host::facts;
use nodeup_host::systemd::Systemd;
use nodeup_plan::{Action, CONTAINERD_UNIT, Goal, Job, Stage, UnitAction, UnitState};
use nodeup_types::UnitName;

use super::jobs::{Jobs, reload};
use super::scripts::run_script;
use crate::decide::restarts;
use crate::observe::{self, refresh_units};
use crate::observed::Units;
use crate::secrets::journal_tail;
use crate::state::State;
use crate::{Context, Error};

pub(crate) async fn stop_unwanted(
    context: &Context<'_>,
    systemd: &Systemd,
    state: &mut State,
    units: &Units,
    actions: &[UnitAction],
) -> Result<(), Error> {
    let stops: Vec<UnitAction> = actions.iter().filter(|action| action.action == Action::Stop).cloned().collect();
    if !stops.is_empty() {
        let (jobs, mut dependents) = (Jobs { context, systemd }, facts::running_units(context.root));
        let names: BTreeSet<&UnitName> = stops.iter().map(|action| &action.name).collect();
        jobs.queue(units, &stops).await?;
        jobs.wait(units, names.clone()).await?;
        // systemd has also stopped the units that need one of these.
        dependents
            .retain(|it| it.kind() != "scope" && !names.contains(it) && !facts::is_running(context.root, it.as_str()));
        state.record_stopped_dependents(&stops, &dependents);
        state.save(context.root)?;
    }
    for (name, _) in units.definitions.iter().filter(|(_, unit)| unit.goal == Goal::Remove) {
        systemd.reset_failed(name).await;
    }
    Ok(())
}

/// Starts the units that a script or an image needs ahead of the rest.
pub(crate) struct Starter<'a> {
    context: &'a Context<'a>,
    systemd: &'a Systemd,
    units: &'a mut Units,
    /// The units whose jobs, if they needed any, have been run.
    done: BTreeSet<UnitName>,
}

impl<'a> Starter<'a> {
    pub(crate) fn new(context: &'a Context<'a>, systemd: &'a Systemd, units: &'a mut Units) -> Self {
        Self { context, systemd, units, done: BTreeSet::new() }
    }

    /// Each script comes after the units that it is ordered after.
    pub(crate) async fn run_scripts(&mut self, state: &mut State, stage: Stage) -> Result<(), Error> {
        let scripts = observe::scripts::outstanding(self.context, stage);
        let order = if scripts.is_empty() { Order::default() } else { Order::of(self.units) };
        for script in scripts {
            let after =
                self.context.plan.units.get(&script.unit).map(|unit| unit.named(&["After"])).unwrap_or_default();
            self.start_first(state, order.up_to(after.into_iter().chain([script.unit.clone()]), &self.done)).await?;
            run_script(self.context, self.systemd, script).await?;
        }
        Ok(())
    }

    pub(crate) async fn start_containerd(&mut self, state: &mut State) -> Result<(), Error> {
        self.start_first(state, Order::of(self.units).up_to([UnitName::fixed(CONTAINERD_UNIT)], &self.done)).await
    }

    /// Whether nothing has been started, and nothing needed to be when the units were last seen.
    pub(crate) fn is_idle(&self, state: &State) -> bool {
        self.done.is_empty() && restarts::are_at_rest(self.units, &state.restarts)
    }

    pub(crate) async fn start_the_rest(&mut self, state: &mut State) -> Result<(), Error> {
        let done = std::mem::take(&mut self.done);
        self.round(state, |name, _| !done.contains(name)).await?;
        // A hook may have changed another unit's inputs, or a write may have reached one through a link.
        let stale = restarts::stale_inputs(self.units, &state.restarts);
        if !stale.is_empty() {
            state.require_restarts(stale.clone());
            state.save(self.context.root)?;
            let is_stale = |name: &UnitName, job: Option<&Job>| {
                stale.contains_key(name) || matches!(job, Some(Job::With(other)) if stale.contains_key(other))
            };
            self.round(state, is_stale).await?;
        }
        for (name, status) in &self.units.statuses {
            let is_down = !status.is_active() && !status.has_job && status.active != "activating";
            if is_down && self.units.is_required(name) && self.units.is_to_run(name) {
                return Err(Error::Unhealthy(format!(
                    "{name} did not start{}",
                    journal_tail(self.context, name).await
                )));
            }
        }
        Ok(())
    }

    async fn start_first(&mut self, state: &mut State, mut first: BTreeSet<UnitName>) -> Result<(), Error> {
        if first.iter().any(|name| self.units.definitions.contains_key(name)) {
            refresh_units(self.context.root, self.systemd, state, self.units).await?;
            // Units that share a job cannot be parted.
            let pair = |it: UnitAction| if let Job::With(other) = it.job { Some([it.name, other]) } else { None };
            let mut pairs: Vec<_> =
                restarts::actions(self.units, &state.restarts).into_iter().filter_map(pair).collect();
            while let Some(index) = pairs.iter().position(|pair| pair.iter().any(|name| first.contains(name))) {
                first.extend(pairs.swap_remove(index));
            }
            let new = &first - &self.done;
            self.round(state, |name, _| new.contains(name)).await?;
        }
        self.done.extend(first);
        Ok(())
    }

    /// `includes` picks the units, each by its name and by its job, unless systemd is starting it by itself.
    async fn round(
        &mut self,
        state: &mut State,
        includes: impl Fn(&UnitName, Option<&Job>) -> bool,
    ) -> Result<(), Error> {
        let (context, systemd, units) = (self.context, self.systemd, &mut *self.units);
        reload(context, systemd, state).await?;
        // Only what is seen after the writes and the reload can tell an old invocation from a new one.
        refresh_units(context.root, systemd, state, units).await?;
        let mut actions = restarts::actions(units, &state.restarts);
        actions.retain(|action| units.definitions.get(&action.name).is_some_and(|unit| unit.goal != Goal::Remove));
        let (actions, later): (Vec<_>, Vec<_>) = actions.into_iter().partition(|it| includes(&it.name, Some(&it.job)));
        for name in state.restarts.pending.keys() {
            let is_anothers = units.definitions.get(name).is_some_and(|unit| unit.goal == Goal::Follow);
            if is_anothers && units.statuses.get(name).is_some_and(|status| status.load == "not-found") {
                context.report.warn(format!("{name} would be restarted, but there is no such unit"));
            }
        }

        let (jobs, mut pending) = (Jobs { context, systemd }, state.restarts.clone());
        let queued = jobs.queue(units, &actions).await?;
        restarts::note_jobs(units, &mut pending, &actions, &queued, &later);
        state.record_restarts(pending.clone());
        state.save(context.root)?;

        let is_starting = |name: &&UnitName| units.is_to_run(name) && units.state_of(name) == UnitState::Starting;
        let starting = units.definitions.keys().filter(is_starting).filter(|name| includes(name, None));
        let waited = jobs.wait(units, actions.iter().map(|action| &action.name).chain(starting).collect()).await;
        refresh_units(context.root, systemd, state, units).await?;
        restarts::clear_finished(units, &mut pending);
        state.record_restarts(pending);
        state.save(context.root).and(waited)
    }
}

/// For each unit, those that are ordered directly before it.
#[derive(Default)]
struct Order(BTreeMap<UnitName, Vec<UnitName>>);

impl Order {
    fn of(units: &Units) -> Self {
        let mut order = Self::default();
        for (name, unit) in units.definitions.iter() {
            order.0.entry(name.clone()).or_default().extend(unit.file.units("Unit", &["After"]));
            for later in unit.file.units("Unit", &["Before"]) {
                order.0.entry(later).or_default().push(name.clone());
            }
        }
        order
    }

    /// These units and all that are ordered before them, however indirectly, less those that are `done`.
    fn up_to(&self, last: impl IntoIterator<Item = UnitName>, done: &BTreeSet<UnitName>) -> BTreeSet<UnitName> {
        let (mut found, mut pending) = (BTreeSet::new(), Vec::from_iter(last));
        while let Some(name) = pending.pop() {
            if !done.contains(&name) && found.insert(name.clone()) {
                pending.extend(self.0.get(&name).into_iter().flatten().cloned());
            }
        }
        found
    }
}
