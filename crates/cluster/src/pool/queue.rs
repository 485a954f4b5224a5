//! The queue for a pool's slots, as its Leases show it.
//!
//! Each node that wants a slot creates a Lease of its own, and the order in which the API server stored them is the
//! queue. A node takes a slot when those that hold one and those that wait ahead of it are fewer than the limit. The
//! last of any group to join sees all the others, so the limit holds however stale a view is, and with no clock.
//!
//! Unavailable nodes count against the limit too. Updating one costs no more capacity, so it needs only a free slot,
//! and overtakes the others. The pool's own Lease names them, so that only one waiting node has to list the Nodes.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

pub(super) const PAUSED: &str = "nodeup/paused";
pub(super) const FAILED: &str = "nodeup/failed-";
/// The nodes that were last found unavailable, with spaces between their names.
pub(super) const UNAVAILABLE: &str = "nodeup/unavailable";
/// When they were last checked. A change shows that the checking node is alive. The value is compared with no clock.
pub(super) const CHECKED: &str = "nodeup/checked";
/// `CHANGE:NODE` for each canary that has passed its soak, with spaces between them.
pub(super) const PASSED: &str = "nodeup/passed";
/// On a canary's Lease, the change that it is soaking.
pub(super) const SOAKING: &str = "nodeup/soaking";

#[derive(Deserialize)]
pub(super) struct Lease {
    pub(super) metadata: Metadata,
    #[serde(default)]
    spec: Spec,
}

impl Lease {
    pub(super) fn holder(&self) -> Option<&str> {
        self.spec.holder_identity.as_deref().filter(|holder| !holder.is_empty())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metadata {
    #[serde(default)]
    pub(super) name: String,
    #[serde(default)]
    pub(super) resource_version: String,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    holder_identity: Option<String>,
}

/// The marks on the pool's own Lease, which apply to all its nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    pub is_paused: bool,
    /// Each config that has failed, with where and why.
    pub failed: BTreeMap<String, String>,
    /// Each change with a canary that has passed its soak, the oldest first.
    pub passed: Vec<(String, String)>,
}

impl Marks {
    pub(super) fn of(lease: &Lease) -> Self {
        let annotations = &lease.metadata.annotations;
        let failed =
            annotations.iter().filter_map(|(key, why)| Some((key.strip_prefix(FAILED)?.to_owned(), why.clone())));
        let entries = annotations.get(PASSED).into_iter().flat_map(|text| text.split_whitespace());
        let passed =
            entries.filter_map(|entry| entry.split_once(':')).map(|(change, node)| (change.into(), node.into()));
        Self { is_paused: annotations.contains_key(PAUSED), failed: failed.collect(), passed: passed.collect() }
    }

    /// The canaries that have passed their soak of a change.
    pub fn passed_by(&self, change: &str) -> BTreeSet<&str> {
        self.passed.iter().filter(|entry| entry.0 == change).map(|(_, node)| node.as_str()).collect()
    }
}

/// What a node asks for a slot under.
#[derive(Clone, Copy, Debug)]
pub struct Terms<'a> {
    pub limit: usize,
    /// The node's change, and how many canaries have to pass it before any further node takes it.
    pub canaries: Option<(&'a str, usize)>,
}

#[derive(Debug, Default)]
pub struct Queue {
    pub marks: Marks,
    pub holders: BTreeSet<String>,
    /// The canaries, each with the change that it is soaking.
    pub soaking: BTreeMap<String, String>,
    /// Those that wait behind the front. Only an operator's view has them.
    pub(super) ticket_holders: Vec<String>,
    /// The waiting nodes, ordered by the resource version of their Leases.
    waiting: BTreeMap<u64, String>,
    versions: BTreeMap<String, u64>,
    /// The unavailable nodes, as the pool's own Lease lists them.
    pub(super) unavailable: BTreeSet<String>,
    pub(super) checked: String,
}

/// A node that waits, with the version of its Lease.
pub(super) type Waiter<'a> = (u64, &'a str);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Position<'a> {
    Absent,
    Holding,
    /// It is the node's turn, and its Lease has this resource version.
    Due(u64),
    Behind {
        /// The nodes whose turn it is.
        due: Vec<Waiter<'a>>,
        /// The first node that only unavailable nodes keep from a slot. It checks for the pool whether they are back.
        checker: Option<Waiter<'a>>,
        /// How many others are ahead.
        rank: usize,
    },
}

impl Queue {
    pub fn waiting(&self) -> impl Iterator<Item = &str> {
        let behind = self.ticket_holders.iter().filter(|node| !self.has(node));
        self.waiting.values().chain(behind).map(String::as_str)
    }

