//! The back of a long queue. There a node holds a ticket, which is a Lease that only it watches, so a change costs the
//! same however many nodes wait. A node that leaves the front deletes the oldest tickets, and their holders move up.
//!
//! Tickets have no bearing on the limit, which the front alone keeps. A list makes the API server go through every
//! ticket, so single Leases are read wherever that will do.

use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep, timeout_at};

use super::queue::{Lease, Waiter};
use super::{Claimant, Event, LEASES, List, Pool, Queue, TICKET_LABEL, Terms};
use crate::Error;

/// With fewer waiting at the front, a node needs no ticket.
const SHORT_FRONT: usize = 4;
/// Tickets are called until so many wait there. That is more, so that a newcomer seldom passes those who hold one.
const USUAL_FRONT: usize = 12;
const FEWEST_CALLED: usize = 4;
/// An unavailable node needs no ticket up to this, since the others may be waiting for it.
pub(super) const LONGEST_FRONT: usize = 24;

impl Pool {
    /// Says whether the node may join the front. Otherwise the deadline has come, and it keeps its ticket.
    pub(super) async fn wait_for_front(
        &self,
        node: &Claimant<'_>,
        terms: Terms<'_>,
        deadline: Instant,
    ) -> Result<bool, Error> {
        let name = self.ticket_of(node.name, node.waits_since);
        let admits = |queue: &Queue| {
            queue.has(node.name)
                || queue.waiting().count() < if node.is_available { SHORT_FRONT } else { LONGEST_FRONT }
        };
        loop {
            let (queue, version) = self.list("0").await?;
            if admits(&queue) {
                return Ok(true);
            }
            let mut ticket = self.new_lease(&name, TICKET_LABEL, Some(node));
            ticket["spec"]["holderIdentity"] = node.name.into();
            self.create(&ticket).await?;
            // The front may have emptied meanwhile, and then nobody would call this ticket.
            let is_as_it_was = match queue.last_waiter() {
                Some(last) => self.is_unchanged(last).await?,
                None => false,
            };
            if !is_as_it_was && self.is_called_or_admitted(&name, admits).await? {
                return self.remove(&name, None).await.map(|()| true);
            } else if Instant::now() >= deadline {
                return Ok(false);
            }
            let path = format!("{LEASES}?fieldSelector=metadata.name%3D{name}&resourceVersion={version}");
            let is_called = tokio::select! {
                is_called = self.watch_ticket(&path, deadline) => is_called?,
                removed = self.remove_dead_front(&queue, terms) => removed.map(|()| false)?,
            };
            if is_called || Instant::now() >= deadline {
                return Ok(is_called);
            }
            sleep(self.grace / 30).await;
        }
    }

    /// Says whether the ticket was deleted before the watch ended. The watch lasts at least as long as it takes to
    /// tell that the front is dead.
    async fn watch_ticket(&self, path: &str, deadline: Instant) -> Result<bool, Error> {
        let deadline = deadline.max(Instant::now() + self.grace.mul_f64(1.2));
        let mut watch = self.api.watch(path, deadline - Instant::now()).await?;
        while let Ok(Some(events)) = timeout_at(deadline, watch.next::<Event>()).await {
            if events.iter().any(|event| event.r#type == "DELETED") {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// If every node at the front has died, none is left to remove the others. This returns only if it has removed one.
    async fn remove_dead_front(&self, queue: &Queue, terms: Terms<'_>) -> Result<(), Error> {
        let expected = queue.expected_to_act(terms);
        if let Some(&(first, _)) = expected.first() {
            sleep(self.grace).await;
            if self.is_unchanged(first).await? {
                let (later, _) = self.list("0").await?;
                if let Some(((version, node), _)) = later.expected_to_act(terms).iter().find(|it| expected.contains(it))
                {
                    return self.remove(&self.lease_of(node), Some(*version)).await;
                }
            }
        }
        std::future::pending().await
    }

    async fn is_unchanged(&self, (version, node): Waiter<'_>) -> Result<bool, Error> {
        Ok(self.version_of(&self.lease_of(node)).await? == Some(version.to_string()))
    }

    async fn is_called_or_admitted(&self, ticket: &str, admits: impl Fn(&Queue) -> bool) -> Result<bool, Error> {
        let Some(version) = self.version_of(ticket).await? else { return Ok(true) };
        Ok(admits(&self.list(&version).await?.0))
    }

    /// For a node that is leaving the front. If this fails, the next one calls more.
    pub(super) async fn call_tickets(&self, queue: &Queue) {
        let call = async {
            let room = (USUAL_FRONT + 1).saturating_sub(queue.waiting().count());
            if room >= FEWEST_CALLED {
                let path = format!("{LEASES}?labelSelector={TICKET_LABEL}%3D{}&limit={room}", self.name);
                let tickets = self.api.get::<List<Lease>>(&path).await?.items;
                try_join_all(tickets.iter().map(|ticket| self.remove(&ticket.metadata.name, None))).await?;
            }
            Ok(())
        };
        _ = call.await.inspect_err(|error: &Error| tracing::info!("no further node was called: {error}"));
    }

    pub async fn return_ticket(&self, node: &str, waits_since: u64) -> Result<(), Error> {
        self.remove(&self.ticket_of(node, waits_since), None).await
    }

    /// The API server lists by name, so the oldest come first.
    fn ticket_of(&self, node: &str, waits_since: u64) -> String {
        format!("{}.{waits_since:011}.{node}", self.name)
    }
}
