//! Looks at a control plane, and changes nothing of it. Only if there is something to decide does it ask the cluster,
//! and have kubeadm write manifests to a scratch directory.

use std::collections::BTreeMap;
use std::time::Duration;

use nodeup_cluster::KubeadmConfig;
use nodeup_fetch::retry;
use nodeup_host::Root;
use nodeup_identity::KubeletIdentity;
use nodeup_plan::{ADMIN_KUBECONFIG, ControlPlane, Plan};
use nodeup_types::{NodePath, Version};
use time::OffsetDateTime;

use crate::etcd::Members;
use crate::files::{Leaf, admin_api, kubeconfig, pki};
use crate::manifest::API_SERVER;
use crate::{Error, Generated, Manifest, Operation, Record, Role, backup, generate};

/// Longer than a balancer takes to pass over a server that has gone.
const TIME_LIMIT: Duration = Duration::from_secs(10);
const CONFIG_MAP_TIME_LIMIT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub struct Observed {
    pub role: Role,
    pub manifests: BTreeMap<&'static str, Manifest>,
    /// This and `generated` are looked up only for a change of the manifests.
    pub manifest_copies: Vec<NodePath>,
    /// For each manifest that may have been edited by hand.
    pub generated: BTreeMap<&'static str, Generated>,
    /// While an upgrade is unfinished, what kubeadm may have left as each manifest.
    pub candidates: BTreeMap<&'static str, Vec<Manifest>>,
    /// The seconds until the first certificate that kubeadm renews expires.
    pub seconds_left: Option<i64>,
    pub has_kubelet_certificate: bool,
    pub has_ca_key: bool,
    pub has_service_account_key: bool,
    /// The server that `admin.conf` names.
    pub server: Option<String>,
    /// None if it was not asked.
    pub cluster: Option<Result<Cluster, String>>,
}

#[derive(Clone, Debug)]
pub struct Cluster {
    pub kubeadm: KubeadmConfig,
    pub api_servers: BTreeMap<String, Version>,
    /// Why not every member of etcd is healthy.
    pub etcd_fault: Option<String>,
}

impl Observed {
    pub(crate) fn running_version(&self) -> Option<Version> {
        self.manifests.get(API_SERVER)?.version()
    }

    /// Whether the node is a control plane that the plan is yet to take over or to change.
    pub(crate) fn is_due_for_change(&self, wanted: &ControlPlane, record: &Record) -> bool {
        self.role == Role::Member
            && (record.applied.as_ref().is_none_or(|applied| applied.differs_from(wanted))
                || self.running_version().is_some_and(|running| running != wanted.version))
    }
}

/// `may_upgrade` is false for a run that is to leave the control plane's version and settings as they are.
pub async fn observe(root: &Root, plan: &Plan, record: &Record, role: Role, may_upgrade: bool) -> Observed {
    let mut observed = Observed {
        role,
        manifests: Manifest::read_all(root),
        manifest_copies: Vec::new(),
        generated: BTreeMap::new(),
        candidates: BTreeMap::new(),
        seconds_left: seconds_left(root),
        has_kubelet_certificate: plan.join.as_ref().is_some_and(|join| KubeletIdentity::read(root, join).is_some()),
        has_ca_key: root.exists(&pki("ca.key")),
        has_service_account_key: root.exists(&pki("sa.key")) || plan.files.contains_key(&pki("sa.key")),
        server: kubeconfig(root, &NodePath::fixed(ADMIN_KUBECONFIG)).map(|admin| admin.server().to_owned()),
        cluster: None,
    };
    if matches!(record.pending, Some(Operation::Upgrade { .. })) {
        observed.candidates = observed.manifests.keys().map(|it| (*it, backup::candidates(root, it))).collect();
    }
    let differs = plan.control_plane.as_ref().is_some_and(|wanted| observed.is_due_for_change(wanted, record));
    // What has begun is finished without the cluster, which may be down until it is.
    if may_upgrade && record.pending.is_none() && (differs || has_fallen_behind(root, plan, record).await) {
        let asking = retry(TIME_LIMIT.min(plan.timeout.0), async || ask_cluster(root, plan).await);
        let look = async {
            let cluster = asking.await?;
            if let Some((wanted, applied)) = plan.control_plane.as_ref().zip(record.applied.as_ref()) {
                observed.manifest_copies = Manifest::copies(root);
                observed.generated = generate::for_edited(root, (plan, wanted), applied, &cluster.kubeadm).await?;
            }
            Ok(cluster)
        };
        observed.cluster = Some(look.await.map_err(|error: Error| error.to_string()));
    }
    observed
}

/// Until the first certificate that kubeadm renews expires.
pub fn seconds_left(root: &Root) -> Option<i64> {
    Some(Leaf::all().filter_map(|leaf| leaf.expiry(root)).min()? - OffsetDateTime::now_utc().unix_timestamp())
}

/// Whether the node follows the cluster's configuration, and that has changed. An outage changes nothing.
async fn has_fallen_behind(root: &Root, plan: &Plan, record: &Record) -> bool {
    let follows = plan.control_plane.as_ref().is_some_and(|wanted| wanted.configuration.is_none());
    let Some((applied, api)) = record.applied.as_ref().filter(|_| follows).zip(admin_api(root, plan).ok()) else {
        return false;
    };
    let published = tokio::time::timeout(CONFIG_MAP_TIME_LIMIT, api.kubeadm_config()).await;
    matches!(published, Ok(Ok(it)) if it.version == applied.version && it.configuration != applied.configuration)
}

async fn ask_cluster(root: &Root, plan: &Plan) -> Result<Cluster, Error> {
    let api = admin_api(root, plan)?;
    let etcd = async { Members::connect(root, plan, None).await?.check_every_member().await };
    let (kubeadm, api_servers, etcd) = tokio::join!(api.kubeadm_config(), api.api_servers(), etcd);
    Ok(Cluster { kubeadm: kubeadm?, api_servers: api_servers?, etcd_fault: etcd.err().map(|error| error.to_string()) })
}
