//! The transitions of a hold, which keeps a node from applying the config that it has rolled back from.

use nodeup_plan::{Content, Plan, Rollout, Source};
use nodeup_types::{NodePath, Sha256Digest};

use super::fields::State;
use super::history::{Generation, Hold};
use crate::Purpose;

/// Gives the name under which a pool marks a config as failed, from its `rollout` and the inputs that are to blame.
pub type NameMark = fn(Option<&Rollout>, &[Sha256Digest]) -> String;

/// `existing` is the hold that the node already has. It then rolls back from what a source has given, and stays held
/// against the same config.
pub(super) fn new_hold(
    failed: &Generation,
    previous: &Generation,
    existing: Option<Hold>,
    cause: Option<String>,
    name_mark: NameMark,
) -> Hold {
    let (plan, mut sourced) = (&failed.plan, failed.sourced.clone());
    sourced.retain(|path, digest| previous.sourced.get(path) != Some(digest));
    let is_same_config = plan.config_digest.is_some() && plan.config_digest == previous.plan.config_digest;
    // A command may print something new each time, and each run would then try a bad config again.
    let is_steady = !sourced.keys().any(|path| plan.files.get(path).is_some_and(|it| runs_a_command(&it.content)));
    let suspects_sources = !sourced.is_empty() && (is_same_config || (cause.is_some() && is_steady));
    let inherited = if is_same_config || cause.is_some() { plan.inherited_since(&previous.plan) } else { None };
    let blamed = if is_same_config { sourced.values().copied().chain(inherited).collect() } else { Vec::new() };
    let is_in_pool = plan.rollout.is_some() || previous.plan.rollout.is_some();
    let unsent_mark = is_in_pool.then(|| name_mark(plan.rollout.as_ref(), &blamed));
    if let Some(mut existing) = existing {
        existing.sourced.extend(sourced);
        return Hold { unsent_mark, ..existing };
    }
    Hold {
        config: plan.config_digest,
        fingerprint: plan.fingerprint(),
        sourced,
        suspects_sources,
        inherited,
        plan: Some(Box::new(plan.clone())),
        number: failed.number,
        cause,
        unsent_mark,
    }
}

fn runs_a_command(content: &Content) -> bool {
    match content {
        Content::Sourced { source, .. } | Content::ProxyEnvironment { url: source, .. } => {
            matches!(source, Source::Exec(_))
        }
        Content::Template(template) => template.sources().any(|source| matches!(source, Source::Exec(_))),
        _ => false,
    }
}

impl State {
    /// Whether the node has rolled back from this config, whatever its sources give now.
    pub fn is_held_against(&self, plan: &Plan) -> bool {
        self.history.hold.as_ref().is_some_and(|hold| match hold.config.zip(plan.config_digest) {
            Some((held, given)) => held == given,
            None => plan.fingerprint() == hold.fingerprint,
        })
    }

    /// Whether the node has rolled back from this content of a file.
    pub(crate) fn is_held_against_content(&self, path: &NodePath, content: &[u8]) -> bool {
        self.history.hold.as_ref().and_then(|hold| hold.sourced.get(path)) == Some(&Sha256Digest::of(content))
    }

    /// Whether a run is a rollback that nobody has asked for. It takes back only what a failed change has just brought,
    /// so the pods' needs do not hold it up.
    pub(crate) fn undoes_a_failure(&self, purpose: Purpose) -> bool {
        purpose == Purpose::Rollback && self.history.hold.as_ref().is_none_or(|hold| hold.cause.is_some())
    }

    /// Tells a hold that was stored without its config's hash which config it is against.
    pub fn identify_hold(&mut self, plan: &Plan) {
        self.0.history.hold.iter_mut().for_each(|hold| hold.config = plan.config_digest);
    }

    /// The failure was not the config's fault.
    pub fn lift_hold(&mut self) {
        self.0.history.hold = None;
    }

    /// Gives the mark that the pool has yet to get, which the node then no longer remembers.
    pub fn take_unsent_mark(&mut self) -> Option<String> {
        self.0.history.hold.as_mut()?.unsent_mark.take()
    }

    /// A copy in which no earlier content can stand in for a source that the hold suspects.
    pub(crate) fn without_suspect_files(&self) -> Self {
        let mut state = self.clone();
        if let Some((plan, hold)) = state.0.plan.as_mut().zip(self.history.hold.as_ref()) {
            plan.files.retain(|path, _| !hold.sourced.contains_key(path));
        }
        state
    }
}
