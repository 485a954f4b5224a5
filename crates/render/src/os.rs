//! Where things go on each kind of Linux.

use std::str::FromStr;

use nodeup_plan::{Facts, PackageManager};
use nodeup_types::{Invalid, NodePath, Origin, Problems};

const READ_ONLY_USR: [&str; 2] = ["flatcar", "fedora-coreos"];

/// A distribution, by the `ID` of its os-release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Os(&'static str);

impl Os {
    pub const NAMES: [&str; 10] =
        ["debian", "ubuntu", "rhel", "rocky", "almalinux", "centos", "fedora", "amzn", "flatcar", "fedora-coreos"];

    /// Returns the machine's distribution, or else the first known one in its `ID_LIKE`.
    fn of(facts: &Facts) -> Option<Self> {
        let ids = [&facts.os_id].into_iter().chain(&facts.os_id_like);
        ids.map(|id| if id == "coreos" { "flatcar" } else { id }).find_map(|id| id.parse().ok())
    }
}

impl FromStr for Os {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Self::NAMES.into_iter().find(|name| *name == text).map(Self).ok_or_else(|| {
            let remedy = format!("name the one that it is most like: {}", Self::NAMES.join(", "));
            Invalid::new(format!("`{text}` is not a known distribution"), remedy)
        })
    }
}

/// An unknown distribution is only a warning, because any Linux with systemd can be a node.
pub(crate) fn check(stated: Option<Os>, facts: &Facts, problems: &mut Problems) {
    let id = &facts.os_id;
    let cause = match Os::of(facts) {
        _ if stated.is_some() => return,
        Some(Os(known)) if known == id => return,
        Some(Os(relative)) => format!("{id:?} is not a known distribution, and is taken for {relative} by its ID_LIKE"),
        None => format!("{id:?} is not a known distribution, nor like one, and is taken for any Linux with systemd"),
    };
    let remedy = format!("name the one that it is most like: {}", Os::NAMES.join(", "));
    problems.warn(&Origin::key("node.os"), cause, remedy);
}

fn major_version(facts: &Facts) -> Option<u64> {
    facts.os_version_id.split('.').next()?.parse().ok()
}

/// Returns the major version of a distribution that follows RHEL's version numbers.
fn rhel_version(facts: &Facts) -> Option<u64> {
    let is_rhel = |id: &str| ["rhel", "rocky", "almalinux", "centos", "ol"].contains(&id);
    let is_like_rhel = facts.os_id != "amzn" && facts.os_id_like.iter().any(|id| is_rhel(id));
    if is_rhel(&facts.os_id) || is_like_rhel { major_version(facts) } else { None }
}

/// Whether glibc is older than 2.34. The OS's release decides, so that a render is the same on and off the node.
pub(crate) fn has_old_glibc(facts: &Facts) -> bool {
    let major = major_version(facts).unwrap_or(u64::MAX);
    match facts.os_id.as_str() {
        "debian" => major < 12,
        "ubuntu" => major < 22,
        "amzn" => major == 2,
        "sles" | "opensuse-leap" => {
            major < 15 || ["15.1", "15.2", "15.3", "15.4", "15.5"].contains(&&*facts.os_version_id)
        }
        _ => rhel_version(facts).is_some_and(|major| major < 9),
    }
}

/// From RHEL 10 on, `br_netfilter` and the `xt_*` modules are in a package that cloud images lack.
pub(crate) fn extra_modules(facts: &Facts) -> Option<String> {
    rhel_version(facts).filter(|major| *major >= 10).map(|_| "kernel-modules-extra".into())
}

/// Where programs can be installed on this machine.
pub fn bin_directory(facts: &Facts) -> NodePath {
    OsLayout::new(None, facts).bin
}

#[derive(Clone, Debug)]
pub struct OsLayout {
    /// One of [`Os::NAMES`], unless the distribution is unknown.
    pub(crate) id: Option<&'static str>,
    pub read_only_usr: bool,
    pub bin: NodePath,
    pub sbin: NodePath,
    pub package_manager: Option<PackageManager>,
}

impl OsLayout {
    pub fn new(os: Option<Os>, facts: &Facts) -> Self {
        let id = os.or_else(|| Os::of(facts)).map(|os| os.0);
        let read_only_usr = facts.read_only_usr || id.is_some_and(|id| READ_ONLY_USR.contains(&id));
        let (bin, sbin) = if read_only_usr { ("/opt/bin", "/opt/bin") } else { ("/usr/local/bin", "/usr/local/sbin") };
        let package_manager = match id {
            _ if read_only_usr => None,
            Some("debian" | "ubuntu") => Some(PackageManager::Apt),
            Some("rhel" | "rocky" | "almalinux" | "centos" | "fedora" | "amzn") => Some(PackageManager::Dnf),
            _ => None,
        };
        Self { id, read_only_usr, bin: NodePath::fixed(bin), sbin: NodePath::fixed(sbin), package_manager }
    }
}

/// Whether a path is that directory, or beneath it.
pub(crate) fn is_within(path: &str, directory: &str) -> bool {
    path.strip_prefix(directory).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
