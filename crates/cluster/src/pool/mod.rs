//! The nodes that share a limit, and the Leases through which they take turns.

mod availability;
mod canaries;
mod queue;
mod tickets;
mod wait;

use std::collections::BTreeMap;
use std::time::Duration;

use nodeup_plan::{Limit, POOL_LABEL};
use reqwest::StatusCode;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use self::queue::{FAILED, Lease, PAUSED};
pub use self::queue::{Marks, Queue, Terms};
use crate::{Api, Error};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/nodeup-system/leases";
/// The label of a ticket. Its value is the pool.
const TICKET_LABEL: &str = "nodeup/waits-for";
const ONLY_METADATA: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
/// A node that does not take its turn within this time is taken to be gone.
const GRACE: Duration = Duration::from_secs(30);

pub struct Pool {
    api: Api,
    name: String,
    grace: Duration,
}

/// The Node that asks for a slot. It owns its Lease, so that deleting the Node also deletes the Lease.
pub struct Claimant<'a> {
    pub name: &'a str,
    pub uid: Option<&'a str>,
    pub is_available: bool,
    /// In seconds since 1970. It orders the nodes of a long queue, and has no bearing on the limit.
    pub waits_since: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Turn {
    Taken,
    /// The wait has timed out. The node keeps its position in the queue.
    NotYet,
    /// The config has failed on another node, for this reason.
    Failed(String),
}

#[derive(Deserialize)]
struct List<T> {
    metadata: queue::Metadata,
    items: Vec<T>,
}

#[derive(Deserialize)]
struct Event {
    r#type: String,
    object: Lease,
}

impl Pool {
    pub fn new(api: Api, name: &str) -> Self {
        Self { api, name: name.to_owned(), grace: GRACE }
    }

    pub fn with_grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    pub fn api(&self) -> &Api {
        &self.api
    }

    /// Returns the queue of each pool that has a Lease.
    pub async fn all(api: &Api) -> Result<BTreeMap<String, Queue>, Error> {
        let mut pools = BTreeMap::<String, Queue>::new();
        for lease in api.get::<List<Lease>>(&format!("{LEASES}?labelSelector={POOL_LABEL}")).await?.items {
            let name = lease.metadata.name.split('.').next().unwrap_or_default();
            pools.entry(name.to_owned()).or_default().apply(&lease, true);
        }
        for ticket in api.get::<List<Lease>>(&format!("{LEASES}?labelSelector={TICKET_LABEL}")).await?.items {
            let name = ticket.metadata.name.split('.').next().unwrap_or_default();
            pools.entry(name.to_owned()).or_default().ticket_holders.extend(ticket.holder().map(str::to_owned));
        }
        Ok(pools)
    }

    pub async fn marks(&self) -> Result<Marks, Error> {
        match self.api.get(&format!("{LEASES}/{}", self.name)).await {
            Err(error) if error.is_not_found() => Ok(Marks::default()),
            lease => Ok(Marks::of(&lease?)),
        }
    }

    /// Marks a config as failed for this reason or, with None, clears the mark.
    pub async fn mark_failed(&self, config: &str, why: Option<&str>) -> Result<(), Error> {
        self.annotate(json!({format!("{FAILED}{config}"): why})).await
    }

    pub async fn pause(&self, is_paused: bool) -> Result<(), Error> {
        self.annotate(json!({PAUSED: is_paused.then_some("true")})).await
    }

    pub async fn limit(&self, limit: Limit) -> Result<usize, Error> {
        if let Limit::Count(count) = limit {
            return Ok(count);
        }
        let path = format!("/api/v1/nodes?labelSelector={POOL_LABEL}%3D{}&resourceVersion=0", self.name);
        Ok(limit.of(self.api.get_as::<List<IgnoredAny>>(ONLY_METADATA, &path).await?.items.len()))
    }

    /// Gives up a slot, or a position in the queue.
    pub async fn release(&self, node: &str) -> Result<(), Error> {
        self.remove(&self.lease_of(node), None).await
    }

    /// The queue's front as of this resource version or later, with the one from which its changes can be watched. With
    /// a version the API server answers from its cache, and without one it may read every ticket from etcd.
    async fn list(&self, since: &str) -> Result<(Queue, String), Error> {
        let path = format!("{}&resourceVersion={since}&resourceVersionMatch=NotOlderThan", self.front_path());
        let (list, mut queue) = (self.api.get::<List<Lease>>(&path).await?, Queue::default());
        list.items.iter().for_each(|lease| queue.apply(lease, true));
        Ok((queue, list.metadata.resource_version))
    }

    /// None if there is no such Lease.
    async fn version_of(&self, name: &str) -> Result<Option<String>, Error> {
        match self.api.get::<Lease>(&format!("{LEASES}/{name}")).await {
            Err(error) if error.is_not_found() => Ok(None),
            lease => Ok(Some(lease?.metadata.resource_version)),
        }
    }

    fn front_path(&self) -> String {
        format!("{LEASES}?labelSelector={POOL_LABEL}%3D{}", self.name)
    }

    fn lease_of(&self, node: &str) -> String {
        format!("{}.{node}", self.name)
    }

    fn new_lease(&self, name: &str, label: &str, owner: Option<&Claimant<'_>>) -> Value {
        let reference = |node: &Claimant<'_>| {
            Some(json!([{"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid?}]))
        };
        json!({"metadata": {"name": name, "labels": {label: self.name}, "ownerReferences": owner.and_then(reference)}})
    }

    async fn create(&self, lease: &Value) -> Result<(), Error> {
        match self.api.create_if_absent(LEASES, lease).await {
            // Control planes take turns as the administrator, with no manifest applied for that.
            Err(error) if error.is_not_found() && self.api.create_own_namespace().await.is_ok() => {
                self.api.create_if_absent(LEASES, lease).await
            }
            created => created,
        }
    }

    /// With a `version`, it leaves a Lease that has changed since.
    async fn remove(&self, name: &str, version: Option<u64>) -> Result<(), Error> {
        let options = json!({"preconditions": {"resourceVersion": version.map(|version| version.to_string())}});
        match self.api.delete(&format!("{LEASES}/{name}"), &options).await {
            Err(error) if error.is_not_found() || error.has_status(StatusCode::CONFLICT) => Ok(()),
            deleted => deleted,
        }
    }

    /// Sets annotations on the pool's own Lease, and creates that if it does not exist.
    async fn annotate(&self, annotations: Value) -> Result<(), Error> {
        let (path, patch) = (format!("{LEASES}/{}", self.name), json!({"metadata": {"annotations": annotations}}));
        match self.api.merge_patch(&path, &patch).await {
            Err(error) if error.is_not_found() => {
                self.create(&self.new_lease(&self.name, POOL_LABEL, None)).await?;
                self.api.merge_patch(&path, &patch).await.map(drop)
            }
            patched => patched.map(drop),
        }
    }
}
