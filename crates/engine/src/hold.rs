//! A node that has gone back from a change is held against it, until that changes again.

use std::collections::BTreeMap;
use std::time::Duration;

use nodeup_plan::{Bootstrap, Content, Inherited, Plan, Source};
use nodeup_types::{GoDuration, Invalid, NodePath, Sha256Digest};
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::history::{Generation, History};
use crate::membership::Reach;
use crate::rollout::marks;
use crate::state::State;
use crate::{Engine, Error, Report, contents, legacy_holds};

/// What the node has gone back from. Its hashes cover secrets, so none is ever shown.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Rejected {
    /// Of what its config says. A hold that was saved without one gets it once its config is recognised.
    #[serde(default)]
    config: Option<Sha256Digest>,
    fingerprint: Sha256Digest,
    /// What its sources gave that the generation before did not have.
    #[serde(default)]
    pub(crate) sourced: BTreeMap<NodePath, Sha256Digest>,
    /// Those may be the cause, so the hold ends when a source gives something else.
    #[serde(default)]
    suspects_sources: bool,
    /// Of the cluster's settings, if those may be the cause.
    #[serde(default)]
    inherited: Option<Sha256Digest>,
    /// Its secrets may be in the journal, so a support archive has to know them.
    #[serde(default)]
    pub(crate) plan: Option<Box<Plan>>,
    pub(crate) number: u64,
    /// None if someone asked for it.
    pub(crate) cause: Option<String>,
    /// The name by which its pool has yet to be told of it.
    #[serde(default)]
    pub(crate) owed_mark: Option<String>,
}

/// Equal for two plans that make the same node.
pub(crate) fn fingerprint(plan: &Plan) -> Sha256Digest {
    Sha256Digest::of(serde_json::to_vec(&normalized(plan)).unwrap_or_default())
}

/// The plan without what makes no difference to the node.
pub(crate) fn normalized(plan: &Plan) -> Plan {
    let mut plan =
        Plan { origin: Vec::new(), timeout: GoDuration(Duration::ZERO), config_digest: None, ..plan.clone() };
    if let Some(Bootstrap::Token { token, .. }) = plan.join.as_mut().map(|join| &mut join.bootstrap) {
        *token = Source::Exec(Vec::new());
    }
    plan.files.values_mut().for_each(|file| (file.follows_source, file.shows_whole) = (false, false));
    plan.rollout.iter_mut().for_each(|rollout| rollout.secrets = None);
    plan
}

impl Rejected {
    pub(crate) fn new(
        number: u64,
        plan: &Plan,
        sourced: &BTreeMap<NodePath, Sha256Digest>,
        earlier: &Generation,
        cause: Option<String>,
    ) -> Self {
        let mut sourced = sourced.clone();
        sourced.retain(|path, digest| earlier.sourced.get(path) != Some(digest));
        let is_same_config = plan.config_digest.is_some() && plan.config_digest == earlier.plan.config_digest;
        // A command may give something new each time, which would have a bad config tried at each run.
        let is_steady = !sourced.keys().any(|path| plan.files.get(path).is_some_and(|it| runs_a_command(&it.content)));
        let suspects_sources = !sourced.is_empty() && (is_same_config || (cause.is_some() && is_steady));
        let unnamed = earlier.plan.rollout.as_ref().map(|_| marks::UNNAMED.to_owned());
        let inherited = new_inheritance(plan, &earlier.plan).filter(|_| is_same_config || cause.is_some());
        let blamed: Vec<_> = sourced.values().copied().chain(inherited).filter(|_| is_same_config).collect();
        let owed_mark = plan.rollout.as_ref().map(|rollout| marks::name(rollout, &blamed)).or(unnamed);
        let (config, fingerprint) = (plan.config_digest, fingerprint(plan));
        Self {
            config,
            fingerprint,
            sourced,
            suspects_sources,
            inherited,
            plan: Some(Box::new(plan.clone())),
            number,
            cause,
            owed_mark,
        }
    }

