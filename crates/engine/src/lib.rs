//! Applies a plan to a machine and verifies the result. It knows no dialect.
//!
//! A preview and a run work from the same survey of the disk and the same decision about units,
//! so the one predicts the other.

mod admission;
mod api_proxy;
mod assets;
mod capacity;
mod certificates;
mod checkpoints;
mod commit;
mod contents;
mod context;
mod doctor;
mod effects;
mod forecast;
mod head_start;
mod history;
mod hold;
mod inheritance;
mod installed;
mod jobs;
mod kernel;
mod kubelet_data;
mod leftovers;
mod legacy_holds;
mod membership;
mod node_object;
mod originals;
mod os_units;
mod outlook;
mod permit;
mod planned;
mod pods;
mod proof;
mod registries;
mod report;
mod reset;
mod rollback;
mod rollout;
mod run;
mod running_pods;
mod scripts;
mod scrub;
mod sources;
mod standing;
mod startup;
mod state;
mod survey;
mod take_over;
mod tree;
mod units;
mod verify;

use std::cell::OnceCell;
use std::time::Duration;

use nodeup_fetch::{Cache, Fault, Retryable, Watcher};
use nodeup_host::systemd::Systemd;
use nodeup_host::{Lock, Root, facts};
use nodeup_plan::{Difference, Inherited, Plan};
use nodeup_types::{Invalid, NodePath, UnitName};

use context::{Context, Learned, Purpose};
pub use doctor::{Check, Diagnosis, Patient, Verdict};
pub use installed::Installed;
use membership::Reach;
pub use permit::Need;
use permit::Permit;
pub use report::{LabelChange, Outcome, Report, Step};
pub use reset::ResetOptions;
use rollout::Member;
use run::Run;
pub use scripts::HookStatus;
pub use standing::{Expiry, GenerationStatus, Standing};
use state::State;

