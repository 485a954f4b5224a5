//! The nodes that share a limit, and the Leases through which they take turns.

mod availability;
mod queue;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nodeup_plan::{Limit, POOL_LABEL};
use reqwest::StatusCode;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use time::OffsetDateTime;
use tokio::time::{Instant, timeout_at};

use self::availability::unavailable_nodes;
use self::queue::{CHECKED, FAILED, Lease, PAUSED, Position, UNAVAILABLE, Waiter};
pub use self::queue::{Marks, Queue};
use crate::api::Watch;
use crate::{Api, Error};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/nodeup-system/leases";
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

    /// Joins the queue, unless the node is in it, and waits. However long the queue is, that takes one watch, and one
    /// list of the Nodes when its turn has come. A mark under any of `names` ends the wait.
    pub async fn take_slot(
        &self,
        node: &Claimant<'_>,
        limit: usize,
        names: &[String],
        time_limit: Duration,
    ) -> Result<Turn, Error> {
        let deadline = Instant::now() + time_limit;
        loop {
            self.create(&self.lease_of(node.name), node.uid.map(|uid| (node.name, uid))).await?;
            if let Some(turn) = self.watch_queue(node.name, limit, names, deadline).await? {
                return Ok(turn);
            }
            // This pause keeps a server that ends every watch at once from being flooded with requests.
            tokio::time::sleep(self.grace / 30).await;
        }
    }

    /// Gives up a slot, or a position in the queue.
    pub async fn release(&self, node: &str) -> Result<(), Error> {
        self.remove(node, json!({})).await
    }

    /// Watches the queue until the wait is over. Returns None if the Leases have to be listed again.
    async fn watch_queue(
        &self,
        node: &str,
        limit: usize,
        names: &[String],
        deadline: Instant,
    ) -> Result<Option<Turn>, Error> {
        let path = format!("{LEASES}?labelSelector={POOL_LABEL}%3D{}", self.name);
        let (list, mut queue) = (self.api.get::<List<Lease>>(&path).await?, Queue::default());
        list.items.iter().for_each(|lease| queue.apply(lease, true));
        let path = format!("{path}&resourceVersion={}", list.metadata.resource_version);
        drop(list);
        let (mut watch, mut idle_since) = (None::<Watch>, BTreeMap::new());
        let (mut next_check, mut pause) = (Instant::now(), self.grace / 30);
        loop {
            if let Some(why) = names.iter().find_map(|name| queue.marks.failed.get(name)) {
                return Ok(Some(Turn::Failed(why.clone())));
            }
            let next_look = match queue.position_of(node, limit, &queue.unavailable) {
                Position::Absent => return Ok(None),
                Position::Holding => return Ok(Some(Turn::Taken)),
                Position::Due(version) => {
                    let unavailable = unavailable_nodes(&self.api, &self.name).await?;
                    if queue.position_of(node, limit, &unavailable) == Position::Due(version) {
                        return self.claim(node, version).await;
                    }
                    return self.publish(&queue.relevant_unavailable(&unavailable, limit)).await.map(|()| None);
                }
                Position::Behind { due, checker, rank } => {
                    let is_checker = checker.is_some_and(|(_, checker)| checker == node);
                    if is_checker && Instant::now() >= next_check {
                        let unavailable =
                            queue.relevant_unavailable(&unavailable_nodes(&self.api, &self.name).await?, limit);
                        self.publish(&unavailable).await?;
                        // The order of the queue depends on them, so the queue is listed again before anything is
                        // decided.
                        if unavailable != queue.unavailable {
                            return Ok(None);
                        }
                        next_check = Instant::now() + pause;
                        pause = (pause * 2).min(self.grace / 3);
                    }
                    if Instant::now() >= deadline {
                        return Ok(Some(Turn::NotYet));
                    }
                    let mut expected: Vec<_> = due.into_iter().map(|waiter| (waiter, "")).collect();
                    if !is_checker {
                        expected.extend(checker.map(|checker| (checker, queue.checked.as_str())));
                    }
                    let next_removal = self.remove_idle_waiters(&expected, rank, &mut idle_since).await?;
                    next_removal.into_iter().chain(is_checker.then_some(next_check)).min()
                }
            };
            let watch = match &mut watch {
                Some(watch) => watch,
                None => watch.insert(self.api.watch(&path, deadline - Instant::now()).await?),
            };
            let Ok(events) =
                timeout_at(next_look.map_or(deadline, |next| next.min(deadline)), watch.next::<Event>()).await
            else {
                continue;
            };
            match events {
                Some(events) if events.iter().all(|event| event.r#type != "ERROR") => {
                    events.iter().for_each(|event| queue.apply(&event.object, event.r#type != "DELETED"));
                }
                _ => return Ok(None),
            }
        }
    }

    /// Takes the slot. If another node removes this Lease at the same time, the version lets only one of them succeed.
    async fn claim(&self, node: &str, version: u64) -> Result<Option<Turn>, Error> {
        let patch = json!({"metadata": {"resourceVersion": version.to_string()}, "spec": {"holderIdentity": node}});
        match self.api.merge_patch(&format!("{LEASES}/{}", self.lease_of(node)), &patch).await {
            Err(error) if error.is_not_found() || error.has_status(StatusCode::CONFLICT) => Ok(None),
            claimed => claimed.map(|_| Some(Turn::Taken)),
        }
    }

    /// Tells every waiting node which nodes are unavailable.
    async fn publish(&self, unavailable: &BTreeSet<String>) -> Result<(), Error> {
        let names = Vec::from_iter(unavailable.iter().map(String::as_str)).join(" ");
        self.annotate(json!({UNAVAILABLE: names, CHECKED: OffsetDateTime::now_utc().to_string()})).await
    }

    /// Removes the nodes that have not taken their turn, and returns when to look again. A holder is never removed.
    /// The further back a node is, the longer it leaves this to those ahead of it.
    ///
    /// Each node that is `expected` to act comes with its last sign of life, and a new sign starts its time again.
    async fn remove_idle_waiters(
        &self,
        expected: &[(Waiter<'_>, &str)],
        rank: usize,
        since: &mut BTreeMap<(u64, String), Instant>,
    ) -> Result<Option<Instant>, Error> {
        let time_limit = self.grace.mul_f64(1.0 + (rank as f64).ln_1p());
        let earlier = std::mem::take(since);
        for &((version, node), sign) in expected {
            let key = (version, sign.to_owned());
            let mut start = earlier.get(&key).copied().unwrap_or_else(Instant::now);
            if start.elapsed() >= time_limit {
                tracing::info!("{node} has let its turn pass, and loses its place");
                self.remove(node, json!({"preconditions": {"resourceVersion": version.to_string()}})).await?;
                start = Instant::now();
            }
            since.insert(key, start);
        }
        Ok(since.values().min().map(|first| *first + time_limit))
    }

    fn lease_of(&self, node: &str) -> String {
        format!("{}.{node}", self.name)
    }

    async fn create(&self, name: &str, owner: Option<(&str, &str)>) -> Result<(), Error> {
        let owner = owner.map(|(name, uid)| json!([{"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid}]));
        let lease = json!({"metadata": {"name": name, "labels": {POOL_LABEL: self.name}, "ownerReferences": owner}});
        match self.api.create_if_absent(LEASES, &lease).await {
            // Control planes take turns as the administrator, with no manifest applied for that.
            Err(error) if error.is_not_found() && self.api.create_own_namespace().await.is_ok() => {
                self.api.create_if_absent(LEASES, &lease).await
            }
            created => created,
        }
    }

    async fn remove(&self, node: &str, options: Value) -> Result<(), Error> {
        match self.api.delete(&format!("{LEASES}/{}", self.lease_of(node)), &options).await {
            Err(error) if error.is_not_found() || error.has_status(StatusCode::CONFLICT) => Ok(()),
            deleted => deleted,
        }
    }

    /// Sets annotations on the pool's own Lease, and creates that if it does not exist.
    async fn annotate(&self, annotations: Value) -> Result<(), Error> {
        let (path, patch) = (format!("{LEASES}/{}", self.name), json!({"metadata": {"annotations": annotations}}));
        match self.api.merge_patch(&path, &patch).await {
            Err(error) if error.is_not_found() => {
                self.create(&self.name, None).await?;
                self.api.merge_patch(&path, &patch).await.map(drop)
            }
            patched => patched.map(drop),
        }
    }
}
