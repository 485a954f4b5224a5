//! The order in which things start once the files are in place.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_fetch::Retryable;
use nodeup_host::systemd::Systemd;
use nodeup_plan::Stage;
use nodeup_types::UnitName;

use crate::context::Context;
use crate::effects::commands;
use crate::effects::images::Images;
use crate::state::State;
use crate::units::Units;
use crate::{Error, jobs, proof, scripts};

#[derive(PartialEq, Eq)]
pub(crate) enum Activity {
    None,
    Some,
}

/// The commands that are owed; then containerd with its images and the scripts, if there are any; then the rest.
pub(crate) async fn start(
    context: &Context<'_>,
    systemd: &Systemd,
    state: &mut State,
    units: &mut Units,
) -> Result<Activity, Error> {
    let is_reloaded = state.reload_is_owed;
    jobs::reload(context, systemd, state).await?;
    commands::run(context, state).await?;
    let mut dealt_with = BTreeSet::new();
    run_stage(context, systemd, state, units, Stage::BeforeContainerd, &mut dealt_with).await?;
    if !context.plan.images.is_empty() || !scripts::outstanding(context, Stage::BeforeKubelet).is_empty() {
        let first = Order::of(units).up_to([UnitName::fixed("containerd.service")], &dealt_with);
        jobs::start_ahead(context, systemd, state, units, first, &mut dealt_with).await?;
        match Images::wait(context, systemd).await?.place(state).await {
            // A registry that is down is the change's fault only if it was up before.
            Err(error) if error.is_retryable() => return proof::prove_registries(context, state).await.and(Err(error)),
            Err(Error::Host(nodeup_host::Error::Failed(cause))) => return Err(Error::Unhealthy(cause)),
            placed => placed?,
        }
    }
    run_stage(context, systemd, state, units, Stage::BeforeKubelet, &mut dealt_with).await?;
    // A run that has done nothing need not look at the units again.
    if !is_reloaded && dealt_with.is_empty() && context.report.is_empty() && units.are_at_rest(state) {
        return Ok(Activity::None);
    }
    jobs::converge(context, systemd, state, units, &dealt_with).await.map(|()| Activity::Some)
}

/// Each script comes after the units that it is ordered after.
async fn run_stage(
    context: &Context<'_>,
    systemd: &Systemd,
    state: &mut State,
    units: &mut Units,
    stage: Stage,
    dealt_with: &mut BTreeSet<UnitName>,
) -> Result<(), Error> {
    let scripts = scripts::outstanding(context, stage);
    let order = if scripts.is_empty() { Order::default() } else { Order::of(units) };
    for script in scripts {
        let after = context.plan.units.get(&script.unit).map(|unit| unit.named(&["After"])).unwrap_or_default();
        let first = order.up_to(after.into_iter().chain([script.unit.clone()]), dealt_with);
        jobs::start_ahead(context, systemd, state, units, first, dealt_with).await?;
        scripts::run(context, systemd, script).await?;
    }
    Ok(())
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

    /// Units with those that are ordered before them, however indirectly, but for those that are dealt with.
    fn up_to(&self, last: impl IntoIterator<Item = UnitName>, dealt_with: &BTreeSet<UnitName>) -> BTreeSet<UnitName> {
        let (mut found, mut pending) = (BTreeSet::new(), Vec::from_iter(last));
        while let Some(name) = pending.pop() {
            if !dealt_with.contains(&name) && found.insert(name.clone()) {
                pending.extend(self.0.get(&name).into_iter().flatten().cloned());
            }
        }
        found
    }
}
