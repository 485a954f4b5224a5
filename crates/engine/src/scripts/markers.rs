//! What the markers say of a script. Only its runner writes them, since that also runs at a boot without nodeup.

use nodeup_host::{Root, facts};
use nodeup_plan::{Plan, Script, UnitAction, When};
use nodeup_types::NodePath;

pub(super) struct Markers<'a> {
    pub(super) root: &'a Root,
    pub(super) plan: &'a Plan,
    pub(super) script: &'a Script,
}

impl Markers<'_> {
    /// The run that is due, if any.
    pub(super) fn due(&self) -> Option<UnitAction> {
        let changed = match self.script.when {
            When::Always => None,
            When::Once => self.changed_since(Script::LASTING_MARKERS, "done").map(|_| Vec::new()),
            When::OnChange => self.changed_since(Script::LASTING_MARKERS, "done"),
            When::EveryBoot => self.changed_since(Script::BOOT_MARKERS, "done"),
        };
        changed
            .as_ref()
            .is_none_or(|changed| !changed.is_empty())
            .then(|| self.script.action(&changed.unwrap_or_default()))
    }

    /// Whether its unit has to start. One that is not due only notes that it has passed.
    pub(super) fn is_outstanding(&self) -> bool {
        self.due().is_some() || !self.root.exists(&self.script.pass())
    }

    /// Whether a run that is under way is of an older version, and worth no wait.
    pub(super) fn has_started_outdated(&self) -> bool {
        let changed = self.changed_since(Script::BOOT_MARKERS, "started");
        self.script.when != When::Once && changed.is_some_and(|changed| !changed.is_empty())
    }

    /// Whether its next run asks for a reboot.
    pub(super) fn will_ask_for_reboot(&self) -> bool {
        let is_unspent = self.script.when == When::OnChange || self.reboot().is_none();
        self.script.reboots && is_unspent && self.due().is_some()
    }

    pub(super) fn awaits_reboot(&self) -> bool {
        self.script.reboots && self.reboot().is_some_and(|boot| Some(boot) == facts::boot_id(self.root))
    }

    fn reboot(&self) -> Option<String> {
        Some(self.root.text(&self.script.path_in(Script::LASTING_MARKERS, "reboot"))?.trim().to_owned())
    }

    /// None if there is no such marker. It holds what `sha256sum` prints.
    fn changed_since(&self, directory: &'static str, marker: &str) -> Option<Vec<NodePath>> {
        let text = self.root.text(&self.script.path_in(directory, marker))?;
        let inputs = self.script.inputs().into_iter().zip(self.plan.script_hashes(self.script));
        let changed =
            inputs.filter(|(path, hash)| hash.is_none_or(|hash| !text.contains(&format!("{hash}  {path}\n"))));
        Some(changed.map(|(path, _)| path).collect())
    }
}
