//! The units that run nodeup with nobody watching.

use nodeup_host::Root;
use nodeup_host::systemd::own_service;
use nodeup_plan::{UNIT_SEARCH_PATH, UnitFile, split_words};
use nodeup_types::{NodePath, UNIT_DIRECTORY};

pub(crate) use nodeup_eks::UNITS as NODEADM_UNITS;

pub const AGENT_UNITS: [&str; 5] = [
    nodeup_render::AGENT_UNIT,
    nodeup_kops::AGENT_UNIT,
    "nodeup-bootstrap.service",
    NODEADM_UNITS[0],
    NODEADM_UNITS[1],
];
pub(crate) const NODEADM_DROP_INS: &str = "/etc/eks/nodeadm.d";
/// A binary beneath these stays where it is. Anywhere else it may be gone by the next boot.
const LASTING: [&str; 3] = ["/usr", "/opt", "/var/usrlocal"];

/// This binary's path, if units can count on it.
pub(crate) fn lasting_binary() -> Option<NodePath> {
    let path: NodePath = std::env::current_exe().ok()?.to_str()?.parse().ok()?;
    LASTING.iter().any(|top| path.beneath(top).is_some()).then_some(path)
}

pub(crate) fn is_unattended() -> bool {
    own_service().is_some_and(|own| AGENT_UNITS.contains(&own.as_str()))
}

pub(crate) fn is_installed(root: &Root) -> bool {
    UNIT_SEARCH_PATH
        .iter()
        .any(|directory| AGENT_UNITS.iter().any(|unit| root.exists(&NodePath::fixed(directory).join(unit))))
}

/// A package installs the unit, and leaves it off.
pub fn is_enabled(root: &Root) -> bool {
    AGENT_UNITS.iter().any(|unit| is_unit_enabled(root, unit))
}

pub(crate) fn is_unit_enabled(root: &Root, unit: &str) -> bool {
    root.exists(&NodePath::fixed(UNIT_DIRECTORY).join("multi-user.target.wants").join(unit))
}

/// What the agent's unit passes to `--conf`.
pub fn configs(root: &Root) -> Vec<String> {
    if is_unit_enabled(root, NODEADM_UNITS[1]) && !is_unit_enabled(root, nodeup_render::AGENT_UNIT) {
        return vec![crate::config::USER_DATA.into(), format!("{NODEADM_DROP_INS}/")];
    }
    values(root, "conf")
}

/// What the agent's unit passes to this flag.
pub fn values(root: &Root, name: &str) -> Vec<String> {
    let words = command(root);
    let value = |(index, word): (usize, &String)| match word.trim_start_matches('-').strip_prefix(name)? {
        "" => words.get(index + 1).cloned(),
        rest => rest.strip_prefix('=').map(str::to_owned),
    };
    words.iter().enumerate().filter_map(value).collect()
}

/// The binary that runs at the next boot.
pub(crate) fn program(root: &Root) -> Option<NodePath> {
    let of_unit = command(root).first().and_then(|word| root.follow(&word.parse().ok()?));
    of_unit
        .filter(|path| root.exists(path))
        .or_else(|| lasting_binary()?.as_str().trim_end_matches(".next").parse().ok())
}

fn command(root: &Root) -> Vec<String> {
    let names = [nodeup_render::AGENT_UNIT, nodeup_kops::AGENT_UNIT];
    let mut paths =
        names.iter().flat_map(|name| UNIT_SEARCH_PATH.map(|directory| NodePath::fixed(directory).join(name)));
    let unit = UnitFile::parse(&paths.find_map(|path| root.text(&path)).unwrap_or_default());
    let words = unit.value("Service", "ExecStart").and_then(split_words).unwrap_or_default();
    words.iter().map(|word| word.replace("%%", "%").replace("$$", "$")).collect()
}
