//! A control plane leaves its cluster. kubeadm's own way wipes the data even if the member could not be removed.

use std::time::Duration;

use nodeup_cluster::EtcdMember;
use nodeup_fetch::retry;
use nodeup_host::Root;
use nodeup_plan::{KUBEADM_FLAGS, KUBEADM_INSTANCE_CONFIG, Plan, SHARED_KEYS};
use nodeup_types::NodePath;

use crate::etcd::Members;
use crate::files::{Leaf, admin_api, kubernetes, pki};
use crate::manifest::COMPONENTS;
use crate::versions::publish_versions;
use crate::{Error, Manifest, Record, snapshot};

/// etcd refuses to remove a member until the others have been connected for a few seconds.
const TIME_LIMIT: Duration = Duration::from_secs(60);

pub struct Departure {
    root: Root,
    plan: Plan,
    /// None if there is no member to remove, or no cluster to remove it from.
    removal: Option<Removal>,
}

struct Removal {
    etcd: Members,
    own: EtcdMember,
    /// The other members that are healthy.
    others: Vec<EtcdMember>,
}

impl Departure {
    /// Changes nothing. It refuses to take a member from an etcd that works, unless that is in order and asked for.
    pub async fn check(root: &Root, plan: &Plan, drains: bool) -> Result<Self, Error> {
        let removal = match list_members(root, plan).await {
            Ok(Some((etcd, own, others))) => Removal::check(etcd, own, others, drains).await?,
            Err(error) if drains => return Err(Error::Failed(format!("the node stays, since {error}"))),
            Ok(None) | Err(_) => None,
        };
        Ok(Self { root: root.clone(), plan: plan.clone(), removal })
    }

    pub fn removes_member(&self) -> bool {
        self.removal.is_some()
    }

    pub async fn remove_member(&self) -> Result<(), Error> {
        let Some(Removal { etcd, own, others }) = &self.removal else { return Ok(()) };
        publish_versions(&self.root, &self.plan, None).await?;
        retry(TIME_LIMIT, async || etcd.remove(own, others).await).await
    }

    /// Comes once etcd has stopped. Unless the other members have just been seen to go on, the data may be here alone.
    pub async fn keep_data(&self, record: &Record) -> Result<Option<NodePath>, Error> {
        let database = data(&self.plan, record).map(|member| member.join("snap/db"));
        match database.filter(|database| self.removal.is_none() && self.root.exists(database)) {
            Some(database) => snapshot::copy(&self.root, &self.root.locate(&database)?).await.map(Some),
            None => Ok(None),
        }
    }
}

impl Removal {
    async fn check(
        etcd: Members,
        own: EtcdMember,
        others: Vec<EtcdMember>,
        drains: bool,
    ) -> Result<Option<Self>, Error> {
        let voters = Vec::from_iter(others.into_iter().filter(|other| !other.is_learner));
        let faults = etcd.client.faults(&voters).await;
        let healthy = Vec::from_iter(voters.iter().zip(&faults).filter(|it| it.1.is_none()).map(|it| it.0.clone()));
        let is_wanted = drains || own.is_learner;
        let cause = if !is_wanted && healthy.is_empty() {
            return Ok(None);
        } else if !is_wanted {
            "this node is a member of an etcd that works, and that would miss it; add --drain".into()
        } else if voters.is_empty() {
            "this is the cluster's last control plane; to end the cluster, leave out --drain".into()
        } else if healthy.len() * 2 <= voters.len() {
            let faults = Vec::from_iter(faults.into_iter().flatten()).join(", and ");
            format!("without this node etcd would have no quorum: {faults}")
        } else {
            return Ok(Some(Self { etcd, own, others: healthy }));
        };
        Err(Error::Failed(cause))
    }
}

/// This node's member and the others. None if it has none.
async fn list_members(root: &Root, plan: &Plan) -> Result<Option<(Members, EtcdMember, Vec<EtcdMember>)>, Error> {
    let etcd = match Members::connect(root, plan, admin_api(root, plan).ok().as_ref()).await {
        Ok(etcd) => etcd,
        Err(_) => Members::connect(root, plan, None).await?,
    };
    let (own, others) = if etcd.is_external() { Default::default() } else { etcd.own_and_others().await? };
    Ok(own.map(|own| (etcd, own, others)))
}

/// None unless kubeadm has found that directory empty, or the node was taken over with it.
fn data(plan: &Plan, record: &Record) -> Option<NodePath> {
    let configuration = match &record.applied {
        Some(applied) => applied.configuration.clone(),
        None if record.has_passed_preflight => plan.control_plane.as_ref()?.configuration.clone().unwrap_or_default(),
        None => return None,
    };
    let directory: NodePath = configuration.text("/etcd/local/dataDir").parse().ok()?;
    configuration.get("/etcd/external").is_none().then(|| directory.join("member"))
}

/// What kubeadm has written on this node, which a reset removes. etcd's data comes before the keys that can reach it.
pub fn owned_files(root: &Root, plan: &Plan, record: &Record) -> Vec<NodePath> {
    if record.is_empty() {
        return Vec::new();
    }
    let of_kubelet = [KUBEADM_INSTANCE_CONFIG, KUBEADM_FLAGS].map(NodePath::fixed);
    let credentials =
        Leaf::all().flat_map(|leaf| leaf.files).chain(SHARED_KEYS.as_flattened().iter().map(|name| pki(name)));
    let has_built = record.has_passed_preflight || record.applied.is_some();
    let manifests = COMPONENTS.into_iter().filter(|_| has_built).map(Manifest::path);
    let paths = manifests.chain(data(plan, record)).chain(credentials).chain(of_kubelet);
    paths.chain([kubernetes("tmp")]).filter(|path| root.exists(path)).collect()
}
