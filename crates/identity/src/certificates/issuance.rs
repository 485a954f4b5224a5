//! The certificates that a control-plane node issues to itself.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::try_join_all;
use nodeup_cluster::{Issuer, Keypair, PrivateKey};
use nodeup_fetch::retry;
use nodeup_plan::{Issuance, Leaf, Lookup, Plan, Reach};
use nodeup_types::Sha256Digest;

use super::files::Certificates;
use super::on_disk::{DAY, OnDisk, Validity};
use crate::{Error, Request};

const SHORTEST_LIFETIME: Duration = DAY.saturating_mul(455);
const MOST_EXTRA_HOURS: u32 = 30 * 24;

/// The signers' keys may be absent: a stored plan never has them, and a dry run need not read them.
pub(super) async fn resolve(request: &Request<'_>, certificates: &mut Certificates) -> Result<(), Error> {
    let Some(issuance) = &request.plan.issuance else { return Ok(()) };
    let issuers = issuers(issuance)?;
    let previous = request.previous.and_then(|plan| plan.issuance.as_ref());
    let mut issuing = Vec::new();
    for (name, leaf) in &issuance.certificates {
        let (issuer, last) = (issuers.get(&leaf.signer), previous.and_then(|last| last.certificates.get(name)));
        let Some(on_disk) = OnDisk::find(request, name, |keypair| judge(keypair, leaf, issuer, last)) else { continue };
        match (on_disk.problem(), issuer) {
            (None, _) => certificates.add(&on_disk, on_disk.usable().map_or(Lookup::Skipped, Lookup::Known)),
            (Some(_), _) if request.reach == Reach::Disk => certificates.add(&on_disk, Lookup::Pending),
            (Some(problem), Some(issuer)) => {
                if !on_disk.is_missing() {
                    tracing::info!("{problem}, so it is issued again");
                }
                issuing.push(async move { issue(request.plan, issuer, leaf).await.map(|keypair| (on_disk, keypair)) });
            }
            (Some(problem), None) => {
                let lack = format!("{problem}, and to issue it the key of {} must be read from the store", leaf.signer);
                if on_disk.usable().is_none() && request.root.is_machine() {
                    return Err(Error::Failed(lack));
                }
                (request.warn)(lack);
                certificates.add(&on_disk, on_disk.usable().map_or(Lookup::Skipped, Lookup::Known));
            }
        }
    }
    for (on_disk, keypair) in try_join_all(issuing).await? {
        certificates.add(&on_disk, Lookup::Known(&keypair));
    }
    Ok(())
}

/// Tells the discovery service of this node. Every run does, since the service may keep what it is told only in memory.
pub async fn register(request: &Request<'_>) -> Result<(), Error> {
    let Some(issuance) = &request.plan.issuance else { return Ok(()) };
    let Some(registration) = &issuance.registration else { return Ok(()) };
    let (leaf, issuers) = (issuance.certificates.get(&registration.client), issuers(issuance)?);
    let Some((leaf, issuer)) = leaf.and_then(|leaf| Some((leaf, issuers.get(&leaf.signer)?))) else {
        (request.warn)("the discovery service was not told of this node, since the store's keys were not read".into());
        return Ok(());
    };
    let client = issue(request.plan, issuer, &Leaf { has_chain: true, ..leaf.clone() }).await?;
    let registering = retry(request.plan.timeout.0, || nodeup_cluster::register(registration, &client));
    Ok(registering.await?)
}

fn issuers(issuance: &Issuance) -> Result<BTreeMap<&String, Issuer>, Error> {
    issuance.authorities.iter().map(|(name, authority)| Ok((name, Issuer::new(name, authority)?))).collect()
}

/// Without the signer, only what the last generation asked for can tell that it has changed.
fn judge(keypair: Keypair, leaf: &Leaf, issuer: Option<&Issuer>, last: Option<&Leaf>) -> Validity {
    let has_signer = match issuer {
        Some(issuer) => issuer.has_issued(&keypair, leaf),
        None => last.is_none_or(|last| (&last.signer, &last.keypair_id) == (&leaf.signer, &leaf.keypair_id)),
    };
    match keypair.difference_from(leaf) {
        Some(what) => Validity::Invalid(format!("has {what} than the config asks for")),
        None if has_signer => Validity::by_age(keypair),
        None => Validity::Invalid(format!("is not from the keypair {} of {}", leaf.keypair_id, leaf.signer)),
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