pub const CACHE_DIRECTORY: &str = "/var/cache/nodeup";
/// A command locks this while it waits for another to end. One that only waits for a slot then makes room.
pub const ANTEROOM: &str = "/run/nodeup/anteroom";
/// Longer than a run with default deadlines takes to fail.
const LOCK_PATIENCE: Duration = Duration::from_secs(30 * 60);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Host(#[from] nodeup_host::Error),
    #[error(transparent)]
    Cluster(#[from] nodeup_cluster::Error),
    #[error("cannot download {what}: {cause}")]
    Download { what: String, is_pinned: bool, cause: nodeup_fetch::Error },
    /// The config cannot be applied to this node, however often that is tried.
    #[error(transparent)]
    Refused(#[from] Invalid),
    /// Nothing was written, and the node goes on as it was.
    #[error("{0}")]
    AlreadyRegistered(String),
    /// Nothing was restarted. The caller reads the config again, and applies that.
    #[error("the change waits for a slot")]
    Waiting(Need),
    /// Nothing was written. The caller renders the config again, with these in its facts, and applies that.
    #[error("the cluster gives its nodes other settings")]
    Inherits(Option<Inherited>),
    /// The kernel or the package manager does not take what the config asks, and would not on a node like this one.
    #[error("{0}")]
    Declined(String),
    /// The node does not work, and the fault is its own.
    #[error("{0}")]
    Unhealthy(String),
    /// The API server answered before a change, and does not after it.
    #[error("{0}")]
    CutOff(String),
    /// No fault: the run cannot end in this boot.
    #[error("rebooting for the hook {0}; the next run carries on")]
    Rebooting(UnitName),
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// Whether the config needs a certificate that kops-controller gives to no node that is Ready.
    pub fn is_already_registered(&self) -> bool {
        matches!(self, Self::AlreadyRegistered(_))
    }

    fn calls_for_way_back(&self) -> bool {
        matches!(self, Self::Unhealthy(_) | Self::CutOff(_))
    }

    /// Whether the config is at fault, so that trying again is of no use.
    pub fn is_refusal(&self) -> bool {
        match self {
            Self::Refused(_) | Self::Cluster(nodeup_cluster::Error::WrongCa { .. }) => true,
            Self::Download { is_pinned, cause, .. } => *is_pinned && cause.faults().all(Fault::is_mismatch),
            _ => false,
        }
    }
}

impl Retryable for Error {
    fn is_retryable(&self) -> bool {
        matches!(self, Self::Host(nodeup_host::Error::Passing(_)))
    }
}

pub struct Engine {
    root: Root,
    cache: Cache,
    lock: OnceCell<Lock>,
    watcher: Option<Watcher>,
    is_forced: bool,
    learned: Learned,
}

/// What earlier runs have left, as far as it matters before there is a plan.
pub struct Memory {
    state: State,
    is_member: bool,
    is_rebooted: bool,
}

impl Memory {
    /// Whether nodeup wrote this path.
    pub fn owns(&self, path: &NodePath) -> bool {
        self.state.files.contains_key(path)
    }

    /// The plan that the node has, or is on its way back to.
    pub fn plan(&self) -> Option<&Plan> {
        self.state.standing_plan()
    }

    /// The versions and the sandbox image that the node has, short of those of a generation that has not passed.
    pub fn installed(&self, root: &Root) -> Installed {
        self.state.installed(root)
    }

    /// The cluster's settings, as the node has them.
    pub fn inherited(&self) -> Option<Inherited> {
        self.state.standing_plan()?.inherited.clone()
    }

    /// Whether the kubelet has a valid client certificate.
    pub fn is_member(&self) -> bool {
        self.is_member
    }

    /// Whether the machine has booted since the last run that succeeded.
    pub fn is_rebooted(&self) -> bool {
        self.is_rebooted
    }

    /// The stored generation of a joined node on which no run has succeeded since it booted.
    pub fn generation_to_resume(&self) -> Option<&Plan> {
        self.state.standing_plan().filter(|_| self.is_member && self.is_rebooted && !self.is_reset())
    }

    pub fn is_reset(&self) -> bool {
        self.state.history.is_reset
    }
}

impl Engine {
    /// Touches nothing. `cache` is beneath the root too.
    pub fn new(root: Root, cache: &NodePath) -> Result<Self, Error> {
        Ok(Self {
            cache: Cache::new(|part| root.locate(&cache.join(part)))?,
            root,
            lock: OnceCell::new(),
            watcher: None,
            is_forced: false,
            learned: Learned::default(),
        })
    }

    /// Has the progress of downloads told to `watcher`.
    pub fn watched_by(self, watcher: Option<Watcher>) -> Self {
        Self { watcher, ..self }
    }

    /// Has a config applied although the node has gone back from it.
    pub fn forced(self, is_forced: bool) -> Self {
        Self { is_forced, ..self }
    }

    pub fn root(&self) -> &Root {
        &self.root
    }

    /// Whether nodeup has ever run here.
    pub fn manages(root: &Root) -> bool {
        root.exists(&NodePath::fixed(state::DIRECTORY))
    }

    /// Waits for any other run, and keeps others waiting until the engine is dropped. Applying does this by itself.
    pub async fn lock(&self) -> Result<(), Error> {
        if self.lock.get().is_none() {
            _ = self.lock.set(Lock::acquire(&self.root, &NodePath::fixed(state::DIRECTORY), LOCK_PATIENCE).await?);
        }
        Ok(())
    }

    /// Where the config of the stored generation came from.
    pub fn origin(root: &Root) -> Vec<String> {
        let generation = State::load(root, &Report::quiet()).ok().and_then(|state| state.generation);
        generation.map(|plan| plan.origin).unwrap_or_default()
    }

    pub fn memory(&self) -> Result<Memory, Error> {
        let state = State::load(&self.root, &Report::quiet())?;
        let join = state.generation.as_ref().and_then(|plan| plan.join.as_ref());
        let is_member = join.is_some_and(|join| membership::Joined::read(&self.root, join).is_some());
        let boot = facts::boot_id(&self.root);
        let has_succeeded = state.boot.id == boot && state.boot.has_succeeded;
        Ok(Memory { is_member, is_rebooted: boot.is_some() && state.boot.id.is_some() && !has_succeeded, state })
    }

    /// Converges to a config's plan, and on a running machine verifies. If that breaks a healthy node, it goes back.
    /// What was done is in `report` even if this fails.
    pub async fn apply(&self, plan: &Plan, report: &Report) -> Result<(), Error> {
        if self.root.is_machine() {
            Systemd::require()?;
        }
        self.lock().await?;
        let mut state = State::load(&self.root, report)?;
        if state.name_hold(plan) {
            state.save(&self.root)?;
        }
        inheritance::of_joined(&Context::new(self, plan, report)).await?;
        match Member::of(self, plan, &state, report) {
            Some(member) => Box::pin(member.apply(state)).await,
            None => Box::pin(self.apply_now(state, plan, Permit::Disrupt, report)).await,
        }
    }

    /// It stops short of what it has no `permit` for, with [`Error::Waiting`].
    async fn apply_now(&self, mut state: State, plan: &Plan, permit: Permit, report: &Report) -> Result<(), Error> {
        let rejected = self.hold_against(plan, &state, Reach::Everything).await;
        if let Some((rejected, standing)) = rejected.zip(state.standing_plan()) {
            self.uphold_gently(standing, permit, report).await?;
            return rejected.hold(report);
        }
        if !self.is_forced {
            assets::check_kept_hashes(plan, &state)?;
        }
        state.history.is_reset = false;
        let context = Context { permit, ..Context::new(self, plan, report) };
        let result = Run::new(context, self.systemd().await?, state).complete().await;
        if matches!(result, Err(Error::Refused(_))) {
            self.come_back(report).await;
        }
        self.or_go_back(result, report).await
    }

    /// Converges to a plan that the node already has, and verifies. One whose trial a reboot cut short may yet go back.
    pub async fn uphold(&self, plan: &Plan, report: &Report) -> Result<(), Error> {
        let is_in_pool =
            plan.rollout.is_some() && self.root.is_machine() && !State::load(&self.root, report)?.has_slot();
        self.uphold_gently(plan, if is_in_pool { Permit::Mend } else { Permit::Disrupt }, report).await
    }

    /// The same, but a restart that it has no `permit` for is left out.
    async fn uphold_gently(&self, plan: &Plan, permit: Permit, report: &Report) -> Result<(), Error> {
        match self.begin_with(plan, permit, report).await?.complete().await {
            Err(Error::Waiting(_)) => {
                report.warn("a restart that the node's own config calls for is put off until it may be disrupted");
                Ok(())
            }
            result => self.or_go_back(result, report).await,
        }
    }

    /// Brings back what a stored generation has lost from the disk. It does not verify,
    /// since the config that is loaded next may be what mends the node.
    pub async fn resume(&self, plan: &Plan, report: &Report) -> Result<(), Error> {
        self.lock().await?;
        let state = State::load(&self.root, report)?;
        let purpose = if state.history.is_returning { Purpose::Return } else { Purpose::Resume };
        let mut run = Run::new(Context { purpose, ..Context::new(self, plan, report) }, self.systemd().await?, state);
        if !run.preview().await?.changes.is_empty() {
            run.converge().await?;
        }
        Ok(())
    }

    /// Finishes a boot on the stored generation, last scripts included, where no config will do that soon.
    /// It tries once in a boot and fails nothing, since a later config may be what mends the node.
    pub async fn come_back(&self, report: &Report) {
        let attempt = async {
            let memory = self.memory()?;
            let Some(plan) = memory.generation_to_resume() else { return Ok(()) };
            let mut state = memory.state.clone();
            state.enter_boot(facts::boot_id(&self.root));
            if std::mem::replace(&mut state.boot.has_tried_to_come_back, true) {
                return Ok(());
            }
            state.save(&self.root)?;
            self.uphold_gently(plan, Permit::Mend, report).await
        };
        if let Err(error) = attempt.await {
            report.warn(format!("the node has not come back on its own generation: {error}"));
        }
    }

    /// What [`Self::apply`] would do. It changes nothing and runs no source's command. A joined node asks its API
    /// server what a run would ask it, so this too may end with [`Error::Inherits`].
    pub async fn preview(&self, plan: &Plan, report: &Report) -> Result<Difference, Error> {
        inheritance::of_joined(&Context::new(self, plan, report)).await?;
        let state = State::load(&self.root, report)?;
        let rejected = self.hold_against(plan, &state, Reach::Disk).await;
        let Some((rejected, standing)) = rejected.zip(state.standing_plan()) else {
            if !self.is_forced {
                assets::check_kept_hashes(plan, &state)?;
            }
            let permit = if self.is_forced { Permit::Disrupt } else { Permit::Mend };
            let context = Context { permit, ..Context::new(self, plan, report) };
            return Run::new(context, self.systemd().await?, state).preview().await;
        };
        rejected.hold(report)?;
        self.preview_upholding(state.clone(), standing, report).await
    }

    async fn preview_upholding(&self, state: State, plan: &Plan, report: &Report) -> Result<Difference, Error> {
        let context = Context { purpose: state.upholding(), ..Context::new(self, plan, report) };
        Run::new(context, self.systemd().await?, state).preview().await
    }

    /// A run for a plan that the node already has, or is going back to.
    async fn begin<'a>(&'a self, plan: &'a Plan, report: &'a Report) -> Result<Run<'a>, Error> {
        self.begin_with(plan, Permit::Disrupt, report).await
    }

    /// The way back needs no `permit`.
    async fn begin_with<'a>(&'a self, plan: &'a Plan, permit: Permit, report: &'a Report) -> Result<Run<'a>, Error> {
        let systemd = self.systemd().await?;
        self.lock().await?;
        let state = State::load(&self.root, report)?;
        let permit = if state.history.is_returning { Permit::Disrupt } else { permit };
        Ok(Run::new(Context { purpose: state.upholding(), permit, ..Context::new(self, plan, report) }, systemd, state))
    }

    async fn systemd(&self) -> Result<Option<Systemd>, Error> {
        Ok(if self.root.is_machine() { Some(Systemd::connect().await?) } else { None })
    }
}
