//! How far a node of a pool may go without a slot, with one, and once it is drained.

use nodeup_host::systemd::Systemd;
use nodeup_plan::{Difference, Effect, UnitAction};
use nodeup_types::Sha256Digest;

use crate::context::Context;
use crate::effects::Groundwork;
use crate::effects::images::Images;
use crate::membership::{Membership, Reach};
use crate::state::State;
use crate::{Error, forecast, hold, scripts};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Permit {
    /// It keeps the generation that it has, as far as that restarts nothing.
    Mend,
    /// It takes another, if that restarts nothing.
    Change,
    Disrupt,
}

/// What a run lacks that has stopped short of a change.
#[derive(Debug)]
pub struct Need {
    pub(crate) permit: Permit,
    /// What its sources and its cluster give that the generation does not have.
    pub(crate) news: Vec<Sha256Digest>,
}

impl Permit {
    pub(crate) fn needed_for(context: &Context<'_>, state: &State, difference: &Difference) -> Self {
        let Difference { units, pods, effects, .. } = difference;
        let removes_pods = effects.iter().any(|effect| matches!(effect, Effect::RemovePods { .. }));
        if units.iter().any(UnitAction::disrupts)
            || !pods.is_empty()
            || removes_pods
            || scripts::may_disrupt(context, state)
        {
            Self::Disrupt
        } else if !difference.is_empty() && state.is_change(context) {
            Self::Change
        } else {
            Self::Mend
        }
    }

    pub(crate) fn lacking(self, context: &Context<'_>, state: &State) -> Error {
        let mut sourced = context.sourced_digests();
        sourced.retain(|path, digest| state.sourced.get(path) != Some(digest));
        let inherited = state.generation.as_ref().and_then(|had| hold::new_inheritance(context.plan, had));
        Error::Waiting(Need { permit: self, news: sourced.into_values().chain(inherited).collect() })
    }
}

/// Stops a run before its first write if it may not go through with it. All that can be fetched or tried ahead of
/// the turn is then done, so that the turn is short and seldom in vain.
pub(crate) async fn check(
    context: &Context<'_>,
    systemd: &Systemd,
    state: &mut State,
    membership: &Membership,
) -> Result<(), Error> {
    if context.permit == Permit::Disrupt {
        return Ok(());
    }
    // A script that has yet to run may be what makes a device.
    let groundwork = Groundwork::assess(context, state, Reach::Disk).await;
    let groundwork = match groundwork {
        Err(_) if scripts::may_disrupt(context, state) => return Err(Permit::Disrupt.lacking(context, state)),
        groundwork => groundwork?,
    };
    if !state.is_change(context) && groundwork.effects().is_empty() {
        return Ok(());
    }
    let difference = forecast::on_machine(context, systemd, state, membership, &groundwork).await?;
    let needed = Permit::needed_for(context, state, &difference);
    if needed <= context.permit {
        return Ok(());
    }
    groundwork.try_staging(context, state, membership)?;
    if !scripts::may_disrupt(context, state) {
        groundwork.download_packages(context, &difference.changes).await?;
    }
    Images::new(context).await.fetch_ahead(state, &difference.changes).await?;
    Err(needed.lacking(context, state))
}
