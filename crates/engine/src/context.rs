//! What every phase of a run needs.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use nodeup_fetch::{Cache, Fetcher, Options};
use nodeup_host::Root;
use nodeup_plan::Plan;
use nodeup_types::{NodePath, Sha256Digest};

use crate::permit::Permit;
use crate::sources::{CommandRoute, Knowledge};
use crate::{Engine, Report};

/// Why a run has its plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The config says so.
    Apply,
    /// It is the generation that the node has.
    Uphold,
    /// The same at a boot, before the config has been read.
    Resume,
    /// It is the generation that the node is going back to.
    Return,
}

/// What one command has found out, so that none of its later runs has to again.
#[derive(Default)]
pub(crate) struct Learned {
    pub(crate) has_inherited: Cell<bool>,
    /// The files of the cache whose hash has been checked.
    pub(crate) verified_blobs: RefCell<BTreeSet<PathBuf>>,
    /// What each source's command has printed.
    pub(crate) outputs: RefCell<BTreeMap<Vec<String>, Vec<u8>>>,
}

pub(crate) struct Context<'a> {
    pub(crate) root: &'a Root,
    pub(crate) cache: &'a Cache,
    pub(crate) fetcher: Fetcher,
    pub(crate) plan: &'a Plan,
    pub(crate) report: &'a Report,
    pub(crate) purpose: Purpose,
    pub(crate) permit: Permit,
    /// Of the files that are read or completed on the node.
    pub(crate) contents: BTreeMap<NodePath, Knowledge<Vec<u8>>>,
    /// Those that have been completed with a secret, whatever the plan says of them.
    pub(crate) given_secrets: BTreeSet<NodePath>,
    /// Those that are known, as their sources gave them.
    pub(crate) sourced: BTreeMap<NodePath, Vec<u8>>,
    /// The package manager's variables, or why they are not known.
    pub(crate) package_proxy: Result<Vec<(String, String)>, String>,
    pub(crate) command_route: CommandRoute,
    pub(crate) learned: &'a Learned,
}

impl<'a> Context<'a> {
    /// For applying a config, with nothing to wait for.
    pub(crate) fn new(engine: &'a Engine, plan: &'a Plan, report: &'a Report) -> Self {
        let fetcher = Fetcher::new(Options {
            no_proxy: plan.no_proxy.clone(),
            may_ask_metadata: engine.root.is_machine(),
            watcher: engine.watcher.clone(),
            ..Options::new(plan.timeout.0)
        });
        Self::of_parts(&engine.root, &engine.cache, &engine.learned, fetcher, plan, report)
    }

    /// The same machine, seen through another plan.
    pub(crate) fn with<'b>(&'b self, plan: &'b Plan, report: &'b Report) -> Context<'b> {
        Context::of_parts(self.root, self.cache, self.learned, self.fetcher.clone(), plan, report)
    }

    fn of_parts(
        root: &'a Root,
        cache: &'a Cache,
        learned: &'a Learned,
        fetcher: Fetcher,
        plan: &'a Plan,
        report: &'a Report,
    ) -> Self {
        Self {
            root,
            cache,
            fetcher,
            plan,
            report,
            purpose: Purpose::Apply,
            permit: Permit::Disrupt,
            contents: BTreeMap::new(),
            sourced: BTreeMap::new(),
            given_secrets: BTreeSet::new(),
            package_proxy: Ok(Vec::new()),
            command_route: CommandRoute::default(),
            learned,
        }
    }

    /// Whether a file gets what its source gave the generation, whatever that would give now.
    pub(crate) fn keeps_sources(&self) -> bool {
        match self.purpose {
            Purpose::Apply => false,
            Purpose::Uphold => self.permit == Permit::Mend,
            Purpose::Resume | Purpose::Return => true,
        }
    }

    /// Whether the node's pool drains it before anything is disrupted.
    pub(crate) fn will_be_drained(&self) -> bool {
        self.permit < Permit::Disrupt && self.plan.rollout.as_ref().is_some_and(|rollout| rollout.drain.is_some())
    }

    pub(crate) fn has_verified(&self, digest: Sha256Digest) -> bool {
        self.learned.verified_blobs.borrow().contains(&self.cache.blob(digest))
    }

    pub(crate) fn sourced_digests(&self) -> BTreeMap<NodePath, Sha256Digest> {
        self.sourced.iter().map(|(path, bytes)| (path.clone(), Sha256Digest::of(bytes))).collect()
    }
}