    pub(super) fn last_waiter(&self) -> Option<Waiter<'_>> {
        self.waiting.last_key_value().map(|(version, node)| (*version, node.as_str()))
    }

    /// Whether the node has a slot, or waits at the front.
    pub(super) fn has(&self, node: &str) -> bool {
        self.holders.contains(node) || self.versions.contains_key(node)
    }

    /// Applies a Lease that was listed, changed or deleted. A node's is named `POOL.NODE`, and the pool's own `POOL`.
    pub(super) fn apply(&mut self, lease: &Lease, exists: bool) {
        let Some((_, node)) = lease.metadata.name.split_once('.') else {
            let annotation = |key| if exists { lease.metadata.annotations.get(key).cloned() } else { None };
            self.marks = if exists { Marks::of(lease) } else { Marks::default() };
            self.unavailable =
                annotation(UNAVAILABLE).unwrap_or_default().split_whitespace().map(str::to_owned).collect();
            self.checked = annotation(CHECKED).unwrap_or_default();
            return;
        };
        if let Some((change, node)) = lease.metadata.annotations.get(SOAKING).zip(lease.holder()) {
            self.soaking.remove(node);
            return self.soaking.extend(exists.then(|| (node.to_owned(), change.clone())));
        }
        self.holders.remove(node);
        self.versions.remove(node).map(|version| self.waiting.remove(&version));
        match lease.metadata.resource_version.parse() {
            _ if !exists => {}
            Ok(version) if lease.holder().is_none() => {
                self.waiting.insert(version, node.to_owned());
                self.versions.insert(node.to_owned(), version);
            }
            _ => _ = self.holders.insert(node.to_owned()),
        }
    }

    pub(super) fn position_of(&self, node: &str, terms: Terms<'_>, unavailable: &BTreeSet<String>) -> Position<'_> {
        let Some(&version) = self.versions.get(node) else {
            return if self.holders.contains(node) { Position::Holding } else { Position::Absent };
        };
        let (due, checker) = self.head(terms, unavailable);
        if due.contains(&(version, node)) {
            return Position::Due(version);
        }
        let rank = self.waiting.range(..version).count() - due.iter().filter(|(other, _)| *other < version).count();
        Position::Behind { due, checker, rank }
    }

    /// The nodes that have something to do now, each with its last sign of life.
    pub(super) fn expected_to_act(&self, terms: Terms<'_>) -> Vec<(Waiter<'_>, &str)> {
        let (due, checker) = self.head(terms, &self.unavailable);
        due.into_iter().map(|waiter| (waiter, "")).chain(checker.map(|it| (it, self.checked.as_str()))).collect()
    }

    /// The nodes whose turn it is, and the checker.
    fn head(&self, terms: Terms<'_>, unavailable: &BTreeSet<String>) -> (Vec<Waiter<'_>>, Option<Waiter<'_>>) {
        let slots = if self.marks.is_paused { 0 } else { terms.limit.saturating_sub(self.holders.len()) };
        let room = slots.saturating_sub(unavailable.difference(&self.holders).count());
        let mut due: Vec<Waiter<'_>> = self.waiting_among(unavailable).into_iter().take(slots).collect();
        let waiters = self.waiting.iter().map(|(version, node)| (*version, node.as_str()));
        let mut available = waiters.filter(|(_, node)| !unavailable.contains(*node));
        due.extend(available.by_ref().take(room));
        let most = terms.canaries.and_then(|(change, count)| self.room_for_canaries(change, count)).unwrap_or(slots);
        due.truncate(most);
        let checker = if due.len() < slots.min(most) { available.next() } else { None };
        (due, checker)
    }

    /// None once enough have passed. Any node with a slot may be about to become one.
    fn room_for_canaries(&self, change: &str, count: usize) -> Option<usize> {
        let mut canaries = Some(self.marks.passed_by(change)).filter(|passed| passed.len() < count)?;
        canaries.extend(self.soaking.iter().filter(|entry| entry.1 == change).map(|(node, _)| node.as_str()));
        // One that has gone back since, and waits for this change again, is not in its own way.
        canaries.retain(|node| !self.versions.contains_key(*node) || self.soaking.contains_key(*node));
        canaries.extend(self.holders.iter().map(String::as_str));
        Some(count.saturating_sub(canaries.len()))
    }

    /// Returns just enough of the unavailable nodes to give every node the same position. Each waiting node is sent
    /// this list, so it is kept short.
    pub(super) fn relevant_unavailable(&self, unavailable: &BTreeSet<String>, limit: usize) -> BTreeSet<String> {
        let waiting = self.waiting_among(unavailable).into_iter().map(|(_, node)| node);
        let others = unavailable.difference(&self.holders).filter(|node| !self.versions.contains_key(*node));
        waiting.chain(others.map(String::as_str)).take(limit).map(str::to_owned).collect()
    }

    fn waiting_among(&self, nodes: &BTreeSet<String>) -> BTreeSet<Waiter<'_>> {
        let found = nodes.iter().filter_map(|node| self.versions.get_key_value(node));
        found.map(|(node, version)| (*version, node.as_str())).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lease(name: &str, version: u64, holder: Option<&str>) -> Lease {
        let metadata = json!({"name": name, "resourceVersion": version.to_string(), "annotations": {PAUSED: "true"}});
        serde_json::from_value(json!({"metadata": metadata, "spec": {"holderIdentity": holder}})).unwrap()
    }

    fn at_most(limit: usize) -> Terms<'static> {
        Terms { limit, canaries: None }
    }

    #[test]
    fn only_canaries_take_a_change_until_enough_have_passed() {
        let due = |leases: &[(&str, &str, &str)]| {
            let mut queue = Queue::default();
            for (version, name) in (1..).zip(["p.a", "p.b", "p.c"]) {
                queue.apply(&lease(name, version, None), true);
            }
            for (name, key, value) in leases {
                let (metadata, holder) = (json!({"name": name, "annotations": {*key: value}}), name.split('.').nth(1));
                queue.apply(
                    &serde_json::from_value(json!({"metadata": metadata, "spec": {"holderIdentity": holder}})).unwrap(),
                    true,
                );
            }
            // The unavailable node counts against the limit, and not against the canaries.
            queue.head(Terms { limit: 4, canaries: Some(("new", 2)) }, &names("down")).0.len()
        };
        let (holding, soaking) = (("p.x", "", ""), ("p.x.canary", SOAKING, "new"));
        assert_eq!([due(&[]), due(&[holding]), due(&[soaking]), due(&[holding, soaking])], [2, 1, 1, 1]);
        assert_eq!(due(&[soaking, ("p", PASSED, "old:z new:y")]), 0);
        assert_eq!(due(&[("p.x.canary", SOAKING, "old"), ("p", PASSED, "old:y old:z")]), 2);
        assert_eq!(due(&[soaking, ("p", PASSED, "new:y new:x")]), 3);
    }

    fn names(text: &str) -> BTreeSet<String> {
        text.split_whitespace().map(str::to_owned).collect()
    }

    #[test]
    fn holders_and_those_ahead_use_up_the_limit_and_a_pause_all_of_it() {
        let (mut queue, none) = (Queue::default(), &names(""));
        for lease in [lease("p.c.test", 10, None), lease("p.a", 30, Some("a")), lease("p.b", 9, None)] {
            queue.apply(&lease, true);
        }
        let places = ["a", "b", "z"].map(|node| queue.position_of(node, at_most(2), none));
        assert_eq!(places, [Position::Holding, Position::Due(9), Position::Absent]);
        assert_eq!(
            queue.position_of("c.test", at_most(2), none),
            Position::Behind { due: vec![(9, "b")], checker: None, rank: 0 }
        );
        assert_eq!(
            queue.position_of("c.test", at_most(1), none),
            Position::Behind { due: vec![], checker: None, rank: 1 }
        );

        queue.apply(&lease("p.a", 31, Some("a")), false);
        assert_eq!(queue.position_of("c.test", at_most(2), none), Position::Due(10));
        queue.apply(&lease("p", 32, None), true);
        assert_eq!(queue.position_of("b", at_most(2), none), Position::Behind { due: vec![], checker: None, rank: 0 });
    }

    #[test]
    fn unavailable_nodes_use_up_the_limit_and_need_only_a_slot_themselves() {
        let mut queue = Queue::default();
        queue.apply(&lease("p.holder", 1, Some("holder")), true);
        for (version, name) in (2..).zip(["p.a", "p.b", "p.c", "p.d"]) {
            queue.apply(&lease(name, version, None), true);
        }
        for (unavailable, expected) in
            [("", "a b"), ("holder", "a b"), ("x", "a"), ("x y", ""), ("d", "a d"), ("d x y", "d"), ("b c d x", "b c")]
        {
            let all = names(unavailable);
            for known in [&queue.relevant_unavailable(&all, 3), &all] {
                let due = queue
                    .waiting()
                    .filter(|node| matches!(queue.position_of(node, at_most(3), known), Position::Due(_)));
                assert_eq!(due.collect::<Vec<_>>().join(" "), expected, "while {known:?} are unavailable");
            }
        }
        let behind = Position::Behind { due: vec![(2, "a")], checker: Some((3, "b")), rank: 1 };
        assert_eq!(queue.position_of("c", at_most(3), &names("x")), behind);
    }
}
