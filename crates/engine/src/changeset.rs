//! Everything that a run will do. The dry run and `status` print it, the pool weighs it, and `run.rs` carries it out.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_plan::{Command, Difference, Effect, Mount, PackageManager, PodRestart, UnitAction};
use nodeup_types::{Account, NodePath, UnitName};

use crate::Impact;
use crate::file_changes::FileChanges;
use crate::observed::{Kernel, Module, Sysctl, Units};
use crate::state::{CloudStep, Restarts};

/// The steps are in the order in which a run takes them.
#[derive(Default)]
pub struct Changeset {
    /// Those still to fetch. A real run has none left when it decides what to commit.
    pub downloads: BTreeSet<String>,
    /// The pool whose slot the run has to take first.
    pub turn: Option<Turn>,
    pub prerequisites: Prerequisites,
    pub images: ImageChanges,
    pub first_cloud_steps: Vec<CloudStep>,
    pub kernel: Kernel,
    pub pod_removal: Option<PodRemoval>,
    pub files: FileChanges,
    pub hostname: Option<String>,
    pub disables_swap: bool,
    /// The kubelet's checkpoints of another CPU or memory policy, on which it would exit.
    pub checkpoints: Vec<NodePath>,
    /// Those that changed files call for, and those that an earlier run has left.
    pub commands: Vec<Command>,
    /// Each script runs at its stage: the first ones before the prerequisites, and the last ones after the kubelet.
    pub scripts: ScriptRuns,
    pub units: UnitChanges,
    pub static_pods: StaticPodChanges,
    /// Each of these has its moment: before the writes, before the kubelet starts, or after it.
    pub kubeadm: nodeup_kubeadm::Changes,
    pub last_cloud_steps: Vec<CloudStep>,
    /// Why it takes full effect only after a reboot. The run notes these, and the node's turn ends with that reboot if
    /// it `reboots`.
    pub reboot_reasons: Vec<String>,
    pub reboots: bool,

    /// The plan, or what its sources give, differs from the current generation.
    pub is_change: bool,
    /// A change that touches no path stays the same generation, so that the previous one is not given up for it.
    pub begins_generation: bool,
    pub impact: Impact,
    /// Running pods would not survive it.
    pub needs_drain: bool,
    pub warnings: Vec<String>,
    /// What would refuse the run if no script or package were still to come that may put it right.
    pub deferred_refusals: Vec<String>,
}

pub struct Turn {
    pub pool: String,
    pub drains: bool,
}

/// What has to be there before the files can even be staged. A run decides again after these.
#[derive(Default)]
pub struct Prerequisites {
    /// Each with whether its device is blank, and so is formatted first.
    pub mounts: Vec<(Mount, bool)>,
    pub remounts: Vec<Mount>,
    /// The mount points that cover files which containerd may have open, so that it has to restart.
    pub covered: BTreeSet<NodePath>,
    pub accounts: Vec<(String, Account)>,
    /// The package manager that was killed during an install.
    pub repair: Option<PackageManager>,
    pub packages: Vec<String>,
    /// The run goes on without these if they cannot be installed.
    pub optional_packages: Vec<String>,
    /// A package has to bring the program that formats a volume.
    pub packages_go_first: bool,
}

#[derive(Default)]
pub struct ImageChanges {
    /// The keys of the images to pull or import, each with whether containerd has had that very content before.
    pub to_fetch: BTreeMap<String, bool>,
    pub pins: Vec<PinChange>,
    /// The names that are pinned once that is done.
    pub pinned: BTreeSet<String>,
    /// containerd would get the images now from where it will after the change.
    pub keeps_pull_settings: bool,
    /// They can be fetched before any write, so that a failure leaves a live node untouched.
    pub can_go_first: bool,
    /// As they are reported.
    pub effects: Vec<Effect>,
}

pub struct PinChange {
    pub pins: bool,
    /// containerd's names for the image.
    pub references: Vec<String>,
    /// None where it is part of another effect.
    pub effect: Option<Effect>,
}

/// The pods that a drain leaves have to go before a change that they cannot survive. The kubelet starts them again.
#[derive(Debug)]
pub struct PodRemoval {
    pub because: Vec<String>,
    /// Where their volumes are mounted, if the kubelet will no longer look there.
    pub volumes: Option<NodePath>,
}

#[derive(Default)]
pub struct ScriptRuns {
    pub before_kubelet: Vec<UnitAction>,
    pub after_ready: Vec<UnitAction>,
    /// The hooks after which the machine reboots.
    pub reboots: Vec<UnitName>,
}

