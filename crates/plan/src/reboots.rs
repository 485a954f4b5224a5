//! Why a change takes full effect only after a reboot.

use crate::{Change, Plan, Script};

impl Plan {
    /// The reasons that a node in service has, each as a clause. `scripts` are those that are about to ask.
    pub fn reboot_reasons<'a>(
        &self,
        current: Option<&Self>,
        changes: &[Change],
        scripts: impl Iterator<Item = &'a Script>,
    ) -> Vec<String> {
        let is_read_at_boot = |change: &&Change| {
            change.rewrites && [self].into_iter().chain(current).any(|plan| plan.read_at_boot.contains(&change.path))
        };
        let of_files = changes.iter().filter(is_read_at_boot).map(|change| format!("{} has changed", change.path));
        scripts.map(|script| format!("the hook {} asks for it", script.unit)).chain(of_files).collect()
    }
}
