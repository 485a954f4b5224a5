//! What every part of a decision goes by. It collects the warnings, and puts off the refusals that a script or a package
//! may yet make untrue.

use nodeup_plan::{Plan, Stage};
use nodeup_types::NodePath;

use crate::Refusal;
use crate::observed::{Machine, Observed, Progress};
use crate::state::State;

pub(super) struct Decision<'a> {
    pub(super) plan: &'a Plan,
    pub(super) observed: &'a Observed,
    pub(super) state: &'a State,
    pub(super) warnings: Vec<String>,
    pub(super) deferred_refusals: Vec<String>,
    /// The mount points whose change has to wait for a boot.
    pub(super) postponed_mounts: Vec<NodePath>,
}

impl<'a> Decision<'a> {
    pub(super) fn new(plan: &'a Plan, observed: &'a Observed, state: &'a State) -> Self {
        Self {
            plan,
            observed,
            state,
            warnings: Vec::new(),
            deferred_refusals: Vec::new(),
            postponed_mounts: Vec::new(),
        }
    }

    /// `what` is followed by "the next boot".
    pub(super) fn postpone_mount(&mut self, path: &NodePath, what: &str) {
        self.warnings.push(format!("{path} {what} the next boot"));
        self.postponed_mounts.push(path.clone());
    }

    /// A script of the first stage may make a device or a file, or move something out of the way.
    pub(super) fn unless_scripts_provide(&mut self, outcome: Result<(), Refusal>) -> Result<(), Refusal> {
        let mut scripts = self.observed.machine.iter().flat_map(|machine| &machine.scripts);
        let awaits_scripts = self.observed.progress < Progress::FirstScriptsRun
            && scripts.any(|it| it.script.stage == Stage::BeforeInstall && it.is_outstanding);
        match outcome {
            Err(Refusal::Machine(cause)) if awaits_scripts => self.deferred_refusals.push(cause),
            outcome => outcome?,
        }
        Ok(())
    }

    /// A package, or such a script, may bring a user, a module or a program. `lack` says what is missing, if anything.
    pub(super) fn unless_packages_provide(&mut self, lack: Option<String>) -> Result<(), Refusal> {
        let Observed { machine, progress, .. } = self.observed;
        let lacks_packages = |it: &Machine| !it.missing_packages.is_empty() || !it.missing_module_packages.is_empty();
        match lack {
            Some(_) if *progress < Progress::PrerequisitesInstalled && machine.iter().any(lacks_packages) => Ok(()),
            Some(cause) => self.unless_scripts_provide(Err(Refusal::Machine(cause))),
            None => Ok(()),
        }
    }
}
