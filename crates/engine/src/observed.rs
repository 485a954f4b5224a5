//! The machine as a run has found it. This is plain data, so that [`crate::decide`] needs no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::SystemTime;

use nodeup_host::images::ImageStatus;
use nodeup_host::systemd::Status;
use nodeup_host::{Attributes, Found, Owner};
use nodeup_plan::{Definitions, Goal, Mount, Script, UnitAction, UnitState};
use nodeup_render::in_effect::InEffect;
use nodeup_types::{Mode, NodePath, Sha256Digest, UnitName};

use crate::limits::{Free, Limits};

pub(crate) const FSTAB: &str = "/etc/fstab";
/// Spegel moves what it finds in containerd's `certs.d` here.
pub(crate) const SPEGEL_BACKUP: &str = "/etc/containerd/certs.d/_backup";

#[derive(Default)]
pub struct Observed {
    pub progress: Progress,
    pub disk: Disk,
    /// None beneath `--root`, where nothing runs.
    pub machine: Option<Machine>,
    pub take_over: Option<TakeOver>,
}

/// The settings of a joined node that another tool has set up, and those that the plan would leave it with.
pub struct TakeOver {
    pub old: InEffect,
    pub new: InEffect,
}

/// How far the run had come when it looked. A script or a package that is still to come may provide what is missing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    #[default]
    Start,
    FirstScriptsRun,
    PrerequisitesInstalled,
}

#[derive(Default)]
pub struct Disk {
    /// Every path that the plan or the state names, the directories above them, and what else bears on them.
    pub paths: BTreeMap<NodePath, PathInfo>,
    /// The intact copies of the originals that may be put back, and the downloads that nodeup adds lines to.
    pub copies: BTreeMap<Sha256Digest, Vec<u8>>,
    /// The file that `/etc/hosts` or `/etc/fstab` leads to. A link that cannot be followed is absent.
    pub real_paths: BTreeMap<NodePath, NodePath>,
    /// The links that would enable the OS's units that the plan runs, each with the unit's file.
    pub os_unit_links: BTreeMap<NodePath, NodePath>,
    pub mount_points: BTreeSet<NodePath>,
    /// The policy that each of the kubelet's checkpoints was written under.
    pub checkpoints: BTreeMap<NodePath, String>,
    /// The text of each file that containerd imports and whose content is not in the config.
    pub containerd_imports: Vec<(NodePath, String)>,
    /// The plan's users that do not exist yet.
    pub missing_accounts: BTreeSet<String>,
    /// Only root can.
    pub can_set_owners: bool,
    /// The IDs of each user and group that the plan gives a path, or why there are none.
    pub owners: BTreeMap<(String, String), Result<Owner, String>>,
    /// The names of the user and group IDs that were found.
    pub owner_names: BTreeMap<(u32, u32), (String, String)>,
}

#[derive(Clone, Debug, Default)]
pub struct PathInfo {
    /// What is at the path itself, which may be a link.
    pub found: Option<Found>,
    /// Why that could not be read.
    pub error: Option<String>,
    /// The mode and owner of what it leads to. None if it leads to nothing.
    pub access: Option<(Mode, Owner)>,
    pub is_directory: bool,
    /// The hash of the file that it leads to.
    pub digest: Option<Sha256Digest>,
    /// Absent for a large file, and for a download that is in place.
    pub bytes: Option<Vec<u8>>,
    /// Others cannot read it. This is not looked up for a file that only nodeup has ever had.
    pub is_hidden: bool,
    /// Only for a file that is, or is to be again, the OS's.
    pub attributes: Attributes,
}

static NOTHING: LazyLock<PathInfo> = LazyLock::new(PathInfo::default);

impl Disk {
    pub(crate) fn at(&self, path: &NodePath) -> &PathInfo {
        self.paths.get(path).unwrap_or(&NOTHING)
    }

    pub(crate) fn exists(&self, path: &NodePath) -> bool {
        self.at(path).access.is_some()
    }

