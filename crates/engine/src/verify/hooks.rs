//! Warns of the units that have failed, and that are not required.

use nodeup_plan::{UnitSource, Wanted};

use crate::observed::Statuses;
use crate::secrets::journal_tail;
use crate::{Context, Error};

pub(super) async fn warn_of_failures(context: &Context<'_>, idle_units: &Statuses) -> Result<(), Error> {
    let scripts = context.plan.scripts_by_unit();
    let units = context.plan.units.iter().filter(|(name, _)| !scripts.contains_key(name));
    for (name, unit) in units.filter(|(_, unit)| unit.wanted == Wanted::Running && !unit.required) {
        let status = match idle_units.get(name) {
            Some(status) => status.clone(),
            None => context.status(name).await?,
        };
        let never_ran = status.invocation.is_empty() && !status.is_active() && !status.has_job && !status.was_skipped;
        if status.has_failed() || never_ran {
            let what = if never_ran { "did not start" } else { "failed" };
            let kind = if matches!(unit.source, UnitSource::Text(_)) { "hook" } else { "OS's unit" };
            context.report.warn(format!("the {kind} {name} {what}{}", journal_tail(context, name).await));
        }
    }
    for name in context.report.started_units().iter().filter(|name| !context.plan.units.contains_key(name)) {
        if context.status(name).await?.has_failed() {
            context.report.warn(format!("{name} failed after its restart{}", journal_tail(context, name).await));
        }
    }
    Ok(())
}
