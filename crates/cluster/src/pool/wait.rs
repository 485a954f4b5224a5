//! Waits for a slot at the front of the queue, where a node hears of every change.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nodeup_plan::POOL_LABEL;
use reqwest::StatusCode;
use serde_json::json;
use time::OffsetDateTime;
use tokio::time::{Instant, timeout_at};

use super::availability::unavailable_nodes;
use super::queue::{CHECKED, Position, UNAVAILABLE, Waiter};
use super::tickets::LONGEST_FRONT;
use super::{Claimant, Event, LEASES, Pool, Terms, Turn};
use crate::Error;
use crate::api::Watch;

impl Pool {
    /// Joins the queue, unless the node is in it, and waits. A mark under any of `names` ends the wait.
    pub async fn take_slot(
        &self,
        node: &Claimant<'_>,
        terms: Terms<'_>,
        names: &[String],
        time_limit: Duration,
    ) -> Result<Turn, Error> {
        let deadline = Instant::now() + time_limit;
        loop {
            if !self.wait_for_front(node, terms, deadline).await? {
                return Ok(Turn::NotYet);
            }
            self.create(&self.new_lease(&self.lease_of(node.name), POOL_LABEL, Some(node))).await?;
            if let Some(turn) = self.watch_queue(node, terms, names, deadline).await? {
                return Ok(turn);
            }
            // This pause keeps a server that ends every watch at once from being flooded with requests.
            tokio::time::sleep(self.grace / 30).await;
        }
    }

    /// Watches the queue until the wait is over. Returns None if the Leases have to be listed again.
    async fn watch_queue(
        &self,
        claimant: &Claimant<'_>,
        terms: Terms<'_>,
        names: &[String],
        deadline: Instant,
    ) -> Result<Option<Turn>, Error> {
        let Some(own) = self.version_of(&self.lease_of(claimant.name)).await? else { return Ok(None) };
        let ((mut queue, version), node, limit) = (self.list(&own).await?, claimant.name, terms.limit);
        let path = format!("{}&resourceVersion={version}", self.front_path());
        let (mut watch, mut idle_since) = (None::<Watch>, BTreeMap::new());
        let (mut next_check, mut pause) = (Instant::now(), self.grace / 30);
        loop {
            if let Some(why) = names.iter().find_map(|name| queue.marks.failed.get(name)) {
                self.call_tickets(&queue).await;
                return Ok(Some(Turn::Failed(why.clone())));
            }
            let next_look = match queue.position_of(node, terms, &queue.unavailable) {
                Position::Absent => return Ok(None),
                Position::Holding => return Ok(Some(Turn::Taken)),
                Position::Due(version) => {
                    let unavailable = unavailable_nodes(&self.api, &self.name).await?;
                    if queue.position_of(node, terms, &unavailable) == Position::Due(version) {
                        return tokio::join!(self.claim(node, version), self.call_tickets(&queue)).0;
                    }
                    return self.publish(&queue.relevant_unavailable(&unavailable, limit)).await.map(|()| None);
                }
                // Many have come at once, and each has found the queue short.
                Position::Behind { rank, .. } if rank >= LONGEST_FRONT && claimant.is_available => {
                    return self.release(node).await.map(|()| None);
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
                self.remove(&self.lease_of(node), Some(version)).await?;
                start = Instant::now();
            }
            since.insert(key, start);
        }
        Ok(since.values().min().map(|first| *first + time_limit))
    }
}