    /// The paths at any depth beneath a directory at which something was found.
    pub(crate) fn beneath<'a>(&'a self, directory: &'a NodePath) -> impl Iterator<Item = (&'a NodePath, &'a PathInfo)> {
        let following = self.paths.range::<NodePath, _>(directory..);
        following
            .take_while(move |(path, _)| path.as_str().starts_with(directory.as_str()))
            .filter(move |(path, info)| path.beneath(directory.as_str()).is_some() && info.found.is_some())
    }

    pub(crate) fn names(&self, owner: Owner) -> (String, String) {
        self.owner_names.get(&(owner.user, owner.group)).cloned().unwrap_or(("root".into(), "root".into()))
    }
}

#[derive(Default)]
pub struct Machine {
    pub scripts: Vec<ScriptState>,
    /// The kubelet has run in this boot. This is looked up only if a script asks for a reboot.
    pub has_run_kubelet: bool,
    pub volumes: Volumes,
    pub missing_packages: Vec<String>,
    /// Packages that may have a module which the kernel lacks.
    pub missing_module_packages: Vec<String>,
    pub kernel: Kernel,
    pub hostname: String,
    pub has_swap: bool,
    pub images: Images,
    pub units: Units,
    pub pods: Pods,
    /// None unless the plan has one, and this run is to see to it.
    pub control_plane: Option<nodeup_kubeadm::Observed>,
}

/// What its markers and systemd say of a hook that is a script.
#[derive(Clone, Debug)]
pub struct ScriptState {
    pub script: Script,
    /// The run that is due, if any.
    pub due: Option<UnitAction>,
    /// Its unit has to start. One that is not due then only notes that it has passed.
    pub is_outstanding: bool,
    /// systemd is already running it, as at boot.
    pub is_under_way: bool,
    pub will_ask_for_reboot: bool,
    pub awaits_reboot: bool,
}

#[derive(Default)]
pub struct Volumes {
    pub planned: Vec<(Mount, Volume)>,
    /// The mount points that the plan has dropped, and that are still mounted.
    pub dropped: Vec<NodePath>,
    pub has_pods: bool,
    pub is_containerd_running: bool,
}

pub enum Volume {
    /// With `is_restricted`, it is a bind mount that has inherited an option such as `noexec` from its source.
    Mounted {
        is_restricted: bool,
    },
    Unmounted(UnmountedVolume),
}

#[derive(Default)]
pub struct UnmountedVolume {
    /// Where the mount point really is, if a link leads there.
    pub real_path: Option<String>,
    /// The file system that the device holds. None if it is blank, or is no device.
    pub filesystem: Option<String>,
    /// Why the device could not be read.
    pub error: Option<String>,
    pub has_formatter: bool,
    pub has_other_mount: bool,
    pub has_mounts_inside: bool,
    pub has_content: bool,
}

/// The plan's modules that are not loaded, and the sysctls whose values differ.
#[derive(Clone, Debug, Default)]
pub struct Kernel {
    pub modules: Vec<Module>,
    pub sysctls: Vec<Sysctl>,
    /// Those that the config has dropped, each with the value that it had before nodeup.
    pub dropped_sysctls: Vec<Sysctl>,
}

