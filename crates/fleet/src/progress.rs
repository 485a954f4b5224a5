//! How far a rollout has come, for `nodeup fleet wait`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use nodeup_cluster::{Member, Queue};

/// Follows one pool from look to look. It compares no clocks.
pub struct Follower {
    /// The name of the config to wait for. Without one, it waits for whatever the nodes find.
    config: Option<String>,
    /// What each node showed at the first look: when it had last run, and its config.
    first: Option<BTreeMap<String, (Option<SystemTime>, String)>>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub nodes: usize,
    pub done: usize,
    /// How many of the others show each result.
    pub others: BTreeMap<String, usize>,
    /// The mark that has stopped the rollout, with its cause.
    pub failure: Option<(String, String)>,
}

impl Progress {
    pub fn is_complete(&self) -> bool {
        self.done == self.nodes && self.failure.is_none()
    }
}

impl Follower {
    pub fn new(config: Option<String>) -> Self {
        Self { config, first: None }
    }

    pub fn look(&mut self, queue: &Queue, members: &[Member]) -> Progress {
        let at_first = |member: &Member| (member.name.clone(), (member.node.last_run, member.notice.config.clone()));
        let first = &*self.first.get_or_insert_with(|| members.iter().map(at_first).collect());
        // What a node showed at first may be from before the change was published.
        let has_run = |member: &Member| first.get(&member.name).is_none_or(|(at, _)| *at != member.node.last_run);
        let has_left = |member: &Member| {
            let was = &first.get(&member.name)?.1;
            (member.notice.result == "done" && member.notice.config != *was).then_some(was)
        };
        let left = BTreeSet::from_iter(members.iter().filter_map(has_left));

        let exact = self.config.as_ref().and_then(|config| queue.marks.failed.get_key_value(config));
        let mut progress = Progress { nodes: members.len(), failure: exact.map(cloned), ..Progress::default() };
        for member in members {
            let notice = &member.notice;
            let subject = if notice.wanted.is_empty() { &notice.config } else { &notice.wanted };
            let is_current = match &self.config {
                // A name that all had already says nothing of a new secret, or of a source's new content.
                Some(config) => subject == config && (has_run(member) || first.values().any(|(_, was)| was != config)),
                None => has_run(member) && !left.contains(subject),
            };
            let is_busy = queue.holders.contains(&member.name) || queue.soaking.contains_key(&member.name);
            match notice.result.as_str() {
                "done" if is_current && !is_busy => progress.done += 1,
                "done" | "" => *progress.others.entry("yet to look".into()).or_default() += 1,
                result => *progress.others.entry(result.into()).or_default() += 1,
            }
            if is_current && has_run(member) && matches!(notice.result.as_str(), "failed" | "held") {
                let mark = queue.marks.failed.iter().find(|(mark, _)| is_mark_of(mark, subject));
                progress.failure = progress.failure.or(mark.map(cloned));
            }
        }
        progress
    }
}

fn cloned((mark, cause): (&String, &String)) -> (String, String) {
    (mark.clone(), cause.clone())
}

/// A mark has the name of its config, followed by `-SUFFIX` if it is for particular secrets.
pub(crate) fn is_mark_of(mark: &str, config: &str) -> bool {
    mark.strip_prefix(config).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
}
