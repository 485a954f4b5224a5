//! Hooks that are scripts. Their units are in the plan too, but when one runs goes by its markers.

use derive_more::Display;
use nodeup_types::{GoDuration, NodePath, UnitName};
use serde::{Deserialize, Serialize};

use crate::{Action, Job, UnitAction};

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum Stage {
    BeforeInstall,
    /// A script of the next stage that containerd is to wait for.
    #[display("before-kubelet")]
    BeforeContainerd,
    BeforeKubelet,
    AfterReady,
    BeforeReset,
    AfterReset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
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

    /// What a run says when it leaves the reboot that this script asks for to the operator.
    pub fn reboot_warning(&self) -> String {
        format!(
            "the hook {} needs a reboot; this node is in service, so drain it and reboot, or set `rollout.reboot`",
            self.unit
        )
    }

    pub fn holds_kubelet(&self) -> bool {
        self.stage.precedes_kubelet() && self.required
    }

    /// A run because these inputs have changed or, with none, because its time has come.
    pub fn action(&self, changed: &[NodePath]) -> UnitAction {
        let (action, because) = match (changed, self.when) {
            ([], When::Always) => (Action::Start, vec![self.stage.to_string()]),
            ([], When::EveryBoot) => (Action::Start, vec![format!("{}, not yet run in this boot", self.stage)]),
            ([], _) => (Action::Start, vec![format!("{}, not yet run", self.stage)]),
            _ => (Action::Restart, changed.iter().map(NodePath::to_string).collect()),
        };
        UnitAction { name: self.unit.clone(), action, because, job: Job::Own(Action::Restart) }
    }
}
