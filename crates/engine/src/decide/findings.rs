//! Collects the warnings of a decision, and puts off the refusals that a script or a package may yet make untrue.

use nodeup_plan::Stage;

use crate::Refusal;
use crate::observed::{Observed, Progress};

pub(super) struct Findings {
    pub(super) warnings: Vec<String>,
    pub(super) deferred_refusals: Vec<String>,
    awaits_scripts: bool,
    awaits_packages: bool,
}

impl Findings {
    pub(super) fn new(observed: &Observed) -> Self {
        let mut scripts = observed.machine.iter().flat_map(|machine| &machine.scripts);
        let has_first_scripts = scripts.any(|it| it.script.stage == Stage::BeforeInstall && it.is_outstanding);
        let has_packages = observed
            .machine
            .as_ref()
            .is_some_and(|machine| !machine.missing_packages.is_empty() || !machine.missing_module_packages.is_empty());
        Self {
            warnings: Vec::new(),
            deferred_refusals: Vec::new(),
            awaits_scripts: has_first_scripts && observed.progress < Progress::FirstScriptsRun,
            awaits_packages: has_packages && observed.progress < Progress::PrerequisitesInstalled,
        }
    }

    /// A script of the first stage may make a device or a file, or move something out of the way.
    pub(super) fn unless_scripts_provide(&mut self, outcome: Result<(), Refusal>) -> Result<(), Refusal> {
        match outcome {
            Err(Refusal::Machine(cause)) if self.awaits_scripts => self.deferred_refusals.push(cause),
            outcome => outcome?,
        }
        Ok(())
    }

    /// A package, or such a script, may bring a user, a module or a program. `lack` says what is missing, if anything.
    pub(super) fn unless_packages_provide(&mut self, lack: Option<String>) -> Result<(), Refusal> {
        match lack {
            Some(_) if self.awaits_packages => Ok(()),
            Some(cause) => self.unless_scripts_provide(Err(Refusal::Machine(cause))),
            None => Ok(()),
        }
    }
}