#[derive(Default)]
pub struct UnitChanges {
    pub actions: Vec<UnitAction>,
    /// This goes into the state before the first write, so that a kill loses no restart.
    pub restarts: Restarts,
    /// The units that the actions were decided from. A run looks at them again after its writes.
    pub observed: Units,
    /// The unit that nodeup runs in, if its files change. It is not restarted.
    pub postponed: Option<UnitName>,
}

#[derive(Default)]
pub struct StaticPodChanges {
    pub restarts: Vec<PodRestart>,
    /// For each manifest, the changed files whose readers nodeup has to stop itself.
    pub stale: BTreeMap<NodePath, BTreeSet<NodePath>>,
}

impl Changeset {
    /// The steps as they are shown.
    pub fn difference(&self) -> Difference {
        // Every field is named, so that a new kind of step does not compile until it is reported.
        let Self {
            downloads,
            turn,
            prerequisites,
            images,
            first_cloud_steps,
            kernel,
            pod_removal,
            files,
            hostname,
            disables_swap,
            checkpoints,
            commands,
            scripts,
            units,
            static_pods,
            kubeadm,
            last_cloud_steps,
            reboot_reasons,
            reboots,
            is_change: _,
            begins_generation: _,
            impact: _,
            needs_drain,
            warnings: _,
            deferred_refusals: _,
        } = self;
        let ask_cloud = |step: &CloudStep| Effect::AskCloud { task: step.task.clone() };
        let mut effects = prerequisites.effects();
        effects.extend(checkpoints.iter().map(|path| Effect::RemoveCheckpoint { path: path.clone() }));
        effects.extend(first_cloud_steps.iter().map(ask_cloud));
        effects.extend(pod_removal.iter().map(|removal| Effect::RemovePods { because: removal.because.clone() }));
        effects.extend(hostname.clone().map(|name| Effect::SetHostname { name }));
        effects.extend(disables_swap.then_some(Effect::DisableSwap));
        effects.extend(commands.iter().map(|command| Effect::Run { command: command.clone() }));
        effects.extend(images.effects.iter().cloned());
        effects.extend(kubeadm.steps.iter().cloned().map(Effect::Kubeadm));
        effects.extend(last_cloud_steps.iter().map(ask_cloud));
        if let Some(Turn { pool, drains }) = turn {
            effects.push(Effect::TakeSlot { pool: pool.clone() });
            effects.extend(drains.then_some(Effect::Drain));
        }
        effects.extend(scripts.reboots.iter().map(|hook| Effect::Reboot { hook: hook.clone() }));
        effects.extend(reboots.then(|| Effect::RebootInTurn { because: reboot_reasons.clone() }));

        // A default that this kernel lacks is tried, and only draws a warning.
        let modules = kernel.modules.iter().filter(|module| module.obstacle.is_none()).map(Module::describe);
        let sysctls = kernel.sysctls.iter().chain(&kernel.dropped_sysctls).filter(|sysctl| sysctl.obstacle.is_none());
        Difference {
            removed_labels: Vec::new(),
            changes: files.changes(),
            downloads: downloads.clone(),
            units: [&scripts.before_kubelet[..], &units.actions, &scripts.after_ready].concat(),
            pods: static_pods.restarts.clone(),
            kernel: modules.chain(sysctls.map(Sysctl::describe)).collect(),
            effects,
            needs_drain: *needs_drain,
            needs_reboot: !reboot_reasons.is_empty(),
        }
    }
}

impl Prerequisites {
    pub(crate) fn effects(&self) -> Vec<Effect> {
        let mounts = self.mounts.iter().flat_map(|(mount, is_blank)| mount.effects(*is_blank));
        let remount = |mount: &Mount| Effect::Remount { path: mount.path.clone(), options: mount.options.clone() };
        let users =
            self.accounts.iter().map(|(name, account)| Effect::AddUser { name: name.clone(), uid: account.uid });
        let packages = self.packages.iter().chain(&self.optional_packages);
        let packages = packages.map(|package| Effect::Install { package: package.clone() });
        let repair = self.repair.map(|_| Effect::RepairPackages);
        mounts.chain(self.remounts.iter().map(remount)).chain(users).chain(repair).chain(packages).collect()
    }

    pub(crate) fn has_packages(&self) -> bool {
        self.repair.is_some() || !self.packages.is_empty() || !self.optional_packages.is_empty()
    }

    /// Whether a volume is about to be mounted at or above this path.
    pub(crate) fn will_cover(&self, path: &NodePath) -> bool {
        self.mounts.iter().any(|(mount, _)| *path == mount.path || path.beneath(mount.path.as_str()).is_some())
    }
}
