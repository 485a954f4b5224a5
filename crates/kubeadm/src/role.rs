//! Whether a node is a control plane already, founds a cluster, or joins one.

use std::time::{Duration, SystemTime};

use nodeup_cluster::{Api, KubeadmConfig, has_api_server, last_issued};
use nodeup_fetch::retry;
use nodeup_host::Root;
use nodeup_plan::{Bootstrap, ControlPlane, Founding, Plan};
use nodeup_types::Date;

use crate::manifest::API_SERVER;
use crate::{Error, Manifest, Operation, Record};

/// One lost connection must not found a second cluster.
const ATTEMPTS: usize = 3;
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(500);
/// Keys that are older than this have probably founded their cluster already.
const DAYS_TO_FOUND: u64 = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Member,
    Founder,
    Joiner,
}

impl Role {
    /// As far as the disk tells. None for a node on which kubeadm has written nothing yet.
    pub fn known(root: &Root, record: &Record) -> Option<Self> {
        match &record.pending {
            Some(Operation::Init) => record.has_passed_preflight.then_some(Self::Founder),
            Some(Operation::Join) => record.has_passed_preflight.then_some(Self::Joiner),
            _ => (record.applied.is_some() || root.exists(&Manifest::path(API_SERVER))).then_some(Self::Member),
        }
    }

    /// None for a plan that makes no control plane, and beneath `--root`.
    pub async fn find(root: &Root, plan: &Plan, record: &Record) -> Result<Option<Self>, Error> {
        let (Some(wanted), Some(join), true) = (&plan.control_plane, &plan.join, root.is_machine()) else {
            return Ok(None);
        };
        if let Some(role) = Self::known(root, record) {
            return Ok(Some(role));
        }
        // A machine that has been a node belongs to a cluster that exists.
        let Some(founding) = wanted.founding.as_ref().filter(|_| !root.exists(&join.kubeconfig)) else {
            return Ok(Some(Self::Joiner));
        };
        for attempt in 0..ATTEMPTS {
            tokio::time::sleep(if attempt == 0 { Duration::ZERO } else { BETWEEN_ATTEMPTS }).await;
            if !has_api_server(&format!("https://{}", founding.endpoint)).await {
                continue;
            } else if matches!(join.bootstrap, Bootstrap::Founder { .. }) {
                return Err(Error::Failed(format!(
                    "an API server already answers at {}, so nodeup founds no second cluster; \
                     to join that one, give `cluster.caHash` and `cluster.bootstrapToken`",
                    founding.endpoint
                )));
            }
            tracing::info!("an API server already answers at {}, so this node joins", founding.endpoint);
            return Ok(Some(Self::Joiner));
        }
        Ok(Some(Self::Founder))
    }
}

/// An endpoint that does not answer looks the same before a cluster exists as during its outage, so `init` lapses.
/// `ca_certificates` are those that the cluster would have, in PEM.
pub fn why_init_has_lapsed(founding: &Founding, ca_certificates: &[u8], now: SystemTime) -> Option<String> {
    let (last_day, why) = match (founding.until, last_issued(ca_certificates)) {
        (Some(day), _) => (day, format!("`controlPlane.initUntil` was {day}")),
        (None, day) => (day?.plus_days(DAYS_TO_FOUND), format!("the CA is from {}", day?)),
    };
    (Date::of(now) > last_day).then_some(why)
}

pub fn check_may_found(founding: &Founding, ca_certificates: &[u8], now: SystemTime) -> Result<(), Error> {
    let Some(why) = why_init_has_lapsed(founding, ca_certificates, now) else { return Ok(()) };
    Err(Error::Failed(format!(
        "nothing answers at {}, but {why}, so its cluster may exist and be down, and nodeup founds no second one; \
         wait for that cluster or, if there is none, set `controlPlane.initUntil: {}`",
        founding.endpoint,
        Date::of(now).plus_days(1)
    )))
}

/// kubeadm builds a further control plane from what the cluster has, whatever this node's config says.
pub async fn check_joinable(api: &Api, wanted: &ControlPlane, time_limit: Duration) -> Result<(), Error> {
    let cluster = retry(time_limit, async || api.kubeadm_config().await).await?;
    match mismatch(wanted, &cluster) {
        Some(mismatch) => Err(Error::Failed(format!("a control plane joins as the cluster is, and {mismatch}"))),
        None if cluster.endpoint.is_none() => Err(Error::Failed(
            "the cluster has no controlPlaneEndpoint, so it can have only one control plane; \
             add that to the ConfigMap kubeadm-config and to the API server's certificate"
                .into(),
        )),
        None => Ok(()),
    }
}

/// How a plan differs from what the cluster has, with the remedy.
pub(crate) fn mismatch(wanted: &ControlPlane, cluster: &KubeadmConfig) -> Option<String> {
    let keys = wanted.configuration.as_ref().map(|new| new.differences(&cluster.configuration)).unwrap_or_default();
    if wanted.version != cluster.version {
        Some(format!("the cluster is at {0}, and not at {1}; use {0} first", cluster.version, wanted.version))
    } else if !keys.is_empty() {
        Some(format!(
            "`controlPlane.clusterConfiguration` differs from the ConfigMap kubeadm-config in {}; \
             make it the same, or leave it out",
            keys.join(", ")
        ))
    } else {
        None
    }
}
