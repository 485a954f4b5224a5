//! Reads the markers of the hooks that are scripts. Only their runner writes those, since it also runs at a boot
//! without nodeup.

use nodeup_host::systemd::Status;
use nodeup_host::{Root, facts};
use nodeup_plan::{Plan, Script, Stage, UnitAction, When};
use nodeup_types::NodePath;

use crate::observed::ScriptState;
use crate::{Context, Error};

pub(crate) async fn observe(context: &Context<'_>) -> Result<Vec<ScriptState>, Error> {
    let mut states = Vec::new();
    for script in context.plan.scripts.iter().filter(|script| !script.stage.is_of_reset()) {
        let markers = Markers::of(context, script);
        let due = markers.due();
        states.push(ScriptState {
            script: script.clone(),
            is_outstanding: markers.is_outstanding(),
            is_under_way: due.is_some() && markers.is_under_way(&context.status(&script.unit).await?),
            will_ask_for_reboot: markers.will_ask_for_reboot(),
            awaits_reboot: markers.awaits_reboot(),
            due,
        });
    }
    Ok(states)
}

/// The scripts of a stage whose units have to start.
pub(crate) fn outstanding<'a>(context: &Context<'a>, stage: Stage) -> Vec<&'a Script> {
    context.plan.scripts_of(stage).filter(|script| Markers::of(context, script).is_outstanding()).collect()
}

pub(crate) struct Markers<'a> {
    root: &'a Root,
    plan: &'a Plan,
    script: &'a Script,
}

impl<'a> Markers<'a> {
    pub(crate) fn of(context: &Context<'a>, script: &'a Script) -> Self {
        Self { root: context.root, plan: context.plan, script }
    }

    /// The run that is due, if any.
    pub(crate) fn due(&self) -> Option<UnitAction> {
        let changed = match self.script.when {
            When::Always => None,
            When::Once => self.changed_since(Script::LASTING_MARKERS, "done").map(|_| Vec::new()),
            When::OnChange => self.changed_since(Script::LASTING_MARKERS, "done"),
            When::EveryBoot => self.changed_since(Script::BOOT_MARKERS, "done"),
        };
        let is_due = changed.as_ref().is_none_or(|changed| !changed.is_empty());
        is_due.then(|| self.script.action(&changed.unwrap_or_default()))
    }

    /// Whether its unit has to start. One that is not due only notes that it has passed.
    pub(crate) fn is_outstanding(&self) -> bool {
        self.due().is_some() || !self.root.exists(&self.script.pass())
    }

    /// Whether systemd is already running it, as at boot. A run of an older version is not worth waiting for.
    pub(crate) fn is_under_way(&self, status: &Status) -> bool {
        let is_outdated = || {
            let changed = self.changed_since(Script::BOOT_MARKERS, "started");
            self.script.when != When::Once && changed.is_some_and(|changed| !changed.is_empty())
        };
        status.has_job && !(status.active == "activating" && is_outdated())
    }

    /// Whether its next run asks for a reboot.
    pub(crate) fn will_ask_for_reboot(&self) -> bool {
        let is_unspent = self.script.when == When::OnChange || self.reboot().is_none();
        self.script.reboots && is_unspent && self.due().is_some()
    }

    pub(crate) fn awaits_reboot(&self) -> bool {
        self.script.reboots && self.reboot().is_some_and(|boot| Some(boot) == facts::boot_id(self.root))
    }

    fn reboot(&self) -> Option<String> {
        Some(self.root.text(&self.script.path_in(Script::LASTING_MARKERS, "reboot"))?.trim().to_owned())
    }

    /// The inputs that have changed since a marker was written, or None if there is no such marker.
    /// It holds what `sha256sum` prints.
    fn changed_since(&self, directory: &'static str, marker: &str) -> Option<Vec<NodePath>> {
        let text = self.root.text(&self.script.path_in(directory, marker))?;
        let inputs = self.script.inputs().into_iter().zip(self.plan.script_hashes(self.script));
        let changed =
            inputs.filter(|(path, hash)| hash.is_none_or(|hash| !text.contains(&format!("{hash}  {path}\n"))));
        Some(changed.map(|(path, _)| path).collect())
    }
}