    /// A node that is held, and then goes back from what a source has given, stays held against the config.
    pub(crate) fn joined_with(self, standing: Option<Self>) -> Self {
        let Some(mut standing) = standing else { return self };
        standing.sourced.extend(self.sourced);
        Self { owed_mark: self.owed_mark, ..standing }
    }

    fn other_suspect(&self) -> &'static str {
        match (self.suspects_sources, self.inherited) {
            (true, _) => " or its sources",
            (false, Some(_)) => " or the cluster's kubelet-config",
            (false, None) => "",
        }
    }

    /// What a run says that was given this config again. Only one that broke the node is an error.
    pub(crate) fn hold(&self, report: &Report) -> Result<(), Error> {
        let (number, what) = (self.number, self.other_suspect());
        let remedy = format!("change the config{what}, or give --force to try it again");
        let Some(cause) = &self.cause else {
            report.warn(format!("this config is generation {number}, which was rolled back by request; {remedy}"));
            return Ok(());
        };
        Err(Invalid::new(format!("this config is generation {number}, which was rolled back because {cause}"), remedy)
            .into())
    }
}

fn inherited(plan: &Plan) -> Option<Sha256Digest> {
    plan.inherited.as_ref().map(Inherited::digest)
}

/// The hash of the cluster's settings in a plan, unless the `earlier` one has the same.
pub(crate) fn new_inheritance(plan: &Plan, earlier: &Plan) -> Option<Sha256Digest> {
    inherited(plan).filter(|_| plan.inherited != earlier.inherited)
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
    /// Gives a hold that was saved without one the hash of its config, and says whether it has.
    pub(crate) fn name_hold(&mut self, plan: &Plan) -> bool {
        let is_held = self.is_held_against(plan);
        let unnamed = self.history.rejected.as_mut().filter(|rejected| is_held && rejected.config.is_none());
        unnamed.map(|rejected| rejected.config = plan.config_digest).is_some()
    }

    /// Whether the node has gone back from this config, whatever its sources give now.
    pub(crate) fn is_held_against(&self, plan: &Plan) -> bool {
        let Some(rejected) = &self.history.rejected else { return false };
        match (rejected.config.zip(plan.config_digest), self.standing_plan()) {
            (Some((held, given)), _) => held == given,
            (None, Some(standing)) if rejected.config.is_none() => {
                legacy_holds::is_held(plan, rejected.fingerprint, standing)
            }
            (None, _) => fingerprint(plan) == rejected.fingerprint,
        }
    }
}

impl History {
    pub(crate) fn has_rejected(&self, path: &NodePath, content: &[u8]) -> bool {
        self.rejected.as_ref().and_then(|it| it.sourced.get(path)).is_some_and(|bad| *bad == Sha256Digest::of(content))
    }
}

impl Engine {
    /// Why the node has gone back from this plan, if it has.
    pub(crate) async fn hold_against(&self, plan: &Plan, state: &State, reach: Reach) -> Option<Rejected> {
        let rejected = state.history.rejected.as_ref().filter(|_| !self.is_forced && state.is_held_against(plan))?;
        let is_lifted = (rejected.inherited.is_some() && rejected.inherited != inherited(plan))
            || (rejected.suspects_sources && self.gives_other_content(plan, state, rejected, reach).await);
        (!is_lifted).then(|| rejected.clone())
    }

    /// A source that cannot be read gives nothing new.
    async fn gives_other_content(&self, plan: &Plan, state: &State, rejected: &Rejected, reach: Reach) -> bool {
        let (mut state, report) = (state.clone(), Report::quiet());
        // No earlier content may stand in for a suspect's.
        state.generation.iter_mut().for_each(|had| had.files.retain(|path, _| !rejected.sourced.contains_key(path)));
        let mut context = Context::new(self, plan, &report);
        contents::gather(&mut context, &state, reach).await.is_ok()
            && rejected
                .sourced
                .iter()
                .any(|(path, bad)| context.sourced.get(path).is_some_and(|content| Sha256Digest::of(content) != *bad))
    }
}
