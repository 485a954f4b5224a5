//! Hooks that are scripts. Their units are in the plan too, but when one runs goes by its markers.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_types::{GoDuration, NodePath, Sha256Digest, UnitName};
use serde::{Deserialize, Serialize};

use crate::{Action, Change, Content, Job, Plan, UnitAction};

/// The drop-in that keeps the kubelet off until the required scripts have passed. It matters only to a start.
pub const KUBELET_GATE: &str = "/etc/systemd/system/kubelet.service.d/10-nodeup-hooks.conf";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Script {
    pub unit: UnitName,
    pub stage: Stage,
    pub when: When,
    pub required: bool,
    pub reboots: bool,
    pub timeout: GoDuration,
}

/// In the order in which they come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    BeforeInstall,
    /// A script of the next stage that containerd is to wait for.
    BeforeContainerd,
    BeforeKubelet,
    AfterReady,
    BeforeReset,
    AfterReset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum When {
    Once,
    EveryBoot,
    OnChange,
    /// Each time that its stage comes.
    Always,
}

impl Stage {
    /// Whether systemd runs its scripts at each boot, and the kubelet waits for them.
    pub fn precedes_kubelet(self) -> bool {
        self <= Self::BeforeKubelet
    }

    pub fn is_of_reset(self) -> bool {
        self >= Self::BeforeReset
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::BeforeInstall => "before-install",
            Self::BeforeContainerd | Self::BeforeKubelet => "before-kubelet",
            Self::AfterReady => "after-ready",
            Self::BeforeReset => "before-reset",
            Self::AfterReset => "after-reset",
        }
    }
}

impl When {
    pub fn name(self) -> &'static str {
        match self {
            Self::Once => "once",
            Self::EveryBoot => "every-boot",
            Self::OnChange => "on-change",
            Self::Always => "always",
        }
    }
}

impl Script {
    pub const DIRECTORY: &str = "/etc/nodeup/hooks";
    /// What each script's unit runs. It keeps the markers.
    pub const RUNNER: &str = "/etc/nodeup/hooks/runner.sh";
    /// Apart from the state, so that they outlast it.
    pub const LASTING_MARKERS: &str = "/var/lib/nodeup-hooks";
    pub const BOOT_MARKERS: &str = "/run/nodeup-hooks";

    /// The script itself, and its environment.
    pub fn inputs(&self) -> [NodePath; 2] {
        ["run", "env"].map(|suffix| self.path_in(Self::DIRECTORY, suffix))
    }

    /// It exists once the script holds nothing back in this boot.
    pub fn pass(&self) -> NodePath {
        self.path_in(Self::BOOT_MARKERS, "passed")
    }

    pub fn path_in(&self, directory: &'static str, suffix: &str) -> NodePath {
        NodePath::fixed(directory).join(format!("{}.{suffix}", self.unit.stem()))
    }

    pub fn holds_kubelet(&self) -> bool {
        self.stage.precedes_kubelet() && self.required
    }

    /// A run because these inputs have changed or, with none, because its time has come.
    pub fn action(&self, changed: &[NodePath]) -> UnitAction {
        let (action, because) = match (changed, self.when) {
            ([], When::Always) => (Action::Start, vec![self.stage.name().to_owned()]),
            ([], When::EveryBoot) => (Action::Start, vec![format!("{}, not yet run in this boot", self.stage.name())]),
            ([], _) => (Action::Start, vec![format!("{}, not yet run", self.stage.name())]),
            _ => (Action::Restart, changed.iter().map(NodePath::to_string).collect()),
        };
        UnitAction { name: self.unit.clone(), action, because, job: Job::Own(Action::Restart) }
    }
}

impl Plan {
    pub fn scripts_by_unit(&self) -> BTreeMap<&UnitName, &Script> {
        self.scripts.iter().map(|script| (&script.unit, script)).collect()
    }

    pub fn scripts_of(&self, stage: Stage) -> impl Iterator<Item = &Script> {
        self.scripts.iter().filter(move |script| script.stage == stage)
    }

    /// The hash of each of a script's inputs.
    pub fn script_hashes(&self, script: &Script) -> [Option<Sha256Digest>; 2] {
        script.inputs().map(|path| match &self.files.get(&path)?.content {
            Content::Text(text) => Some(Sha256Digest::of(text)),
            Content::Secret(secret) => Some(Sha256Digest::of(secret.expose())),
            _ => None,
        })
    }

    /// A plan with the scripts of one stage, and what else they need to run.
    pub fn only_scripts_of(&self, stage: Stage) -> Self {
        let mut plan = Self { scripts: self.scripts_of(stage).cloned().collect(), ..Self::new(self.timeout) };
        for script in &plan.scripts {
            let paths = script.inputs().into_iter().chain([NodePath::fixed(Script::RUNNER)]);
            plan.files.extend(paths.filter_map(|path| self.files.get(&path).map(|file| (path, file.clone()))));
            plan.units.extend(self.units.get(&script.unit).map(|unit| (script.unit.clone(), unit.clone())));
        }
        Self { unit_directory: self.unit_directory.clone(), ..plan }
    }

    /// On a node whose scripts of `old` have all passed.
    pub(crate) fn script_runs_since(&self, old: &Self, changes: &[Change]) -> Vec<UnitAction> {
        let rewritten: BTreeSet<_> = changes.iter().filter(|change| change.rewrites).map(|it| &it.path).collect();
        let known = old.scripts_by_unit();
        let run = |script: &Script| {
            if !known.contains_key(&script.unit) {
                return Some(script.action(&[]));
            }
            let changed: Vec<NodePath> = script.inputs().into_iter().filter(|path| rewritten.contains(path)).collect();
            (script.when != When::Once && !changed.is_empty()).then(|| script.action(&changed))
        };
        self.scripts.iter().filter(|script| !script.stage.is_of_reset()).filter_map(run).collect()
    }
}
