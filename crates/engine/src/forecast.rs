//! What a run would do. It changes nothing.

use nodeup_host::systemd::Systemd;
use nodeup_plan::{Difference, Effect};
use nodeup_types::UnitName;

use crate::context::Context;
use crate::effects::cloud::{self, Moment};
use crate::effects::images::Images;
use crate::effects::{Groundwork, commands, machine};
use crate::membership::{Membership, Reach};
use crate::permit::Permit;
use crate::running_pods::Removal;
use crate::state::State;
use crate::survey::{Owners, Survey};
use crate::units::Units;
use crate::{Error, assets, capacity, checkpoints, commit, contents, kernel, node_object, pods, scripts};

/// It runs no source's command and downloads nothing. `systemd` is None beneath `--root`.
pub(crate) async fn dry_run(
    context: &mut Context<'_>,
    systemd: Option<&Systemd>,
    state: &State,
) -> Result<Difference, Error> {
    contents::gather(context, state, Reach::Disk).await?;
    let membership = Membership::resolve(context, state, Reach::Disk).await?;
    crate::api_proxy::complete_environment(context, &membership);
    let groundwork = Groundwork::assess(context, state, Reach::Disk).await?;
    let Some(systemd) = systemd else { return on_disk(context, state, &membership, &groundwork).await };

    let rollout =
        context.plan.rollout.as_ref().filter(|_| membership.joined.is_some() && context.permit == Permit::Mend);
    let drain = rollout.and_then(|rollout| rollout.drain.as_ref());
    if let Some(removal) = Removal::assess(context, state).filter(|_| drain.is_none()) {
        removal.refuse_under_pods(context, state, Reach::Disk).await?;
    }
    capacity::check(context, state).await?;
    let mut difference = on_machine(context, systemd, state, &membership, &groundwork).await?;
    let needed = match node_object::protect_pods(context, state).await {
        Err(_) if drain.is_some() => Permit::Disrupt,
        verdict => verdict.map(|()| Permit::needed_for(context, state, &difference))?,
    };
    if let Some(rollout) = rollout.filter(|_| needed > Permit::Mend) {
        difference.effects.push(Effect::TakeSlot { pool: rollout.pool.clone() });
        difference.effects.extend(drain.filter(|_| needed == Permit::Disrupt).map(|_| Effect::Drain));
    }
    scripts::predict(context, systemd, &mut difference).await?;
    Ok(difference)
}

async fn on_disk(
    context: &Context<'_>,
    state: &State,
    membership: &Membership,
    groundwork: &Groundwork<'_>,
) -> Result<Difference, Error> {
    let survey = Survey::take(context, state, membership, groundwork.owners())?;
    commit::check_obstacles(context, state, &survey)?;
    let downloads = &assets::needed(context, state)? | &Images::new(context).await.downloads(state);
    let effects = [groundwork.effects(), checkpoints::pending(context)].concat();
    Ok(Difference { changes: survey.changes(), downloads, effects, ..Difference::default() })
}

/// All but the scripts, and the turn in a pool.
pub(crate) async fn on_machine(
    context: &Context<'_>,
    systemd: &Systemd,
    state: &State,
    membership: &Membership,
    groundwork: &Groundwork<'_>,
) -> Result<Difference, Error> {
    let Difference { changes, downloads, mut effects, .. } = on_disk(context, state, membership, groundwork).await?;
    let (removal, mut state) = (Removal::assess(context, state), state.clone());
    groundwork.volumes.owe_restart(context.root, &mut state);
    commands::owe(context, &mut state, &changes);
    effects.extend(cloud::pending(context, &state, Moment::BeforeWriting));
    effects.extend(removal.as_ref().map(Removal::effect));
    effects.extend(machine::pending(context).into_iter().chain(commands::pending(&state)));
    effects.extend(Images::new(context).await.pending(&state, &changes).await?);
    effects.extend(cloud::pending(context, &state, Moment::AfterSuccess));
    let kernel = match kernel::pending(context, &state) {
        // The module that is missing may be in one of the packages.
        Err(_) if groundwork.owners() == Owners::MayCome => Vec::new(),
        kernel => kernel?,
    };
    let mut units = Units::assess(context, systemd, &mut state, &changes, membership).await?;
    removal.inspect(|_| units.expect_stopped(&UnitName::fixed("kubelet.service")));
    let (units, pods) = (units.actions(&state), pods::assess(context, &mut state, &changes));
    Ok(Difference { changes, downloads, units, pods, kernel, effects })
}
