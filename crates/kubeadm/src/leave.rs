//! A control plane leaves its cluster. kubeadm's own way wipes the data even if the member could not be removed.

use std::time::Duration;

use nodeup_cluster::{Api, EtcdMember};
use nodeup_fetch::retry;
use nodeup_host::Root;
use nodeup_plan::{KUBEADM_FLAGS, KUBEADM_INSTANCE_CONFIG, Plan};
use nodeup_types::{NodePath, Version};

use crate::etcd::Store;
use crate::files::{Leaf, admin_api, kubernetes};
use crate::manifest::COMPONENTS;
use crate::{Error, Manifest, Record, snapshot};

/// etcd refuses to remove a member until the others have been connected for a few seconds.
const TIME_LIMIT: Duration = Duration::from_secs(60);

pub struct Leaving {
    root: Root,
    plan: Plan,
    /// This node's member, and the others that are healthy. None if there is nothing to remove.
    removal: Option<(Store, EtcdMember, Vec<EtcdMember>)>,
    /// The cluster goes on without this node, and so has its data.
    is_survived: bool,
}

impl Leaving {
    /// Changes nothing. It refuses to take a member from an etcd that works, unless that is in order and asked for.
    pub async fn check(root: &Root, plan: &Plan, drains: bool) -> Result<Self, Error> {
        let nothing = |is_survived| Ok(Self { root: root.clone(), plan: plan.clone(), removal: None, is_survived });
        let asking = async {
            let store = match Store::connect(root, admin_api(root, plan).ok().as_ref()).await {
                Ok(store) => store,
                Err(_) => Store::connect(root, None).await?,
            };
            let members = if store.is_external() { Default::default() } else { store.members().await? };
            Ok::<_, Error>((store, members))
        };
        let (store, (own, others)) = match asking.await {
            Err(error) if drains => return Err(Error::Failed(format!("the node stays, since {error}"))),
            Err(_) => return nothing(false),
            Ok(found) => found,
        };
        let Some(own) = own else { return nothing(true) };
        let voters = Vec::from_iter(others.into_iter().filter(|other| !other.is_learner));
        let faults = store.etcd.faults(&voters).await;
        let healthy = Vec::from_iter(voters.iter().zip(&faults).filter(|it| it.1.is_none()).map(|it| it.0.clone()));
        let cause = match (drains || own.is_learner, healthy.len()) {
            (false, 0) => return nothing(false),
            (false, _) => "this node is a member of an etcd that works, and that would miss it; add --drain".into(),
            (true, _) if voters.is_empty() => {
                "this is the cluster's last control plane; to end the cluster, leave out --drain".into()
            }
            (true, count) if count * 2 <= voters.len() => {
                format!(
                    "without this node etcd would have no quorum: {}",
                    Vec::from_iter(faults.into_iter().flatten()).join(", and ")
                )
            }
            (true, _) => {
                return Ok(Self {
                    root: root.clone(),
                    plan: plan.clone(),
                    removal: Some((store, own, healthy)),
                    is_survived: true,
                });
            }
        };
        Err(Error::Failed(cause))
    }

    pub fn removes_member(&self) -> bool {
        self.removal.is_some()
    }

    pub async fn remove_member(&self) -> Result<(), Error> {
        let Some((store, own, others)) = &self.removal else { return Ok(()) };
        let (api, node) = (admin_api(&self.root, &self.plan)?, self.plan.node_name().unwrap_or_default());
        retry(TIME_LIMIT, async || publish_versions(&api, node, None).await).await?;
        retry(TIME_LIMIT, async || store.remove(own, others).await).await
    }

    /// Comes once etcd has stopped. Unless the cluster goes on, its data may be here alone.
    pub async fn keep_data(&self, record: &Record) -> Result<Option<NodePath>, Error> {
        let database = data(&self.plan, record).map(|member| member.join("snap/db"));
        match database.filter(|database| !self.is_survived && self.root.exists(database)) {
            Some(database) => snapshot::copy(&self.root, &self.root.locate(&database)?).await.map(Some),
            None => Ok(None),
        }
    }
}

/// Tells the workers whether the API servers are of one minor version. `own` is None for a node that leaves.
pub(crate) async fn publish_versions(api: &Api, node: &str, own: Option<Version>) -> Result<(), Error> {
    let mut servers = api.api_servers().await?;
    servers.remove(node);
    let versions = Vec::from_iter(servers.into_values().chain(own));
    let oldest = versions.iter().min().filter(|oldest| versions.iter().any(|other| other.line() != oldest.line()));
    Ok(api.publish_oldest_api_server(oldest).await?)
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
    let kubeconfigs = Leaf::all().flat_map(|leaf| leaf.files).filter(|path| path.name().ends_with(".conf"));
    let has_built = record.has_passed_preflight || record.applied.is_some();
    let manifests = COMPONENTS.into_iter().filter(|_| has_built).map(Manifest::path);
    let paths = manifests.chain(data(plan, record)).chain(kubeconfigs).chain(of_kubelet);
    paths.chain([kubernetes("tmp")]).chain(root.list(&kubernetes("pki"))).filter(|path| root.exists(path)).collect()
}
