//! The certificates that a control-plane node issues to itself.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::try_join_all;
use nodeup_cluster::{Issuer, Keypair, PrivateKey};
use nodeup_fetch::retry;
use nodeup_plan::{Issuance, Leaf, Plan};
use nodeup_types::Sha256Digest;

use super::Certificates;
use super::held::{DAY, Held, Standing};
use crate::Error;
use crate::context::Context;
use crate::membership::Reach;
use crate::sources::Knowledge;
use crate::state::State;

const SHORTEST_LIFETIME: Duration = DAY.saturating_mul(455);
const MOST_EXTRA_HOURS: u32 = 30 * 24;

/// A stored generation has no signer's key, and nor need a dry run.
pub(super) async fn gather(
    context: &Context<'_>,
    state: &State,
    reach: Reach,
    certificates: &mut Certificates,
) -> Result<(), Error> {
    let Some(issuance) = &context.plan.issuance else { return Ok(()) };
    let issuers = issuers(issuance)?;
    let previous = state.generation.as_ref().and_then(|plan| plan.issuance.as_ref());
    let mut issuing = Vec::new();
    for (name, leaf) in &issuance.certificates {
        let (issuer, last) = (issuers.get(&leaf.signer), previous.and_then(|last| last.certificates.get(name)));
        let Some(held) = Held::find(context, name, |keypair| judge(keypair, leaf, issuer, last)) else { continue };
        match (held.complaint(), issuer) {
            (None, _) => certificates.add(&held, held.usable().map_or(Knowledge::Withheld, Knowledge::Known)),
            (Some(_), _) if reach == Reach::Disk => certificates.add(&held, Knowledge::Pending),
            (Some(complaint), Some(issuer)) => {
                if !held.is_missing() {
                    tracing::info!("{complaint}, so it is issued again");
                }
                issuing.push(async move { issue(context.plan, issuer, leaf).await.map(|keypair| (held, keypair)) });
            }
            (Some(complaint), None) => {
                let lack =
                    format!("{complaint}, and to issue it the key of {} must be read from the store", leaf.signer);
                if held.usable().is_none() && context.root.is_machine() {
                    return Err(Error::Failed(lack));
                }
                context.report.warn(lack);
                certificates.add(&held, held.usable().map_or(Knowledge::Withheld, Knowledge::Known));
            }
        }
    }
    for (held, keypair) in try_join_all(issuing).await? {
        certificates.add(&held, Knowledge::Known(&keypair));
    }
    Ok(())
}

/// On every run, since the discovery service may keep what it is told only in memory.
pub(crate) async fn register(context: &Context<'_>) -> Result<(), Error> {
    let Some(issuance) = &context.plan.issuance else { return Ok(()) };
    let Some(registration) = &issuance.registration else { return Ok(()) };
    let (leaf, issuers) = (issuance.certificates.get(&registration.client), issuers(issuance)?);
    let Some((leaf, issuer)) = leaf.and_then(|leaf| Some((leaf, issuers.get(&leaf.signer)?))) else {
        context.report.warn("the discovery service was not told of this node, since the store's keys were not read");
        return Ok(());
    };
    let client = issue(context.plan, issuer, &Leaf { has_chain: true, ..leaf.clone() }).await?;
    let registering = retry(context.plan.timeout.0, || nodeup_cluster::register(registration, &client));
    Ok(context.report.step("register with the discovery service", registering).await?)
}

fn issuers(issuance: &Issuance) -> Result<BTreeMap<&String, Issuer>, Error> {
    issuance.authorities.iter().map(|(name, authority)| Ok((name, Issuer::new(name, authority)?))).collect()
}

/// Without the signer, only what the last generation asked for can tell that it has changed.
fn judge(keypair: Keypair, leaf: &Leaf, issuer: Option<&Issuer>, last: Option<&Leaf>) -> Standing {
    let has_signer = match issuer {
        Some(issuer) => issuer.has_issued(&keypair, leaf),
        None => last.is_none_or(|last| (&last.signer, &last.keypair_id) == (&leaf.signer, &leaf.keypair_id)),
    };
    match keypair.departure_from(leaf) {
        Some(what) => Standing::Unfit(format!("has {what} than the config asks for")),
        None if has_signer => Standing::by_age(keypair),
        None => Standing::Unfit(format!("is not from the keypair {} of {}", leaf.keypair_id, leaf.signer)),
    }
}

async fn issue(plan: &Plan, issuer: &Issuer, leaf: &Leaf) -> Result<Keypair, Error> {
    Ok(issuer.issue(leaf, PrivateKey::generate().await?, lifetime(plan))?)
}

/// One node's certificates expire together, and those of nodes that were made together do not.
fn lifetime(plan: &Plan) -> Duration {
    let digest = Sha256Digest::of(plan.node_name().unwrap_or_default());
    let hours = digest.as_bytes().iter().fold(0, |hours, byte| (hours * 256 + u32::from(*byte)) % MOST_EXTRA_HOURS);
    SHORTEST_LIFETIME + DAY / 24 * hours
}