#[derive(Clone, Debug, Default)]
pub struct Module {
    pub name: String,
    pub required: bool,
    /// Why it could not be loaded.
    pub obstacle: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Sysctl {
    pub name: String,
    pub value: String,
    pub required: bool,
    /// None if the kernel has no such key.
    pub current: Option<String>,
    /// Why it could not be set.
    pub obstacle: Option<String>,
}

impl Module {
    pub(crate) fn describe(&self) -> String {
        format!("module {}", self.name)
    }
}

impl Sysctl {
    pub(crate) fn describe(&self) -> String {
        format!("sysctl {} = {}", self.name, self.value)
    }
}

#[derive(Default)]
pub struct Images {
    /// While containerd does not answer, the state is taken at its word.
    pub is_serving: bool,
    /// Of the images that the plan or the state names, those that containerd has.
    pub present: BTreeMap<String, ImageStatus>,
    /// The hash of each archive on the node that the plan imports.
    pub archives: BTreeMap<NodePath, Sha256Digest>,
}

pub type Statuses = BTreeMap<UnitName, Status>;

#[derive(Clone, Default)]
pub struct Units {
    /// The units that the plan concerns, as systemd will see them once the plan is applied.
    pub definitions: Definitions,
    pub statuses: Statuses,
    /// Of the files that those units read or have read, the ones that exist.
    pub inputs: BTreeMap<NodePath, Input>,
    /// The service that nodeup itself is running in.
    pub own: Option<UnitName>,
    /// The plan's units that a file in a stronger directory hides.
    pub hidden: Vec<UnitName>,
    /// containerd's `KillMode`, if containers run and would not outlive a restart under it.
    pub fatal_kill_mode: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Input {
    pub digest: Sha256Digest,
    pub changed_at: Option<SystemTime>,
}

impl Units {
    pub(crate) fn state_of(&self, name: &UnitName) -> UnitState {
        let Some((status, definition)) = self.statuses.get(name).zip(self.definitions.get(name)) else {
            return UnitState::Stopped;
        };
        // An inactive unit may have run to its end, or have been stopped, reset or never started.
        let has_finished = || {
            let file = &definition.file;
            let accepts_any_status = file.value("Service", "SuccessExitStatus").is_some()
                || file.values("Service", "ExecStart").iter().any(|command| command.starts_with('-'));
            let is_daemon = file.value("Service", "Restart") == Some("always");
            status.was_skipped || (!is_daemon && status.exit_status.is_some_and(|code| code == 0 || accepts_any_status))
        };
        match status.active.as_str() {
            _ if status.is_active() => UnitState::Running,
            "activating" => UnitState::Starting,
            "inactive" if status.has_job => UnitState::Starting,
            "inactive" if has_finished() => UnitState::Finished,
            "failed" => UnitState::Failed,
            _ => UnitState::Stopped,
        }
    }

    pub(crate) fn is_to_run(&self, name: &UnitName) -> bool {
        self.definitions.get(name).is_some_and(|unit| unit.goal == Goal::Run)
    }

    pub(crate) fn is_required(&self, name: &UnitName) -> bool {
        self.definitions.get(name).is_some_and(|unit| unit.required)
    }

    pub(crate) fn digest(&self, path: &NodePath) -> Option<Sha256Digest> {
        self.inputs.get(path).map(|input| input.digest)
    }
}

/// What a change may do to the pods that run. Each part is looked up only for a change that bears on it.
#[derive(Clone, Debug, Default)]
pub struct Pods {
    /// The changes that no running pod survives, in words.
    pub fatal_changes: Vec<String>,
    /// Those that someone else has made to containerd's files, and that its next restart puts in force.
    pub fatal_at_restart: Vec<String>,
    /// The kubelet's directory, if it is to get another.
    pub old_kubelet_directory: Option<NodePath>,
    /// The pods that a drain would evict. None if neither the API server nor containerd could say.
    pub evictable: Option<Vec<String>>,
    pub has_containers: bool,
    /// Why etcd cannot do without this node's member while its pods are removed.
    pub etcd_fault: Option<String>,
    /// None unless the kubelet runs.
    pub old_limits: Option<Limits>,
    pub new_limits: Option<Limits>,
    /// By eviction signal.
    pub free: BTreeMap<&'static str, Free>,
    pub total_memory: Option<f64>,
    pub count: usize,
    pub demands: Vec<Demand>,
    /// A pod that sets an unsafe sysctl which the kubelet would no longer allow.
    pub with_forbidden_sysctl: Option<String>,
    /// Why one of those three could not be found.
    pub error: Option<String>,
    /// A pod whose node selector the new labels would no longer match.
    pub unselected: Option<String>,
}

/// What the node's pods request of a resource.
#[derive(Clone, Debug)]
pub struct Demand {
    pub resource: &'static str,
    pub capacity: f64,
    pub requested: f64,
}
