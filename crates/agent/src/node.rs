//! The machine that a command works on, and what earlier runs have left there.

use std::path::Path;

use nodeup_engine::{Engine, Error, State};
use nodeup_host::{Root, facts};
use nodeup_identity::KubeletIdentity;
use nodeup_plan::Plan;
use nodeup_types::NodePath;

/// The tree that `--root` names, or else the running machine.
pub fn root(directory: Option<&Path>) -> Root {
    directory.map_or_else(Root::machine, Root::beneath)
}

pub fn engine(root: Root, cache: &NodePath) -> Result<Engine, Error> {
    Ok(Engine::new(root, cache)?.masking(&[nodeup_kops::AGENT_ENVIRONMENT]))
}

/// What matters of earlier runs before there is a plan.
pub struct Memory {
    pub state: State,
    root: Root,
    /// The machine has booted since the last run that succeeded.
    pub(crate) has_rebooted: bool,
}

impl Memory {
    pub fn of(engine: &Engine) -> Result<Self, Error> {
        let (root, state) = (engine.root(), engine.state()?);
        let boot = facts::boot_id(root);
        let has_succeeded = state.boot.id == boot && state.boot.has_succeeded;
        let has_rebooted = boot.is_some() && state.boot.id.is_some() && !has_succeeded;
        Ok(Self { state, root: root.clone(), has_rebooted })
    }

    /// Whether the kubelet has a valid client certificate.
    pub(crate) fn has_joined(&self) -> bool {
        let join = self.state.plan.as_ref().and_then(|plan| plan.join.as_ref());
        join.is_some_and(|join| KubeletIdentity::read(&self.root, join).is_some())
    }

    /// Whether nodeup wrote this path.
    pub(crate) fn owns(&self, path: &NodePath) -> bool {
        self.state.files.contains_key(path)
    }

    pub(crate) fn applied_in_this_boot(&self) -> Option<&Plan> {
        self.state.target_plan().filter(|_| !self.has_rebooted && self.state.boot.has_succeeded)
    }

    /// The stored plan of a node that has joined, if no run has succeeded since it booted.
    pub(crate) fn plan_to_boot(&self) -> Option<&Plan> {
        let is_booting = self.has_rebooted && !self.state.history.phase.is_reset() && self.has_joined();
        if is_booting { self.state.target_plan() } else { None }
    }
}
