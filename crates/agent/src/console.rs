//! What a command shows while it is still at work.

use nodeup_config::Diagnostics;
use nodeup_fetch::Watcher;

use crate::Failure;
use crate::run::Attempt;

pub trait Console {
    fn warnings(&self, diagnostics: &Diagnostics);
    /// None if the progress of downloads is not shown.
    fn downloads(&self) -> Option<Watcher>;
    /// The config has turned out to be kOps', whose scripts look for a first line.
    fn kops_config(&self) -> Result<(), Failure>;
    /// What a new agent has printed as the result of this command.
    fn relay(&self, output: &str) -> Result<(), Failure>;
    /// An attempt has failed, and another follows.
    fn failed_attempt(&self, attempt: &Attempt);
}
