//! While a new machine's downloads run, systemd is given the units, so that its reload is over by then.
//!
//! Nothing else is written, since any other file might break the downloads. The units are enabled for this boot
//! only, so a reboot after a failure starts none of them without its programs.

use nodeup_host::systemd::Systemd;
use nodeup_host::{Root, facts};
use nodeup_types::{NodePath, UNIT_DIRECTORY};

use crate::context::Context;
use crate::effects::{Groundwork, labels};
use crate::membership::{Membership, Reach};
use crate::permit::Permit;
use crate::state::State;
use crate::survey::{Data, Edit, Holder, Owners, Survey, Want};
use crate::units::{Units, is_read_by_systemd};
use crate::{Error, commit, jobs, take_over};

const RUNTIME_UNIT_DIRECTORY: &str = "/run/systemd/system";

pub(crate) async fn take(
    context: &Context<'_>,
    systemd: &Systemd,
    state: &mut State,
    membership: &Membership,
) -> Result<(), Error> {
    let is_new = state.generation.is_none() && membership.joined.is_none() && !take_over::is_under_way(context, state);
    if !is_new || context.permit < Permit::Disrupt || facts::is_live(context.root) {
        return Ok(());
    }
    context.report.step("write units", write_units(context, systemd, state, membership)).await?;
    jobs::reload(context, systemd, state).await
}

async fn write_units(
    context: &Context<'_>,
    systemd: &Systemd,
    state: &mut State,
    membership: &Membership,
) -> Result<(), Error> {
    // A volume or a package calls for a reload of its own.
    if !Groundwork::assess(context, state, Reach::Everything).await?.effects().is_empty() {
        return Ok(());
    }
    let mut survey = Survey::take(context, state, membership, Owners::Known)?;
    survey.edits.retain(|edit| edit.holder == Holder::Plan && is_read_by_systemd(&edit.change.path));
    let links: Vec<_> = survey.edits.iter().filter_map(|edit| enabling_link(context.root, edit)).collect();
    survey.edits.retain(|edit| matches!(&edit.want, Want::File(file) if matches!(file.data, Data::Bytes(_))));

    Units::assess(context, systemd, state, &survey.changes(), membership).await?;
    // Our own writes would otherwise look like someone else's edits, which call for another reload.
    state.boot.inputs.retain(|name, _| !state.owed.contains_key(name));
    state.boot.stand_ins.extend(links.iter().map(|(link, ..)| link.clone()));
    state.reload_is_owed |= !links.is_empty();
    commit::write_ahead(context, state, &survey)?;
    links.iter().try_for_each(|(_, stand_in, unit)| context.root.link(stand_in, unit))?;
    labels::restore(context, state).await
}

/// A new link that enables a unit, its stand-in, and the unit's file.
fn enabling_link(root: &Root, edit: &Edit) -> Option<(NodePath, NodePath, NodePath)> {
    let (Want::Link(unit), None) = (&edit.want, &edit.found) else { return None };
    let stand_in = stand_in(&edit.change.path).filter(|stand_in| !root.exists(stand_in))?;
    Some((edit.change.path.clone(), stand_in, unit.parse().ok()?))
}

fn stand_in(link: &NodePath) -> Option<NodePath> {
    let relative = link.beneath(UNIT_DIRECTORY).filter(|relative| relative.contains(".wants/"))?;
    Some(NodePath::fixed(RUNTIME_UNIT_DIRECTORY).join(relative))
}

/// Comes after the commit, which has made the lasting links.
pub(crate) fn remove_stand_ins(root: &Root, state: &mut State) -> Result<(), Error> {
    for stand_in in std::mem::take(&mut state.boot.stand_ins).iter().filter_map(stand_in) {
        root.remove(&stand_in)?;
        if let Some(directory) = stand_in.parent() {
            root.sweep(&directory);
            root.remove_if_empty(&directory);
        }
    }
    Ok(())
}
