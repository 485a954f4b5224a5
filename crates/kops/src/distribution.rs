//! The distributions that kOps supports, and where things go on each.

use nodeup_plan::{Facts, PackageManager};
use nodeup_types::{Invalid, NodePath, Origin, Problems, UNIT_DIRECTORY};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Project {
    Debian,
    Ubuntu,
    Rhel,
    Rocky,
    CentOs,
    Fedora,
    Amazon,
    Flatcar,
    Cos,
}

/// Each `ID`, with the oldest and the newest major version that kOps lists.
const KNOWN: [(&str, Project, u32, u32); 9] = [
    ("debian", Project::Debian, 11, 13),
    ("ubuntu", Project::Ubuntu, 22, 26),
    ("rhel", Project::Rhel, 8, 10),
    ("rocky", Project::Rocky, 8, 10),
    ("centos", Project::CentOs, 9, 10),
    ("fedora", Project::Fedora, 41, 44),
    ("amzn", Project::Amazon, 2023, 2027),
    ("flatcar", Project::Flatcar, 0, u32::MAX),
    ("cos", Project::Cos, 0, u32::MAX),
];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Distribution {
    pub(crate) project: Project,
    pub(crate) major: u32,
}

impl Distribution {
    /// A release that is newer than kOps' list, or a derivative of a listed distribution, is accepted with a warning.
    pub(crate) fn of(facts: &Facts, problems: &mut Problems) -> Result<Self, Invalid> {
        let name = format!("{} {}", facts.os_id, facts.os_version_id);
        let refusal = || {
            let remedy = "use Debian 11, Ubuntu 22.04, RHEL or Rocky 8, CentOS 9, Fedora 41, Amazon Linux 2023, or \
                          a later one, or Flatcar or Container-Optimized OS";
            Invalid::new(format!("kOps does not support this machine's OS, {}", name.trim()), remedy)
        };
        let mut ids = [&facts.os_id].into_iter().chain(&facts.os_id_like);
        let &(id, project, oldest, newest) =
            ids.find_map(|id| KNOWN.iter().find(|known| known.0 == id)).ok_or_else(refusal)?;
        let stated = facts.os_version_id.split('.').next().and_then(|major| major.parse::<u32>().ok());
        if id == facts.os_id && stated.is_some_and(|major| major < oldest) {
            return Err(refusal());
        }
        // RHEL's rebuilds keep its version numbers, but other derivatives have their own.
        let is_comparable = id == facts.os_id || project == Project::Rhel;
        let major = stated.filter(|major| is_comparable && (oldest..=newest).contains(major));
        if newest != u32::MAX && (id != facts.os_id || major.is_none()) {
            let cause =
                format!("kOps does not list {}, so it is set up as {id} {}", name.trim(), major.unwrap_or(newest));
            problems.warn(&Origin::default(), cause, "check a node before a fleet gets it");
        }
        Ok(Self { project, major: major.unwrap_or(newest) })
    }

    pub(crate) fn is(self, project: Project, major: u32) -> bool {
        self.project == project && self.major == major
    }

    pub(crate) fn is_at_least(self, project: Project, major: u32) -> bool {
        self.project == project && self.major >= major
    }

    /// Returns None for an image-based OS, which also comes with its own containerd.
    pub(crate) fn package_manager(self) -> Option<PackageManager> {
        match self.project {
            Project::Debian | Project::Ubuntu => Some(PackageManager::Apt),
            Project::Flatcar | Project::Cos => None,
            _ => Some(PackageManager::Dnf),
        }
    }

    /// Whether the kernel lacks legacy iptables.
    pub(crate) fn is_nftables_only(self) -> bool {
        self.package_manager() == Some(PackageManager::Dnf) && self.project != Project::Amazon && self.major >= 10
    }

    /// The directory for units. On Debian kOps writes to `/lib`, which is a link to `/usr/lib`.
    pub(crate) fn units(self) -> NodePath {
        NodePath::fixed(if self.package_manager().is_some() { "/usr/lib/systemd/system" } else { UNIT_DIRECTORY })
    }

    /// The directory for the kubelet and its credential providers.
    pub(crate) fn kubelet_bin(self) -> NodePath {
        if self.project == Project::Flatcar { NodePath::fixed("/opt/kubernetes/bin") } else { self.tools_bin() }
    }

    pub(crate) fn tools_bin(self) -> NodePath {
        NodePath::fixed(match self.project {
            Project::Flatcar => "/opt/kops/bin",
            Project::Cos => "/home/kubernetes/bin",
            _ => "/usr/local/bin",
        })
    }

    pub(crate) fn srv(self) -> NodePath {
        NodePath::fixed(if self.project == Project::Cos { "/etc/srv" } else { "/srv" })
    }

    pub(crate) fn volume_plugins(self) -> &'static str {
        match self.project {
            Project::Flatcar => "/var/lib/kubelet/volumeplugins/",
            Project::Cos => "/home/kubernetes/flexvolume/",
            _ => "/usr/libexec/kubernetes/kubelet-plugins/volume/exec/",
        }
    }
}
