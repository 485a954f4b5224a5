//! Stops and starts units, in rounds. Each round looks at the units again, and asks `decide` for their jobs.

use std::collections::BTreeSet;

use nodeup_host::facts;
use nodeup_plan::{Action, CONTAINERD_UNIT, Goal, Job, Stage, UnitAction, UnitState};
use nodeup_types::UnitName;

use super::jobs::{self, reload};
use super::scripts::run_script;
use crate::decide::{Order, restarts};
use crate::observe::{self, refresh_units};
use crate::observed::Units;
use crate::secrets::journal_tail;
use crate::state::State;
use crate::{Context, Error};

/// Picks the units of a round, each by its name and by its job, unless systemd is starting it by itself.
type Includes<'a> = &'a dyn Fn(&UnitName, Option<&Job>) -> bool;

pub(crate) async fn stop_unwanted(
    context: &mut Context<'_>,
    units: &Units,
    actions: &[UnitAction],
) -> Result<(), Error> {
    let stops: Vec<UnitAction> = actions.iter().filter(|action| action.action == Action::Stop).cloned().collect();
    if !stops.is_empty() {
        let mut dependents = facts::running_units(context.root);
        let names: BTreeSet<&UnitName> = stops.iter().map(|action| &action.name).collect();
        jobs::queue(context, units, &stops).await?;
        jobs::wait(context, units, names.clone()).await?;
        // systemd has also stopped the units that need one of these.
        dependents
            .retain(|it| it.kind() != "scope" && !names.contains(it) && !facts::is_running(context.root, it.as_str()));
        context.state.record_stopped_dependents(&stops, &dependents);
        context.save()?;
    }
    for (name, _) in units.definitions.iter().filter(|(_, unit)| unit.goal == Goal::Remove) {
        context.systemd()?.reset_failed(name).await;
    }
    Ok(())
}

/// Starts the units that a script or an image needs ahead of the rest.
pub(crate) struct Starter<'a> {
    units: &'a mut Units,
    /// The units whose jobs, if they needed any, have been run.
    done: BTreeSet<UnitName>,
}

impl<'a> Starter<'a> {
    pub(crate) fn new(units: &'a mut Units) -> Self {
        Self { units, done: BTreeSet::new() }
    }

    /// Each script comes after the units that it is ordered after.
    pub(crate) async fn run_scripts(&mut self, context: &mut Context<'_>, stage: Stage) -> Result<(), Error> {
        let scripts = observe::scripts::outstanding(context, stage);
        let order = if scripts.is_empty() { Order::default() } else { Order::of(&self.units.definitions) };
        for script in scripts {
            let after = context.plan.units.get(&script.unit).map(|unit| unit.named(&["After"])).unwrap_or_default();
            self.start_first(context, order.up_to(after.into_iter().chain([script.unit.clone()]), &self.done)).await?;
            run_script(context, script).await?;
        }
        Ok(())
    }

    pub(crate) async fn start_containerd(&mut self, context: &mut Context<'_>) -> Result<(), Error> {
        self.start_first(
            context,
            Order::of(&self.units.definitions).up_to([UnitName::fixed(CONTAINERD_UNIT)], &self.done),
        )
        .await
    }

    /// Whether nothing has been started, and nothing needed to be when the units were last seen.
    pub(crate) fn is_idle(&self, state: &State) -> bool {
        self.done.is_empty() && restarts::are_at_rest(self.units, &state.restarts)
    }

    pub(crate) async fn start_the_rest(&mut self, context: &mut Context<'_>) -> Result<(), Error> {
        let done = std::mem::take(&mut self.done);
        self.round(context, &|name, _| !done.contains(name)).await?;
        // A hook may have changed another unit's inputs, or a write may have reached one through a link.
        let stale = restarts::stale_inputs(self.units, &context.state.restarts);
        if !stale.is_empty() {
            context.state.require_restarts(stale.clone());
            context.save()?;
            let is_stale = |name: &UnitName, job: Option<&Job>| {
                stale.contains_key(name) || matches!(job, Some(Job::With(other)) if stale.contains_key(other))
            };
            self.round(context, &is_stale).await?;
        }
        for (name, status) in &self.units.statuses {
            let is_down = !status.is_active() && !status.has_job && status.active != "activating";
            if is_down && self.units.is_required(name) && self.units.is_to_run(name) {
                return Err(Error::Unhealthy(format!("{name} did not start{}", journal_tail(context, name).await)));
            }
        }
        Ok(())
    }

    async fn start_first(&mut self, context: &mut Context<'_>, mut first: BTreeSet<UnitName>) -> Result<(), Error> {
        if first.iter().any(|name| self.units.definitions.contains_key(name)) {
            refresh_units(context, self.units).await?;
            // Units that share a job cannot be parted.
            let pair = |it: UnitAction| if let Job::With(other) = it.job { Some([it.name, other]) } else { None };
            let mut pairs: Vec<_> =
                restarts::actions(self.units, &context.state.restarts).into_iter().filter_map(pair).collect();
            while let Some(index) = pairs.iter().position(|pair| pair.iter().any(|name| first.contains(name))) {
                first.extend(pairs.swap_remove(index));
            }
            let new = &first - &self.done;
            self.round(context, &|name, _| new.contains(name)).await?;
        }
        self.done.extend(first);
        Ok(())
    }

    async fn round(&mut self, context: &mut Context<'_>, includes: Includes<'_>) -> Result<(), Error> {
        let units = &mut *self.units;
        let actions = queue(context, units, includes).await?;
        let is_starting = |name: &&UnitName| units.is_to_run(name) && units.state_of(name) == UnitState::Starting;
        let starting = units.definitions.keys().filter(is_starting).filter(|name| includes(name, None));
        let waited =
            jobs::wait(context, units, actions.iter().map(|action| &action.name).chain(starting).collect()).await;
        refresh_units(context, units).await?;
        let mut pending = context.state.restarts.clone();
        restarts::clear_finished(units, &mut pending);
        context.state.record_restarts(pending);
        context.save().and(waited)
    }
}

pub(super) async fn queue_containerd(context: &mut Context<'_>, units: &mut Units) -> Result<(), Error> {
    queue(context, units, &|name, _| name.as_str() == CONTAINERD_UNIT).await.map(drop)
}

/// Queues the jobs that these units need now, and notes that in the state.
async fn queue(context: &mut Context<'_>, units: &mut Units, includes: Includes<'_>) -> Result<Vec<UnitAction>, Error> {
    reload(context).await?;
    // Only what is seen after the writes and the reload can tell an old invocation from a new one.
    refresh_units(context, units).await?;
    let mut actions = restarts::actions(units, &context.state.restarts);
    actions.retain(|action| units.definitions.get(&action.name).is_some_and(|unit| unit.goal != Goal::Remove));
    let (actions, later): (Vec<_>, Vec<_>) = actions.into_iter().partition(|it| includes(&it.name, Some(&it.job)));
    for name in context.state.restarts.pending.keys() {
        let is_anothers = units.definitions.get(name).is_some_and(|unit| unit.goal == Goal::Follow);
        if is_anothers && units.statuses.get(name).is_some_and(|status| status.load == "not-found") {
            context.report.warn(format!("{name} would be restarted, but there is no such unit"));
        }
    }

    let mut pending = context.state.restarts.clone();
    let queued = jobs::queue(context, units, &actions).await?;
    restarts::note_jobs(units, &mut pending, &actions, &queued, &later);
    context.state.record_restarts(pending);
    context.save()?;
    Ok(actions)
}
